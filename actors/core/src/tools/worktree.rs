//! The calls by which the runtime makes a checkout, collects its work and removes it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Access, Place, Recover, Scope, Tool};
use crate::types::{Body, Digest, ToolCall, Work, Worktree};

/// Makes a thread's checkout, or takes up the one that it has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckOut {
    /// The user's folder, or the parent's.
    pub source: PathBuf,
    /// The checkout to go on from, if there has been one.
    pub earlier: Option<Worktree>,
    /// The work that a new checkout gets on top of the source's files.
    #[serde(default)]
    pub work: Option<Work>,
    /// The commit to start from, in place of the source's files.
    #[serde(default)]
    pub from: Option<String>,
    /// Whether to make a new one although the earlier one is still there.
    #[serde(default)]
    pub is_rebase: bool,
}

impl Tool for CheckOut {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("checkout")
    }

    fn place(&self) -> Place<'_> {
        Place::Source(&self.source)
    }
}

/// Finds a checkout's work, when its thread has nothing more to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CollectWorktree {
    /// Which.
    pub worktree: Worktree,
    /// Its work, as it was last collected.
    #[serde(default)]
    pub work: Option<Work>,
}

impl Tool for CollectWorktree {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("collect")
    }
}

/// Makes the work a commit under `refs/selvedge/THREAD` in the source's repository, or removes that ref.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PublishWork {
    /// The folder that the checkout was made from.
    pub source: PathBuf,
    /// The checkout.
    pub worktree: Worktree,
    /// Its work.
    pub work: Option<Work>,
    /// Names what is published. `None` removes the ref.
    pub wanted: Option<Digest>,
}

impl Tool for PublishWork {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("publish")
    }

    fn place(&self) -> Place<'_> {
        Place::Source(&self.source)
    }
}

/// Removes a checkout whose work is merged, discarded or nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RemoveWorktree {
    /// Which.
    pub worktree: Worktree,
}

impl Tool for RemoveWorktree {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("remove_checkout")
    }
}

/// Runs the project's set-up command in a new checkout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetUp {
    /// The script.
    pub command: String,
    /// Where.
    pub cwd: PathBuf,
    /// The folder that the checkout was made from.
    pub source: PathBuf,
}

impl Tool for SetUp {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn recover(&self) -> Recover {
        Recover::FromSpool
    }

    fn name(&self) -> Option<&'static str> {
        Some("setup")
    }

    fn summary(&self) -> String {
        self.command.clone()
    }

    fn joins_turn(&self) -> bool {
        true
    }

    fn body(&self, _: &ToolCall) -> Body {
        super::exec_command::command_body(&self.command, &self.cwd)
    }
}
