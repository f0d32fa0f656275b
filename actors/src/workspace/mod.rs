//! The user's files: snapshots, diffs, edits, undo and worktrees. Nothing here is left half way.

mod authors;
mod diff;
mod edit;
mod net_diff;
pub mod patch;
mod snapshot;
mod transaction;
mod undo;
mod unified;
mod walk;
mod worktree;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use selvedge_core::{
    Result,
    types::{FileDiff, PlannedChange, ThreadId},
};
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) use self::{
    edit::Edit, snapshot::has_baseline, transaction::Failure, worktree::remove_checkout,
};
use crate::{confinement::Confinement, store::Store, sync::Registry};

/// One thread's view of its files.
#[derive(Clone)]
pub(crate) struct Workspace {
    pub thread: ThreadId,
    pub confinement: Confinement,
    pub store: Store,
    pub shared: Arc<Workspaces>,
}

/// What the threads of a runtime share, since they may share a workspace.
#[derive(Default)]
pub(crate) struct Workspaces {
    snapshot_locks: Registry<PathBuf, Mutex<()>>,
    /// git trips over a worktree that is half made or half removed.
    worktree_lock: Mutex<()>,
    recent_patches: authors::RecentPatches,
}

/// Changes that have been worked out and not yet made.
#[derive(Default)]
pub(crate) struct Plan {
    /// In the order in which they are to be made.
    pub changes: Vec<PlannedChange>,
    pub diffs: Vec<FileDiff>,
    /// The contents that the changes name.
    pub contents: Vec<Vec<u8>>,
}

impl Workspaces {
    /// Keeps others out of this folder of snapshots.
    pub async fn lock_snapshots(&self, folder: &Path) -> Result<OwnedMutexGuard<()>> {
        let lock = self.snapshot_locks.get_or_make(folder.into(), || Ok(Mutex::default()))?;
        Ok(lock.lock_owned().await)
    }
}

impl Workspace {
    fn root(&self) -> &Path {
        &self.confinement.settings.cwd
    }
}
