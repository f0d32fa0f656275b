//! A WebSocket on which no wait is endless.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use tokio::{net::UnixStream, time::timeout};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use crate::protocol::{Frame, notification_frame, params::ClientContext};

pub type Socket = WebSocketStream<UnixStream>;

/// Silence is counted in intervals, so that a long suspension of this process counts as only one.
const SILENCE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SILENT_INTERVALS: u32 = 5;

/// The server is there, and does nothing.
#[derive(Debug)]
pub struct Unresponsive;

impl std::fmt::Display for Unresponsive {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            "the daemon does not answer; it may be frozen. `selvedge daemon restart` replaces it, \
            and its work goes on",
        )
    }
}

impl std::error::Error for Unresponsive {}

async fn patiently<T>(work: impl Future<Output = T>) -> Result<T, Unresponsive> {
    let mut work = pin!(work);
    for _ in 0..MAX_SILENT_INTERVALS {
        if let Ok(done) = timeout(SILENCE_INTERVAL, &mut work).await {
            return Ok(done);
        }
    }
    Err(Unresponsive)
}

pub async fn handshake(stream: UnixStream, context: &ClientContext) -> Result<Socket> {
    let unlimited = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
    let opening = client_async_with_config("ws://localhost/", stream, Some(unlimited));
    let (mut socket, _) = patiently(opening).await?.context("the daemon refused the connection")?;
    send(&mut socket, notification_frame(ClientContext::METHOD, context)?).await?;
    Ok(socket)
}

/// Any other failure to send shows again as a failure to read.
pub(super) async fn send(socket: &mut Socket, frame: String) -> Result<(), Unresponsive> {
    patiently(socket.send(Message::text(frame))).await.map(drop)
}

/// `None` when the connection breaks. A server that is only busy answers pings.
pub(super) async fn read(socket: &mut Socket) -> Result<Option<Frame>, Unresponsive> {
    let mut silent_beats = 0;
    while silent_beats < MAX_SILENT_INTERVALS {
        match timeout(SILENCE_INTERVAL, socket.next()).await {
            Ok(Some(Ok(message))) => match Frame::parse(&message.into_data()) {
                Ok(frame) => return Ok(Some(frame)),
                Err(_) => silent_beats = 0,
            },
            Ok(None | Some(Err(_))) => return Ok(None),
            Err(_) => {
                silent_beats += 1;
                drop(patiently(socket.send(Message::Ping(Default::default()))).await?);
            }
        }
    }
    Err(Unresponsive)
}
