use std::{path::PathBuf, sync::Arc};

use selvedge_storage::Digest;
use serde::{Deserialize, Serialize};

use super::{Answer, Ask, AskId, Entry, ItemId, Json, Settings, ThreadId, TurnEnd};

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

/// All that threads share. A letter is committed with the facts of its sender, and removed in
/// the commit in which its recipient takes it in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Letter {
    /// Come into being.
    Spawn {
        /// As whose child.
        origin: Json<Origin>,
        /// With what settings.
        settings: Json<Settings>,
        /// Knowing what.
        prompt: Vec<Arc<Entry>>,
    },
    /// Do this, and report.
    Task {
        /// The task.
        message: String,
        /// Whether to end the present turn first.
        interrupt: bool,
    },
    /// Keep within the parent's new settings.
    Narrow(Json<Settings>),
    /// Stop, and have your descendants stop.
    Halt,
    /// The same, for good.
    Close,
    /// To the parent: a result.
    Result(Report),
    /// To the root: a descendant asks.
    Asked(#[serde(with = "super::as_json")] Ask),
    /// To the root: that asking is over.
    Resolved(AskId, Option<Answer>),
    /// To the parent: this sub-agent was deleted.
    Gone(ThreadId),
    /// To each descendant: the ephemeral root was deleted, and takes its tree with it.
    Orphaned,
}

/// A result of background work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Its id, which its item will have.
    pub id: ItemId,
    /// The sub-agent, with how many tasks this answers so far. `None` for a terminal.
    pub agent: Option<(ThreadId, u32)>,
    /// The task or the command.
    pub task: String,
    /// How the work ended.
    pub end: TurnEnd,
    /// The result, in full.
    pub text: String,
}
