//! Connecting to a host that the host filter has admitted, directly or through the user's own proxy.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures::FutureExt;
use http_body_util::Empty;
use hyper::{
    Request, Uri,
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use selvedge_policy::Host;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::io::{InspectReader, InspectWriter};

use crate::filter::{HostFilter, Stop, resolve};

const TIMEOUT: Duration = Duration::from_secs(30);
/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Tunnel,
    PlainHttp,
}

pub(crate) struct Line {
    pub io: Box<dyn Io>,
    /// Present if it ends at the user's proxy, which wants whole URLs, and perhaps a password.
    pub to_proxy: Option<Option<HeaderValue>>,
}

fn upstream(filter: &HostFilter, host: &Host, purpose: Purpose) -> Option<Intercept> {
    let own = &filter.plan.upstream;
    let except = format!("{},localhost,127.0.0.0/8,::1", own.except);
    let matcher = Matcher::builder().http(&*own.http).https(&*own.https).no(except).build();
    let scheme = if purpose == Purpose::Tunnel { "https" } else { "http" };
    matcher.intercept(&format!("{scheme}://{host}").parse::<Uri>().ok()?)
}

async fn connect(addresses: Vec<SocketAddr>) -> Result<TcpStream, Stop> {
    if addresses.is_empty() {
        return Err("its name cannot be resolved".into());
    }
    let attempts = addresses.into_iter().zip(0..).map(|(address, place)| {
        let wait = async move {
            if place > 0 {
                sleep(HEAD_START * place).await
            }
        };
        wait.then(move |()| TcpStream::connect(address)).boxed()
    });
    let (stream, _) = futures::future::select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn through(proxy: &Intercept, host: &Host, purpose: Purpose) -> Result<Line, Stop> {
    let uri = proxy.uri();
    let named = uri.host().and_then(|name| Host::new(name, uri.port_u16().unwrap_or(80)));
    let named = named.filter(|_| uri.scheme_str() == Some("http"));
    let stream =
        connect(resolve(&named.ok_or("your own proxy must be an http:// one")?).await).await?;
    if purpose == Purpose::PlainHttp {
        return Ok(Line { io: Box::new(stream), to_proxy: Some(proxy.basic_auth().cloned()) });
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    let mut request = Request::connect(host.to_string()).header(HOST, host.to_string());
    if let Some(password) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, password);
    }
    let response = sender.send_request(request.body(Empty::<bytes::Bytes>::new())?).await?;
    if !response.status().is_success() {
        return Err(format!("your own proxy answered {}", response.status()).into());
    }
    Ok(Line { io: Box::new(TokioIo::new(hyper::upgrade::on(response).await?)), to_proxy: None })
}

pub(crate) async fn dial(
    filter: &Arc<HostFilter>,
    host: &Host,
    purpose: Purpose,
) -> Result<Line, Stop> {
    let addresses = filter.admit(host).await?;
    let connecting = async {
        match upstream(filter, host, purpose) {
            Some(proxy) => through(&proxy, host, purpose).await,
            None => Ok(Line { io: Box::new(connect(addresses).await?), to_proxy: None }),
        }
    };
    let line = timeout(TIMEOUT, connecting).await??;
    filter.note(host, |traffic| traffic.connections += 1);
    let [(down, from), (up, to)] = [(); 2].map(|()| (filter.clone(), host.clone()));
    let io = InspectReader::new(line.io, move |bytes| {
        down.note(&from, |traffic| traffic.received += bytes.len() as u64)
    });
    let io = InspectWriter::new(io, move |bytes| {
        up.note(&to, |traffic| traffic.sent += bytes.len() as u64)
    });
    Ok(Line { io: Box::new(io), ..line })
}
