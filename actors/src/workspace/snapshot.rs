//! Taking snapshots of a workspace. Each workspace has a folder that holds a pack of file
//! contents, the latest listing, and the listing that each running turn started from.
//!
//! None of that is synced: it is checked when it is read, and a turn that has lost it says so. A job
//! must not lose its base, so it [pins](Snapshots::pin) a listing, with the pack, in a folder of its own.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use selvedge_core::{Error, Result, types::TurnId};
use selvedge_sandbox::Files;

use super::{
    Workspace, Workspaces,
    changes::Changes,
    listing::{Listed, Listing},
    pack::{Pack, Packer, Unread},
    walk::{Named, Tracked, Tree, Walk},
};
use crate::confinement::checkout::{Checkout, FolderKind};

const PACK_SLACK_BYTES: u64 = 64 << 20;
/// A file that changed just before a listing is read again for each later one, until a new listing
/// is saved. For so few, that costs less than saving.
const MAX_READ_AGAIN: usize = 32;
const LATEST: &str = "latest";
const PACK: &str = "pack";
const BASELINE: &str = "turn-";

pub(super) struct Snapshot {
    pub listing: Arc<Listing>,
    /// The folders that were not looked into.
    pub unlisted: Vec<(PathBuf, FolderKind)>,
}

pub(super) struct Snapshots {
    /// Where the runtime finds the files.
    pub root: PathBuf,
    /// Where commands find them.
    pub seen_at: PathBuf,
    folder: PathBuf,
    skipped: Vec<PathBuf>,
    checkout: Option<Arc<Checkout>>,
    shared: Arc<Workspaces>,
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
        Snapshots {
            root,
            seen_at,
            folder: self.snapshots_folder(),
            skipped,
            checkout,
            shared: self.shared.clone(),
        }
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

impl Snapshots {
    /// A listing that a job has pinned, with its contents.
    pub fn load_pinned(&self, folder: &Path) -> io::Result<(Arc<Listing>, Pack)> {
        Ok((self.shared.listings.load(&folder.join(LATEST))?, Pack(folder.join(PACK))))
    }

    pub fn load_baseline(&self, turn: TurnId) -> io::Result<Arc<Listing>> {
        self.shared.listings.load(&self.baseline(turn))
    }

    fn baseline(&self, turn: TurnId) -> PathBuf {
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
    fn reusable(&self) -> io::Result<Arc<Listing>> {
        fs::create_dir_all(&self.folder)?;
        let latest = self.shared.listings.load(&self.folder.join(LATEST)).unwrap_or_default();
        let pack_bytes = fs::metadata(self.folder.join(PACK)).map_or(0, |pack| pack.len());
        let kept = latest.files.iter().filter(|file| file.is_kept());
        let is_wasteful = pack_bytes > PACK_SLACK_BYTES
            && pack_bytes - PACK_SLACK_BYTES > 2 * kept.map(|file| file.stamp.bytes).sum::<u64>();
        if is_wasteful && !has_baseline(&self.folder) {
            fs::remove_file(self.folder.join(LATEST)).ok();
            fs::remove_file(self.folder.join(PACK))?;
            return Ok(Arc::default());
        }
        Ok(latest)
    }

    /// Where the runtime finds the file at `path` from the root. What a job writes to a large
    /// ignored folder is in that overlay's upper folder.
    pub fn real(&self, path: &Path) -> PathBuf {
        self.locator()(path)
    }

    /// The same for many paths. It looks only once at what is mounted.
    fn locator(&self) -> impl Fn(&Path) -> PathBuf + Sync {
        let overlays: Vec<_> = self.large_overlays().collect();
        move |path| {
            let in_upper = |overlay: &&selvedge_sandbox::Overlay| {
                Some(overlay.upper.join(path.strip_prefix(&overlay.path).ok()?))
            };
            overlays.iter().find_map(in_upper).unwrap_or_else(|| self.root.join(path))
        }
    }

    /// Those that are mounted. A job may have removed one, and made a real folder in its place.
    pub fn large_overlays(&self) -> impl Iterator<Item = &selvedge_sandbox::Overlay> {
        let borrowed = self.checkout.iter().flat_map(|checkout| &checkout.overlays);
        let large = borrowed.filter(|borrowed| borrowed.kind == FolderKind::Large);
        large
            .map(|borrowed| &borrowed.overlay)
            .filter(|overlay| super::checkout::is_mounted(&self.root, overlay))
    }

    fn find(&self, tracked: &Tracked) -> io::Result<Tree> {
        // All that a job makes in its checkout must be found, or it would be lost.
        let lists_all_ignored = self.checkout.is_some();
        let walk = Walk { root: &self.root, skipped: &self.skipped, tracked, lists_all_ignored };
        let mut tree = self.shared.walk(&walk)?;
        for overlay in self.large_overlays().filter(|overlay| overlay.upper.exists()) {
            let upper = Walk { root: &overlay.upper, tracked: &Tracked::default(), ..walk };
            for file in upper.run()?.files {
                tree.files
                    .push(Named { path: overlay.path.join(file.path).into(), is_ignored: true });
            }
            tree.files.sort_by(|one, other| one.path.cmp(&other.path));
        }
        Ok(tree)
    }

    /// Lists the files, reading only those whose stamps have changed.
    pub fn list(&self, files: &Files, tracked: &Tracked) -> io::Result<Snapshot> {
        let earlier = self.reusable()?;
        let taken_at = crate::clock::now();
        let Tree { files: named, unlisted, .. } = self.find(tracked)?;
        let locate = self.locator();
        let mut changes = Changes::since(&earlier, &named, &locate);
        let mut unread = Vec::new();
        for (at, file) in changes.files.iter().enumerate() {
            unread.push(Unread { at, real: locate(&file.path), earlier: earlier.find(&file.path) });
        }
        let read_again =
            unread.iter().filter(|file| file.earlier.is_some_and(Listed::is_kept)).count();
        let packer = Packer::open(&self.folder.join(PACK), changes.kept_bytes)?;
        packer.fill_in(files, &mut changes.files, unread)?;

        let is_saved = !earlier.files.is_empty();
        if is_saved && read_again <= MAX_READ_AGAIN && changes.is_empty(&earlier, &named) {
            return Ok(Snapshot { listing: earlier, unlisted });
        }
        let listing = Arc::new(Listing { taken_at, files: changes.apply(&earlier, &named) });
        self.save(&listing)?;
        Ok(Snapshot { listing, unlisted })
    }

    fn save(&self, listing: &Arc<Listing>) -> io::Result<()> {
        let aside = self.folder.join("latest.new");
        self.shared.listings.save(listing, &aside)?;
        // Renaming over a file makes ext4 write the new one out at once.
        drop(fs::remove_file(self.folder.join(LATEST)));
        fs::rename(aside, self.folder.join(LATEST))
    }
}
