//! Work that starts by the clock.

use std::{path::PathBuf, time::Duration};

use selvedge_core::{
    Error, Result, invalid,
    owner::{
        Input,
        schedule::{Order, ScheduleFact},
    },
    types::{Millis, Origin, Routine, Runs, Settings, ThreadId, When},
};

use super::{Runtime, Thread};
use crate::{clock, host::message::Message, sync::blocking};

const MAX_SCHEDULES: usize = 10_000;
const MAX_PERIOD: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// A schedule to be added.
#[derive(Debug, Clone)]
#[must_use]
pub struct NewSchedule {
    when: When,
    settings: Settings,
    message: Message,
    worktree: bool,
    from: Option<String>,
    thread: Option<ThreadId>,
    idempotency_key: Option<String>,
}

impl NewSchedule {
    /// Each run is a new thread with `settings`, and gets `message`, with its goal, budget and schema.
    pub fn new(when: When, settings: Settings, message: impl Into<Message>) -> Self {
        Self {
            when,
            settings,
            message: message.into(),
            worktree: false,
            from: None,
            thread: None,
            idempotency_key: None,
        }
    }

    /// Gives each run a checkout of this commit, branch or tag, as it is then.
    pub fn worktree_from(self, commit: impl Into<String>) -> Self {
        Self { worktree: true, from: Some(commit.into()), ..self }
    }

    /// Gives each run a worktree.
    pub fn worktree(self, worktree: bool) -> Self {
        Self { worktree: worktree || self.from.is_some(), ..self }
    }

    /// Has each run be a turn of this thread, with the settings that it has then.
    pub fn in_thread(self, thread: ThreadId) -> Self {
        Self { thread: Some(thread), ..self }
    }

    /// Finds the schedule that was added under `key`, if one was, and leaves it as it is.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }
}

/// A handle to a schedule.
#[derive(Clone)]
pub struct Schedule(Thread);

/// A schedule, as it stands.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// Its id.
    pub id: ThreadId,
    /// Its name.
    pub name: Option<String>,
    /// The start of its message.
    pub preview: String,
    /// Where its runs work.
    pub cwd: PathBuf,
    /// When it fires.
    pub when: When,
    /// How it has fared.
    pub runs: Runs,
    /// Where its latest run stands, unless that has been deleted.
    pub last_run: Option<selvedge_core::types::JobStatus>,
}

fn first_time(when: &When, now: Millis) -> Result<Millis> {
    match when {
        When::Every(seconds) if (1..=MAX_PERIOD.as_secs()).contains(seconds) => {
            Ok(now + seconds * 1000)
        }
        When::Cron(pattern, zone) => clock::cron::next(pattern, zone, now).or_else(invalid),
        When::At(time) => Ok(*time),
        _ => invalid("a schedule repeats after a second to ten years"),
    }
}

impl Runtime {
    /// Adds a schedule. It fires while a runtime has this home open, and makes up missed times by one run.
    pub async fn add_schedule(&self, new: NewSchedule) -> Result<Schedule> {
        let NewSchedule { when, settings, message, worktree, from, thread, idempotency_key } = new;
        if self.services().observer.schedules()?.len() >= MAX_SCHEDULES {
            return invalid(format!("there are {MAX_SCHEDULES} schedules already; remove some"));
        }
        if let Some(thread) = thread
            && self.thread(thread).info()?.lineage.is_some()
        {
            return invalid(
                "a sub-agent works for its parent; give the schedule to the root of its tree",
            );
        }
        if worktree {
            self.check_checkout(&settings, from.as_deref()).await?;
        }
        let (request, blobs) = blocking(|| message.into_request()).await?;
        let next_at = Some(first_time(&when, self.services().clock.skew.now())?);
        let content = request.submission.content;
        let options = (*request.options).clone();
        let routine = Routine { when, content, options, worktree, from, thread }.into();
        let past = vec![ScheduleFact::Added { routine, next_at }.into()];
        let origin = Origin { is_schedule: true, ..Origin::default() };
        let key =
            idempotency_key.filter(|key| !key.is_empty()).map(|key| format!("schedule {key}"));
        Ok(Schedule(self.create(origin, settings, (past, blobs), key.as_deref()).await?))
    }

    /// A handle to a schedule that may or may not exist.
    pub fn schedule(&self, id: ThreadId) -> Schedule {
        Schedule(self.thread(id))
    }

    /// All schedules, the oldest first.
    pub fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        let infos =
            self.services().observer.schedules()?.into_iter().map(|id| self.schedule(id).info());
        infos.filter(|info| !matches!(info, Err(Error::NoSuchThread(_)))).collect()
    }
}

impl Schedule {
    /// How it stands.
    pub fn info(&self) -> Result<ScheduleInfo> {
        let id = self.0.id;
        let state = self.0.store().state_at(self.0.id, u64::MAX)?;
        let schedule = state.schedule().ok_or(Error::NoSuchThread(id))?;
        Ok(ScheduleInfo {
            id,
            name: state.summary().name.clone(),
            preview: state.summary().preview.clone(),
            cwd: state.settings().cwd.clone(),
            when: schedule.routine.when.clone(),
            runs: schedule.runs.clone(),
            last_run: schedule
                .runs
                .last
                .and_then(|run| self.0.runtime.thread(run).info().ok())
                .map(|info| info.job),
        })
    }

    async fn order(&self, order: Order) -> Result<()> {
        self.0.tell(Input::Schedule { order }, Vec::new()).await.map(drop)
    }

    /// Names it.
    pub async fn rename(&self, name: &str) -> Result<()> {
        self.0.rename(name).await
    }

    /// Keeps it from firing. A run that has begun goes on.
    pub async fn pause(&self) -> Result<()> {
        self.order(Order::Pause).await
    }

    /// Has it fire again, from its next time on.
    pub async fn resume(&self) -> Result<()> {
        self.order(Order::Resume).await
    }

    /// Starts a run now, unless one is under way.
    pub async fn run(&self) -> Result<()> {
        self.order(Order::Run).await
    }

    /// Removes it. Its runs stay.
    pub async fn remove(&self) -> Result<()> {
        self.info()?;
        self.0.delete().await
    }
}
