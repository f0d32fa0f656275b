//! Who may come in through a listener, and how many.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State, WebSocketUpgrade, ws::WebSocket},
    http::{HeaderMap, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
    serve::Listener,
};
use hyper::{
    body::Incoming,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::task::JoinHandle;

use crate::protocol::MAX_FRAME_BYTES;

/// Past this, only a process that has no connection yet gets one, up to twice as many.
const MAX_WEBSOCKETS: usize = 512;
/// Past this, the oldest is closed.
const MAX_HANDSHAKES: usize = 512;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A browser cannot set `Authorization` on a WebSocket, so it offers `bearer.TOKEN` beside this.
const SUBPROTOCOL: &str = "selvedge";

/// Who is at the other end, as far as the kernel tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peer {
    Process(i32),
    Unknown,
}

static WEBSOCKETS: Mutex<BTreeMap<Peer, usize>> = Mutex::new(BTreeMap::new());

/// One connection's entry in that count.
struct Admitted(Peer);

impl Admitted {
    fn new(peer: Peer) -> Option<Self> {
        let mut open = WEBSOCKETS.lock();
        let most = if open.contains_key(&peer) { MAX_WEBSOCKETS } else { 2 * MAX_WEBSOCKETS };
        if open.values().sum::<usize>() >= most {
            return None;
        }
        *open.entry(peer).or_default() += 1;
        Some(Self(peer))
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        let mut open = WEBSOCKETS.lock();
        if let Some(count @ 2..) = open.remove(&self.0) {
            open.insert(self.0, count - 1);
        }
    }
}

/// Serves HTTP to the connections that `admit` gives a peer for. One that sends no request in time is closed.
pub async fn serve<L: Listener>(
    mut listener: L,
    router: Router,
    admit: fn(&L::Io) -> Option<Peer>,
) {
    let mut handshakes = VecDeque::<JoinHandle<()>>::new();
    loop {
        let (stream, _) = listener.accept().await;
        let Some(peer) = admit(&stream) else { continue };
        handshakes.retain(|handshake| !handshake.is_finished());
        if handshakes.len() >= MAX_HANDSHAKES
            && let Some(oldest) = handshakes.pop_front()
        {
            oldest.abort();
        }
        let routes = TowerToHyperService::new(router.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            routes.call(request)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        let connection = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
        handshakes.push_back(tokio::spawn(async move { drop(connection.await) }));
    }
}

pub fn upgrade<F: Future<Output = ()> + Send + 'static>(
    peer: Peer,
    request: WebSocketUpgrade,
    talk: impl FnOnce(WebSocket) -> F + Send + 'static,
) -> Response {
    let Some(permit) = Admitted::new(peer) else {
        let words = format!("there are already {MAX_WEBSOCKETS} connections; close some\n");
        return (StatusCode::SERVICE_UNAVAILABLE, words).into_response();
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
    let literal = host.filter(|host| {
        host.host().eq_ignore_ascii_case("localhost")
            || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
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
