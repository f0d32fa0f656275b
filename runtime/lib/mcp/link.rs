//! The connection to one server.

#![allow(
    deprecated,
    reason = "the newest protocol drops roots, and most servers still ask for them"
)]

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use reqwest::header::HeaderMap;
use rmcp::{
    ClientHandler, ErrorData, RoleClient, ServiceError,
    model::{ClientConfig, ClientRequest, ErrorCode, ListRootsResult, ProtocolVersion},
    service::{
        ClientInitializeError, ClientLifecycleMode, RequestContext, RunningService,
        serve_client_with_lifecycle,
    },
    transport::{
        StreamableHttpClientTransport, TokioChildProcess, auth::AuthClient,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    process::ChildStderr,
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    failure::Failure,
    launch::{Launch, Transport},
    login, sse,
};

const PING_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_BEFORE_REAPING: Duration = Duration::from_secs(600);
const REAPING_PAUSE: Duration = Duration::from_secs(2);
const LAST_WORDS_BYTES: usize = 1500;
const LAST_WORDS_TIMEOUT: Duration = Duration::from_millis(300);

pub(super) type Session = Arc<RunningService<RoleClient, Host>>;
/// The last attempt to connect, and when it was last used or failed.
pub(super) type Link = tokio::sync::Mutex<Option<(Result<Session, String>, Instant)>>;

/// Our side of a session.
#[derive(Clone)]
pub(super) struct Host {
    root: PathBuf,
    /// The end of the server's standard error.
    errors: watch::Receiver<Vec<u8>>,
}

impl ClientHandler for Host {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config.capabilities.roots = Some(Default::default());
        config.client_info.name = "selvedge".into();
        config.client_info.version = env!("CARGO_PKG_VERSION").into();
        config
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        let uri = reqwest::Url::from_file_path(&self.root).map(String::from).unwrap_or_default();
        let roots = serde_json::from_value(json!({ "roots": [{ "uri": uri }] }));
        roots.map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }
}

impl Host {
    /// `error`, with what the server wrote last.
    pub async fn explain(&self, launch: &Launch, error: String) -> String {
        let mut errors = self.errors.clone();
        drop(timeout(LAST_WORDS_TIMEOUT, async { while errors.changed().await.is_ok() {} }).await);
        let words = selvedge_core::text::clean(&errors.borrow());
        launch.redacted(&match words.trim() {
            "" => error,
            words => format!("{error}. Its last words:\n{words}"),
        })
    }
}

async fn keep_last_words(mut stderr: ChildStderr, kept: watch::Sender<Vec<u8>>) {
    let mut chunk = [0; 1024];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        kept.send_modify(|kept| {
            kept.extend(&chunk[..length]);
            kept.drain(..kept.len().saturating_sub(LAST_WORDS_BYTES));
        });
    }
}

pub(super) async fn within_startup<T>(
    launch: &Launch,
    work: futures::future::BoxFuture<'_, Result<T, Failure>>,
) -> Result<T, Failure> {
    let seconds = launch.startup().as_secs_f32();
    timeout(launch.startup(), work)
        .await
        .map_err(|_| format!("it did not answer within {seconds} seconds"))?
}

/// Over HTTP nothing shows that a server has restarted, and a call into the dead session would end as unknown.
pub(super) async fn is_alive(launch: &Launch, session: &Session) -> bool {
    let ping = async || {
        let request = session.send_request(ClientRequest::PingRequest(Default::default()));
        match timeout(PING_TIMEOUT, request).await {
            Ok(Err(ServiceError::McpError(error))) => error.code == ErrorCode::METHOD_NOT_FOUND,
            reply => matches!(reply, Ok(Ok(_))),
        }
    };
    !session.is_transport_closed()
        && (matches!(launch.way, Transport::Program { .. }) || ping().await)
}

/// `initialize` is tried first: an older server may ignore the newer greeting, or die of it.
pub(super) async fn connect(launch: &Launch, logins: Option<&Path>) -> Result<Session, String> {
    let (cause, was_refused) = match attempt(launch, logins, ClientLifecycleMode::Initialize).await
    {
        Ok(session) => return Ok(session),
        Err(failure) => failure,
    };
    if !was_refused {
        return Err(cause);
    }
    let newest =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
    attempt(launch, logins, newest).await.map_err(|_| cause)
}

/// The error says whether the server answered, and refused.
async fn attempt(
    launch: &Launch,
    logins: Option<&Path>,
    mode: ClientLifecycleMode,
) -> Result<Session, (String, bool)> {
    let (last_words, errors) = watch::channel(Vec::new());
    let host = Host { root: launch.root.clone(), errors };
    let serving = async {
        Ok(match &launch.way {
            Transport::Program { argv, env, cwd } => {
                let mut command = tokio::process::Command::new(&argv[0]);
                command.args(&argv[1..]).env_clear().envs(env).current_dir(cwd).kill_on_drop(true);
                let spawned = TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn();
                let (child, stderr) =
                    spawned.map_err(|error| format!("{} cannot be run: {error}", argv[0]))?;
                tokio::spawn(keep_last_words(
                    stderr.ok_or("it has no standard error")?,
                    last_words,
                ));
                serve_client_with_lifecycle(host.clone(), child, mode).await?
            }
            Transport::Http { url, headers } => {
                drop(last_words);
                over_http(launch, url, client(headers)?, logins, host.clone(), mode).await?
            }
        })
    };
    match within_startup(launch, Box::pin(serving)).await {
        Ok(service) => Ok(Arc::new(service)),
        Err(error) => {
            let was_refused = match error.downcast_ref() {
                Some(ClientInitializeError::JsonRpcError(_)) => true,
                other => other.is_some() && matches!(launch.way, Transport::Http { .. }),
            };
            let mut cause = host.explain(launch, error.to_string()).await;
            if cause.contains("Auth") || cause.contains("401") {
                cause += "; if it wants OAuth, run `selvedge mcp login` with its name";
            }
            Err((cause, was_refused))
        }
    }
}

fn client(headers: &BTreeMap<String, String>) -> Result<reqwest::Client, Failure> {
    crate::providers::prepare_tls();
    let mut all = HeaderMap::new();
    for (name, value) in headers {
        all.insert(name.parse::<reqwest::header::HeaderName>()?, value.parse()?);
    }
    // A redirect would carry the headers to another host.
    let policy = reqwest::redirect::Policy::custom(|next| {
        let is_same = next.previous().iter().all(|earlier| earlier.origin() == next.url().origin());
        if is_same && next.previous().len() < 5 { next.follow() } else { next.stop() }
    });
    Ok(reqwest::Client::builder().default_headers(all).redirect(policy).build()?)
}

async fn over_http(
    launch: &Launch,
    url: &str,
    client: reqwest::Client,
    logins: Option<&Path>,
    host: Host,
    mode: ClientLifecycleMode,
) -> Result<RunningService<RoleClient, Host>, Failure> {
    if launch.server.r#type.as_deref() == Some("sse") {
        return Ok(serve_client_with_lifecycle(host, sse::open(client, url).await?, mode).await?);
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url);
    Ok(match login::stored(logins, url).await? {
        Some(manager) => {
            let client = AuthClient::new(client, manager);
            let transport = StreamableHttpClientTransport::with_client(client, config);
            serve_client_with_lifecycle(host, transport, mode).await?
        }
        None => {
            let transport = StreamableHttpClientTransport::with_client(client, config);
            serve_client_with_lifecycle(host, transport, mode).await?
        }
    })
}

/// Ends a server that has been idle for long, or whose job's `checkout` has been removed.
pub(super) async fn reap(link: Weak<Link>, checkout: Option<PathBuf>) {
    loop {
        sleep(REAPING_PAUSE).await;
        let Some(link) = link.upgrade() else { return };
        let mut state = link.lock().await;
        let has_lost_checkout = checkout.as_ref().is_some_and(|folder| !folder.exists());
        state.take_if(|(session, used)| {
            let is_in_use = session.as_ref().is_ok_and(|session| Arc::strong_count(session) > 1);
            !is_in_use && (has_lost_checkout || used.elapsed() > IDLE_BEFORE_REAPING)
        });
        if state.is_none() {
            return;
        }
    }
}
