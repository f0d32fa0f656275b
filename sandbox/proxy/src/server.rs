//! The proxy's life: it starts with its first connection, and ends with its command.

use std::{
    convert::Infallible,
    io::{self, Write},
    net,
    os::unix::net::UnixStream,
    sync::Arc,
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response, body::Incoming, header::PROXY_AUTHORIZATION, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use selvedge_policy::Host;
use tokio::{
    io::{AsyncReadExt, copy_bidirectional_with_sizes},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
};
use tokio_util::task::TaskTracker;

use crate::{
    Plan, ProxyMailbox,
    dial::{Io, Purpose, dial},
    filter::{HostFilter, Stop},
    relay::{self, Body},
    tokens::Interceptor,
};

/// Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 400;
const BUFFER_BYTES: usize = 256 << 10;
const REPORT_PAUSE: Duration = Duration::from_secs(2);

/// Serves until `runner` ends its side, and answers it once the traffic is reported. A listener
/// that comes with a host is that service; the other speaks HTTP.
pub fn serve(
    plan: Plan,
    mailbox: ProxyMailbox,
    listeners: Vec<(net::TcpListener, Option<Host>)>,
    mut runner: UnixStream,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let only_user = plan.only_user;
        let filter = Arc::new(HostFilter::new(plan, mailbox));
        let services = TaskTracker::new();
        let mut accepting = JoinSet::new();
        for (listener, service) in listeners {
            listener.set_nonblocking(true)?;
            let listener = TcpListener::from_std(listener)?;
            accepting.spawn(accept(listener, service, only_user, filter.clone(), services.clone()));
        }
        runner.set_nonblocking(true)?;
        let mut end = tokio::net::UnixStream::from_std(runner.try_clone()?)?;
        while tokio::time::timeout(REPORT_PAUSE, end.read_u8()).await.is_err() {
            filter.report();
        }
        accepting.shutdown().await;
        filter.report();
        drop(runner.write_all(b"."));
        // Commands share a loopback, so a connection to a service may be another command's.
        services.close();
        services.wait().await;
        Ok(())
    });
    runtime.shutdown_background();
    served
}

fn is_of_user(client: &TcpStream, user: u32) -> bool {
    let (Ok(theirs), Ok(ours)) = (client.peer_addr(), client.local_addr()) else { return false };
    let mut sockets = crate::tcp_table::sockets();
    sockets.retain(|socket| socket.port == theirs.port() && socket.peer_port == ours.port());
    !sockets.is_empty() && sockets.iter().all(|socket| socket.user == user && socket.inode != 0)
}

async fn accept(
    listener: TcpListener,
    service: Option<Host>,
    only_user: Option<u32>,
    filter: Arc<HostFilter>,
    services: TaskTracker,
) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        if only_user.is_some_and(|user| !is_of_user(&client, user)) {
            continue;
        }
        drop(client.set_nodelay(true));
        let filter = filter.clone();
        let place = Arc::new(place);
        match service.clone() {
            Some(host) => drop(services.spawn(async move {
                if let Ok(line) = dial(&filter, &host, Purpose::Tunnel).await {
                    join(client, line.io).await;
                }
                drop(place);
            })),
            None => drop(tokio::spawn(speak_http(client, filter, place))),
        }
    }
}

async fn join(mut client: impl Io, mut server: impl Io) {
    drop(
        copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES / 4, BUFFER_BYTES)
            .await,
    );
}

async fn speak_http(
    client: TcpStream,
    filter: Arc<HostFilter>,
    place: Arc<impl Send + Sync + 'static>,
) {
    let service = service_fn(move |request| {
        let filter = filter.clone();
        let place = place.clone();
        async move { Ok::<_, Infallible>(respond(filter, request, place).await) }
    });
    drop(
        http1::Builder::new().serve_connection(TokioIo::new(client), service).with_upgrades().await,
    );
}

async fn respond(
    filter: Arc<HostFilter>,
    request: Request<Incoming>,
    place: impl Send + 'static,
) -> Response<Body> {
    let uri = request.uri();
    let is_tunnel = request.method() == Method::CONNECT;
    let name = uri.host().filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
    let Some(host) = name.and_then(|name| Host::new(name, uri.port_u16().unwrap_or(80))) else {
        let mut response =
            Response::new(relay::text("This proxy takes CONNECT, and http:// URLs.\n".into()));
        *response.status_mut() = hyper::StatusCode::BAD_REQUEST;
        return response;
    };
    let outcome = match is_tunnel {
        true => tunnel(filter, &host, request, place).await,
        false => forward(&filter, &host, request).await,
    };
    outcome.unwrap_or_else(|stop| stop.into_response(&host))
}

async fn tunnel(
    filter: Arc<HostFilter>,
    host: &Host,
    request: Request<Incoming>,
    place: impl Send + 'static,
) -> Result<Response<Body>, Stop> {
    let line = dial(&filter, host, Purpose::Tunnel).await?;
    let interceptor = Interceptor::new(&filter, host);
    tokio::spawn(async move {
        let Ok(client) = hyper::upgrade::on(request).await else { return };
        match interceptor {
            Some(interceptor) => interceptor.serve(TokioIo::new(client), line.io).await,
            None => join(TokioIo::new(client), line.io).await,
        }
        drop(place);
    });
    Ok(Response::new(relay::text(String::new())))
}

async fn forward(
    filter: &Arc<HostFilter>,
    host: &Host,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Stop> {
    let line = dial(filter, host, Purpose::PlainHttp).await?;
    relay::address(&mut request, host, 80)?;
    if let Some(password) = line.to_proxy {
        *request.uri_mut() = format!("http://{host}{}", request.uri()).parse()?;
        request.headers_mut().extend(password.map(|value| (PROXY_AUTHORIZATION, value)));
    }
    let mut response = relay::open(line.io).await?.send_request(request).await?;
    relay::drop_hop_headers(response.headers_mut());
    Ok(response.map(BodyExt::boxed_unsync))
}
