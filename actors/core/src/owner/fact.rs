//! What is stored. A new variant goes at the end of its enum.

use serde::{Deserialize, Serialize};

use super::{
    AgentFact, CallFact, JobFact, PromptFact, ThreadFact, TurnFact, goal::GoalFact,
    hooks::HookFact, remote::RemoteFact, schedule::ScheduleFact, workflow::WorkflowFact,
};
use crate::types::{CallId, Digest, Item, Millis, TurnId};

/// One entry of a thread's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// When it was decided.
    pub at: Millis,
    /// The turn that it belongs to.
    pub turn: Option<TurnId>,
    /// What became true.
    pub fact: Fact,
}

/// Something that became true of a thread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// Of the thread itself.
    Thread(ThreadFact),
    /// Of what the model sees.
    Prompt(PromptFact),
    /// Of the running turn.
    Turn(TurnFact),
    /// Of the call with this id.
    Call(CallId, CallFact),
    /// Of its place in a tree of agents.
    Agents(AgentFact),
    /// An item began.
    ItemStarted(Item),
    /// An item ended. That of a call has the call's id, and carries its receipt.
    ItemEnded(Item),
    /// Of a round of hooks.
    Hooks(HookFact),
    /// Of its goal.
    Goal(GoalFact),
    /// Of a schedule.
    Schedule(ScheduleFact),
    /// Of a workflow.
    Workflow(WorkflowFact),
    /// Of its task on another machine.
    Remote(RemoteFact),
    /// Of its job.
    Job(JobFact),
}

impl Fact {
    /// The blobs that must last as long as this fact.
    pub fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Thread(fact) => fact.blobs(),
            Self::Prompt(fact) => fact.blobs(),
            Self::Turn(fact) => fact.blobs(),
            Self::Call(_, fact) => fact.blobs(),
            Self::Agents(fact) => fact.blobs(),
            Self::Job(fact) => fact.blobs(),
            Self::ItemStarted(_)
            | Self::Hooks(_)
            | Self::Goal(_)
            | Self::Workflow(_)
            | Self::Remote(_) => Vec::new(),
            Self::Schedule(fact) => fact.blobs(),
            Self::ItemEnded(item) => item.blobs(),
        }
    }

    /// Whether it is of an item that no turn's history shows.
    pub fn is_item_outside_turns(&self) -> bool {
        matches!(self, Self::ItemStarted(item) | Self::ItemEnded(item) if item.turn == TurnId::default())
    }

    pub(super) fn whole_item(item: Item) -> Vec<Self> {
        vec![Self::ItemStarted(item.clone()), Self::ItemEnded(item)]
    }
}

impl From<ThreadFact> for Fact {
    fn from(fact: ThreadFact) -> Self {
        Self::Thread(fact)
    }
}

impl From<PromptFact> for Fact {
    fn from(fact: PromptFact) -> Self {
        Self::Prompt(fact)
    }
}

impl From<TurnFact> for Fact {
    fn from(fact: TurnFact) -> Self {
        Self::Turn(fact)
    }
}

impl From<AgentFact> for Fact {
    fn from(fact: AgentFact) -> Self {
        Self::Agents(fact)
    }
}

impl From<HookFact> for Fact {
    fn from(fact: HookFact) -> Self {
        Self::Hooks(fact)
    }
}

impl From<GoalFact> for Fact {
    fn from(fact: GoalFact) -> Self {
        Self::Goal(fact)
    }
}

impl From<ScheduleFact> for Fact {
    fn from(fact: ScheduleFact) -> Self {
        Self::Schedule(fact)
    }
}

impl From<WorkflowFact> for Fact {
    fn from(fact: WorkflowFact) -> Self {
        Self::Workflow(fact)
    }
}

impl From<RemoteFact> for Fact {
    fn from(fact: RemoteFact) -> Self {
        Self::Remote(fact)
    }
}

impl From<JobFact> for Fact {
    fn from(fact: JobFact) -> Self {
        Self::Job(fact)
    }
}

pub(super) fn warning(message: impl Into<String>) -> Fact {
    ThreadFact::Warned { message: message.into() }.into()
}

pub(super) fn note(text: impl Into<String>) -> Fact {
    PromptFact::Noted { text: text.into() }.into()
}
