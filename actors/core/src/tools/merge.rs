//! The calls by which work leaves a checkout: `merge_agent`, and the steps of the user's merge.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Access, Action, Arguments, Need, Place, Scope, SendInput, Tool, Writes,
    apply_patch::edit_subject,
};
use crate::types::{
    Body, Digest, MergeTarget, ModelName, PreparedCommit, SandboxMode, Subject, ToolCall, Work,
    Worktree,
};

const RESOLVE: &str = "Your work could not be merged, since my files have changed meanwhile. Your \
    checkout now has those changes. Make your work fit them, and undo none of them.";

/// Brings in the work of a checkout by a three-way merge, all or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Merge {
    /// The thread that did the work: a sub-agent as the model named it, or the thread's own id.
    pub from: String,
    /// Where it goes, if not into the thread's own workspace.
    pub into: Option<PathBuf>,
    /// What it changes there.
    pub target: MergeTarget,
    /// The digest that the files there must still have, if the merge of those has been checked.
    pub users_files: Option<Digest>,
    /// The commit that the branch is to be moved to.
    pub commit: Option<PreparedCommit>,
}

impl Tool for Merge {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn writes(&self, _: SandboxMode) -> Writes {
        Writes::AsPlanned
    }

    fn needs_inspection(&self) -> bool {
        true
    }

    fn name(&self) -> Option<&'static str> {
        self.into.as_ref().map(|_| "merge")
    }

    fn place(&self) -> Place<'_> {
        self.into.as_deref().map_or(Place::Workspace, Place::Source)
    }

    fn body(&self, _: &ToolCall) -> Body {
        Body::FileChange(Vec::new())
    }

    fn subject(&self, _: &ToolCall, body: &Body) -> Subject {
        edit_subject(body)
    }

    fn grant(&self, _: &ToolCall) -> String {
        "edits".into()
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The sub-agent's id.
    target: String,
    /// After a conflict: moves its work onto your files and has it resolve. Wait for it, then merge again.
    resolve: Option<bool>,
}

impl Arguments for Args {
    const NAME: &str = "merge_agent";
    const DESCRIPTION: &str =
        "Merges the changes of a sub-agent that had a worktree into your files, all or none.";
    const NEEDS: Need = Need::Delegation;

    fn action(self, _: &Path) -> Result<Action, String> {
        if self.resolve == Some(true) {
            let message = RESOLVE.into();
            let task = SendInput { target: self.target, message, interrupt: false, rebase: true };
            return Ok(task.into());
        }
        Ok(Merge { from: self.target, ..Merge::default() }.into())
    }
}

/// Finds out whether a job's work fits the user's files, and takes their digest. It changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TryMerge {
    /// The user's folder.
    pub into: PathBuf,
    /// The job's checkout.
    pub worktree: Option<Worktree>,
    /// Its work.
    pub work: Option<Work>,
    /// What the merge is to change.
    pub target: MergeTarget,
}

impl Tool for TryMerge {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("try_merge")
    }

    fn place(&self) -> Place<'_> {
        Place::Source(&self.into)
    }
}

/// Writes a commit's message, in the style of the repository's latest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DescribeWork {
    /// The user's folder.
    pub source: PathBuf,
    /// The job's checkout.
    pub worktree: Option<Worktree>,
    /// Its work.
    pub work: Option<Work>,
    /// What the user asked for.
    pub task: String,
    /// What the model said last.
    pub answer: String,
    /// The model to ask. With none, or if it fails, the task is the message.
    pub model: Option<ModelName>,
}

impl Tool for DescribeWork {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::to_write(scope)
    }

    fn name(&self) -> Option<&'static str> {
        Some("commit_message")
    }

    fn place(&self) -> Place<'_> {
        Place::Source(&self.source)
    }
}

/// Makes a commit of the work alone, in the scratch copy, and brings it to the user's repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MakeCommit {
    /// The user's folder.
    pub source: PathBuf,
    /// The job's checkout.
    pub worktree: Option<Worktree>,
    /// Its work.
    pub work: Option<Work>,
    /// The commit's message.
    pub message: String,
    /// Where the commit is to go.
    pub target: MergeTarget,
}

impl Tool for MakeCommit {
    /// The user's hooks and their signing key are outside any sandbox.
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::within(SandboxMode::DangerFullAccess)
    }

    fn name(&self) -> Option<&'static str> {
        Some("commit")
    }

    fn place(&self) -> Place<'_> {
        Place::Source(&self.source)
    }
}
