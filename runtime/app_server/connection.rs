//! One client: its requests, its answers, and the threads that it follows.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use axum::extract::ws::{Message, WebSocket};
use futures::{FutureExt, SinkExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use selvedge::{Subscription, Thread, ThreadId};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedRwLockReadGuard, RwLock, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Server, follow, lock, methods,
    wire::{self, Approval, Frame, RpcError, params},
};

/// A larger frame gets an error. One of twice this size also ends the connection, unread.
pub const MAX_FRAME_BYTES: usize = 32 << 20;
const MAX_IN_FLIGHT: usize = 256;
const MAX_FOLLOWED: usize = 4096;
const MAX_UNSENT_FRAMES: usize = 64;

pub struct Connection {
    pub server: Arc<Server>,
    pub outbox: Arc<Outbox>,
    pub context: OnceLock<params::ClientContext>,
    followed: Mutex<HashMap<ThreadId, Followed>>,
}

/// The way to the client. A sender waits while it is full, so a slow client holds up only itself.
pub struct Outbox {
    frames: mpsc::Sender<String>,
    pub capabilities: OnceLock<Option<params::Capabilities>>,
    pub calls: Mutex<HashMap<String, oneshot::Sender<Frame>>>,
}

struct Followed {
    _pump: AbortOnDropHandle<()>,
    gate: Arc<RwLock<()>>,
}

/// A result, and what has to wait until it is on its way.
#[derive(Default)]
pub struct Reply {
    pub result: Value,
    pub held_back: Option<HeldBack>,
    pub then: Option<(&'static str, Value)>,
}

/// While this lives, a thread's notifications wait.
pub type HeldBack = OwnedRwLockReadGuard<()>;

impl From<Value> for Reply {
    fn from(result: Value) -> Self {
        Self { result, ..Self::default() }
    }
}

impl Outbox {
    /// Returns whether the client is still there.
    pub async fn send(&self, frame: String) -> bool {
        self.frames.send(frame).await.is_ok()
    }

    pub async fn notify(&self, method: &str, params: Value) -> bool {
        let unwanted = self
            .capabilities
            .get()
            .and_then(|it| it.as_ref()?.opt_out_notification_methods.as_ref());
        unwanted.is_some_and(|methods| methods.iter().any(|it| it == method))
            || self.send(format!(r#"{{"method":"{method}","params":{params}}}"#)).await
    }

    pub fn is_open(&self) -> bool {
        !self.frames.is_closed()
    }

    pub async fn closed(&self) {
        self.frames.closed().await;
    }
}

pub async fn serve(server: Arc<Server>, socket: WebSocket) {
    let (frames, mut unsent) = mpsc::channel(MAX_UNSENT_FRAMES);
    let outbox =
        Arc::new(Outbox { frames, capabilities: OnceLock::new(), calls: Mutex::default() });
    let connection =
        Connection { server, outbox, context: OnceLock::new(), followed: Mutex::default() };
    let (mut sink, mut source) = socket.split();
    let writing = async {
        let mut batch = Vec::new();
        while unsent.recv_many(&mut batch, MAX_UNSENT_FRAMES).await > 0 {
            sink.send_all(&mut futures::stream::iter(
                batch.drain(..).map(|frame| Ok(Message::text(frame))),
            ))
            .await?;
        }
        Ok::<_, axum::Error>(())
    };
    // Each is first polled in the order of arrival, which is the order in which threads hear of them.
    let mut in_flight = FuturesUnordered::new();
    let reading = async {
        loop {
            tokio::select! {
                biased;
                Some(()) = in_flight.next() => {}
                message = source.next(), if in_flight.len() < 2 * MAX_IN_FLIGHT => match message {
                    Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                        in_flight.push(connection.take(&message.into_data(), in_flight.len()));
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) => break Some(error),
                    None => break None,
                },
            }
        }
    };
    let failure = tokio::select! { failure = reading => failure, _ = writing => None };
    drop(unsent);
    if let Some(error) = failure {
        let refusal = wire::response(&Value::Null, Err(RpcError::new(RpcError::REFUSED, error)));
        drop(sink.send(Message::text(refusal)).await);
    }
    // What a client asked for is done even if it has gone.
    while in_flight.next().await.is_some() {}
}

impl Connection {
    fn take(&self, bytes: &[u8], in_flight: usize) -> BoxFuture<'_, ()> {
        let frame = Frame::parse(bytes)
            .map(|frame| (frame, (bytes.len() > MAX_FRAME_BYTES).then(RpcError::too_large)));
        async move {
            match frame {
                Err(error) => self.respond(&Value::Null, Err(error)).await,
                Ok((Frame { id, .. }, Some(error))) => {
                    self.respond(&id.unwrap_or_default(), Err(error)).await
                }
                Ok((Frame { id: Some(id), method: Some(_), .. }, _))
                    if in_flight >= MAX_IN_FLIGHT =>
                {
                    self.respond(
                        &id,
                        Err(RpcError::new(RpcError::OVERLOADED, "Server overloaded; retry later.")),
                    )
                    .await;
                }
                Ok((Frame { id: Some(id), method: Some(method), params, .. }, _)) => {
                    self.respond(&id, methods::call(self, &method, params).await).await
                }
                Ok((Frame { method: Some(method), params, .. }, _))
                    if method == "client/context" =>
                {
                    if let Ok(context) = serde_json::from_value(params) {
                        drop(self.context.set(context));
                    }
                }
                Ok((frame, _)) => self.take_response(frame).await,
            }
        }
        .boxed()
    }

    async fn respond(&self, id: &Value, outcome: Result<Reply, RpcError>) {
        let (outcome, _held_back, then) = outcome.map_or_else(
            |error| (Err(error), None, None),
            |it| (Ok(it.result), it.held_back, it.then),
        );
        self.outbox.send(wire::response(id, outcome)).await;
        if let Some((method, params)) = then {
            self.outbox.notify(method, params).await;
        }
    }

    async fn take_response(&self, frame: Frame) {
        let Some(id) = &frame.id else { return };
        let Some((thread, ask)) = Approval::named_by(id) else {
            let waiting = id.as_str().and_then(|id| lock(&self.outbox.calls).remove(id));
            return waiting
                .into_iter()
                .zip([frame])
                .for_each(|(waiting, frame)| drop(waiting.send(frame)));
        };
        // A client that cannot answer leaves the matter to others.
        if frame.error.is_some() {
            return;
        }
        let answered = async {
            let answer = wire::answer_of(
                wire::ApprovalVerdict::deserialize(&frame.result).unwrap_or_default(),
            )?;
            Ok::<_, RpcError>(self.server.runtime.thread(thread).answer(ask, answer).await?)
        };
        if let Err(error) = answered.await {
            self.outbox
                .notify(
                    "warning",
                    json!({
                        "threadId": thread,
                        "message": format!("the answer was not taken: {error}"),
                    }),
                )
                .await;
        }
    }

    /// Sends `events` to the client, in place of any earlier subscription to the thread.
    pub async fn follow(
        &self,
        thread: &Thread,
        events: Subscription,
    ) -> Result<HeldBack, RpcError> {
        let gate = Arc::new(RwLock::new(()));
        let held_back = gate.clone().read_owned().await;
        let mut followed = lock(&self.followed);
        if followed.len() >= MAX_FOLLOWED {
            return Err(format!(
                "one connection follows up to {MAX_FOLLOWED} threads; unsubscribe from some"
            )
            .into());
        }
        let pump = follow::pump(
            self.server.clone(),
            self.outbox.clone(),
            thread.clone(),
            events,
            gate.clone(),
        );
        followed.insert(
            thread.id(),
            Followed { _pump: AbortOnDropHandle::new(tokio::spawn(pump)), gate },
        );
        Ok(held_back)
    }

    /// Follows the thread if the client does not yet, so that it hears of the turn that it starts, after the reply.
    pub async fn hold_back(&self, thread: &Thread) -> Result<HeldBack, RpcError> {
        let gate = lock(&self.followed).get(&thread.id()).map(|followed| followed.gate.clone());
        match gate {
            Some(gate) => Ok(gate.read_owned().await),
            None => self.follow(thread, thread.subscribe(None)?).await,
        }
    }

    pub fn unfollow(&self, thread: ThreadId) -> bool {
        lock(&self.followed).remove(&thread).is_some()
    }
}
