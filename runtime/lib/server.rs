//! A host's runtime, open to our command line and web page.

use std::sync::Arc;

use axum::{Router, extract::WebSocketUpgrade, routing::get};

use crate::{
    Builder, Error, Result, Runtime,
    app_server::{self, AppServer},
    auth::{self, Peer},
    home::Home,
    listen, web,
};

/// A runtime that also speaks the app-server protocol.
#[derive(Clone)]
pub struct Server(Arc<AppServer>);

fn unavailable(error: anyhow::Error) -> Error {
    Error::Unavailable(format!("{error:#}"))
}

impl Server {
    /// In place of [`Builder::build`]. Nobody can connect yet.
    pub async fn open(builder: Builder) -> Result<Self> {
        Ok(Self(Arc::new(AppServer::open(builder, Arc::new(String::new)).await?)))
    }

    /// The runtime.
    pub fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    fn home(&self) -> Home {
        Home(self.runtime().home().into())
    }

    /// Serves the socket in its home, where the command line finds it if `SELVEDGE_HOME` names that
    /// folder. It ends when it is dropped, or on `selvedge daemon stop`.
    pub async fn listen(&self) -> Result<()> {
        std::fs::write(self.home().host_mark(), "")?;
        let _listeners = listen::bind(&self.home(), &[], &self.0).await.map_err(unavailable)?;
        self.0.stopping.cancelled().await;
        Ok(())
    }

    /// What the web page and other clients of [`router`](Self::router) must show. It is kept in the home.
    pub fn token(&self) -> Result<String> {
        self.home().token().map_err(unavailable)
    }

    /// The web page at `/index.html#token=TOKEN` and the protocol at `/socket`, to nest in an axum 0.8 router.
    pub fn router(&self) -> Result<Router> {
        let server = self.0.clone();
        let socket = get(async move |request: WebSocketUpgrade| {
            auth::upgrade(Peer::Unknown, request, |socket| {
                app_server::serve(server, Peer::Unknown, socket)
            })
        });
        Ok(web::page(&self.token()?, socket))
    }
}
