use serde::{Deserialize, Serialize};

use super::{Access, Scope, Tool, Writes};
use crate::types::{SandboxMode, Task};

/// Has a worker do the turn's work, and brings its changes into the thread's worktree.
/// Carrying it out again goes on with the same task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunTask {
    /// What the worker gets.
    pub task: Box<Task>,
}

impl Tool for RunTask {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn writes(&self, _: SandboxMode) -> Writes {
        Writes::Unseen
    }

    fn name(&self) -> Option<&'static str> {
        Some("fleet")
    }

    fn summary(&self) -> String {
        format!("on {}", self.task.remote.label)
    }

    fn joins_turn(&self) -> bool {
        true
    }
}
