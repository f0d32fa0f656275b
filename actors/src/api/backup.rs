//! Backing the store up, with the work of its jobs, and going back to a backup.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use selvedge_core::Result;
use selvedge_storage::Log;

use super::Runtime;
use crate::{home::Home, store::failed, sync::blocking};

impl Runtime {
    /// Copies one instant of the store to the new folder `to`, while turns run. The work of jobs
    /// that have ended goes with it.
    pub async fn back_up(&self, to: PathBuf) -> Result<()> {
        let log = self.services().store.log.clone();
        let home = self.services().home.clone();
        blocking(move || {
            log.export(&to).map_err(failed)?;
            Ok(copy_contents(&home, &Home(to))?)
        })
        .await
    }

    /// Replaces the store of the closed runtime at `home`. Returns where the old one went.
    pub fn restore(home: &Path, backup: &Path) -> Result<PathBuf> {
        let home = Home(home.into());
        let old = Log::restore(backup, &home.store()).map_err(failed)?;
        copy_contents(&Home(backup.into()), &home)?;
        Ok(old)
    }
}

/// Each of these files is named by its digest, so one that `to` has already is the same.
fn copy_contents(from: &Home, to: &Home) -> io::Result<()> {
    let mut copied = Vec::new();
    let entries = walkdir::WalkDir::new(from.contents()).min_depth(3).max_depth(3);
    for entry in entries.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let inside = entry.path().strip_prefix(from.contents()).map_err(io::Error::other)?;
        let copy = to.contents().join(inside);
        if copy.exists() {
            continue;
        }
        let aside = copy.with_added_extension("copy");
        fs::create_dir_all(copy.with_file_name(""))?;
        match fs::copy(entry.path(), &aside) {
            // Its job has moved on meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        copied.push((aside, copy));
    }
    if copied.is_empty() {
        return Ok(());
    }
    // A file has its name only once it is whole on the disk.
    let disk = File::open(&to.0)?;
    rustix::fs::syncfs(&disk)?;
    copied.into_iter().try_for_each(|(aside, copy)| fs::rename(aside, copy))?;
    Ok(rustix::fs::syncfs(&disk)?)
}

/// When the newest store that a restore or a salvage has set aside was replaced, if one is still kept.
pub(super) fn last_replaced(home: &Home) -> Option<SystemTime> {
    let is_set_aside = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        entry.path().is_dir() && name != "store" && name.as_encoded_bytes().starts_with(b"store")
    };
    let stores = fs::read_dir(&home.0).ok()?.flatten().filter(is_set_aside);
    let seconds = stores.filter_map(|entry| Some(entry.metadata().ok()?.ctime())).max()?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds as u64 + 1))
}
