//! The folders that a checkout has without listing them: dependencies, caches and large ones.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use selvedge_core::types::Millis;
use selvedge_sandbox::Overlay;
use walkdir::WalkDir;

use super::{copy::copy_tree, relocate::relocate};
use crate::{
    confinement::checkout::{Borrowed, Checkout, FolderKind},
    workspace::walk::{Tracked, Tree, Walk, has_changed_dependencies},
};

/// Each is mounted for each command. Any further folder is copied.
const MAX_OVERLAYS: usize = 128;
/// Copying so little costs less than a mount does.
const MAX_COPIED_ENTRIES: usize = 64;
const MAX_COPIED_BYTES: u64 = 4 << 20;

pub(super) struct Folder {
    /// From the top of the checkout.
    pub path: PathBuf,
    kind: FolderKind,
    /// Where its files are, topmost first.
    layers: Vec<PathBuf>,
}

impl Folder {
    pub fn of(path: PathBuf, kind: FolderKind, layers: Vec<PathBuf>) -> Self {
        Self { path, kind, layers }
    }

    fn is_tiny(&self) -> bool {
        let [only] = &self.layers[..] else { return false };
        let entries: Vec<_> = WalkDir::new(only).into_iter().take(MAX_COPIED_ENTRIES + 1).collect();
        let sizes = entries.iter().flatten().filter_map(|entry| Some(entry.metadata().ok()?.len()));
        entries.len() <= MAX_COPIED_ENTRIES && sizes.sum::<u64>() <= MAX_COPIED_BYTES
    }

    /// In a user namespace, the kernel cannot copy up a file whose owner is someone else.
    fn is_owned_as(&self, own: &fs::Metadata) -> bool {
        let is_own = |found: fs::Metadata| found.uid() == own.uid() && found.gid() == own.gid();
        own.uid() == 0 || self.layers.iter().filter_map(|layer| layer.metadata().ok()).all(is_own)
    }
}

/// Whether the checkout whose files are in `files` still has this overlay.
pub(in crate::workspace) fn is_mounted(files: &Path, overlay: &Overlay) -> bool {
    fs::read_dir(files.join(&overlay.path)).is_ok_and(|mut entries| entries.next().is_none())
}

/// The layers of what is at `real`, which may be a place where `checkout` mounts an overlay.
pub(super) fn layers_of(real: PathBuf, checkout: Option<&Checkout>) -> Vec<PathBuf> {
    let mounted = checkout.into_iter().flat_map(overlays_of);
    let top = checkout.map(Checkout::files).unwrap_or_default();
    let found = mounted.into_iter().find(|folder| top.join(&folder.path) == real);
    found.map_or_else(|| vec![real], |folder| folder.layers)
}

fn overlays_of(checkout: &Checkout) -> Vec<Folder> {
    let mounted =
        checkout.overlays.iter().filter(|own| is_mounted(&checkout.files(), &own.overlay));
    let folder = |Borrowed { overlay, kind }: &Borrowed| Folder {
        path: overlay.path.clone(),
        kind: *kind,
        layers: [std::slice::from_ref(&overlay.upper), &overlay.lower].concat(),
    };
    mounted.map(folder).collect()
}

/// `outer` is the checkout that the tree is of, if it was one. Its overlays look like empty folders.
pub(super) fn of_tree(root: &Path, tree: &Tree, outer: Option<&Checkout>) -> Vec<Folder> {
    let mut folders = outer.map(overlays_of).unwrap_or_default();
    folders.retain(|folder| !folder.path.iter().any(|name| name == ".git"));
    for (path, kind) in &tree.unlisted {
        if folders.iter().all(|folder| folder.path != *path) {
            folders.push(Folder::of(path.clone(), *kind, vec![root.join(path)]));
        }
    }
    folders
}

/// A job that has installed a package needs it wherever its work is tried.
pub(super) fn prefer_dependencies_of(
    job: &Checkout,
    since: Millis,
    folders: &mut Vec<Folder>,
) -> io::Result<()> {
    let root = job.files();
    let tracked = Tracked::default();
    let tree =
        Walk { root: &root, skipped: &[], tracked: &tracked, lists_all_ignored: false }.run()?;
    for mut theirs in of_tree(&root, &tree, Some(job)) {
        let is_changed = || has_changed_dependencies(&theirs.layers[0], since);
        if theirs.kind != FolderKind::Dependencies || !is_changed() {
            continue;
        }
        // Another job may have been merged meanwhile, and the user have installed what that needs.
        let users = folders.iter().position(|folder| folder.path == theirs.path);
        for layer in users.map(|at| folders.remove(at).layers).unwrap_or_default() {
            if !theirs.layers.contains(&layer) {
                theirs.layers.push(layer);
            }
        }
        folders.push(theirs);
    }
    Ok(())
}

/// Returns those that are overlays. The others are copied.
pub(super) fn place(
    folders: Vec<Folder>,
    checkout: &Checkout,
    has_overlays: bool,
) -> io::Result<Vec<Borrowed>> {
    let own = checkout.folder.metadata()?;
    let mut borrowed = Vec::new();
    for folder in folders {
        let target = checkout.files().join(&folder.path);
        // Its place may be beneath what has become a file or a link.
        if selvedge_sandbox::resolve(&target) != target || fs::create_dir_all(&target).is_err() {
            continue;
        }
        let can_mount =
            has_overlays && borrowed.len() < MAX_OVERLAYS && folder.path.to_str().is_some();
        if can_mount && !folder.is_tiny() && folder.is_owned_as(&own) {
            let upper = checkout.folder.join("overlays").join(borrowed.len().to_string());
            fs::create_dir_all(&upper)?;
            let overlay = Overlay { path: folder.path, lower: folder.layers, upper };
            borrowed.push(Borrowed { overlay, kind: folder.kind });
            continue;
        }
        folder.layers.iter().rev().try_for_each(|layer| copy_tree(layer, &target, |_| false))?;
        if !checkout.has_view && folder.kind == FolderKind::Dependencies {
            relocate(&target, checkout)?;
        }
    }
    Ok(borrowed)
}
