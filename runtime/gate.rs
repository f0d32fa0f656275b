//! Who may come in through a listener, and how many.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State, WebSocketUpgrade, ws::WebSocket},
    http::{HeaderMap, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
    serve::Listener,
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use crate::app_server::MAX_FRAME_BYTES;

const MAX_WEBSOCKETS: usize = 512;
const MAX_HANDSHAKES: usize = 128;
const HEADER_PATIENCE: Duration = Duration::from_secs(10);
/// A browser cannot set `Authorization` on a WebSocket, so it offers `bearer.TOKEN` beside this.
const SUBPROTOCOL: &str = "selvedge";

static WEBSOCKETS: Semaphore = Semaphore::const_new(MAX_WEBSOCKETS);

/// Serves HTTP to the connections that `admits`. One that sends no request in time is closed.
pub async fn serve<L: Listener>(mut listener: L, router: Router, admits: fn(&L::Io) -> bool) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    while let Ok(permit) = handshakes.clone().acquire_owned().await {
        let (stream, _) = listener.accept().await;
        if admits(&stream) {
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_PATIENCE);
            let connection = http
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()))
                .with_upgrades();
            tokio::spawn(async move { drop((connection.await, permit)) });
        }
    }
}

pub fn upgrade<F: Future<Output = ()> + Send + 'static>(
    request: WebSocketUpgrade,
    talk: impl FnOnce(WebSocket) -> F + Send + 'static,
) -> Response {
    let Ok(permit) = WEBSOCKETS.try_acquire() else {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("there are already {MAX_WEBSOCKETS} connections; close some\n"),
        )
            .into_response();
    };
    let request = request
        .protocols([SUBPROTOCOL])
        .read_buffer_size(8 << 10)
        .max_message_size(2 * MAX_FRAME_BYTES)
        .max_frame_size(2 * MAX_FRAME_BYTES);
    request.on_upgrade(async move |socket| {
        talk(socket).await;
        drop(permit);
    })
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Refuses what a page of another site can send: a foreign `Origin`, or a `Host` that its DNS could point here.
pub async fn same_origin(request: Request, next: Next) -> Response {
    let host =
        text(request.headers(), header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let literal = host.filter(|it| {
        it.host().eq_ignore_ascii_case("localhost")
            || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    });
    let origin = text(request.headers(), header::ORIGIN)
        .map(|origin| origin.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority));
    match (literal, origin) {
        (None, _) => {
            (StatusCode::FORBIDDEN, "the Host must be localhost or an IP address\n").into_response()
        }
        (host, Some(origin)) if host != origin => {
            (StatusCode::FORBIDDEN, "requests from another origin are refused\n").into_response()
        }
        _ => next.run(request).await,
    }
}

pub async fn bearer(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let authorization =
        text(request.headers(), header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let in_header = authorization
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let protocols = text(request.headers(), header::SEC_WEBSOCKET_PROTOCOL).unwrap_or_default();
    let offered = in_header.or_else(|| {
        protocols.split(',').find_map(|protocol| protocol.trim().strip_prefix("bearer."))
    });
    if offered.is_some_and(|offered| offered.as_bytes().ct_eq(token.as_bytes()).into()) {
        return next.run(request).await;
    }
    let words = "send `Authorization: Bearer TOKEN`, with the token from the file `token` in Selvedge's home\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], words).into_response()
}
