use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{MergeRequest, Step};
use crate::types::*;

/// What the runtime knows of a thread's work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub(super) step: Option<Step>,
    pub(super) worktree: Option<Json<Worktree>>,
    pub(super) work: Option<Json<Work>>,
    /// Whether the checkout has yet to have a `setup` that succeeded.
    pub(super) needs_setup: bool,
    pub(super) has_scratch: bool,
    /// Whether an agent may have changed a file since the work was last collected.
    pub(super) is_stale: bool,
    /// Whether the work has been collected since the goal was last taken up.
    pub(super) has_begun: bool,
    /// Whether a file has changed since the goal was complete.
    pub(super) is_unchecked: bool,
    /// The work that the model was warned of, since the goal was last taken up.
    pub(super) warned_of: Option<Digest>,
    pub(super) evidence: Evidence,
    pub(super) published: Option<Digest>,
    /// The first is under way once it has had an attempt.
    pub(super) merges: VecDeque<Json<MergeRequest>>,
    pub(super) attempt: Attempt,
    /// Newest first.
    pub(super) ended_merges: VecDeque<(CallId, Json<MergeEnd>)>,
    /// Where the work as it is now has gone.
    pub(super) merged_into: Option<MergeTarget>,
    /// The tip of a git worktree when it was last merged.
    pub(super) merged_tip: Option<String>,
    /// Why the work as it is now could not be merged.
    pub(super) obstacle: Option<Json<MergeEnd>>,
    pub(super) discarded_at: Option<Millis>,
}

/// What a verdict rests on. Each run is the position of the end of a check's item in the log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The last check that ran before the work. It is the first that failed, if any did.
    pub before: Option<u64>,
    /// Whether that one failed.
    pub failed_before: bool,
    /// The last check that ran on the work.
    pub last: Option<u64>,
    /// How many checks have run on the work.
    pub runs: usize,
    /// The last that ran on the work without its changes to the check.
    pub original: Option<u64>,
    /// The last hidden check.
    pub hidden: Option<u64>,
    /// The digest of the work that the checks last passed on.
    pub passed_on: Option<Digest>,
    /// The files of the check that this work changes.
    pub check_changes: Vec<String>,
    /// The digest of the work that the goal was last complete with.
    pub proven: Option<Digest>,
}

/// How far the first merge has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Attempt {
    /// 0 before the first.
    pub number: u32,
    pub users_files: Option<Digest>,
    pub notes: Vec<String>,
    pub message: Option<String>,
    pub commit: Option<Json<PreparedCommit>>,
}

impl Job {
    /// Its work, as it was last collected.
    pub fn work(&self) -> Option<&Work> {
        self.work.as_deref()
    }

    /// What its verdict rests on.
    pub fn evidence(&self) -> &Evidence {
        &self.evidence
    }

    /// Its checkout, once it has had one.
    pub fn worktree(&self) -> Option<Worktree> {
        let mut worktree = Worktree::clone(self.worktree.as_ref()?);
        // What is merged is part of the base.
        if let (None, Some(tip)) = (worktree.made_at, &self.merged_tip) {
            worktree.base.clone_from(tip);
        }
        Some(worktree)
    }

    /// Where its work has gone, if that has been merged and has not changed since.
    pub fn merged_into(&self) -> Option<&MergeTarget> {
        self.merged_into.as_ref()
    }

    /// When the user threw its work away.
    pub fn discarded_at(&self) -> Option<Millis> {
        self.discarded_at
    }

    /// How the merge with this id has ended, if it has.
    pub fn end_of_merge(&self, id: CallId) -> Option<&MergeEnd> {
        self.ended_merges.iter().find(|(ended, _)| *ended == id).map(|(_, end)| &**end)
    }

    /// Whether a merge is under way, or waits.
    pub fn is_merging(&self) -> bool {
        !self.merges.is_empty()
    }

    pub(super) fn is_making_branch(&self) -> bool {
        let target = self.merges.front().map(|request| &request.options.target);
        matches!(target, Some(MergeTarget::Branch(_)))
    }

    /// Whether the user's files hold its work. A branch leaves them alone.
    pub fn is_in_users_files(&self) -> bool {
        self.merged_into.as_ref().is_some_and(|target| !matches!(target, MergeTarget::Branch(_)))
    }

    pub(in crate::owner) fn has_uncollected_checkout(&self) -> bool {
        self.stage() == Some(WorktreeStage::CheckedOut)
    }

    pub(super) fn stage(&self) -> Option<WorktreeStage> {
        self.worktree.as_ref().map(|worktree| worktree.stage)
    }

    /// Whether it has changed a file. `None` if its work has never been collected.
    pub(super) fn has_changes(&self) -> Option<bool> {
        match (&self.work, &self.worktree) {
            (Some(work), _) => Some(work.changed_files > 0),
            (None, Some(worktree)) => Some(worktree.base != worktree.tip),
            (None, None) => None,
        }
    }
}
