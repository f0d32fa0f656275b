//! What a task's log holds.

use std::time::Duration;

use selvedge_core::types::{News, Task, TaskEnd};
use serde::{Deserialize, Serialize};

use crate::{Usd, history::Activity};

/// Raise it for any change that an earlier release would misread.
pub const VERSION: u32 = 1;
const MAX_ATTEMPTS: u32 = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Record {
    /// The first.
    Submitted(Box<Submitted>),
    /// The first of an attempt is its claim, and one with an `end` is the last of all.
    #[serde(rename = "Beat")]
    Heartbeat(Box<Heartbeat>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Submitted {
    pub task: Task,
    /// The digests of the workspace's chunks.
    pub chunks: Vec<String>,
}

/// It holds all that its own worker needs after a restart, and all that another needs to take over.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub member: String,
    /// For this long after it was sent, its worker may start calls.
    pub lease: Duration,
    /// By earlier attempts.
    pub spent_before: Usd,
    /// The position in the worker's own log up to which its items have been sent.
    pub sent_to: u64,
    pub news: News,
    pub activity: Activity,
    pub end: Option<TaskEnd>,
    /// The digests of the chunks of its changes.
    pub patch: Vec<String>,
}

impl Record {
    pub fn heartbeat(&self) -> Option<&Heartbeat> {
        if let Self::Heartbeat(heartbeat) = self { Some(heartbeat) } else { None }
    }
}

impl Submitted {
    pub fn max_attempts(&self) -> u32 {
        if self.task.remote.is_once { 1 } else { MAX_ATTEMPTS }
    }
}
