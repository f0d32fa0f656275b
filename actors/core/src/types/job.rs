//! A job: its work, where it stands, and how it is merged.

use std::{fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Millis, ThreadId, TurnEnd};

/// How a job has ended, and what has become of its work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobStatus {
    /// How it has ended. This decides the exit status of `selvedge wait`.
    pub outcome: JobOutcome,
    /// What a person would do about it next.
    pub standing: Standing,
    /// The reason, in a line that may hold text from a model or a provider.
    pub why: String,
    /// Which limit has stopped it, if one has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_limit: Option<super::SpentLimit>,
}

/// How a job has ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum JobOutcome {
    /// It has had no turn.
    #[default]
    NotStarted,
    /// It has yet to end.
    UnderWay,
    /// Its checks passed on its files as they are. With no check, the model ended its work.
    Done,
    /// A turn failed.
    Failed,
    /// A budget is spent.
    BudgetSpent,
    /// It gets nowhere without a person.
    Blocked,
    /// Someone stopped it.
    Stopped,
    /// Its checks passed, but that proves nothing: it changed them, it failed a hidden check, or
    /// its files have changed since.
    Unproven,
}

/// Where a job stands, for someone who looks over many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Standing {
    /// It has had no turn.
    #[default]
    NotStarted,
    /// It works, waits, or is being merged.
    UnderWay,
    /// An approval or a question waits.
    NeedsPerson,
    /// A turn failed.
    Failed,
    /// It gets nowhere without a person.
    Blocked,
    /// A budget is spent.
    OutOfMoney,
    /// Someone stopped it.
    Stopped,
    /// See [`JobOutcome::Unproven`].
    Unproven,
    /// It is done, and changed no file.
    Unchanged,
    /// It is done, and worked in the user's own folder.
    Done,
    /// It is done, and its work can be merged.
    Ready,
    /// It is done, but its work does not fit the user's files as they are now.
    InConflict,
    /// Its work is in the user's files, or on a branch.
    Merged,
    /// The user has thrown its work away.
    Discarded,
}

impl fmt::Display for JobOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotStarted => "not started",
            Self::UnderWay => "under way",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::BudgetSpent => "out of budget",
            Self::Blocked => "blocked",
            Self::Stopped => "stopped",
            Self::Unproven => "unproven",
        })
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotStarted => "not started",
            Self::UnderWay => "under way",
            Self::NeedsPerson => "needs you",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
            Self::OutOfMoney => "out of money",
            Self::Stopped => "stopped",
            Self::Unproven => "unproven",
            Self::Unchanged => "unchanged",
            Self::Done => "done",
            Self::Ready => "ready",
            Self::InConflict => "in conflict",
            Self::Merged => "merged",
            Self::Discarded => "discarded",
        })
    }
}

impl JobStatus {
    /// A job that has ended so, and has no work to merge.
    pub fn new(outcome: JobOutcome, why: impl Into<String>) -> Self {
        let standing = match outcome {
            JobOutcome::NotStarted => Standing::NotStarted,
            JobOutcome::UnderWay => Standing::UnderWay,
            JobOutcome::Done => Standing::Done,
            JobOutcome::Failed => Standing::Failed,
            JobOutcome::BudgetSpent => Standing::OutOfMoney,
            JobOutcome::Blocked => Standing::Blocked,
            JobOutcome::Stopped => Standing::Stopped,
            JobOutcome::Unproven => Standing::Unproven,
        };
        Self { outcome, standing, why: why.into(), spent_limit: None }
    }

    /// Whether it is done, and its checkout holds work that is not merged.
    pub fn awaits_merge(&self) -> bool {
        matches!(self.standing, Standing::Ready | Standing::InConflict)
    }

    /// Its end, as that of one long turn.
    pub fn into_turn_end(self) -> TurnEnd {
        match self.outcome {
            JobOutcome::Done => TurnEnd::Completed,
            JobOutcome::Stopped => TurnEnd::Interrupted,
            JobOutcome::Failed => TurnEnd::Failed(self.why),
            _ => TurnEnd::Failed(format!("the goal is not reached: {}", self.why)),
        }
    }
}

/// A job's files at one time, and how they differ from its base.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// Names the files. It changes with any of them, and a verdict holds for it alone.
    pub digest: Digest,
    /// The blob that lists the changes from the base.
    pub changes: Digest,
    /// How many files have changed, not counting what builds and checks made.
    pub changed_files: usize,
    /// Names the user's files that it started from.
    pub base: Digest,
    /// Names the listing that the next collection is compared with.
    pub listing: Digest,
    /// When the agent got the files. What has changed in a dependency folder since is its doing.
    pub began_at: Millis,
    /// The dependency folders that it has changed, and that no merge brings.
    pub changed_dependencies: Vec<String>,
}

/// A thread's own checkout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    /// Where commands find its top. With user namespaces that is the project's own path.
    pub folder: PathBuf,
    /// Where the thread works, beneath that.
    #[serde(default)]
    pub subfolder: PathBuf,
    /// The commit that `tip` is made on.
    pub base: String,
    /// The commit that holds the work, if that has been published.
    pub tip: String,
    /// The diff that a parent is shown, or why the work could not be collected.
    pub diff: String,
    /// How far it has come.
    pub stage: WorktreeStage,
    /// `None` for a git worktree that format 1 or 2 stored, whose work is `base..tip`.
    #[serde(default)]
    pub made_at: Option<Millis>,
    /// Whether nothing at all has been made in it, so that it need not be kept.
    #[serde(default)]
    pub is_untouched: bool,
}

/// The life of a checkout, which starts again if the thread gets more work.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WorktreeStage {
    /// It is in use.
    CheckedOut,
    /// Its work has been collected.
    Collected,
    /// Its folder is gone.
    Removed,
    /// Its work could not be collected.
    Kept,
}

/// Names a checkout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CheckoutId {
    /// The one that this thread works in.
    Own(ThreadId),
    /// The copy in which this thread's work is tried out.
    Scratch(ThreadId),
}

/// How work is to be merged. The default brings it into the user's files, and commits nothing.
///
/// ```
/// # use selvedge_core::types::{MergeOptions, MergeTarget};
/// let mut options = MergeOptions::default();
/// options.target = MergeTarget::Commit;
/// options.resolve = true;
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MergeOptions {
    /// Where the work goes.
    pub target: MergeTarget,
    /// The commit's message. Without one, the job's model writes it.
    pub message: Option<String>,
    /// Merge work that is not done, and run no check.
    pub force: bool,
    /// Give a conflict, a failed check or a hook's refusal back to the agent, and then try again.
    pub resolve: bool,
}

/// Where merged work goes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum MergeTarget {
    /// Into the user's files.
    #[default]
    Files,
    /// The same, with git's markers around each conflict, for a person to resolve. No check is run.
    FilesWithMarkers,
    /// Into the user's files, and one commit on their branch.
    Commit,
    /// Into one commit on a new branch of this name. No file is touched.
    Branch(String),
}

impl MergeTarget {
    /// Whether it makes a commit.
    pub fn is_commit(&self) -> bool {
        matches!(self, Self::Commit | Self::Branch(_))
    }
}

/// How the merge of one job has ended. Unless it is `Merged`, nothing has changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", tag = "type")]
#[non_exhaustive]
pub enum MergeEnd {
    /// The work is in.
    Merged {
        /// The files that changed.
        files: Vec<PathBuf>,
        /// The commit, if one was made.
        commit: Option<String>,
        /// What the user should know, in words.
        notes: Vec<String>,
    },
    /// The user and the job have both changed these files.
    Conflict {
        /// From the top of the project.
        files: Vec<String>,
    },
    /// A check fails on the merged files.
    CheckFailed {
        /// The check.
        command: String,
        /// Its output, without what passed.
        output: String,
    },
    /// A hook of the user's refused the commit, or changed its files.
    HookRefused {
        /// What it said.
        output: String,
    },
    /// It cannot be merged for another reason.
    Refused {
        /// The cause and the remedy.
        why: String,
    },
}

impl fmt::Display for MergeEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Merged { .. } => f.write_str("its work is merged"),
            Self::Conflict { files } => write!(f, "these have conflicts: {}", files.join(", ")),
            Self::CheckFailed { command, output } => {
                write!(f, "`{command}` fails once it is merged with your files\n{output}")
            }
            Self::HookRefused { output } => write!(f, "a hook refused the commit\n{output}"),
            Self::Refused { why } => f.write_str(why),
        }
    }
}

impl MergeEnd {
    /// Whether the job's agent could mend it.
    pub fn can_be_resolved(&self) -> bool {
        matches!(self, Self::Conflict { .. } | Self::CheckFailed { .. } | Self::HookRefused { .. })
    }
}

/// A commit that is in the user's repository, and on no branch yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PreparedCommit {
    /// Its id.
    pub id: String,
    /// Its parent, which the branch must still be at. Empty for a first commit.
    pub parent: String,
    /// The tree of what the user had staged.
    pub staged_before: String,
    /// That tree, with the commit's changes in it.
    pub staged_after: String,
}
