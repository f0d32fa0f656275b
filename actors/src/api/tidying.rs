//! Freeing space unasked. Work that is not merged, and what an undo needs, is never touched.

use std::{
    path::{Path, PathBuf},
    sync::Weak,
    time::Duration,
};

use selvedge_core::Result;

use super::{
    Running, Runtime,
    maintenance::{entries, size_of_tree},
};
use crate::sync::blocking;

const FIRST_AFTER: Duration = Duration::from_secs(300);
const PERIOD: Duration = Duration::from_secs(3600);
/// Caches, snapshots and threads' `/tmp` may take this much of the home's disk together.
const SHARE_IN_PERCENT: u64 = 5;
/// An undo keeps copies of the files that it has replaced for this long.
const COPIES_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) async fn keep_tidy(runtime: Weak<Running>) {
    tokio::time::sleep(FIRST_AFTER).await;
    while let Some(running) = runtime.upgrade() {
        if let Err(error) = Runtime(running).tidy().await {
            tracing::warn!(%error, "no space was freed");
        }
        tokio::time::sleep(PERIOD).await;
    }
}

impl Runtime {
    /// Frees what deleted and discarded threads have left, and the oldest caches beyond their share
    /// of the disk. The runtime does this by itself every hour.
    pub async fn tidy(&self) -> Result<()> {
        self.services().workspaces.forget_listings();
        let runtime = self.clone();
        let folders = blocking(move || runtime.folders_to_tidy()).await?;
        self.free(folders, false).await?;
        let mark = self.services().home.deletion_mark();
        if mark.exists() && self.services().store.unfinished()?.is_empty() {
            std::fs::remove_file(mark)?;
            self.compact_log().await?;
        }
        Ok(())
    }

    fn folders_to_tidy(&self) -> Result<Vec<PathBuf>> {
        let home = &self.services().home;
        let mut folders = self.abandoned_folders()?;
        folders.extend(entries(&home.undone()).filter(|copies| age_of(copies) > COPIES_KEPT_FOR));

        let disk = rustix::fs::statvfs(&home.0).map_err(std::io::Error::from)?;
        let mut room = disk.f_blocks * disk.f_frsize / 100 * SHARE_IN_PERCENT;
        let mut caches = self.idle_caches()?;
        caches.sort_by_cached_key(|cache| age_of(cache));
        for cache in caches {
            match room.checked_sub(size_of_tree(&cache)) {
                Some(left) => room = left,
                None => folders.push(cache),
            }
        }
        Ok(folders)
    }
}

fn age_of(path: &Path) -> Duration {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.ok().and_then(|at| at.elapsed().ok()).unwrap_or_default()
}
