//! What is true of a thread. Only [`apply`](super::apply) changes it.

use std::{
    collections::{BTreeSet, VecDeque},
    path::PathBuf,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::event::*;

/// The sum of a thread's records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The position of the last record. 0 if the thread does not exist.
    pub seq: u64,
    /// What the model sees.
    pub prompt: Vec<Arc<Entry>>,
    pub(crate) origin: Json<Origin>,
    pub(crate) settings: Json<Settings>,
    pub(crate) summary: Summary,
    /// The briefing that the prompt was last sent under.
    pub(crate) briefing: Option<Briefing>,
    /// Whether that briefing still holds.
    pub(crate) is_briefed: bool,
    pub(crate) notes: Vec<String>,
    /// The size of the prompt in tokens: the provider's last count, and an estimate of the rest.
    pub(crate) context_tokens: u64,
    pub(crate) spent: Spent,
    /// How many turns in a row the provider has rejected.
    pub(crate) rejections: u32,
    pub(crate) turn: Option<Turn>,

    pub(crate) last_answer: String,
    pub(crate) queue: Vec<Submission>,
    pub(crate) paused: bool,
    pub(crate) open: Vec<Open>,
    /// What "accept for this session" has covered.
    pub(crate) grants: Vec<String>,
    pub(crate) sessions: Vec<Session>,
    pub(crate) ended_sessions: VecDeque<(SessionId, String)>,
    pub(crate) last_session: SessionId,
    pub(crate) children: Vec<Child>,
    pub(crate) inbox: Vec<Report>,
    pub(crate) duty: Duty,
    pub(crate) worktree: Option<(u64, Worktree)>,
}

/// The part of the state that lists show. It is stored in an index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    pub created_at: Millis,
    pub updated_at: Millis,
    pub settings_seq: u64,
    pub name: Option<String>,
    pub preview: String,
    pub archived: bool,
    pub closed: bool,
    pub usage: Usage,
    pub last_end: Option<TurnEnd>,
    /// Its own, and those of its descendants if it is a root.
    pub asks: Vec<Ask>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spent {
    pub model_calls: u64,
    pub tokens: u64,
    pub ms: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub id: TurnId,
    pub seq: u64,
    pub started_at: Millis,
    pub goal: Json<Goal>,
    /// The position of the fact that set the present work. Results of earlier work are stale.
    pub step: u64,
    pub phase: Option<Phase>,
    pub steers: Vec<Submission>,
    /// Whether the prompt ends with something that the model has not answered.
    pub needs_answer: bool,
    pub pending: VecDeque<ToolCall>,
    pub call: Option<Call>,
    pub retry_at: Option<Millis>,
    pub faults: u32,
    pub fallback: Option<ModelName>,
    pub overflowed: bool,
    /// Compactions since the model last answered.
    pub compactions: u32,
    pub wrote: bool,
    pub patched: BTreeSet<PathBuf>,
    pub diffed: bool,
    pub ending: Option<TurnEnd>,
    pub spent: Spent,
    pub counted_to: Millis,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub id: ItemId,
    pub request: ToolCall,
    pub action: Json<Action>,
    pub began_at: Millis,
    pub changes: Vec<Change>,
    pub stage: Stage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Inspecting,
    Judging,
    Asking(Box<Ask>),
    Permitted(Permit),
    Intended { permit: Permit, spool: Option<SpoolId>, first_write: bool },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub seq: u64,
    pub item: Item,
    /// A session's item can outlast its turn's place in the history.
    pub reverted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Session {
    pub id: SessionId,
    pub turn: TurnId,
    pub call: Call,
    pub read_to: u64,
    pub stopping: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Child {
    pub id: ThreadId,
    pub task: String,
    pub tasks_given: u32,
    pub tasks_answered: u32,
}

/// What a sub-agent owes its parent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Duty {
    pub unanswered: Vec<String>,
    /// What it said to those of them that a later one has overtaken.
    pub earlier_answers: String,
    pub tasks_given: u32,
}

impl State {
    pub(crate) fn exists(&self) -> bool {
        self.seq > 0
    }

    /// Whether there is work that must go on after a restart.
    pub fn is_unfinished(&self) -> bool {
        self.turn.is_some() || self.chores().next().is_some()
    }

    /// The approvals and questions that wait.
    pub fn asks(&self) -> &[Ask] {
        &self.summary.asks
    }

    /// The turn that is running.
    pub fn active_turn(&self) -> Option<TurnId> {
        self.turn.as_ref().map(|turn| turn.id)
    }

    /// The facts that give a thread this prompt.
    pub fn into_prompt_facts(self) -> Vec<Fact> {
        self.briefing.map(Fact::Briefed).into_iter().chain([Fact::Rewritten(self.prompt)]).collect()
    }

    /// The spools that intents name and no receipt has yet released.
    pub fn spools(&self) -> Vec<SpoolId> {
        self.call()
            .into_iter()
            .chain(self.sessions.iter().map(|session| &session.call))
            .filter_map(Call::spool)
            .collect()
    }

    /// Whether a message can neither join a turn nor start one, until the work in hand is over.
    pub(crate) fn is_between_turns(&self) -> bool {
        self.turn.as_ref().map_or(self.worktree_stage() == Some(WorktreeStage::Harvested), |turn| {
            !turn.takes_input()
        })
    }

    pub(crate) fn is_delegating(&self) -> bool {
        !self.children.is_empty()
            || self.call().is_some_and(|call| matches!(*call.action, Action::Delegate(_)))
    }

    pub(crate) fn has_busy_children(&self) -> bool {
        self.children.iter().any(Child::is_busy)
    }

    pub(crate) fn call(&self) -> Option<&Call> {
        self.turn.as_ref()?.call.as_ref()
    }

    pub(crate) fn open_item(&self, id: ItemId) -> Option<&Open> {
        self.open.iter().find(|open| open.item.id == id)
    }

    pub(crate) fn session(&self, id: SessionId) -> Option<&Session> {
        self.sessions.iter().find(|session| session.id == id)
    }

    pub(crate) fn model(&self) -> &ModelName {
        self.turn.as_ref().and_then(|turn| turn.fallback.as_ref()).unwrap_or(&self.settings.model)
    }

    pub(crate) fn worktree_stage(&self) -> Option<WorktreeStage> {
        self.worktree.as_ref().map(|(_, worktree)| worktree.stage)
    }
}

impl Turn {
    pub fn takes_input(&self) -> bool {
        self.ending.is_none() && !self.goal.compaction
    }

    /// Whether the clock of the budget stands still.
    pub fn is_waiting(&self) -> bool {
        self.retry_at.is_some() || matches!(self.call, Some(Call { stage: Stage::Asking(_), .. }))
    }
}

impl Call {
    pub fn permit(&self) -> Option<&Permit> {
        match &self.stage {
            Stage::Permitted(permit) | Stage::Intended { permit, .. } => Some(permit),
            _ => None,
        }
    }

    pub fn spool(&self) -> Option<SpoolId> {
        if let Stage::Intended { spool, .. } = self.stage { spool } else { None }
    }

    /// What "accept for this session" covers.
    pub fn grant(&self, sandbox: SandboxMode) -> String {
        match &*self.action {
            Action::Exec(exec) => format!("{sandbox} {:?} {}", exec.cwd, exec.command),
            Action::Type(typing) => format!("session {}", typing.session),
            Action::Edit(_) => "edits".into(),
            _ => format!("tool {}", self.request.name),
        }
    }
}

impl Child {
    pub fn is_busy(&self) -> bool {
        self.tasks_answered < self.tasks_given
    }
}
