//! Running an attempt's thread. Each step can be taken again after a restart.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use selvedge_core::types::{Authority, Control, Cursor, TaskEnd};

use super::Attempt;
use crate::{
    Answer, Body, Event, Happening, Message, NewThread, Paging, Settings, Thread, TurnEnd,
    fleet::{chunks::Chunks, log::Log, nats::StreamKind},
    history::ActivityState,
};

/// The thread hears nothing of what its sub-agents spend.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

struct Supervision<'a> {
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
        let worker = self.worker;
        let task = &self.submitted.task;
        if !self.folder.is_filled() {
            let shared =
                Chunks::shared(&worker.nats, self.task.split('.').next().unwrap_or_default());
            let fetching =
                worker.cache.fetch(&shared, self.submitted.chunks.clone(), self.folder.workspace());
            self.folder.fill(&worker.runtime, fetching).await?;
        }
        let log = Log::<Control>::new(&worker.nats, StreamKind::Controls, self.task);
        let mut controls = pin!(log.follow(Cursor::default()));
        let mut earlier = Vec::new();
        while let Some(Some((_, control))) = controls.try_next().await? {
            earlier.push(control);
        }
        let latest = earlier.iter().rev().find_map(|control| {
            if let Control::Narrow { authority } = control { Some(&**authority) } else { None }
        });
        let own = self.settings()?;
        let authority = latest.unwrap_or(&task.authority).clone();
        let new = NewThread::from(authority.narrow(&own)).idempotency_key(self.folder.name());
        let thread = worker.runtime.start(new).await?;
        let mut oversight = Supervision {
            attempt: self,
            thread,
            own,
            authority,
            controls_taken: 0,
            is_interrupted: earlier.contains(&Control::Interrupt),
        };
        oversight.begin(earlier).await?;
        let mut events = oversight.thread.subscribe(Some(self.heartbeat.borrow().sent_to))?;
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
        let task = &self.submitted.task;
        let config = self.worker.setup.config();
        let top = self.folder.workspace();
        let cwd = top
            .join(&task.subfolder)
            .canonicalize()
            .context("the task's folder is not in its workspace")?;
        ensure!(cwd.starts_with(&top), "the task's folder is not in its workspace");
        // The project's own configuration is not read: nobody on this machine has trusted it.
        let mut settings = config.settings(cwd);
        settings.project.hooks = config.own_hooks(&self.worker.setup.home, &top);
        if let Some(name) = &task.remote.model {
            settings.model = config
                .model_named(name, Some(&settings.model.provider))
                .map_err(anyhow::Error::msg)?;
        }
        let share =
            task.share.map(|share| share.saturating_sub(self.heartbeat.borrow().spent_before));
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
async fn next_recorded(events: &mut crate::history::Subscription) -> Result<Event> {
    loop {
        match events.try_next().await?.context("the thread's events have ended")? {
            Event::Delta(_) => {}
            event => return Ok(event),
        }
    }
}

impl Supervision<'_> {
    fn message(&self, text: &str, key: &str) -> Message {
        let message = Message::from(text).idempotency_key(key);
        match &self.attempt.submitted.task.output_schema {
            Some(schema) => message.output_schema(schema.clone()),
            None => message,
        }
    }

    async fn begin(&mut self, earlier: Vec<Control>) -> Result<()> {
        let task = &self.attempt.submitted.task;
        if !self.is_interrupted {
            let mut message = self.message(&task.message, "task");
            if let Some(goal) = task.goal.clone() {
                message = message.goal(goal);
            }
            self.thread.send(message).await?;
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
                let message = self.message(&text, &format!("control {}", self.controls_taken));
                self.thread.send(message).await?;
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
        self.attempt.heartbeat.send_modify(|heartbeat| {
            heartbeat.sent_to = seq;
            heartbeat.news.items.push(item);
        });
    }

    /// Brings the next heartbeat up to date. Returns whether the thread and its tree are at rest.
    async fn look(&self) -> Result<bool> {
        let agents = self.thread.descendants()?;
        let mut info = self.thread.info()?;
        if !self.authority.may_ask(&self.own) {
            for ask in info.asks.drain(..) {
                self.thread.answer(ask.id, Answer::Decline).await?;
            }
        }
        for agent in agents.iter() {
            info.usage += agent.usage;
        }
        let is_at_rest = !info.activity.is_under_way();
        self.attempt.heartbeat.send_if_modified(|heartbeat| {
            let was = (
                heartbeat.news.usage,
                std::mem::replace(&mut heartbeat.news.asks, info.asks),
                heartbeat.activity.clone(),
            );
            heartbeat.news.usage = info.usage;
            heartbeat.activity = info.activity;
            (was.0, &was.1, &was.2)
                != (heartbeat.news.usage, &heartbeat.news.asks, &heartbeat.activity)
        });
        Ok(is_at_rest)
    }

    async fn finish(&self) -> Result<()> {
        let attempt = self.attempt;
        let info = self.thread.info()?;
        let goal = self.thread.goal().await?;
        let end = match (info.status, info.activity.state, info.last_end) {
            (crate::history::Status::Unavailable(cause), ..) => TurnEnd::Failed(cause),
            (_, ActivityState::Stopped, _) | (.., None) => TurnEnd::Interrupted,
            (.., Some(end)) => end,
        };
        // Nothing may write while the files are read.
        self.thread.stop_tree().await?;
        while self.thread.descendants()?.iter().any(|agent| agent.activity.is_under_way())
            || !self.thread.terminals().await?.is_empty()
        {
            tokio::time::sleep(LOOK_AGAIN / 20).await;
        }
        self.look().await?;
        let mut rest = self.thread.subscribe(Some(attempt.heartbeat.borrow().sent_to))?;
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
        let patch = Chunks::of_task(&attempt.worker.nats, attempt.task).put_all(&patch).await?;
        let end = TaskEnd {
            end: Some(end),
            answer: answer.unwrap_or_default(),
            goal,
            controls_taken: self.controls_taken,
        };
        attempt.heartbeat.send_modify(|heartbeat| {
            heartbeat.patch = patch;
            heartbeat.end = Some(end);
        });
        Ok(())
    }
}
