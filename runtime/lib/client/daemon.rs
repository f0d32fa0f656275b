//! The stable face of the client.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use futures::future::BoxFuture;
use schemars::JsonSchema;
use selvedge_core::types::{schema_of_answer, value_of_answer};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::{net::UnixStream, time::Instant};

use super::{Client, Dial, Follower, fresh_key};
use crate::{
    Answer, Error, Goal, Result, Run, ThreadId, TurnEnd, TurnId, Usage,
    history::{Activity, AskId},
    home::{self, Home},
    job::JobStatus,
    protocol::{Body, Input, RpcError, TurnStatus, Update, method, params},
};

const REDIAL_PAUSE: Duration = Duration::from_millis(100);
const MAX_REDIAL_WAIT: Duration = Duration::from_secs(60);

/// A running daemon, or a host that serves its home. A request outlasts a restart of up to a minute.
#[derive(Clone)]
pub struct Daemon {
    home: Home,
    config: Map<String, Value>,
}

/// One of a [`Daemon`]'s threads.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ListedThread {
    /// Its id.
    pub id: ThreadId,
    /// Its name, or else the start of its first message.
    pub title: String,
    /// Its workspace.
    pub cwd: PathBuf,
    /// What it is doing.
    pub activity: Activity,
    /// The approvals and questions that wait in its tree, each in a line.
    pub asks: Vec<(AskId, String)>,
}

impl From<crate::protocol::Thread> for ListedThread {
    fn from(thread: crate::protocol::Thread) -> Self {
        let asks =
            thread.pending_approvals.iter().map(|ask| (ask.approval_id, ask.title())).collect();
        Self {
            id: thread.id,
            title: thread.title().into(),
            cwd: thread.cwd,
            activity: thread.activity,
            asks,
        }
    }
}

impl Dial for Home {
    fn dial(&self) -> BoxFuture<'_, anyhow::Result<UnixStream>> {
        self.redial(Duration::ZERO)
    }

    fn redial(&self, timeout: Duration) -> BoxFuture<'_, anyhow::Result<UnixStream>> {
        let deadline = Instant::now() + timeout.min(MAX_REDIAL_WAIT);
        Box::pin(async move {
            loop {
                match Home::dial(self).await {
                    Ok(stream) => return Ok(stream),
                    Err(_) if Instant::now() < deadline => tokio::time::sleep(REDIAL_PAUSE).await,
                    Err(_) => anyhow::bail!(
                        "nothing serves {}; run `selvedge daemon start`",
                        self.0.display()
                    ),
                }
            }
        })
    }
}

fn kind_of(error: anyhow::Error) -> Error {
    match error.downcast::<RpcError>() {
        Ok(refusal) if refusal.code == RpcError::REFUSED => Error::Invalid(refusal.message),
        Ok(failure) => Error::Unavailable(failure.message),
        Err(other) => Error::Unavailable(format!("{other:#}")),
    }
}

impl Daemon {
    /// The one in `$SELVEDGE_HOME`, or in the usual place.
    pub fn of_user() -> Result<Self> {
        Ok(Self::at(Home::find().map_err(kind_of)?.0))
    }

    /// The one that has this home.
    pub fn at(home: impl Into<PathBuf>) -> Self {
        Self { home: Home(home.into()), config: Map::new() }
    }

    /// Sets a key of `config.toml`, such as `model` or `budget.thread.cost`, for the threads that it starts.
    #[must_use]
    pub fn config(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.config.insert(key.into(), value.into());
        self
    }

    fn client(&self) -> Client {
        let context = params::ClientContext {
            cwd: std::env::current_dir().ok(),
            env: Some(home::environment()),
            config: Some(self.config.clone()),
            ..Default::default()
        };
        Client { timeout: MAX_REDIAL_WAIT, ..Client::new(self.home.clone(), context) }
    }

    async fn call<M: crate::protocol::Method>(
        &self,
        method: M,
        params: M::Params,
    ) -> Result<M::Reply> {
        self.client().call(method, &params).await.map_err(kind_of)
    }

    /// Makes a thread that works in `cwd`.
    pub async fn start(&self, cwd: impl AsRef<Path>) -> Result<ThreadId> {
        let overrides = params::Overrides { cwd: Some(cwd.as_ref().into()), ..Default::default() };
        let params = params::ThreadStart { idempotency_key: Some(fresh_key()), ..overrides.into() };
        Ok(self.call(method::ThreadStart, params).await?.thread.id)
    }

    /// The `most` latest threads.
    pub async fn threads(&self, most: usize) -> Result<Vec<ListedThread>> {
        let params =
            params::ThreadList { sort_key: Some("updated_at".into()), ..Default::default() };
        let threads =
            self.client().list(method::ThreadList, params, most).await.map_err(kind_of)?;
        Ok(threads.into_iter().take(most).map(Into::into).collect())
    }

    /// One thread, as it is now.
    pub async fn thread(&self, thread: ThreadId) -> Result<ListedThread> {
        Ok(self.client().thread(thread).await.map_err(kind_of)?.into())
    }

    /// Starts a turn with `text`, or adds it to the one that is running.
    pub async fn send(&self, thread_id: ThreadId, text: &str) -> Result<TurnId> {
        Ok(self.call(method::TurnStart, turn_start(thread_id, text, None)).await?.turn.id)
    }

    /// The same, and waits for the turn's end. If the thread has a goal or a checkout, it waits for the whole job.
    pub async fn run(&self, thread: ThreadId, text: &str) -> Result<Run> {
        self.follow(turn_start(thread, text, None)).await.map_err(kind_of)
    }

    /// The same, for an answer that is held to the schema of `T`.
    pub async fn run_as<T: JsonSchema + DeserializeOwned>(
        &self,
        thread: ThreadId,
        text: &str,
    ) -> Result<T> {
        let params = turn_start(thread, text, Some(schema_of_answer::<T>()));
        value_of_answer(self.follow(params).await.map_err(kind_of)?)
    }

    async fn follow(&self, params: params::TurnStart) -> anyhow::Result<Run> {
        let id = params.thread_id;
        let began_ms = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let (mut follower, thread) = Follower::new(self.client(), id, Default::default()).await?;
        let turn = follower.client.call(method::TurnStart, &params).await?.turn.id;
        let first = Self::follow_turn(&mut follower, turn).await?;
        let client = &mut follower.client;
        let goal = client.call(method::GoalGet, &id.into()).await?.goal;
        let is_job = thread.worktree_of.is_some() || goal.is_some_and(|goal| goal.makes_a_job());
        if !is_job || first.end != TurnEnd::Completed {
            return Ok(first);
        }
        client.wait_for_job(id, |_| ()).await?;
        let report = client.call(method::ThreadReport, &id.into()).await?;
        let since = params::UsageRead { since_ms: Some(began_ms), thread_id: Some(id) };
        let usage = client.call(method::UsageRead, &since).await?.total.into();
        Ok(Run::new(id, report.answer.unwrap_or_default(), report.status.into_turn_end(), usage))
    }

    async fn follow_turn(follower: &mut Follower, started: TurnId) -> anyhow::Result<Run> {
        let mut answer = String::new();
        let mut usage = Usage::default();
        loop {
            let super::Event::Heard(heard) = follower.next().await? else { continue };
            match heard.update {
                _ if heard.place.turn_id != Some(started) => {}
                Update::Used { token_usage } => usage += token_usage.last.into(),
                Update::ItemEnded { item, .. } if !item.abandoned => {
                    if let Body::AgentMessage { text } = item.body {
                        answer = text;
                    }
                }
                Update::TurnEnded { turn } => {
                    let end = match (turn.error, turn.status) {
                        (Some(error), _) if error.is_budget() => {
                            TurnEnd::BudgetSpent(error.message.replace(" is spent", ""))
                        }
                        (Some(error), _) => TurnEnd::Failed(error.message),
                        (None, TurnStatus::Completed) => TurnEnd::Completed,
                        (None, _) => TurnEnd::Interrupted,
                    };
                    return Ok(Run::new(follower.thread, answer, end, usage));
                }
                _ => {}
            }
        }
    }

    /// Has the thread work towards `goal`.
    pub async fn set_goal(&self, thread_id: ThreadId, goal: Goal) -> Result<()> {
        let params = params::GoalSet {
            thread_id,
            objective: Some(goal.objective),
            status: Some(goal.status),
            token_budget: Some(goal.token_budget),
            checks: Some(goal.checks),
            verify: Some(goal.verify),
            may_change: Some(goal.may_change),
        };
        self.call(method::GoalSet, params).await.map(drop)
    }

    /// Waits until nothing more will wake the thread or its sub-agents, and says how it has ended.
    pub async fn wait(&self, thread: ThreadId) -> Result<Activity> {
        let mut client = self.client();
        client.wait_without_limit();
        Ok(client.wait_for_job(thread, |_| ()).await.map_err(kind_of)?.activity)
    }

    /// How the thread's job has ended, and what has become of its work.
    pub async fn status(&self, thread_id: ThreadId) -> Result<JobStatus> {
        let params = params::ThreadWait { thread_id, timeout_ms: Some(0) };
        Ok(self.call(method::ThreadWait, params).await?.status)
    }

    /// Returns whether this was the first answer.
    pub async fn answer(
        &self,
        thread_id: ThreadId,
        approval_id: AskId,
        answer: Answer,
    ) -> Result<bool> {
        let params = params::ApprovalAnswer { thread_id, approval_id, verdict: answer.into() };
        Ok(self.call(method::ApprovalAnswer, params).await?.taken)
    }

    /// Ends the work of the thread and of all its sub-agents.
    pub async fn stop(&self, thread: ThreadId) -> Result<()> {
        self.call(method::ThreadStop, thread.into()).await.map(drop)
    }
}

fn turn_start(thread_id: ThreadId, text: &str, output_schema: Option<Value>) -> params::TurnStart {
    let request = params::Request::new(vec![Input::Text { text: text.into() }], fresh_key());
    params::TurnStart { thread_id, request: params::Request { output_schema, ..request } }
}
