//! Making and removing checkouts. `crate::confinement::checkout` says what one consists of.
//!
//! Files that git sees, and small ignored ones, are copied. Folders of dependencies, caches and
//! large ignored folders are overlays where the machine has those, and else copied too.

mod borrow;
mod copy;
mod git_worktree;
mod relocate;
mod repository;

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use selvedge_core::types::{CheckoutId, Digest, Millis, SandboxMode, ThreadId};
use selvedge_sandbox::{Files, Tier, failpoint};

use super::{
    Workspace, Workspaces, unconfined,
    walk::{Found, Tracked, Tree, Walk, remove_tree, stamp_all},
};
use crate::{
    confinement::checkout::{Checkout, FolderKind},
    home::Home,
};

pub(super) use self::borrow::is_mounted;

/// An ignored folder that holds more is not copied.
const MAX_IGNORED_BYTES: u64 = 256 << 20;

/// What a new checkout has of its source.
#[derive(Clone, Default)]
pub(crate) struct Source {
    /// The commit to start from, in place of the source's files.
    pub from: Option<String>,
    /// Whether it is for another machine, which must get nothing that git ignores.
    pub is_for_worker: bool,
    /// A checkout of the same source, whose dependency folders it has in place of the source's, where
    /// those have changed since this time.
    pub dependencies_of: Option<(Checkout, Millis)>,
    /// The script that will run in it first.
    pub setup: Option<String>,
}

/// The files of a folder, as a checkout would get them.
pub(super) struct Inventory {
    /// Where the runtime finds them.
    root: PathBuf,
    tree: Tree,
    /// The tree's files, with their stamps.
    files: Vec<Found>,
    pub tracked: Tracked,
}

pub(super) struct NewCheckout {
    pub checkout: Checkout,
    /// The digest of the source's files.
    pub source_digest: Digest,
    pub tracked: Tracked,
    /// Whether a repository in it has no `HEAD` yet.
    needs_head: bool,
}

impl Inventory {
    fn take(
        shared: &Workspaces,
        root: PathBuf,
        skipped: &[PathBuf],
        tracked: Tracked,
    ) -> io::Result<Self> {
        let walk = Walk { root: &root, skipped, tracked: &tracked, lists_all_ignored: false };
        let tree = shared.walk(&walk)?;
        Ok(Self { files: stamp_all(&root, &tree.files), root, tree, tracked })
    }

    /// Changes with any file that git sees. It goes by stamps, so nothing is read.
    pub fn digest(&self) -> Digest {
        let mut hasher = blake3::Hasher::new();
        for file in self.files.iter().filter(|file| !file.is_ignored) {
            let stamp = file.stamp;
            hasher.update(file.path.as_os_str().as_encoded_bytes());
            for number in [stamp.bytes, stamp.mode.into(), stamp.inode, stamp.changed_ns as u64] {
                hasher.update(&number.to_le_bytes());
            }
        }
        hasher.finalize()
    }

    fn leave_large_folders_unlisted(&mut self) {
        let tree = &mut self.tree;
        let mut sizes: HashMap<PathBuf, u64> =
            tree.ignored_folders.drain(..).map(|folder| (folder, 0)).collect();
        for file in self.files.iter().filter(|file| file.is_ignored) {
            let folder = file.path.ancestors().find(|folder| sizes.contains_key(*folder));
            if let Some(bytes) = folder.and_then(|folder| sizes.get_mut(folder)) {
                *bytes += file.stamp.bytes;
            }
        }
        for (folder, _) in sizes.into_iter().filter(|(_, bytes)| *bytes > MAX_IGNORED_BYTES) {
            self.files.retain(|file| !file.path.starts_with(&folder));
            tree.leave_unlisted(folder);
        }
    }
}

impl Workspace {
    /// Of the whole repository that the workspace is in.
    pub(super) async fn inventory(&self, skipped: Vec<PathBuf>) -> Result<Inventory, String> {
        if self.confinement.checkout.is_none() && !self.root().is_dir() {
            return Err(format!(
                "{} has been moved or removed; put it back",
                self.root().display()
            ));
        }
        let root = self.confinement.real(&self.top());
        let real = |path: &PathBuf| selvedge_sandbox::resolve(&self.confinement.real(path));
        let skipped: Vec<_> =
            skipped.iter().map(real).filter(|path| path.starts_with(&root)).collect();
        let walk_with = async |tracked| {
            let root = root.clone();
            let skipped = skipped.clone();
            let shared = self.shared.clone();
            let walking = unconfined(move |_| Inventory::take(&shared, root, &skipped, tracked));
            walking.await.map_err(|error| error.to_string())
        };
        if !selvedge_sandbox::is_repository_top(&root) {
            return walk_with(Tracked::default()).await;
        }
        // Few repositories track a file that they ignore, so the walk does not wait to hear of any.
        let git = self.git();
        let (ignored, inventory) =
            tokio::join!(git.tracked_and_ignored(), walk_with(Tracked::default()));
        let ignored = ignored?;
        if ignored.is_empty() { inventory } else { walk_with(Tracked::of(ignored)).await }
    }

    /// The digest of the files that a checkout of the workspace would start from.
    pub async fn digest_of_files(&self) -> Result<Digest, String> {
        Ok(self.inventory(self.confinement.secret_paths().collect()).await?.digest())
    }

    /// Copies the repository that the workspace is in to `folder`. Nothing refers to it yet.
    pub(super) async fn copy_to(
        &self,
        folder: PathBuf,
        source: &Source,
    ) -> Result<NewCheckout, String> {
        let probe = self.confinement.sandbox.probe().await;
        let has_view = probe.enforced.is_ok_and(|enforced| enforced.tier == Tier::Namespaces);
        let mut made = self.fill(folder.clone(), source, has_view, has_view).await?;
        let has_overlays = !made.checkout.overlays.is_empty();
        let own =
            |made: &NewCheckout| self.confined_by(self.confinement.within(made.checkout.clone()));
        if has_overlays
            && own(&made).confinement.files(SandboxMode::DangerFullAccess, |_| ()).await.is_err()
        {
            tracing::info!("overlays cannot be mounted here, so dependencies are copied");
            made = self.fill(folder, source, has_view, false).await?;
        }
        if made.needs_head {
            own(&made).git().set_head(&self.git().head().await?).await?;
        }
        if let Some(commit) = &source.from {
            own(&made).git().start_from(commit).await?;
            made.source_digest = blake3::hash(commit.as_bytes());
        }
        Ok(made)
    }

    async fn fill(
        &self,
        folder: PathBuf,
        source: &Source,
        has_view: bool,
        has_overlays: bool,
    ) -> Result<NewCheckout, String> {
        let skipped = match source.is_for_worker {
            true => self.confinement.hidden(),
            false => self.confinement.secret_paths().collect(),
        };
        let mut inventory = self.inventory(skipped.clone()).await?;
        let outer = self.confinement.checkout.clone();
        let mut originals = vec![self.top()];
        originals.extend(outer.iter().flat_map(|outer| outer.originals.clone()));
        let mut checkout = Checkout {
            folder,
            project: self.top(),
            has_view,
            originals,
            overlays: Vec::new(),
            made_at: 0,
        };
        let source = source.clone();
        let filling = unconfined(move |_| {
            let source_digest = inventory.digest();
            inventory.leave_large_folders_unlisted();
            if source.is_for_worker {
                inventory.files.retain(|file| !file.is_ignored);
                inventory.tree.unlisted.clear();
            }
            remove_tree(&checkout.folder)?;
            fs::create_dir_all(checkout.files())?;
            fs::create_dir(checkout.tmp())?;
            failpoint("checkout.before_copy");
            copy::copy_listed(&inventory, &checkout.files())?;
            let repositories =
                repository::copy_all(&inventory, &checkout, outer.as_deref(), &skipped)?;
            let mut folders = borrow::of_tree(&inventory.root, &inventory.tree, outer.as_deref());
            for (path, layers) in repositories.stores {
                folders.push(borrow::Folder::of(path, FolderKind::Cache, layers));
            }
            if let Some((earlier, since)) = &source.dependencies_of {
                borrow::prefer_dependencies_of(earlier, *since, &mut folders)?;
            }
            if let Some(setup) = &source.setup {
                folders.retain(|folder| !is_made_by(setup, &folder.path));
            }
            checkout.overlays = borrow::place(folders, &checkout, has_overlays)?;
            failpoint("checkout.after_copy");
            let needs_head = repositories.needs_head;
            Ok(NewCheckout { checkout, source_digest, tracked: inventory.tracked, needs_head })
        });
        filling.await.map_err(|error| error.to_string())
    }

    /// Syncs `checkout`, and makes it the one that `id` names.
    pub(super) async fn adopt(&self, checkout: &Checkout, id: CheckoutId) -> Result<(), String> {
        sync_disk_of(&checkout.folder).await.map_err(|error| error.to_string())?;
        let checkout = checkout.clone();
        let home = self.confinement.home.clone();
        let adopting = unconfined(move |_: &Files| {
            failpoint("checkout.before_adoption");
            checkout.save(&home, id)
        });
        adopting.await.map_err(|error| error.to_string())
    }

    pub async fn remove_scratch(&self) -> io::Result<()> {
        let home = self.confinement.home.clone();
        let thread = self.thread;
        unconfined(move |_| {
            Checkout::forget(&home, CheckoutId::Scratch(thread))?;
            remove_tree(&scratch_folder(&home, thread))?;
            // A job in the user's own folder has nothing else there.
            drop(fs::remove_dir(home.checkouts_of(thread)));
            Ok(())
        })
        .await
    }

    /// Its work stays.
    pub async fn remove_checkout(&self) -> io::Result<()> {
        let folder = self.confinement.home.checkouts_of(self.thread);
        let pins = super::work::pins_of(&self.confinement.home, self.thread);
        let patches = pins.with_file_name("patches");
        unconfined(move |_| {
            remove_checkouts(&folder)?;
            [pins, patches].iter().try_for_each(|folder| remove_tree(folder))
        })
        .await
    }
}

/// Whether `script` names `folder` itself, as `mkdir`, `cp -r`, `ln -s` and `venv` do. Those expect
/// it to be missing. A script that only uses what is inside does not count.
fn is_made_by(script: &str, folder: &Path) -> bool {
    let words = script.split(|letter: char| letter.is_whitespace() || ";&|()\"'".contains(letter));
    words.map(Path::new).any(|word| word.ends_with(folder))
}

pub(super) async fn sync_disk_of(folder: &Path) -> io::Result<()> {
    let folder = File::open(folder)?;
    unconfined(move |_| Ok(rustix::fs::syncfs(folder)?)).await
}

pub(super) fn scratch_folder(home: &Home, thread: ThreadId) -> PathBuf {
    home.checkouts_of(thread).join("scratch")
}

/// Removes the folder that holds a thread's checkouts.
pub(crate) fn remove_checkouts(folder: &Path) -> io::Result<()> {
    git_worktree::unregister(folder)?;
    // The description goes first, so that half a checkout is never taken for a whole one.
    drop(fs::remove_file(folder.join("checkout.json")));
    failpoint("checkout.before_removal");
    remove_tree(folder)?;
    match folder.parent().filter(|parent| parent.exists()) {
        Some(parent) => File::open(parent)?.sync_all(),
        None => Ok(()),
    }
}
