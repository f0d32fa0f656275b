use serde::{Deserialize, Serialize};

use super::{
    Fact, PromptFact,
    agents::{self, Agents},
    call::{self, Calls},
    goal::GoalState,
    hooks::Hooks,
    job::Job,
    prompt::Prompt,
    remote::Tasks,
    schedule::Schedule,
    thread::{Summary, Thread},
    turn::Turn,
    workflow::Workflow,
};
use crate::types::*;

/// The sum of a thread's records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The position of the last record. 0 if the thread does not exist.
    pub seq: u64,
    pub(super) thread: Thread,
    pub(super) prompt: Prompt,
    pub(super) turn: Option<Turn>,
    pub(super) calls: Calls,
    pub(super) agents: Agents,
    pub(super) hooks: Hooks,
    pub(super) goal: Option<GoalState>,
    pub(super) job: Job,
    pub(super) schedule: Option<Schedule>,
    pub(super) workflow: Option<Workflow>,
    pub(super) tasks: Tasks,
    pub(super) items: Vec<OpenItem>,
}

/// An item that has begun and not ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenItem {
    /// The position of its start.
    pub seq: u64,
    /// The item.
    pub item: Item,
    /// Whether a history shows it. A session's item can outlast its turn's place there.
    pub is_listed: bool,
}

impl State {
    /// Whether it has been created.
    pub fn exists(&self) -> bool {
        self.seq > 0
    }

    /// Where it came from.
    pub fn origin(&self) -> &Json<Origin> {
        &self.thread.origin
    }

    /// How it works.
    pub fn settings(&self) -> &Json<Settings> {
        &self.thread.settings
    }

    /// Its settings, less what a plan or a review takes away for now.
    pub(super) fn authority(&self) -> Json<Settings> {
        let settings = self.settings();
        if !settings.planning && !self.turn.as_ref().is_some_and(|turn| turn.options.read_only) {
            return settings.clone();
        }
        Settings { sandbox: SandboxMode::ReadOnly, planning: false, ..Settings::clone(settings) }
            .into()
    }

    /// The messages that have joined its turn, and that the model has yet to be given.
    pub fn steers(&self) -> &[Submission] {
        self.turn.as_ref().map_or(&[], |turn| &turn.steers)
    }

    /// What lists show of it.
    pub fn summary(&self) -> &Summary {
        &self.thread.summary
    }

    /// The requests that wait for a turn of their own.
    pub fn queue(&self) -> &[UserRequest] {
        &self.thread.queue
    }

    /// The items that have begun and not ended.
    pub fn open_items(&self) -> &[OpenItem] {
        &self.items
    }

    /// The one with this id.
    pub fn open_item(&self, id: ItemId) -> Option<&OpenItem> {
        self.items.iter().find(|open| open.item.id == id)
    }

    /// The approvals and questions that wait, those of its descendants included.
    pub fn asks(&self) -> &[Ask] {
        &self.thread.summary.asks
    }

    /// The turn that is running.
    pub fn turn(&self) -> Option<&Turn> {
        self.turn.as_ref()
    }

    /// Its id.
    pub fn active_turn(&self) -> Option<TurnId> {
        self.turn.as_ref().map(|turn| turn.id)
    }

    /// The calls that are open.
    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    /// Its sub-agents that are not closed.
    pub fn children(&self) -> impl Iterator<Item = ThreadId> {
        self.agents.children.iter().map(|child| child.id)
    }

    /// Whether one of them owes it a result.
    pub fn has_busy_children(&self) -> bool {
        self.agents.children.iter().any(agents::Child::is_busy)
    }

    /// Its checkout, its work and the verdict on that.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// What the model has said last, unless the user has spoken since.
    pub fn last_answer(&self) -> &str {
        &self.thread.last_message
    }

    /// Whether it has nothing more to do towards its task.
    pub(super) fn is_settled(&self) -> bool {
        self.turn.is_none()
            && (self.thread.paused || !self.awaits_more() && self.active_goal().is_none())
    }

    /// The schedule that it is, if it is one.
    pub fn schedule(&self) -> Option<&Schedule> {
        self.schedule.as_ref()
    }

    /// Whether input or a result is on its way into a turn.
    pub(super) fn awaits_more(&self) -> bool {
        !self.queue().is_empty()
            || !self.agents.inbox.is_empty()
            || self.has_busy_children()
            || self.calls.open.iter().any(call::Call::wakes_thread)
    }

    /// Whether there is work that must go on after a restart.
    pub fn is_unfinished(&self) -> bool {
        self.turn.is_some() || !self.calls.open.is_empty()
    }

    /// Whether it has no work, no queued input and no undelivered result.
    pub fn is_at_rest(&self) -> bool {
        !self.is_unfinished() && self.thread.queue.is_empty() && self.agents.inbox.is_empty()
    }

    /// Whether a message can neither join a turn nor start one, until the work in hand is over.
    pub fn is_between_turns(&self) -> bool {
        self.turn.as_ref().map_or(self.calls.holds_back_turns(), |turn| !turn.takes_input())
    }

    /// The facts that give a thread this prompt.
    pub fn into_prompt_facts(self) -> Vec<Fact> {
        let system = self.prompt.system.map(|system_prompt| PromptFact::Gathered { system_prompt });
        let entries = PromptFact::Rewritten { entries: self.prompt.entries };
        system.into_iter().chain([entries]).map(Fact::from).collect()
    }

    /// Whether its turn waits for long, for its provider or as a workflow.
    pub fn is_parked(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.is_parked() || self.is_suspended())
    }

    pub(super) fn window(&self) -> u64 {
        let mut known = self.prompt.system.iter().flat_map(|system| &system.windows);
        self.settings()
            .window(known.find(|(model, _)| model == self.model()).map(|(_, tokens)| *tokens))
    }

    /// The model that is being asked, which may be a fallback.
    pub fn model(&self) -> &ModelName {
        let fallback = self.turn.as_ref().and_then(|turn| turn.attempts.fallback.as_ref());
        fallback.unwrap_or(&self.thread.settings.model)
    }
}
