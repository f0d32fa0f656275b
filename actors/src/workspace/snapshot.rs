//! The files of a workspace at one time. Each workspace has a folder that holds a pack of file
//! contents, the latest list of files, and the list that each running turn started from.
//! None of it is synced: it is checked when it is read, and a turn that has lost it says so.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use selvedge_core::{
    Error, Result,
    types::{Digest, Millis, TurnId},
};
use selvedge_sandbox::Files;
use selvedge_storage::codec;
use serde::{Deserialize, Serialize};

use super::{
    Workspace,
    walk::{Stamp, walk},
};

const MAX_FILES: usize = 50_000;
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_TREE_BYTES: u64 = 256 << 20;
const PACK_SLACK_BYTES: u64 = 64 << 20;
/// A snapshot must not be what fills the disk, and so stops all work.
const LEAVE_FREE_BYTES: u64 = 32 << 20;
/// A file changed this recently can change again without its times showing it.
const TIME_GRAIN_MS: u64 = 1000;
const LATEST: &str = "latest";
const PACK: &str = "pack";
const BASELINE: &str = "turn-";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub taken_at: Millis,
    /// Sorted by path.
    pub files: Vec<Listed>,
    /// Whether the tree has more files, after the last one.
    pub is_cut: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    pub path: String,
    pub stamp: Stamp,
    /// `None` if it is a link, or there was no room for it.
    pub kept: Option<Packed>,
}

/// Where a content is in the pack.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Packed {
    pub digest: Digest,
    offset: u64,
}

pub(super) struct Snapshots {
    root: PathBuf,
    folder: PathBuf,
    hidden: Vec<PathBuf>,
}

/// Whether a turn has yet to take its diff from this folder of snapshots.
pub(crate) fn has_baseline(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(BASELINE))
}

fn baseline_in(folder: &Path, turn: TurnId) -> PathBuf {
    folder.join(format!("{BASELINE}{turn}"))
}

impl Workspace {
    pub(super) fn snapshots_folder(&self) -> PathBuf {
        let name = blake3::hash(self.root().as_os_str().as_encoded_bytes()).to_string();
        self.confinement.home.snapshots().join(&name[..32])
    }

    pub(super) async fn with_snapshots<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots, &Files) -> T + Send + 'static,
    ) -> Result<T> {
        let (root, folder) = (self.root().to_path_buf(), self.snapshots_folder());
        let hidden = self.confinement.hidden().map(|path| Files::resolve(path));
        let hidden = hidden.filter(|path| path.starts_with(&root)).collect();
        let alone = self.shared.lock_snapshots(&folder).await?;
        let work = move |files: &Files| {
            let _alone = alone;
            work(&Snapshots { root, folder, hidden }, files)
        };
        Files::confined(None, work).await.map_err(|error| Error::Storage(error.to_string()))
    }

    pub async fn take_baseline(&self, turn: TurnId) {
        let take = move |snapshots: &Snapshots, files: &Files| {
            if snapshots.baseline(turn).exists() {
                return Ok(());
            }
            snapshots.list(files)?;
            fs::hard_link(snapshots.folder.join(LATEST), snapshots.baseline(turn))
        };
        if let Err(error) = self.with_snapshots(take).await.and_then(|taken| Ok(taken?)) {
            tracing::warn!(%error, "the turn's diff will lack what its commands change");
        }
    }

    pub fn drop_baseline(&self, turn: TurnId) {
        drop(fs::remove_file(baseline_in(&self.snapshots_folder(), turn)));
    }
}

pub(super) fn load(path: &Path) -> io::Result<Listing> {
    codec::decode(&fs::read(path)?).map_err(io::Error::other)
}

impl Snapshots {
    pub fn baseline(&self, turn: TurnId) -> PathBuf {
        baseline_in(&self.folder, turn)
    }

    pub fn content(&self, file: &Listed) -> Option<Vec<u8>> {
        let Packed { digest, offset } = file.kept?;
        let mut bytes = vec![0; file.stamp.bytes as usize];
        let read = File::open(self.folder.join(PACK))
            .and_then(|pack| pack.read_exact_at(&mut bytes, offset));
        if read.is_err() || blake3::hash(&bytes) != digest {
            // So that the next listing copies every file afresh.
            drop(fs::remove_file(self.folder.join(LATEST)));
            return None;
        }
        Some(bytes)
    }

    /// The latest listing, or an empty one if the pack is mostly waste and no turn needs it.
    fn reusable(&self) -> io::Result<Listing> {
        fs::create_dir_all(&self.folder)?;
        let latest = load(&self.folder.join(LATEST)).unwrap_or_default();
        let live: u64 = latest
            .files
            .iter()
            .filter(|file| file.kept.is_some())
            .map(|file| file.stamp.bytes)
            .sum();
        let wasteful = fs::metadata(self.folder.join(PACK))
            .is_ok_and(|pack| pack.len() > 2 * live + PACK_SLACK_BYTES);
        if wasteful && !has_baseline(&self.folder) {
            fs::remove_file(self.folder.join(PACK))?;
            return Ok(Listing::default());
        }
        Ok(latest)
    }

    /// Lists the workspace, reading only the files whose stamps have changed.
    pub fn list(&self, files: &Files) -> io::Result<Listing> {
        let earlier = self.reusable()?;
        let known: HashMap<_, _> =
            earlier.files.iter().map(|file| (file.path.as_str(), file)).collect();
        let trusted_before_ns = earlier.taken_at.saturating_sub(TIME_GRAIN_MS) as i64 * 1_000_000;
        let pack = File::options().create(true).append(true).open(self.folder.join(PACK))?;
        let (mut pack_bytes, mut pack) = (pack.metadata()?.len(), BufWriter::new(pack));
        let (mut listing, mut tree_bytes) =
            (Listing { taken_at: crate::clock::now(), ..Listing::default() }, 0);
        let max_pack_bytes = pack_bytes.saturating_add(self.room()?);
        for (path, mut stamp) in walk(&self.root, &self.hidden, MAX_FILES + 1) {
            if listing.files.len() == MAX_FILES {
                listing.is_cut = true;
                break;
            }
            let known = known.get(path.as_str());
            let mut kept = known
                .filter(|it| it.stamp == stamp && stamp.changed_ns < trusted_before_ns)
                .and_then(|it| it.kept);
            if kept.is_none()
                && tree_bytes + stamp.bytes <= MAX_TREE_BYTES
                && let Ok(Some((bytes, _))) = files.read(&self.root.join(&path), MAX_FILE_BYTES)
            {
                let digest = blake3::hash(&bytes);
                kept = known.and_then(|it| it.kept).filter(|it| it.digest == digest);
                if kept.is_none() && pack_bytes + bytes.len() as u64 <= max_pack_bytes {
                    pack.write_all(&bytes)?;
                    kept = Some(Packed { digest, offset: pack_bytes });
                    pack_bytes += bytes.len() as u64;
                }
                stamp.bytes = bytes.len() as u64;
            }
            tree_bytes += kept.map_or(0, |_| stamp.bytes);
            listing.files.push(Listed { path, stamp, kept });
        }
        pack.flush()?;
        let aside = self.folder.join("latest.new");
        fs::write(&aside, codec::encode(&listing).map_err(io::Error::other)?)?;
        // Renaming over a file makes ext4 write the new one out at once.
        drop(fs::remove_file(self.folder.join(LATEST)));
        fs::rename(aside, self.folder.join(LATEST))?;
        Ok(listing)
    }

    fn room(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&self.folder)?;
        // Some network and FUSE file systems report no size at all.
        let free = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail * disk.f_frsize };
        Ok(free.saturating_sub(LEAVE_FREE_BYTES))
    }
}
