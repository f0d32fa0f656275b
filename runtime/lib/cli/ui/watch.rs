//! Following a turn to its end, with the user's answers and Ctrl-C.

use std::{
    collections::VecDeque,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};

use super::{
    exit::{self, BUDGET_SPENT, FAILED, INTERRUPTED},
    flags::Format,
    prompt::{Keyboard, Prompt},
    screen::Screen,
    terminal::say_json,
    text::{safe, short},
};
use crate::{
    TurnId,
    client::{Event, Follower},
    protocol::{
        ItemStatus, Notification, Turn, TurnStatus, Update, method,
        params::{TurnInterrupt, TurnsList},
    },
};

const QUIET: Duration = Duration::from_millis(150);
/// A line that comes this soon after one prompt has gone was typed before the next could be read.
const REPEAT: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, Default)]
pub struct WatchOptions {
    pub format: Format,
    /// Whether to go on past the turn, until nothing more will wake the thread or its tree.
    pub whole_job: bool,
    /// Whether only an answer that fits may reach stdout.
    pub has_schema: bool,
    /// Whether what is asked is declined, if there is no terminal to answer at.
    pub declines_unanswerable: bool,
}

impl WatchOptions {
    /// A goal makes any turn part of a job.
    pub async fn for_goal_of(self, follower: &mut Follower) -> Result<Self> {
        let goal = follower.client.call(method::GoalGet, &follower.thread.into()).await?.goal;
        let is_job = goal.is_some_and(|goal| goal.makes_a_job());
        Ok(Self { whole_job: self.whole_job || is_job, ..self })
    }
}

/// Whether the thread may have come to rest with this.
fn may_be_the_end(event: &Event) -> bool {
    match event {
        Event::Heard(heard) => {
            matches!(heard.update, Update::TurnEnded { .. } | Update::ActivityChanged { .. })
        }
        Event::Disconnected => false,
        Event::Reconnected => true,
    }
}

pub struct Watch<'a> {
    follower: &'a mut Follower,
    options: WatchOptions,
    screen: Screen,
    keyboard: Option<Keyboard>,
    /// The first is on the screen.
    prompts: VecDeque<Prompt>,
    settled_at: Option<Instant>,
}

/// The spinner turns beside the wait. If it cut the wait short, a reconnection would never get far.
async fn next_event(follower: &mut Follower, spinner: Option<&mut Screen>) -> Result<Event> {
    let spinning = async {
        let Some(screen) = spinner else { return std::future::pending().await };
        loop {
            tokio::time::sleep(QUIET).await;
            screen.spin();
        }
    };
    tokio::select! { event = follower.next() => event, never = spinning => never }
}

impl<'a> Watch<'a> {
    pub fn new(follower: &'a mut Follower, options: WatchOptions) -> Self {
        Self {
            follower,
            options,
            screen: Screen::new().holding_back(options.has_schema),
            keyboard: Keyboard::open(),
            prompts: VecDeque::new(),
            settled_at: None,
        }
    }

    /// Shows what `turn` did before the follower began, and then the rest.
    pub async fn join(mut self, turn: Turn) -> Result<ExitCode> {
        for item in self.follower.items(Some(turn.id)).await? {
            if !self.options.format.json {
                self.screen.recall(&item)?;
                continue;
            }
            let update = if item.status == Some(ItemStatus::InProgress) {
                Update::ItemStarted { item, started_at_ms: None }
            } else {
                Update::ItemEnded { item, completed_at_ms: None }
            };
            self.say_json(turn.id, update)?;
        }
        match turn.status {
            TurnStatus::InProgress => self.follow(turn.id).await,
            _ if self.options.whole_job => self.follow_from(turn.id, true).await,
            _ if !self.options.format.json => {
                self.settle_waiting().await?;
                self.conclude(&turn)
            }
            _ => {
                self.say_json(turn.id, Update::TurnEnded { turn: turn.clone() })?;
                self.conclude(&turn)
            }
        }
    }

    fn say_json(&self, turn: TurnId, update: Update) -> Result<()> {
        say_json(&Notification::new(self.follower.thread, Some(turn), update).to_json()?)
    }

    /// Sub-agents may wait for an answer although their root is idle.
    async fn settle_waiting(&mut self) -> Result<()> {
        for approval in self.follower.client.thread(self.follower.thread).await?.pending_approvals {
            self.track(Update::Asked(Box::new(approval)));
        }
        let mut ctrl_c = signal(SignalKind::interrupt())?;
        while let Some(keyboard) = self.keyboard.as_ref().filter(|_| !self.prompts.is_empty()) {
            tokio::select! {
                line = keyboard.line() => self.take(line).await?,
                _ = ctrl_c.recv() => break,
            }
        }
        Ok(())
    }

    pub async fn follow(self, turn: TurnId) -> Result<ExitCode> {
        self.follow_from(turn, false).await
    }

    /// Whether the thread is at rest, and all its turns have been shown.
    async fn has_seen_all(&mut self) -> Result<bool> {
        let client = &mut self.follower.client;
        let id = self.follower.thread;
        if client.thread(id).await?.activity.is_under_way() {
            return Ok(false);
        }
        let latest = client.list(method::TurnsList, TurnsList::without_items(id), 1).await?;
        let known = self.follower.turn(None).await?;
        let is_latest = |turn: &Turn| {
            known.as_ref().is_some_and(|seen| (seen.id, seen.status) == (turn.id, turn.status))
        };
        Ok(latest.iter().all(is_latest))
    }

    async fn interrupt(&mut self, turn: TurnId) {
        let client = &mut self.follower.client;
        let thread_id = self.follower.thread;
        // It is refused if the turn has just ended by itself.
        let _ = if self.options.whole_job {
            client.call(method::ThreadStop, &thread_id.into()).await
        } else {
            client
                .call(
                    method::TurnInterrupt,
                    &TurnInterrupt { thread_id, turn_id: Some(turn.to_string()) },
                )
                .await
        };
    }

    async fn follow_from(mut self, turn: TurnId, mut has_one_ended: bool) -> Result<ExitCode> {
        let mut is_time_to_look = true;
        let mut ctrl_c = signal(SignalKind::interrupt())?;
        let mut interrupted = false;
        loop {
            if std::mem::take(&mut is_time_to_look) && has_one_ended && self.has_seen_all().await? {
                return self.conclude_job().await;
            }
            let asking = self.keyboard.as_ref().filter(|_| !self.prompts.is_empty());
            let may_spin = asking.is_none() && !self.options.format.json;
            tokio::select! {
                event = next_event(self.follower, may_spin.then_some(&mut self.screen)) => {
                    let event = event?;
                    self.show(&event)?;
                    is_time_to_look = may_be_the_end(&event);
                    match event.into_update() {
                        Some(Update::TurnEnded { .. }) if self.options.whole_job => has_one_ended = true,
                        Some(Update::TurnEnded { turn: ended }) if ended.id == turn => return self.conclude(&ended),
                        Some(Update::Asked(approval)) if self.declines() => self.decline(&approval).await?,
                        Some(update) => self.track(update),
                        None => {}
                    }
                }
                Some(line) = OptionFuture::from(asking.map(Keyboard::line)) => self.take(line).await?,
                _ = ctrl_c.recv() => {
                    if std::mem::replace(&mut interrupted, true) {
                        return Ok(INTERRUPTED.into());
                    }
                    self.screen.line(self.screen.styles.on(" Interrupting; Ctrl-C again only leaves.").dim());
                    tokio::select! {
                        () = self.interrupt(turn) => {}
                        _ = ctrl_c.recv() => return Ok(INTERRUPTED.into()),
                    }
                }
            }
        }
    }

    fn declines(&self) -> bool {
        self.options.declines_unanswerable && self.keyboard.is_none()
    }

    async fn decline(&mut self, approval: &crate::protocol::Approval) -> Result<()> {
        self.screen.line(self.screen.styles.approval(approval));
        self.screen.line("  Declined, since nobody can answer here.");
        let answer = crate::Answer::DeclineBecause("Nobody is here to answer.".into());
        self.follower.client.answer(approval, answer).await.map(drop)
    }

    fn show(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Heard(heard) if self.options.format.json => say_json(&heard.to_json()?)?,
            Event::Heard(heard) => self.screen.show(&heard.update)?,
            Event::Disconnected => {
                self.screen.aside("the daemon is gone; waiting for it to come back")
            }
            Event::Reconnected => self.screen.aside("reconnected"),
        }
        Ok(())
    }

    fn track(&mut self, update: Update) {
        let first = self.prompts.front().map(|prompt| prompt.approval.approval_id);
        match update {
            Update::Asked(approval) if self.keyboard.is_none() => {
                let id = short(approval.approval_id);
                let flag = " --answer TEXT".repeat(approval.questions.len());
                let how = format!("`selvedge approve {id}{flag}` or `selvedge deny {id}`");
                self.screen.line(self.screen.styles.approval(&approval));
                self.screen.line(format!("  Waiting. Answer with {how}."));
            }
            Update::Asked(approval) => self.prompts.push_back(Prompt::new(*approval)),
            Update::Resolved { approval_id, .. } => {
                self.prompts.retain(|prompt| prompt.approval.approval_id != approval_id)
            }
            _ => {}
        }
        if first != self.prompts.front().map(|prompt| prompt.approval.approval_id) {
            if first.is_some() {
                self.screen.line(self.screen.styles.on("  It no longer waits.").dim());
                self.settled_at = Some(Instant::now());
            }
            self.pose();
        }
    }

    fn pose(&mut self) {
        if let (Some(prompt), Some(keyboard)) = (self.prompts.front(), &self.keyboard) {
            keyboard.discard();
            self.screen.begin(format!(
                "{}\n{}",
                self.screen.styles.approval(&prompt.approval),
                prompt.text()
            ));
        }
    }

    async fn take(&mut self, line: Option<String>) -> Result<()> {
        let (Some(line), Some(prompt)) = (line, self.prompts.front_mut()) else {
            self.keyboard = None;
            std::mem::take(&mut self.prompts)
                .into_iter()
                .for_each(|prompt| self.track(Update::Asked(Box::new(prompt.approval))));
            return Ok(());
        };
        self.screen.entered();
        if self.settled_at.is_some_and(|at| at.elapsed() < REPEAT) {
            self.screen.begin(format!(
                "  That came too soon after the last request to count.\n{}",
                prompt.text()
            ));
            return Ok(());
        }
        match prompt.take(line) {
            Some(answer) => {
                if !self.follower.client.answer(&prompt.approval, answer).await? {
                    self.screen.line(super::prompt::TOO_LATE);
                }
                self.settled_at = Some(Instant::now());
                self.prompts.pop_front();
                self.pose();
            }
            None => self.screen.begin(prompt.text()),
        }
        Ok(())
    }

    async fn conclude_job(&mut self) -> Result<ExitCode> {
        let report = exit::come_to_rest(&mut self.follower.client, self.follower.thread).await?;
        self.screen.finish_job(report.answer.as_deref().filter(|_| !self.options.format.json))?;
        let (status, words) = exit::verdict(&report);
        if let Some(words) = words {
            self.screen.line(self.screen.styles.on(words).red());
        }
        if !report.files.is_empty() || status != 0 {
            self.screen
                .line(self.screen.styles.on(format!("Next: {}", report.next.join(" && "))).dim());
        }
        Ok(status.into())
    }

    fn conclude(&mut self, turn: &Turn) -> Result<ExitCode> {
        if self.options.has_schema && turn.status != TurnStatus::Completed {
            self.screen.begin("");
        }
        self.screen.finish()?;
        let (status, words) = match (&turn.error, turn.status) {
            (Some(error), _) => (
                if error.is_budget() { BUDGET_SPENT } else { FAILED },
                format!("The turn failed: {}", safe(&error.message)),
            ),
            (None, TurnStatus::Interrupted) => (INTERRUPTED, "The turn was interrupted.".into()),
            _ => return Ok(ExitCode::SUCCESS),
        };
        self.screen.line(self.screen.styles.on(words).red());
        Ok(status.into())
    }
}
