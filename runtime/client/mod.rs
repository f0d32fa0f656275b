//! The daemon as its own front ends see it: one connection, made again whenever it breaks.

mod follow;
pub mod stdio;

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result, bail, ensure};
pub use follow::{Event, Follower, PlanStep, Update};
use futures::{SinkExt, StreamExt};
use selvedge::{Answer, ThreadId};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::net::UnixStream;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use crate::{
    app_server::wire::{Approval, ApprovalVerdict, Frame, RpcError, Thread},
    config,
    daemon::control,
    home::Home,
};

pub type Socket = WebSocketStream<UnixStream>;

const PAUSE: Duration = Duration::from_millis(50);
const MAX_ATTEMPTS: usize = 8;

pub struct Client {
    home: Home,
    context: Value,
    socket: Option<Socket>,
    /// How many connections there have been.
    generation: u64,
    last_id: u64,
    inbox: VecDeque<Frame>,
    pub config_error: Option<String>,
}

/// What a client's new threads start from: its folder, its `PATH` and its settings.
pub fn context(config: Map<String, Value>) -> Value {
    json!({ "cwd": std::env::current_dir().ok(), "path": std::env::var("PATH").ok(), "config": config })
}

pub fn fresh_key() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub async fn handshake(stream: UnixStream, context: &Value) -> Result<Socket> {
    let unlimited = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
    let (mut socket, _) =
        tokio_tungstenite::client_async_with_config("ws://localhost/", stream, Some(unlimited))
            .await
            .context("the daemon refused the connection")?;
    socket
        .send(Message::text(json!({ "method": "client/context", "params": context }).to_string()))
        .await?;
    Ok(socket)
}

impl Client {
    /// Connects, and starts the daemon if there is none, on the first call.
    pub fn new(home: &Home, config: Map<String, Value>) -> Self {
        Self {
            home: home.clone(),
            context: context(config),
            socket: None,
            generation: 0,
            last_id: 0,
            inbox: VecDeque::new(),
            config_error: None,
        }
    }

    async fn connect(&mut self) -> Result<()> {
        let mut failure = anyhow::anyhow!("the daemon closed the connection");
        for _ in 0..MAX_ATTEMPTS {
            let stream = if self.generation == 0 {
                control::dial_or_start(&self.home, &[]).await?
            } else {
                control::redial(&self.home).await?
            };
            match self.greet(stream).await {
                Ok(socket) => {
                    (self.socket, self.generation) = (Some(socket), self.generation + 1);
                    return Ok(());
                }
                Err(error) => failure = error,
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(failure)
    }

    async fn greet(&mut self, stream: UnixStream) -> Result<Socket> {
        let mut socket = handshake(stream, &self.context).await?;
        let params = json!({
            "clientInfo": { "name": "selvedge", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": { "dynamicTools": false },
        });
        socket
            .send(Message::text(
                json!({ "id": 0, "method": "initialize", "params": params }).to_string(),
            ))
            .await?;
        let reply = Frame::parse(
            &socket.next().await.context("the daemon closed the connection")??.into_data(),
        )?;
        self.config_error = reply.result["configError"].as_str().map(Into::into);
        Ok(socket)
    }

    /// `None` when the connection breaks.
    async fn read(&mut self) -> Option<Frame> {
        while let Some(Ok(message)) = self.socket.as_mut()?.next().await {
            if let Ok(frame) = Frame::parse(&message.into_data()) {
                return Some(frame);
            }
        }
        self.socket = None;
        None
    }

    /// Sends the request until it has a reply, so it must be safe to repeat.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        for _ in 0..MAX_ATTEMPTS {
            if self.socket.is_none() {
                self.connect().await?;
            }
            self.last_id += 1;
            let request = Message::text(
                json!({ "id": self.last_id, "method": method, "params": params }).to_string(),
            );
            // A failure to send shows again as a failure to read.
            drop(self.socket.as_mut().context("not connected")?.send(request).await);
            while let Some(frame) = self.read().await {
                match frame {
                    Frame { method: Some(_), .. } => self.inbox.push_back(frame),
                    Frame { id: Some(id), .. } if id != self.last_id => {}
                    Frame { error: Some(error), .. } if error.code == RpcError::OVERLOADED => break,
                    Frame { error: Some(error), .. } => return Err(error.into()),
                    Frame { result, .. } => return Ok(result),
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
        bail!("the daemon did not answer {method}; see `selvedge daemon logs`")
    }

    /// One field of a reply.
    pub async fn get<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: Value,
        field: &str,
    ) -> Result<T> {
        Ok(serde_json::from_value(self.call(method, params).await?[field].take())?)
    }

    /// The first `most` entries of a paged list.
    pub async fn list<T: DeserializeOwned>(
        &mut self,
        method: &str,
        mut params: Value,
        most: usize,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        loop {
            params["limit"] = (most - all.len()).min(100).into();
            let mut page = self.call(method, params.clone()).await?;
            all.extend(serde_json::from_value::<Vec<T>>(page["data"].take())?);
            params["cursor"] = page["nextCursor"].take();
            if params["cursor"].is_null() || all.len() >= most {
                return Ok(all);
            }
        }
    }

    /// Returns whether this was the first answer.
    pub async fn answer(&mut self, approval: &Approval, answer: Answer) -> Result<bool> {
        let mut params = json!(ApprovalVerdict::from(answer));
        (params["threadId"], params["approvalId"]) =
            (json!(approval.thread_id), json!(approval.approval_id));
        self.get("approval/answer", params, "taken").await
    }

    /// The `--config` of this client.
    pub fn config(&self) -> Value {
        self.context["config"].clone()
    }

    /// With no model set anywhere, a key in this client's environment selects one.
    pub async fn start_thread(
        &mut self,
        mut params: Value,
        key: Option<String>,
    ) -> Result<ThreadId> {
        if params["model"].is_null()
            && self.context["config"]["model"].is_null()
            && config::load(&self.home.config()).is_ok_and(|file| file.model.is_none())
        {
            // A daemon that started now would lack the key that the user is about to export.
            ensure!(
                config::model_for_key().is_some() || self.home.dial().await.is_ok(),
                config::NO_MODEL
            );
            params["model"] = config::model_for_key().into();
        }
        params["idempotencyKey"] = key.unwrap_or_else(fresh_key).into();
        Ok(self.get::<Thread>("thread/start", params, "thread").await?.id)
    }

    pub async fn thread(&mut self, id: ThreadId) -> Result<Thread> {
        self.get("thread/read", json!({ "threadId": id }), "thread").await
    }

    /// Sends a request once, and waits for the daemon to hang up.
    pub async fn last_word(&mut self, method: &str) {
        if let Some(socket) = &mut self.socket {
            drop(
                socket.send(Message::text(json!({ "id": 0, "method": method }).to_string())).await,
            );
        }
        while self.read().await.is_some() {}
    }
}
