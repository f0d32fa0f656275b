//! Opening a port of a thread's own loopback on the user's.

use std::net::Ipv4Addr;

use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

use super::Outcome;
use crate::{
    Thread,
    app_server::connection::Connection,
    protocol::{RpcError, params::Forward, replies::Forwarded},
};

const MAX_FORWARDS: usize = 32;
const MAX_CONNECTIONS: usize = 256;

/// It lasts as long as the client's connection.
pub async fn open(client: &Connection, params: Forward) -> Outcome<Forwarded> {
    let thread = client.thread(params.thread_id)?;
    let wanted = params.local_port.unwrap_or(params.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await.map_err(|error| {
        format!("port {wanted} cannot be used here ({error}); choose another with --local-port")
    })?;
    let local_port = listener.local_addr().map_err(RpcError::internal)?.port();
    let is_listening = thread.connect(params.port).await.is_ok();
    let mut forwards = client.forwards.lock();
    if forwards.len() == MAX_FORWARDS {
        return Err(format!("one connection forwards up to {MAX_FORWARDS} ports").into());
    }
    forwards.push(AbortOnDropHandle::new(tokio::spawn(serve(listener, thread, params.port))));
    Ok(Forwarded { local_port, is_listening })
}

async fn serve(listener: TcpListener, thread: Thread, port: u16) {
    let mut connections = JoinSet::new();
    while let Ok((mut browser, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            let thread = thread.clone();
            connections.spawn(async move {
                if let Ok(mut server) = thread.connect(port).await {
                    drop(tokio::io::copy_bidirectional(&mut browser, &mut server).await);
                }
            });
        }
    }
}
