//! Reads a client's frames, hands each to its method, and writes what is to be sent.

use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use futures::{FutureExt, Sink, SinkExt, StreamExt, stream::FuturesUnordered};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    AppServer,
    connection::Connection,
    methods,
    outbox::{MAX_UNSENT_FRAMES, Outbox, Unsent},
};
use crate::{
    auth::Peer,
    protocol::{
        Approval, ApprovalReply, Frame, MAX_FRAME_BYTES, Notification, RpcError, Update,
        params::ClientContext, response_frame,
    },
};

const MAX_IN_FLIGHT: usize = 256;

const MAX_IN_FLIGHT_BYTES: usize = 2 * MAX_FRAME_BYTES;

pub async fn serve(server: Arc<AppServer>, peer: Peer, socket: WebSocket) {
    let (outbox, unsent) = Outbox::new();
    let connection = Connection::new(server, outbox, peer);
    let (mut sink, mut source) = socket.split();
    // Each is first polled in the order of arrival, which is the order in which threads hear of them.
    let mut in_flight = FuturesUnordered::new();
    let reading = async {
        let mut held_bytes = 0;
        loop {
            let has_room = in_flight.len() < 2 * MAX_IN_FLIGHT && held_bytes < MAX_IN_FLIGHT_BYTES;
            tokio::select! {
                biased;
                Some(bytes) = in_flight.next() => held_bytes -= bytes,
                message = source.next(), if has_room => match message {
                    Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                        let data = message.into_data();
                        let bytes = data.len();
                        held_bytes += bytes;
                        let taking = connection.take(Frame::parse(&data), bytes, in_flight.len());
                        in_flight.push(taking.map(move |()| bytes).boxed());
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) => break Some(error),
                    None => break None,
                },
            }
        }
    };
    let failure =
        tokio::select! { failure = reading => failure, _ = write(unsent, &mut sink) => None };
    if let Some(error) = failure {
        let refusal = response_frame::<()>(&Value::Null, Err(RpcError::refused(error)));
        drop(sink.send(Message::text(refusal)).await);
    }
    // What a client asked for is done even if it has gone.
    while in_flight.next().await.is_some() {}
}

async fn write<S: Sink<Message> + Unpin>(
    mut unsent: mpsc::Receiver<Unsent>,
    sink: &mut S,
) -> Result<(), S::Error> {
    let mut batch = Vec::new();
    while unsent.recv_many(&mut batch, MAX_UNSENT_FRAMES).await > 0 {
        let mut held = Vec::new();
        for Unsent { frame, room } in batch.drain(..) {
            held.push(room);
            sink.feed(Message::text(frame)).await?;
        }
        sink.flush().await?;
    }
    Ok(())
}

impl Connection {
    async fn take(&self, frame: Result<Frame, RpcError>, bytes: usize, in_flight: usize) {
        match frame {
            Err(error) => self.refuse(&Value::Null, error).await,
            Ok(Frame { id, .. }) if bytes > MAX_FRAME_BYTES => {
                self.refuse(&id.unwrap_or_default(), RpcError::too_large()).await
            }
            Ok(Frame { id: Some(id), method: Some(_), .. }) if in_flight >= MAX_IN_FLIGHT => {
                let error = RpcError::new(RpcError::OVERLOADED, "Server overloaded; retry later.");
                self.refuse(&id, error).await;
            }
            Ok(Frame { id: Some(id), method: Some(method), params, .. }) => {
                if let Err(error) = methods::call(self, &id, &method, params).await {
                    tracing::debug!(method, %error, "a request was refused");
                    self.refuse(&id, error).await;
                }
            }
            Ok(Frame { method: Some(method), params, .. }) => {
                if method == ClientContext::METHOD
                    && let Ok(context) = serde_json::from_value(params)
                {
                    drop(self.context.set(context));
                }
            }
            Ok(response) => self.take_response(response).await,
        }
    }

    async fn refuse(&self, id: &Value, error: RpcError) {
        self.outbox.send(response_frame::<()>(id, Err(error))).await;
    }

    async fn take_response(&self, frame: Frame) {
        let Some(id) = &frame.id else { return };
        let Some((thread, ask)) = Approval::named_by(id) else {
            if let Some(waiting) = id.as_str().and_then(|id| self.outbox.calls.lock().remove(id)) {
                drop(waiting.send(frame));
            }
            return;
        };
        // A client that cannot answer leaves the matter to others.
        if frame.error.is_some() {
            return;
        }
        let answered = async {
            let answer =
                ApprovalReply::deserialize(&frame.result).unwrap_or_default().try_into()?;
            let was_first = self.server.runtime.thread(thread).answer(ask, answer).await?;
            was_first
                .then_some(())
                .ok_or_else(|| RpcError::refused("it had been settled elsewhere"))
        };
        if let Err(error) = answered.await {
            let message = format!("the answer was not taken: {error}");
            self.outbox.notify(Notification::new(thread, None, Update::Warned { message })).await;
        }
    }
}
