//! `selvedge web`: the page on loopback, and a way from it to the daemon.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::{Context, Result};
use axum::{
    extract::{WebSocketUpgrade, ws},
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::get,
    serve::ListenerExt,
};
use futures::{SinkExt, StreamExt};
use serde_json::{Map, Value};
use tokio::net::TcpListener;
use tokio_tungstenite::tungstenite::Message;

use crate::{
    auth::{self, Peer},
    cli::{connect, daemon::control, ui::terminal},
    client,
    home::Home,
    protocol::params::ClientContext,
};

#[derive(clap::Args)]
pub struct Args {
    /// 0 takes any free port
    #[arg(long, default_value_t = 7358)]
    port: u16,
}

pub async fn run(home: &Home, config: Map<String, Value>, Args { port }: Args) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("port {port} cannot be used; choose another with --port"))?;
    control::dial_or_start(home).await?;
    // The page continues threads of any project, which must not get this shell's variables.
    let context = ClientContext { env: None, ..connect::context(config) };
    let token = home.token()?;
    let home = home.clone();
    let socket =
        get(async move |request: WebSocketUpgrade| open_socket(request, &home, &context).await);
    let router = crate::web::page(&token, socket).layer(middleware::from_fn(auth::same_origin));
    // A fragment is never sent to a server, nor kept in its logs.
    terminal::say(format_args!("http://{}/#token={token}", listener.local_addr()?))?;
    terminal::note("Open that address. Ctrl-C stops the page, and not the work.");
    auth::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router, |_| {
        Some(Peer::Unknown)
    })
    .await;
    Ok(())
}

async fn open_socket(request: WebSocketUpgrade, home: &Home, context: &ClientContext) -> Response {
    match async { client::handshake(control::redial(home, Duration::ZERO).await?, context).await }
        .await
    {
        Ok(daemon) => auth::upgrade(Peer::Unknown, request, |browser| relay(browser, daemon)),
        Err(error) => (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response(),
    }
}

async fn relay(browser: ws::WebSocket, daemon: client::Socket) {
    let (mut to_browser, mut from_browser) = browser.split();
    let (mut to_daemon, mut from_daemon) = daemon.split();
    let up = async {
        while let Some(Ok(ws::Message::Text(text))) = from_browser.next().await
            && to_daemon.send(Message::text(text.as_str())).await.is_ok()
        {}
    };
    let down = async {
        while let Some(Ok(Message::Text(text))) = from_daemon.next().await
            && to_browser.send(ws::Message::text(text.as_str())).await.is_ok()
        {}
    };
    tokio::select! { () = up => {} () = down => {} }
}
