//! The files of a workspace at one time. Each workspace has a folder that holds a pack of file
//! contents, the latest listing, and the listing that each running turn started from.
//!
//! None of that is synced: it is checked when it is read, and a turn that has lost it says so. A job
//! must not lose its base, so it [pins](Snapshots::pin) a listing, with the pack, in a folder of its own.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use selvedge_core::{
    Error, Result,
    types::{Digest, Millis, TurnId, Version, path_bytes},
};
use selvedge_sandbox::Files;
use selvedge_storage::codec;
use serde::{Deserialize, Serialize};

use super::{
    Workspace,
    transaction::MAX_FILE_BYTES,
    walk::{Found, Stamp, Tracked, Walk},
};
use crate::confinement::checkout::{Checkout, FolderKind};

/// Files up to this size are kept before any other, if git sees them.
const SOURCE_BYTES: u64 = 2 << 20;
/// What is kept of a workspace is a tenth of the disk's free space, within these bounds.
const KEPT_BYTES: std::ops::RangeInclusive<u64> = (256 << 20)..=(4 << 30);
const PACK_SLACK_BYTES: u64 = 64 << 20;
/// A snapshot must not be what fills the disk, and so stops all work.
const LEAVE_FREE_BYTES: u64 = 32 << 20;
/// A file changed this recently can change again without its times showing it.
const TIME_GRAIN_MS: u64 = 20;
/// The same, where times are whole seconds.
const COARSE_TIME_GRAIN_MS: u64 = 2000;
/// The store's codec takes no more than 64 MiB at once.
const FILES_IN_A_CHUNK: usize = 10_000;
const LATEST: &str = "latest";
const PACK: &str = "pack";
const BASELINE: &str = "turn-";

#[derive(Default)]
pub(super) struct Listing {
    pub taken_at: Millis,
    pub files: Vec<Listed>,
    /// The folders that were not looked into. They are not stored.
    pub unlisted: Vec<(PathBuf, FolderKind)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    /// From the root of the snapshot.
    #[serde(with = "path_bytes")]
    pub path: PathBuf,
    pub stamp: Stamp,
    pub is_ignored: bool,
    /// `None` if it could not be read, or is large and has no room in the pack.
    pub digest: Option<Digest>,
    /// Where its content is in the pack, if there was room for it.
    offset: Option<u64>,
}

impl Listed {
    pub fn is_kept(&self) -> bool {
        self.offset.is_some()
    }

    pub fn version(&self) -> Version {
        let digest = self.digest.unwrap_or_else(|| digest_of_stamp(&self.stamp));
        Version { digest, mode: Some(self.stamp.mode) }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        match self.digest.zip(other.digest) {
            Some((one, another)) => one != another || self.stamp.mode != other.stamp.mode,
            None => self.stamp != other.stamp,
        }
    }
}

/// Stands for the content of a file that was not read. A checkout's copy has the same.
pub(super) fn digest_of_stamp(stamp: &Stamp) -> Digest {
    blake3::hash(format!("unread {} {}", stamp.bytes, stamp.modified_ns).as_bytes())
}

impl Listing {
    pub fn by_path(&self) -> HashMap<&std::ffi::OsStr, &Listed> {
        self.files.iter().map(|file| (file.path.as_os_str(), file)).collect()
    }

    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = self.taken_at.to_le_bytes().to_vec();
        for chunk in self.files.chunks(FILES_IN_A_CHUNK) {
            let encoded = codec::encode(chunk).map_err(io::Error::other)?;
            bytes.extend((encoded.len() as u64).to_le_bytes());
            bytes.extend(encoded);
        }
        Ok(bytes)
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        let damaged = || io::Error::other("a listing is damaged");
        let bytes = fs::read(path)?;
        let (taken_at, mut rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
        let mut listing = Self { taken_at: Millis::from_le_bytes(*taken_at), ..Self::default() };
        while let Some((length, more)) = rest.split_first_chunk() {
            let length = u64::from_le_bytes(*length) as usize;
            let chunk;
            (chunk, rest) = more.split_at_checked(length).ok_or_else(damaged)?;
            listing.files.extend(codec::decode::<Vec<Listed>>(chunk).map_err(io::Error::other)?);
        }
        Ok(listing)
    }
}

/// The contents that a listing points into.
pub(super) struct Pack(PathBuf);

impl Pack {
    pub fn content(&self, file: &Listed) -> Option<Vec<u8>> {
        let mut bytes = vec![0; file.stamp.bytes as usize];
        File::open(&self.0).ok()?.read_exact_at(&mut bytes, file.offset?).ok()?;
        (Some(blake3::hash(&bytes)) == file.digest).then_some(bytes)
    }
}

pub(super) struct Snapshots {
    /// Where the runtime finds the files.
    pub root: PathBuf,
    /// Where commands find them.
    pub seen_at: PathBuf,
    folder: PathBuf,
    skipped: Vec<PathBuf>,
    checkout: Option<std::sync::Arc<Checkout>>,
}

/// Whether a turn has yet to take its diff from this folder of snapshots.
pub(crate) fn has_baseline(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(BASELINE))
}

impl Workspace {
    pub(super) fn snapshots_folder(&self) -> PathBuf {
        if let Some(checkout) = &self.confinement.checkout {
            return checkout.snapshots();
        }
        let name = blake3::hash(self.root().as_os_str().as_encoded_bytes()).to_string();
        self.confinement.home.snapshots().join(&name[..32])
    }

    /// Those of a checkout cover all of it. Others cover the workspace.
    pub(super) fn snapshots(&self) -> Snapshots {
        let checkout = self.confinement.checkout.clone();
        let seen_at = checkout.as_ref().map_or_else(|| self.root().into(), |own| own.top());
        let root = self.confinement.real(&seen_at);
        let real = |path: &PathBuf| selvedge_sandbox::resolve(&self.confinement.real(path));
        let mut skipped: Vec<_> = self.confinement.hidden().iter().map(real).collect();
        skipped.retain(|path| path.starts_with(&root));
        Snapshots { root, seen_at, folder: self.snapshots_folder(), skipped, checkout }
    }

    pub(super) async fn with_snapshots<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots, &Files) -> T + Send + 'static,
    ) -> Result<T> {
        let snapshots = self.snapshots();
        let alone = self.shared.lock_snapshots(&snapshots.folder).await?;
        let work = move |files: &Files| {
            let _alone = alone;
            work(&snapshots, files)
        };
        Files::confined(None, work).await.map_err(|error| Error::Storage(error.to_string()))
    }

    pub async fn take_baseline(&self, turn: TurnId) {
        let history = self.history();
        let take = move |snapshots: &Snapshots, files: &Files| {
            if snapshots.baseline(turn).exists() {
                return Ok(());
            }
            if let Some(Err(error)) = history.map(|history| history.begin_turn(turn)) {
                tracing::warn!(%error, "no copy of git's history could be kept");
            }
            snapshots.list(files, &Tracked::default())?;
            fs::hard_link(snapshots.folder.join(LATEST), snapshots.baseline(turn))
        };
        if let Err(error) = self.with_snapshots(take).await.and_then(|taken| Ok(taken?)) {
            tracing::warn!(%error, "the turn's diff will lack what its commands change");
        }
    }

    pub fn drop_baseline(&self, turn: TurnId) {
        drop(fs::remove_file(self.snapshots_folder().join(format!("{BASELINE}{turn}"))));
    }
}

/// A listing that a job has pinned, with its contents.
pub(super) fn load_pinned(folder: &Path) -> io::Result<(Listing, Pack)> {
    Ok((Listing::load(&folder.join(LATEST))?, Pack(folder.join(PACK))))
}

impl Snapshots {
    pub fn baseline(&self, turn: TurnId) -> PathBuf {
        self.folder.join(format!("{BASELINE}{turn}"))
    }

    pub fn content(&self, file: &Listed) -> Option<Vec<u8>> {
        let content = Pack(self.folder.join(PACK)).content(file);
        if content.is_none() && file.is_kept() {
            // So that the next listing copies every file afresh.
            drop(fs::remove_file(self.folder.join(LATEST)));
        }
        content
    }

    /// Gives the latest listing and the pack a second name in `folder`, and syncs them.
    pub fn pin(&self, folder: &Path) -> io::Result<()> {
        super::walk::remove_tree(folder)?;
        fs::create_dir_all(folder)?;
        for name in [LATEST, PACK] {
            fs::hard_link(self.folder.join(name), folder.join(name))?;
            File::open(folder.join(name))?.sync_data()?;
        }
        folder.ancestors().take(4).try_for_each(|folder| File::open(folder)?.sync_all())
    }

    /// The latest listing, or an empty one if the pack is mostly waste and no turn needs it.
    fn reusable(&self) -> io::Result<Listing> {
        fs::create_dir_all(&self.folder)?;
        let latest = Listing::load(&self.folder.join(LATEST)).unwrap_or_default();
        let kept = latest.files.iter().filter(|file| file.is_kept());
        let live_bytes: u64 = kept.map(|file| file.stamp.bytes).sum();
        let is_wasteful = fs::metadata(self.folder.join(PACK))
            .is_ok_and(|pack| pack.len() > 2 * live_bytes + PACK_SLACK_BYTES);
        if is_wasteful && !has_baseline(&self.folder) {
            fs::remove_file(self.folder.join(LATEST)).ok();
            fs::remove_file(self.folder.join(PACK))?;
            return Ok(Listing::default());
        }
        Ok(latest)
    }

    /// Where the runtime finds the file at `path` from the root. What a job writes to a large
    /// ignored folder is in that overlay's upper folder.
    pub fn real(&self, path: &Path) -> PathBuf {
        let in_upper = |overlay: &selvedge_sandbox::Overlay| {
            Some(overlay.upper.join(path.strip_prefix(&overlay.path).ok()?))
        };
        self.large_overlays().find_map(in_upper).unwrap_or_else(|| self.root.join(path))
    }

    /// Those that are mounted. A job may have removed one, and made a real folder in its place.
    pub fn large_overlays(&self) -> impl Iterator<Item = &selvedge_sandbox::Overlay> {
        let borrowed = self.checkout.iter().flat_map(|checkout| &checkout.overlays);
        let large = borrowed.filter(|borrowed| borrowed.kind == FolderKind::Large);
        large
            .map(|borrowed| &borrowed.overlay)
            .filter(|overlay| super::checkout::is_mounted(&self.root, overlay))
    }

    fn find(&self, tracked: &Tracked) -> io::Result<(Vec<Found>, Vec<(PathBuf, FolderKind)>)> {
        // All that a job makes in its checkout must be found, or it would be lost.
        let lists_all_ignored = self.checkout.is_some();
        let walk = Walk { root: &self.root, skipped: &self.skipped, tracked, lists_all_ignored };
        let mut tree = walk.run()?;
        for overlay in self.large_overlays().filter(|overlay| overlay.upper.exists()) {
            let upper = Walk { root: &overlay.upper, tracked: &Tracked::default(), ..walk };
            for Found { path, stamp, .. } in upper.run()?.files {
                tree.files.push(Found { path: overlay.path.join(path), stamp, is_ignored: true });
            }
        }
        Ok((tree.files, tree.unlisted))
    }

    /// Lists the files, reading only those whose stamps have changed.
    pub fn list(&self, files: &Files, tracked: &Tracked) -> io::Result<Listing> {
        let earlier = self.reusable()?;
        let known = earlier.by_path();
        let taken_at = crate::clock::now();
        let (found, unlisted) = self.find(tracked)?;
        let mut listing = Listing { taken_at, files: Vec::with_capacity(found.len()), unlisted };
        let mut unread = Vec::new();
        let mut kept_bytes = 0;
        for Found { path, stamp, is_ignored } in found {
            let same = known.get(path.as_os_str()).filter(|file| {
                file.stamp == stamp && is_settled(&stamp, earlier.taken_at) && file.is_kept()
            });
            match same {
                Some(_) => kept_bytes += stamp.bytes,
                None => unread.push(listing.files.len()),
            }
            let digest = same.and_then(|file| file.digest);
            let offset = same.and_then(|file| file.offset);
            listing.files.push(Listed { path, stamp, is_ignored, digest, offset });
        }
        unread.sort_by_key(|at| rank(&listing.files[*at]));
        let mut packer = Packer::open(&self.folder, kept_bytes)?;
        for at in unread {
            let file = &mut listing.files[at];
            packer.take(files, &self.real(&file.path), known.get(file.path.as_os_str()), file)?;
        }
        packer.pack.flush()?;
        if listing.files != earlier.files || earlier.has_unsettled_files() {
            self.save(&listing)?;
        }
        Ok(listing)
    }

    fn save(&self, listing: &Listing) -> io::Result<()> {
        let aside = self.folder.join("latest.new");
        fs::write(&aside, listing.to_bytes()?)?;
        // Renaming over a file makes ext4 write the new one out at once.
        drop(fs::remove_file(self.folder.join(LATEST)));
        fs::rename(aside, self.folder.join(LATEST))
    }
}

impl Listing {
    fn has_unsettled_files(&self) -> bool {
        self.files.is_empty()
            || self.files.iter().any(|file| !is_settled(&file.stamp, self.taken_at))
    }
}

/// Whether any change after `time` shows in the stamp.
fn is_settled(stamp: &Stamp, time: Millis) -> bool {
    let is_coarse = stamp.changed_ns % 1_000_000_000 == 0;
    stamp.changed_at() + if is_coarse { COARSE_TIME_GRAIN_MS } else { TIME_GRAIN_MS } < time
}

/// Sources are kept first, and then the rest from the smallest up.
fn rank(file: &Listed) -> u64 {
    if !file.is_ignored && file.stamp.bytes <= SOURCE_BYTES { 0 } else { 1 + file.stamp.bytes }
}

struct Packer {
    pack: BufWriter<File>,
    pack_bytes: u64,
    /// How much more may be kept.
    room_bytes: u64,
}

impl Packer {
    fn open(folder: &Path, kept_bytes: u64) -> io::Result<Self> {
        let pack = File::options().create(true).append(true).open(folder.join(PACK))?;
        let disk = rustix::fs::statvfs(folder)?;
        // Some network and FUSE file systems report no size at all.
        let free = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail * disk.f_frsize };
        let share = (free / 10).clamp(*KEPT_BYTES.start(), *KEPT_BYTES.end());
        Ok(Self {
            pack_bytes: pack.metadata()?.len(),
            pack: BufWriter::with_capacity(1 << 20, pack),
            room_bytes: share.saturating_sub(kept_bytes).min(free.saturating_sub(LEAVE_FREE_BYTES)),
        })
    }

    fn take(
        &mut self,
        files: &Files,
        real: &Path,
        earlier: Option<&&Listed>,
        file: &mut Listed,
    ) -> io::Result<()> {
        if file.stamp.bytes > self.room_bytes && rank(file) > 0 {
            return Ok(());
        }
        let Ok(Some((bytes, _))) = files.read_entry(real, MAX_FILE_BYTES) else { return Ok(()) };
        let length = bytes.len() as u64;
        file.stamp.bytes = length;
        file.digest = Some(blake3::hash(&bytes));
        file.offset =
            earlier.filter(|known| known.digest == file.digest).and_then(|known| known.offset);
        if file.offset.is_none() && length <= self.room_bytes {
            self.pack.write_all(&bytes)?;
            file.offset = Some(self.pack_bytes);
            self.pack_bytes += length;
        }
        if file.is_kept() {
            self.room_bytes = self.room_bytes.saturating_sub(length);
        }
        Ok(())
    }
}
