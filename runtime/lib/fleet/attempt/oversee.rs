//! Running an attempt's thread. Each step can be taken again after a restart.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use selvedge_core::types::{Authority, Control, Cursor, TaskEnd};

use super::Attempt;
use crate::{
    ActivityState, Answer, Body, Event, Happening, Message, NewThread, Paging, Settings, Thread,
    TurnEnd,
    fleet::{chunks::Chunks, engine::Shelf, log::Log},
};

/// The thread hears nothing of what its sub-agents spend.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

struct Oversight<'a> {
    attempt: &'a Attempt<'a>,
    thread: Thread,
    /// The worker's own, before the parent's limits.
    own: Settings,
    authority: Authority,
    controls_taken: usize,
    is_interrupted: bool,
}

impl Attempt<'_> {
    pub(super) async fn work(&self) -> Result<()> {
        let (worker, task) = (self.worker, &self.submitted.task);
        if !self.folder.is_filled() {
            let shared =
                Chunks::shared(&worker.engine, self.task.split('.').next().unwrap_or_default());
            let fetching =
                worker.cache.fetch(&shared, self.submitted.chunks.clone(), self.folder.workspace());
            self.folder.fill(&worker.runtime, fetching).await?;
        }
        let log = Log::<Control>::new(&worker.engine, Shelf::Controls, self.task);
        let (mut controls, mut earlier) = (pin!(log.follow(Cursor::default())), Vec::new());
        while let Some(Some((_, control))) = controls.try_next().await? {
            earlier.push(control);
        }
        let latest = earlier.iter().rev().find_map(|it| {
            if let Control::Narrow { authority } = it { Some(&**authority) } else { None }
        });
        let (own, authority) = (self.settings()?, latest.unwrap_or(&task.authority).clone());
        let new = NewThread::from(authority.narrow(&own)).idempotency_key(self.folder.name());
        let thread = worker.runtime.start(new).await?;
        let mut oversight = Oversight {
            attempt: self,
            thread,
            own,
            authority,
            controls_taken: 0,
            is_interrupted: earlier.contains(&Control::Interrupt),
        };
        oversight.begin(earlier).await?;
        let mut events = oversight.thread.subscribe(Some(self.beat.borrow().sent_to))?;
        while !oversight.look().await? {
            tokio::select! {
                event = next_recorded(&mut events) => oversight.pass_on(event?),
                control = controls.try_next() => {
                    if let Some(Some((_, control))) = control? {
                        oversight.obey(control).await?;
                    }
                }
                () = tokio::time::sleep(LOOK_AGAIN) => {}
            }
        }
        oversight.finish().await
    }

    fn settings(&self) -> Result<Settings> {
        let (task, config, top) =
            (&self.submitted.task, self.worker.setup.config(), self.folder.workspace());
        let cwd = top
            .join(&task.subfolder)
            .canonicalize()
            .context("the task's folder is not in its workspace")?;
        ensure!(cwd.starts_with(&top), "the task's folder is not in its workspace");
        // The project's own powers are not read: nobody on this machine has trusted them.
        let mut settings = config.settings(cwd);
        settings.project.hooks = config.own_hooks(&self.worker.setup.home, &top);
        if let Some(name) = &task.remote.model {
            settings.model = config
                .model_named(name, Some(&settings.model.provider))
                .map_err(anyhow::Error::msg)?;
        }
        let share = task.share.map(|share| share.saturating_sub(self.beat.borrow().spent_before));
        settings.thread_budget.cost = share.into_iter().chain(settings.thread_budget.cost).min();
        settings.thread_budget = settings.thread_budget.within(task.thread_budget);
        settings.turn_budget = settings.turn_budget.within(task.turn_budget);
        let instructions = settings.extra_instructions.iter().chain(&task.extra_instructions);
        settings.extra_instructions =
            instructions.cloned().reduce(|one, other| format!("{one}\n\n{other}"));
        settings.lease = Some(self.folder.name());
        Ok(settings)
    }
}

/// The next event that is no delta.
async fn next_recorded(events: &mut crate::Subscription) -> Result<Event> {
    loop {
        match events.try_next().await?.context("the thread's events have ended")? {
            Event::Delta(_) => {}
            event => return Ok(event),
        }
    }
}

impl Oversight<'_> {
    async fn begin(&mut self, earlier: Vec<Control>) -> Result<()> {
        let task = &self.attempt.submitted.task;
        if !self.is_interrupted {
            let message = Message::from(task.message.as_str()).idempotency_key("task");
            let message =
                task.output_schema.clone().into_iter().fold(message, Message::output_schema);
            self.thread.send(task.goal.clone().into_iter().fold(message, Message::goal)).await?;
        }
        let latest = self.authority.clone();
        for control in earlier {
            // An earlier one must not bring back what a later one has taken away.
            let is_narrowing = matches!(control, Control::Narrow { .. });
            self.obey(if is_narrowing {
                Control::Narrow { authority: Box::new(latest.clone()) }
            } else {
                control
            })
            .await?;
        }
        Ok(())
    }

    async fn obey(&mut self, control: Control) -> Result<()> {
        self.controls_taken += 1;
        match control {
            Control::Say { .. } if self.is_interrupted => {}
            Control::Say { text } => {
                let message =
                    Message::from(text).idempotency_key(format!("control {}", self.controls_taken));
                let schema = self.attempt.submitted.task.output_schema.clone();
                self.thread.send(schema.into_iter().fold(message, Message::output_schema)).await?;
            }
            Control::Answer { ask, answer } => {
                let lasts = matches!(answer, Answer::AcceptPrefix(_) | Answer::AcceptHost);
                if !lasts && self.authority.may_ask(&self.own) {
                    self.thread.answer(ask, answer).await?;
                }
            }
            Control::Narrow { authority } => {
                self.thread.configure(authority.narrow(&self.own)).await?;
                self.authority = *authority;
            }
            Control::Interrupt => {
                self.is_interrupted = true;
                self.thread.stop_tree().await?;
            }
        }
        Ok(())
    }

    fn pass_on(&self, event: Event) {
        let Event::Recorded { seq, what: Happening::ItemEnded(mut item), .. } = event else {
            return;
        };
        if let Body::FileChange(files) = &mut item.body {
            for file in files {
                file.path = file.path.strip_prefix(&self.own.cwd).unwrap_or(&file.path).into();
            }
        }
        self.attempt.beat.send_modify(|beat| {
            beat.sent_to = seq;
            beat.news.items.push(item);
        });
    }

    /// Brings the next beat up to date. Returns whether the thread and its tree are at rest.
    async fn look(&self) -> Result<bool> {
        let (agents, mut info) = (self.thread.descendants()?, self.thread.info()?);
        if !self.authority.may_ask(&self.own) {
            for ask in info.asks.drain(..) {
                self.thread.answer(ask.id, Answer::Decline).await?;
            }
        }
        agents.iter().for_each(|agent| info.usage += agent.usage);
        let is_at_rest = !info.activity.is_under_way();
        self.attempt.beat.send_if_modified(|beat| {
            let was = (
                beat.news.usage,
                std::mem::replace(&mut beat.news.asks, info.asks),
                beat.activity.clone(),
            );
            beat.news.usage = info.usage;
            beat.activity = info.activity;
            (was.0, &was.1, &was.2) != (beat.news.usage, &beat.news.asks, &beat.activity)
        });
        Ok(is_at_rest)
    }

    async fn finish(&self) -> Result<()> {
        let (attempt, info, goal) = (self.attempt, self.thread.info()?, self.thread.goal().await?);
        let end = match (info.status, info.activity.state, info.last_end) {
            (crate::Status::Unavailable(cause), ..) => TurnEnd::Failed(cause),
            (_, ActivityState::Stopped, _) | (.., None) => TurnEnd::Interrupted,
            (.., Some(end)) => end,
        };
        // Nothing may write while the files are read.
        self.thread.stop_tree().await?;
        while self.thread.descendants()?.iter().any(|it| it.activity.is_under_way())
            || !self.thread.terminals().await?.is_empty()
        {
            tokio::time::sleep(LOOK_AGAIN / 20).await;
        }
        self.look().await?;
        let mut rest = self.thread.subscribe(Some(attempt.beat.borrow().sent_to))?;
        while let event @ Event::Recorded { .. } = next_recorded(&mut rest).await? {
            self.pass_on(event);
        }
        let latest = self
            .thread
            .items(None, &Paging::newest(100))?
            .entries
            .into_iter()
            .filter(|item| !item.abandoned);
        let answer = latest
            .filter_map(
                |item| if let Body::AgentMessage(text) = item.body { Some(text) } else { None },
            )
            .next();
        let patch = attempt.folder.patch(&attempt.worker.runtime).await?;
        let patch = Chunks::of_task(&attempt.worker.engine, attempt.task).put_all(&patch).await?;
        let end = TaskEnd {
            end: Some(end),
            answer: answer.unwrap_or_default(),
            goal,
            controls_taken: self.controls_taken,
        };
        attempt.beat.send_modify(|beat| {
            beat.patch = patch;
            beat.end = Some(end);
        });
        Ok(())
    }
}
