//! The user's files: snapshots, diffs, edits, undo, checkouts and merges. Nothing here is left half way.

mod authors;
mod changes;
mod check_files;
mod checkout;
mod claims;
mod contents;
mod diff;
mod edit;
mod folder;
mod git;
mod history;
mod ignore_rules;
mod kinds;
mod listing;
mod net_diff;
mod pack;
pub mod patch;
mod recent;
mod snapshot;
mod stamp;
mod transaction;
mod undo;
mod unified;
mod walk;
mod work;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use selvedge_core::{
    Result,
    types::{FileDiff, PlannedChange, ThreadId},
};
use selvedge_sandbox::Files;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub(crate) use self::{
    check_files::CheckRules,
    checkout::{Source, remove_checkouts},
    contents::Contents,
    edit::Edit,
    git::GitError,
    snapshot::has_baseline,
    transaction::{EmptyFolders, Failure},
    unified::RenderedDiff,
    walk::remove_tree,
    work::{JobWork, Markers, Planned},
};
pub use self::{git::TaskScript, unified::ChangedFile};
use crate::{confinement::Confinement, store::Store, sync::Registry};

/// Larger contents are kept beside the log.
const MAX_BLOB_BYTES: usize = 16 << 20;
const MAX_BLOB_BYTES_IN_ALL: usize = 128 << 20;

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
    /// By the top of the repository.
    merge_locks: Registry<PathBuf, Mutex<()>>,
    /// The files that are being changed.
    writing: claims::Claims,
    recent_patches: authors::RecentPatches,
    listings: listing::Listings,
    /// By the root of the walk.
    folders: recent::Recent<PathBuf, folder::KnownFolders>,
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
    /// Frees the memory that makes the next snapshots quicker.
    pub fn forget_listings(&self) {
        self.listings.forget();
        self.folders.clear();
    }

    /// Runs `walk`, and keeps its folders for the next walk from the same root.
    fn walk(&self, walk: &walk::Walk<'_>) -> std::io::Result<walk::Tree> {
        let root = walk.root.to_owned();
        let (tree, folders) = walk.run_after(&self.folders.get(&root).unwrap_or_default())?;
        self.folders.put(root, Arc::new(folders), tree.files.len());
        Ok(tree)
    }

    /// Keeps others out of this folder of snapshots.
    pub async fn lock_snapshots(&self, folder: &Path) -> Result<OwnedMutexGuard<()>> {
        let lock = self.snapshot_locks.get_or_default(folder.into());
        Ok(lock.lock_owned().await)
    }
}

impl Workspace {
    fn root(&self) -> &Path {
        &self.confinement.settings.cwd
    }

    /// The top of the repository that the workspace is in, as commands see it. Else the workspace.
    fn top(&self) -> PathBuf {
        if let Some(checkout) = &self.confinement.checkout {
            return checkout.top();
        }
        selvedge_sandbox::repository_top(self.root()).unwrap_or(self.root()).into()
    }

    /// Keeps other merges out of these files and their branch.
    pub async fn lock_for_merge(&self) -> OwnedMutexGuard<()> {
        self.shared.merge_locks.get_or_default(self.top()).lock_owned().await
    }

    /// The same thread, with other bounds.
    fn confined_by(&self, confinement: Confinement) -> Self {
        Self { confinement, ..self.clone() }
    }

    /// Keeps those of `contents` that are too large for the log beside it. Returns the others.
    pub async fn stow(&self, contents: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        let mut room_bytes = MAX_BLOB_BYTES_IN_ALL;
        let (blobs, large): (Vec<_>, Vec<_>) = contents.into_iter().partition(|bytes| {
            let fits = bytes.len() <= MAX_BLOB_BYTES.min(room_bytes);
            room_bytes -= if fits { bytes.len() } else { 0 };
            fits
        });
        if !large.is_empty() {
            let folder = Contents::of_plans(&self.confinement.home, self.thread);
            unconfined(move |files| {
                let mut new = folder.add();
                large.iter().try_for_each(|bytes| new.put(bytes).map(drop))?;
                new.sync(files)
            })
            .await?;
        }
        Ok(blobs)
    }
}

/// Runs `work` on a thread of its own, for files that are the runtime's or that it only reads.
async fn unconfined<T: Send + 'static>(
    work: impl FnOnce(&Files) -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    Files::confined(None, work).await.map_err(std::io::Error::other)?
}
