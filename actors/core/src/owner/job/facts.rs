use serde::{Deserialize, Serialize};

use crate::{
    tools::Round,
    types::{CallId, Digest, Json, MergeEnd, MergeOptions, PreparedCommit, ThreadId, Usage, Work},
};

/// Something that became true of a thread's job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum JobFact {
    /// This step comes next.
    Due { step: Json<Step> },
    /// This is its work now. With `has_moved`, a file has changed since it was last collected.
    Collected { work: Json<Work>, has_moved: bool },
    /// Its checks passed on the work with this digest, which changes these files of the check.
    Passed { work: Digest, check_changes: Vec<String> },
    /// The model has been told that this work passes only as it changed the check.
    Warned { work: Digest },
    /// The user's repository has a ref for this work, or with `None` has none.
    Published { work: Option<Digest> },
    /// The user wants its work merged.
    MergeRequested { request: Json<MergeRequest> },
    /// The first of the merges that wait begins an attempt.
    MergeAttempted,
    /// That attempt is against the user's files that have this digest. The notes are for the user.
    MergeTried { users_files: Digest, notes: Vec<String> },
    /// The model wrote the commit's message, and used this for it.
    Described { message: String, usage: Json<Usage> },
    /// The commit is made.
    Committed { commit: Json<PreparedCommit> },
    /// That merge has ended.
    MergeEnded { end: Json<MergeEnd> },
    /// Its parent has merged its work, or with `false` has taken that back.
    MergedByParent { is_merged: bool },
    /// The user has thrown its work away, or with `false` has taken that back.
    Discarded { is_discarded: bool },
}

/// One thing that the runtime does for a job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Run the project's `setup` in a new checkout.
    SetUp,
    /// Find what the work is now.
    Collect(Moment),
    /// Make the scratch copy for this round.
    Copy(Round),
    /// Run the check at this place of the round.
    Check(Round, usize),
    /// Find out whether the work fits the user's files, and whether those have moved.
    TryMerge,
    /// Have the model write the commit's message.
    Describe,
    /// Make the commit in the scratch copy, with the user's hooks.
    Commit,
    /// Change the user's files and branch.
    Write,
    /// Make the checkout anew from the user's files, with the work on top.
    Rebase,
}

/// When work is collected. That says who changed the files, and what comes next.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Moment {
    /// `setup` has run.
    AfterSetUp,
    /// The model is about to take up the goal.
    Start,
    /// The checks are about to run.
    BeforeChecks,
    /// They have all passed.
    AfterPass,
    /// They have run, and no verdict follows.
    AfterRun,
}

/// A wish to merge some jobs, one after the other. It is handed from each to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MergeRequest {
    /// The same for all of them, and for a request that is sent again.
    pub id: CallId,
    /// How.
    pub options: MergeOptions,
    /// The jobs that come after this one.
    pub rest: Vec<ThreadId>,
}

impl JobFact {
    pub(in crate::owner) fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Collected { work, .. } => vec![work.changes],
            _ => Vec::new(),
        }
    }
}

impl Step {
    /// Whether it serves a verdict, and so lapses when the goal changes or the turn ends.
    pub(super) fn is_judging(self) -> bool {
        match self {
            Self::Copy(round) | Self::Check(round, _) => round != Round::Merged,
            Self::Collect(moment) => !matches!(moment, Moment::AfterSetUp | Moment::AfterRun),
            Self::SetUp
            | Self::TryMerge
            | Self::Describe
            | Self::Commit
            | Self::Write
            | Self::Rebase => false,
        }
    }
}
