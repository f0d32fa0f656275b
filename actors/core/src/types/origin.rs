use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Digest, ThreadId};

/// Where a thread came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// Whether it is unlisted, and deleted when it is unloaded.
    pub ephemeral: bool,
    /// The thread that it is a fork of.
    pub forked_from: Option<ThreadId>,
    /// Its place in a tree of agents.
    pub lineage: Option<Lineage>,
    /// Tells a re-sent request from another one under the same key.
    pub fingerprint: Option<Digest>,
    /// The threads between its parent and its root.
    pub between: Vec<ThreadId>,
    /// The providers that had worked for its parent.
    pub proven_providers: Vec<String>,
    /// The user's folder, if it is no sub-agent and has a worktree of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkout_of: Option<PathBuf>,
    /// The commit that its checkout starts from, if not the user's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The thread in whose checkout its parent works, if that works in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<ThreadId>,
    /// Whether it is a schedule, and so has no turns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_schedule: bool,
    /// The schedule that it is a run of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_of: Option<ThreadId>,
    /// Whether it is a workflow's agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_step: bool,
    /// Where its work is done, if not here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<super::Remote>,
}

impl Origin {
    /// Every thread above it, its parent first.
    pub fn ancestors(&self) -> Vec<ThreadId> {
        let Some(lineage) = &self.lineage else { return Vec::new() };
        let mut ancestors = [&[lineage.parent], &self.between[..], &[lineage.root]].concat();
        ancestors.dedup();
        ancestors
    }

    /// The root of the tree of `thread`, whose origin this is.
    pub fn root(&self, thread: ThreadId) -> ThreadId {
        self.lineage.as_ref().map_or(thread, |lineage| lineage.root)
    }

    /// The folder that its worktree is made from, if it has one.
    pub fn worktree_of(&self) -> Option<&std::path::Path> {
        self.lineage.as_ref().map_or(&self.checkout_of, |lineage| &lineage.worktree_of).as_deref()
    }

    /// The thread in whose checkout `thread`, whose origin this is, works.
    pub fn checkout_owner(&self, thread: ThreadId) -> Option<ThreadId> {
        if self.worktree_of().is_some() { Some(thread) } else { self.within }
    }

    /// 0 for a thread that is no sub-agent.
    pub fn depth(&self) -> u32 {
        self.lineage.as_ref().map_or(0, |lineage| lineage.depth)
    }
}

/// A sub-agent's place in its tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lineage {
    /// The thread that spawned it.
    pub parent: ThreadId,
    /// The thread at the top.
    pub root: ThreadId,
    /// 1 for a child of the root.
    pub depth: u32,
    /// Its role.
    pub role: Option<String>,
    /// The parent's working folder, if it has a worktree of that.
    pub worktree_of: Option<PathBuf>,
}
