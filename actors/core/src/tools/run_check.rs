//! The calls by which the runtime judges a job's work.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Access, Place, Recover, Scope, Tool};
use crate::types::{Body, ToolCall, Work, Worktree};

/// Which files a check runs on, and why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Round {
    /// The job's files, before the model has worked.
    Before,
    /// The job's files.
    #[default]
    Work,
    /// A scratch copy of them, without the job's changes to the check.
    Original,
    /// A scratch copy of them, for the checks that no model sees.
    Hidden,
    /// A scratch copy of the user's files, with the work merged in.
    Merged,
}

/// Runs one of a goal's checks. What it writes is no part of the turn's diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunCheck {
    /// The script.
    pub command: String,
    /// Its place in its round.
    pub index: usize,
    /// The workspace.
    pub cwd: PathBuf,
    /// Which files it runs on.
    #[serde(default)]
    pub round: Round,
    /// Whether no model may hear of it. Such a check can read what is hidden from the agents.
    #[serde(default)]
    pub is_hidden: bool,
}

impl Tool for RunCheck {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access { is_exclusive: true, ..Access::within(scope.sandbox) }
    }

    fn recover(&self) -> Recover {
        Recover::FromSpool
    }

    fn name(&self) -> Option<&'static str> {
        Some(if self.is_hidden { "verify" } else { "check" })
    }

    fn summary(&self) -> String {
        self.command.clone()
    }

    fn joins_turn(&self) -> bool {
        self.round != Round::Merged
    }

    fn place(&self) -> Place<'_> {
        match self.round {
            Round::Before | Round::Work => Place::Workspace,
            Round::Original | Round::Hidden | Round::Merged => Place::Scratch(&self.cwd),
        }
    }

    fn body(&self, _: &ToolCall) -> Body {
        super::exec_command::command_body(&self.command, &self.cwd)
    }
}

/// What decides which files are part of the check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckTerms {
    /// The scripts.
    pub checks: Vec<String>,
    /// The paths that the user lets the job change all the same, from its workspace.
    pub may_change: Vec<PathBuf>,
    /// The position in the log of the check that ran before the work.
    pub run_before: Option<u64>,
}

/// Who made the changes that a collection finds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Author {
    /// They are work.
    Agent,
    /// They are work, but what a check merely built never stands in the way of a merge.
    Check,
    /// The user or `setup`. They become part of the base.
    SomeoneElse,
}

/// Finds what a job's work is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CollectWork {
    /// As it was last collected. With none, the files as they are become the base.
    pub earlier: Option<Work>,
    /// Who has changed files since.
    pub author: Author,
    /// With these, it also finds what a verdict needs to know.
    pub terms: Option<CheckTerms>,
}

impl Tool for CollectWork {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL
    }

    fn name(&self) -> Option<&'static str> {
        Some("collect")
    }
}

/// Makes the scratch copy that a round runs in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MakeScratch {
    /// The round.
    pub round: Round,
    /// The user's folder, if the copy is of that.
    pub source: Option<PathBuf>,
    /// The job's checkout.
    pub worktree: Option<Worktree>,
    /// Its work.
    pub work: Option<Work>,
    /// What decides which of its files are part of the check.
    pub terms: CheckTerms,
    /// Whether the copy leaves out what the user has not committed, as a new branch does.
    #[serde(default)]
    pub is_from_head: bool,
}

impl Tool for MakeScratch {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("scratch_copy")
    }

    fn place(&self) -> Place<'_> {
        self.source.as_deref().map_or(Place::Workspace, Place::Source)
    }
}

/// Removes that copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoveScratch {}

impl Tool for RemoveScratch {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL
    }

    fn name(&self) -> Option<&'static str> {
        Some("remove_scratch_copy")
    }
}
