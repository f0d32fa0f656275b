//! A client of the app-server: one connection, made again whenever it breaks.

#![allow(missing_docs, reason = "not part of the stable API")]

mod daemon;
mod follow;
mod socket;

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result, bail};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::net::UnixStream;

use crate::{
    Answer, ThreadId,
    history::Activity,
    job::{JobOutcome, MergeEnd},
    protocol::{
        Approval, Frame, Method, RpcError, Thread,
        job::Waited,
        method,
        params::{self, ClientContext, Paged},
        replies::{Initialized, Listed},
        request_frame,
    },
};

pub use self::{
    daemon::{Daemon, ListedThread},
    follow::{Event, Follower},
    socket::{Socket, Unresponsive, handshake},
};

const PAUSE: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ATTEMPTS: usize = 8;
const PAGE: usize = 100;
/// How often a long wait looks at what is going on.
const PROGRESS_MS: u64 = 500;

/// The way to a server, which may have to be started first.
pub trait Dial: Send + Sync + 'static {
    fn dial(&self) -> BoxFuture<'_, Result<UnixStream>>;

    /// After a connection has broken. It gives up on a server that stays stopped for `timeout`.
    fn redial(&self, timeout: Duration) -> BoxFuture<'_, Result<UnixStream>>;
}

pub struct Client {
    server: Box<dyn Dial>,
    pub context: ClientContext,
    socket: Option<Socket>,
    /// How many connections there have been.
    generation: u64,
    last_id: u64,
    /// How long it waits for a server that has been stopped.
    timeout: Duration,
    inbox: VecDeque<Frame>,
    /// Why the server refused its configuration file, if it did.
    pub config_error: Option<String>,
}

const OTHER_RELEASE: &str =
    "the daemon seems to be of another release; run `selvedge daemon restart`";

pub fn fresh_key() -> String {
    uuid::Uuid::new_v4().to_string()
}

impl Client {
    /// It connects on the first call.
    pub fn new(server: impl Dial, context: ClientContext) -> Self {
        Self {
            server: Box::new(server),
            context,
            socket: None,
            generation: 0,
            last_id: 0,
            timeout: TIMEOUT,
            inbox: VecDeque::new(),
            config_error: None,
        }
    }

    async fn connect(&mut self) -> Result<()> {
        let mut attempts = 1;
        loop {
            let dialling = if self.generation == 0 {
                self.server.dial()
            } else {
                self.server.redial(self.timeout)
            };
            let stream = dialling.await?;
            match self.greet(stream).await {
                Ok(socket) => {
                    self.socket = Some(socket);
                    self.generation += 1;
                    return Ok(());
                }
                Err(error) if attempts == MAX_ATTEMPTS || error.is::<Unresponsive>() => {
                    return Err(error);
                }
                Err(_) => attempts += 1,
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn greet(&mut self, stream: UnixStream) -> Result<Socket> {
        let mut socket = handshake(stream, &self.context).await?;
        let capabilities =
            params::Capabilities { dynamic_tools: Some(false), ..Default::default() };
        let hello = params::Initialize { capabilities: Some(capabilities) };
        socket::send(&mut socket, request_frame(&0.into(), method::Initialize::NAME, &hello)?)
            .await?;
        let reply = socket::read(&mut socket).await?.context("the daemon closed the connection")?;
        self.config_error = serde_json::from_value::<Initialized>(reply.result)?.config_error;
        Ok(socket)
    }

    /// `None` when the connection breaks.
    async fn read(&mut self) -> Result<Option<Frame>> {
        let Some(socket) = &mut self.socket else { return Ok(None) };
        let frame = socket::read(socket).await?;
        if frame.is_none() {
            self.socket = None;
        }
        Ok(frame)
    }

    async fn send<M: Method>(&mut self, params: &M::Params) -> Result<()> {
        if self.socket.is_none() {
            self.connect().await?;
        }
        self.last_id += 1;
        let request = request_frame(&self.last_id.into(), M::NAME, params)?;
        Ok(socket::send(self.socket.as_mut().context("not connected")?, request).await?)
    }

    /// `None` if the request is to be sent again.
    async fn reply(&mut self) -> Result<Option<Value>> {
        while let Some(frame) = self.read().await? {
            match frame {
                Frame { method: Some(_), .. } => self.inbox.push_back(frame),
                Frame { id: Some(id), .. } if id != self.last_id => {}
                Frame { error: Some(error), .. } if error.code == RpcError::OVERLOADED => break,
                Frame { error: Some(error), .. } => return Err(error.into()),
                Frame { result, .. } => return Ok(Some(result)),
            }
        }
        Ok(None)
    }

    /// Sends the request until it has a reply, so it must be safe to repeat.
    pub async fn call<M: Method>(&mut self, _: M, params: &M::Params) -> Result<M::Reply> {
        for _ in 0..MAX_ATTEMPTS {
            self.send::<M>(params).await?;
            if let Some(result) = self.reply().await? {
                return serde_json::from_value(result).context(OTHER_RELEASE);
            }
            tokio::time::sleep(PAUSE).await;
        }
        bail!("the daemon did not answer {}; see `selvedge daemon logs`", M::NAME)
    }

    /// The first `most` entries of a paged list.
    pub async fn list<T, M>(
        &mut self,
        method: M,
        mut params: M::Params,
        most: usize,
    ) -> Result<Vec<T>>
    where
        M: Method<Params: Paged, Reply = Listed<T>> + Copy,
    {
        let mut all = Vec::new();
        loop {
            params.page().limit = Some((most - all.len()).min(PAGE));
            let page = self.call(method, &params).await?;
            all.extend(page.data);
            if page.next_cursor.is_none() || all.len() >= most {
                return Ok(all);
            }
            params.page().cursor = page.next_cursor;
        }
    }

    /// Waits for any notification or a lost connection, and forgets what came.
    pub async fn hear_anything(&mut self) -> Result<()> {
        if std::mem::take(&mut self.inbox).is_empty() {
            self.read().await?;
        }
        Ok(())
    }

    /// Returns whether this was the first answer.
    pub async fn answer(&mut self, approval: &Approval, answer: Answer) -> Result<bool> {
        let thread_id = approval.thread_id;
        let approval_id = approval.approval_id;
        let params = params::ApprovalAnswer { thread_id, approval_id, verdict: answer.into() };
        Ok(self.call(method::ApprovalAnswer, &params).await?.taken)
    }

    pub async fn thread(&mut self, thread_id: ThreadId) -> Result<Thread> {
        let params = params::ThreadRead { thread_id, include_turns: None };
        Ok(self.call(method::ThreadRead, &params).await?.thread)
    }

    pub async fn descendants(&mut self, thread: ThreadId) -> Result<Vec<Thread>> {
        let params = params::ThreadList { ancestor_thread_id: Some(thread), ..Default::default() };
        self.list(method::ThreadList, params, usize::MAX).await
    }

    /// From now on it waits for a server that has been stopped, however long that takes.
    pub fn wait_without_limit(&mut self) {
        self.timeout = Duration::MAX;
    }

    /// Waits until the thread's job has ended. Meanwhile `on_progress` hears what it is doing.
    pub async fn wait_for_job(
        &mut self,
        thread_id: ThreadId,
        mut on_progress: impl FnMut(&Activity),
    ) -> Result<Waited> {
        let params = params::ThreadWait { thread_id, timeout_ms: Some(PROGRESS_MS) };
        loop {
            let waited = self.call(method::ThreadWait, &params).await?;
            if waited.status.outcome != JobOutcome::UnderWay {
                return Ok(waited);
            }
            on_progress(&waited.activity);
        }
    }

    /// The same, for the thread's part of the merge that `key` names.
    pub async fn wait_for_merge(
        &mut self,
        thread_id: ThreadId,
        key: &str,
        mut on_progress: impl FnMut(&Activity),
    ) -> Result<MergeEnd> {
        let wait = params::ThreadWait { thread_id, timeout_ms: Some(PROGRESS_MS) };
        let params = params::MergeWait { idempotency_key: key.into(), wait };
        loop {
            let progress = self.call(method::MergeWait, &params).await?;
            match progress.end {
                Some(end) => return Ok(end),
                None => on_progress(&progress.activity),
            }
        }
    }

    /// Returns when the server has hung up, and so has let go of its store.
    pub async fn stop_server(&mut self) -> Result<()> {
        self.send::<method::ServerStop>(&params::Nothing {}).await?;
        while self.read().await?.is_some() {}
        Ok(())
    }
}
