use std::{
    fmt, fs,
    net::SocketAddr,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use axum::{
    Extension, Router, extract::WebSocketUpgrade, http::StatusCode, middleware, routing::get,
    serve::ListenerExt,
};
use tokio::{
    net::{TcpListener, UnixListener, UnixStream},
    task::JoinSet,
};

use crate::{
    app_server::{self, AppServer},
    auth::{self, Peer},
    home::{Home, shortened},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Stdio,
    /// `None` is the home's own socket.
    Unix(Option<PathBuf>),
    WebSocket(SocketAddr),
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.split_once("://") {
            Some(("stdio", "")) => Self::Stdio,
            Some(("unix", "")) => Self::Unix(None),
            Some(("unix", path)) => Self::Unix(Some(std::path::absolute(path)?)),
            Some(("ws", address)) => Self::WebSocket(
                address
                    .trim_end_matches('/')
                    .replace("localhost", "127.0.0.1")
                    .parse()
                    .context("write it as ws://IP:PORT")?,
            ),
            _ => bail!("write stdio://, unix://, unix://PATH or ws://IP:PORT"),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio => write!(f, "stdio://"),
            Self::Unix(path) => {
                write!(f, "unix://{}", path.as_deref().unwrap_or(Path::new("")).display())
            }
            Self::WebSocket(address) => write!(f, "ws://{address}"),
        }
    }
}

/// Dropping this closes them. Their files go too, which tells clients a stop from a crash.
#[derive(Default)]
pub struct Listeners {
    tasks: JoinSet<()>,
    files: Vec<PathBuf>,
}

impl Drop for Listeners {
    fn drop(&mut self) {
        for file in self.files.iter() {
            drop(fs::remove_file(file));
        }
    }
}

/// The caller holds the store, so no other daemon has this home's socket.
pub async fn bind(
    home: &Home,
    addresses: &[Address],
    server: &Arc<AppServer>,
) -> Result<Listeners> {
    let mut listeners = Listeners::default();
    // The home's own socket is the last, so a daemon that answers on it has all its listeners.
    for address in addresses.iter().chain([&Address::Unix(None)]) {
        let bound = match address {
            Address::Unix(path) => {
                listeners.unix(path.as_ref().unwrap_or(&home.socket()), server).await
            }
            Address::WebSocket(address) => listeners.tcp(*address, home, server).await,
            Address::Stdio => {
                bail!("stdio:// is a client of the daemon, and cannot go with other addresses")
            }
        };
        bound.with_context(|| format!("cannot listen on {address}"))?;
    }
    Ok(listeners)
}

fn routes(server: &Arc<AppServer>) -> (Router, Router) {
    let talking = server.clone();
    let measuring = server.clone();
    let checking = server.clone();
    let private = Router::new()
        .route("/metrics", get(async move || (measuring.metrics)()))
        .fallback(async move |Extension(peer): Extension<Peer>, request: WebSocketUpgrade| {
            auth::upgrade(peer, request, move |socket| app_server::serve(talking, peer, socket))
        });
    let ready = async move || match checking.runtime.trouble() {
        Some(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store cannot be written; see `selvedge daemon status`\n",
        ),
        None => (StatusCode::OK, "ready\n"),
    };
    (private, Router::new().route("/healthz", get(async || "alive\n")).route("/readyz", get(ready)))
}

impl Listeners {
    async fn unix(&mut self, path: &Path, server: &Arc<AppServer>) -> Result<()> {
        let path = &path
            .parent()
            .unwrap_or(path)
            .canonicalize()?
            .join(path.file_name().unwrap_or_default());
        if self.files.contains(path) {
            return Ok(());
        }
        let (_folder, short) = shortened(path)?;
        if let Ok(found) = path.symlink_metadata() {
            ensure!(
                found.file_type().is_socket(),
                "{} is there and is not a socket; move it away",
                path.display()
            );
            ensure!(UnixStream::connect(&short).await.is_err(), "another program listens there");
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(short)?;
        self.files.push(path.clone());
        fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
        server.hide(path.clone());
        let (private, public) = routes(server);
        let owner = |stream: &UnixStream| {
            let peer = stream
                .peer_cred()
                .ok()
                .filter(|peer| peer.uid() == nix::unistd::geteuid().as_raw())?;
            Some(peer.pid().map_or(Peer::Unknown, Peer::Process))
        };
        self.tasks.spawn(auth::serve(listener, public.merge(private), owner));
        Ok(())
    }

    async fn tcp(
        &mut self,
        address: SocketAddr,
        home: &Home,
        server: &Arc<AppServer>,
    ) -> Result<()> {
        let listener = TcpListener::bind(address).await?;
        let (private, public) = routes(server);
        let private =
            private.layer(middleware::from_fn_with_state(Arc::from(home.token()?), auth::bearer));
        eprintln!(
            "Listening on ws://{}, with the bearer token in {}",
            listener.local_addr()?,
            home.0.join("token").display()
        );
        let router = public.merge(private).layer(middleware::from_fn(auth::same_origin));
        self.tasks.spawn(auth::serve(
            listener.tap_io(|stream| drop(stream.set_nodelay(true))),
            router,
            |_| Some(Peer::Unknown),
        ));
        Ok(())
    }
}
