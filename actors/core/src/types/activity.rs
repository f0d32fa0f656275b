use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Millis;

/// What a thread is doing, for people.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Activity {
    /// In a word.
    pub state: ActivityState,
    /// In a line, which may hold text from a model or a provider. It may be empty.
    pub detail: String,
    /// When a retry is due, or a wait gives up, in milliseconds since the Unix epoch.
    pub until_ms: Option<Millis>,
}

/// What a thread is doing, in a word.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ActivityState {
    /// An approval or a question waits, here or in a descendant.
    NeedsPerson,
    /// The provider failed, and will be tried again.
    Retrying,
    /// A turn or a call runs.
    Working,
    /// It waits for one of its tree's slots.
    Queued,
    /// It does nothing, but a sub-agent, a command or a timer will wake it.
    Waiting,
    /// Nothing will wake it. Its last turn completed, if it has had one.
    #[default]
    Done,
    /// Nothing will wake it. Its last turn failed, or spent its budget.
    Failed,
    /// Nothing will wake it. Someone stopped it.
    Stopped,
    /// It, or its goal, cannot go on until someone removes the cause.
    Blocked,
}

impl Activity {
    /// One that has no time at which it ends.
    pub fn new(state: ActivityState, detail: impl Into<String>) -> Self {
        Self { state, detail: detail.into(), until_ms: None }
    }

    /// Whether its work has yet to end.
    pub fn is_under_way(&self) -> bool {
        use ActivityState::*;
        match self.state {
            NeedsPerson | Retrying | Working | Queued | Waiting => true,
            Done | Failed | Stopped | Blocked => false,
        }
    }
}

impl std::fmt::Display for ActivityState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::NeedsPerson => "needs you",
            Self::Retrying => "retrying",
            Self::Working => "working",
            Self::Queued => "queued",
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::Blocked => "blocked",
        })
    }
}
