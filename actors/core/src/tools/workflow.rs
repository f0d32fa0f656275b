//! The calls of a workflow: the run of the host's code, and each step that it takes.

use serde::{Deserialize, Serialize};

use super::{Access, Scope, Tool, tool::tool_body};
use crate::types::{Body, CallId, Question, ThreadId, ToolCall, ToolSource, UserRequest};

/// Runs the host's code. Running it again replays its steps, so that does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunWorkflow {
    /// The name that the code is registered under.
    pub name: String,
    /// Its argument, as JSON.
    pub input: String,
}

impl Tool for RunWorkflow {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL.shared()
    }

    fn name(&self) -> Option<&'static str> {
        Some("workflow")
    }

    fn summary(&self) -> String {
        self.name.clone()
    }

    fn joins_turn(&self) -> bool {
        true
    }
}

/// One entry of a workflow's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostStep {
    /// How many steps came before it.
    pub position: u64,
    /// What the code calls it.
    pub name: String,
    /// Whether it is taken even after the workflow is cancelled.
    pub is_clean_up: bool,
    /// What it does.
    pub kind: StepKind,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum StepKind {
    /// The host's closure runs, once the intent is committed.
    Effect,
    /// It waits this long.
    Sleep { ms: u64 },
    /// It waits for the signal that has its name, up to this long.
    Signal { timeout_ms: u64 },
    /// It asks a person.
    Question { question: Question },
    /// A sub-agent gets this request, unless that was found to be wrong.
    Agent { request: Result<Box<UserRequest>, String> },
}

impl HostStep {
    /// The id of the call for the step at `position`, which is also its idempotency key.
    pub fn id(workflow: ThreadId, position: u64) -> CallId {
        uuid::Uuid::new_v5(&workflow.0, &position.to_be_bytes()).as_u128().into()
    }

    /// How long it waits at most, if it has a timer.
    pub(crate) fn timeout_ms(&self) -> Option<u64> {
        match self.kind {
            StepKind::Sleep { ms } | StepKind::Signal { timeout_ms: ms } => Some(ms),
            StepKind::Effect | StepKind::Question { .. } | StepKind::Agent { .. } => None,
        }
    }
}

impl StepKind {
    /// For people, and for telling whether code still matches its journal.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Effect => "step",
            Self::Sleep { .. } => "sleep",
            Self::Signal { .. } => "signal",
            Self::Question { .. } => "question",
            Self::Agent { .. } => "agent",
        }
    }
}

impl Tool for HostStep {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL.shared()
    }

    fn name(&self) -> Option<&'static str> {
        Some(self.kind.word())
    }

    fn summary(&self) -> String {
        self.name.clone()
    }

    fn joins_turn(&self) -> bool {
        true
    }

    fn body(&self, request: &ToolCall) -> Body {
        tool_body(ToolSource::Host, request)
    }
}
