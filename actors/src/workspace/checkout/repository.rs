//! A checkout's own repositories: one for the project, and one for each submodule or nested clone.
//!
//! Each is a copy of the original's git folder, so it has the same branch, index, config, hooks
//! and keys. Objects are borrowed through hard links, which outlast the user's `git gc`, and are in
//! a folder that commands cannot write.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use super::{
    Inventory,
    borrow::layers_of,
    copy::{copy_entry, copy_tree},
};
use crate::{confinement::checkout::Checkout, workspace::walk::in_shares};

/// What belongs to other trees, is borrowed, or would make git look elsewhere.
const NOT_COPIED: [&str; 8] =
    ["objects", "modules", "worktrees", "lfs", "annex", "commondir", "gitdir", "locked"];
/// Large files that git's extensions keep, which are copied on write.
const STORES: [&str; 2] = ["lfs", "annex"];
/// What a linked worktree shares with the main one.
const SHARED: [&str; 12] = [
    "config",
    "hooks",
    "info",
    "refs",
    "packed-refs",
    "reftable",
    "logs",
    "shallow",
    "branches",
    "remotes",
    "rr-cache",
    "git-crypt",
];
/// The copies have the same times and sizes, but other inodes. The user's monitor watches other files.
const OWN_CONFIG: &str =
    "[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n\tfsmonitor = false\n";
const MAX_ALTERNATE_DEPTH: usize = 5;
const ATTEMPTS: usize = 3;

#[derive(Default)]
pub(super) struct Copied {
    /// Folders to borrow, each with its path from the top and its layers.
    pub stores: Vec<(PathBuf, Vec<PathBuf>)>,
    /// Whether the project is a linked worktree whose `HEAD` is in a reftable of its own.
    pub needs_head: bool,
}

struct Original {
    /// The folder with the tree's own `HEAD` and index.
    own: PathBuf,
    /// The folder with the refs and the objects. It is the same, but for a linked worktree.
    common: PathBuf,
}

impl Original {
    fn of(tree: &Path) -> Option<Self> {
        let entry = tree.join(".git");
        let own = match fs::read_to_string(&entry) {
            Ok(link) => tree.join(link.strip_prefix("gitdir:")?.trim()),
            Err(_) => entry,
        };
        let own = own.canonicalize().ok()?;
        let common = match fs::read_to_string(own.join("commondir")) {
            Ok(link) => own.join(link.trim()).canonicalize().ok()?,
            Err(_) => own.clone(),
        };
        (own.join("HEAD").is_file() && common.join("objects").is_dir())
            .then_some(Self { own, common })
    }
}

/// `outer` is the checkout that the inventory is of, if it was one.
pub(super) fn copy_all(
    inventory: &Inventory,
    checkout: &Checkout,
    outer: Option<&Checkout>,
    secret: &[PathBuf],
) -> io::Result<Copied> {
    // A command can write a `.git` file, or the list of a repository's alternates.
    let may_read = |path: &Path| {
        let is_sources = path.starts_with(&inventory.root)
            || outer.is_some_and(|outer| path.starts_with(&outer.folder));
        is_sources || !secret.iter().any(|folder| path.starts_with(folder))
    };
    let mut copied = Copied::default();
    for (number, tree) in inventory.tree.repositories.iter().enumerate() {
        let original = Original::of(&inventory.root.join(tree));
        let Some(original) =
            original.filter(|found| may_read(&found.own) && may_read(&found.common))
        else {
            continue;
        };
        let git_folder = checkout.files().join(tree).join(".git");
        copy_git_folder(&original, &git_folder)?;
        // After the refs, so that each of them has its objects.
        let borrowed = checkout.objects().join(number.to_string());
        borrow_objects(
            &original.common.join("objects"),
            &borrowed,
            &may_read,
            MAX_ALTERNATE_DEPTH,
        )?;
        fs::create_dir_all(git_folder.join("objects/info"))?;
        fs::create_dir_all(git_folder.join("objects/pack"))?;
        let alternates = [borrowed.as_os_str().as_encoded_bytes(), b"\n"].concat();
        fs::write(git_folder.join("objects/info/alternates"), alternates)?;
        for store in STORES.iter().filter(|store| original.common.join(store).is_dir()) {
            let layers = layers_of(original.common.join(store), outer);
            copied.stores.push((tree.join(".git").join(store), layers));
        }
        copied.needs_head |= tree.as_os_str().is_empty()
            && original.own != original.common
            && original.own.join("reftable").exists();
    }
    Ok(copied)
}

fn copy_git_folder(original: &Original, copy: &Path) -> io::Result<()> {
    let is_left_out = |path: &Path| {
        NOT_COPIED.iter().any(|name| path == Path::new(name))
            || path.extension().is_some_and(|ending| ending == "lock")
            || path.starts_with("refs/selvedge")
    };
    if original.own == original.common {
        copy_tree(&original.common, copy, is_left_out)?;
    } else {
        let is_shared = |path: &Path| {
            let is_of_main_tree =
                path == Path::new("info/sparse-checkout") || path == Path::new("logs/HEAD");
            path.iter().next().is_none_or(|name| SHARED.iter().any(|shared| name == *shared))
                && !is_of_main_tree
        };
        copy_tree(&original.common, copy, |path| is_left_out(path) || !is_shared(path))?;
        copy_tree(&original.own, copy, |path| is_left_out(path) || path == Path::new("reftable"))?;
    }
    for file in ["config", "config.worktree"].map(|name| copy.join(name)) {
        if let Ok(bytes) = fs::read(&file) {
            // It may be a link to the user's.
            fs::remove_file(&file)?;
            fs::write(file, own_config(&bytes))?;
        }
    }
    Ok(())
}

/// A submodule's config names its tree, by a path from where its git folder was.
fn own_config(original: &[u8]) -> Vec<u8> {
    let names_tree = |line: &[u8]| {
        let key = line.split(|byte| *byte == b'=').next().unwrap_or_default();
        key.trim_ascii().eq_ignore_ascii_case(b"worktree")
    };
    let kept = original.split_inclusive(|byte| *byte == b'\n').filter(|line| !names_tree(line));
    [&kept.collect::<Vec<_>>().concat()[..], b"\n", OWN_CONFIG.as_bytes()].concat()
}

fn borrow_objects(
    objects: &Path,
    to: &Path,
    may_read: &dyn Fn(&Path) -> bool,
    depth: usize,
) -> io::Result<()> {
    // A `gc` may move objects meanwhile. It writes the new pack before it removes the old files.
    for attempt in 1..=ATTEMPTS {
        match link_objects(objects, to) {
            Err(error) if error.kind() == ErrorKind::NotFound && attempt < ATTEMPTS => {}
            linked => {
                linked?;
                break;
            }
        }
    }
    let alternates = fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
    for other in alternates.lines().filter_map(|line| objects.join(line).canonicalize().ok()) {
        if depth > 0 && may_read(&other) {
            borrow_objects(&other, to, may_read, depth - 1)?;
        }
    }
    Ok(())
}

fn link_objects(objects: &Path, to: &Path) -> io::Result<()> {
    let mut folders: Vec<_> =
        fs::read_dir(objects)?.flatten().map(|entry| entry.file_name()).collect();
    folders.retain(|name| name.len() == 2 || name == "pack");
    // Packs come last, for the loose objects that are packed meanwhile.
    folders.sort_by_key(|name| name == "pack");
    fs::create_dir_all(to)?;
    let mut files = Vec::new();
    for folder in folders.iter().map(Path::new) {
        fs::create_dir_all(to.join(folder))?;
        for entry in fs::read_dir(objects.join(folder))?.flatten() {
            let name = entry.file_name();
            let is_object = !name.as_encoded_bytes().starts_with(b"tmp")
                && !name.as_encoded_bytes().starts_with(b"multi-pack-index")
                && entry.file_type().is_ok_and(|kind| kind.is_file());
            files.extend(is_object.then(|| folder.join(name)));
        }
    }
    let link = |file: &PathBuf| match fs::hard_link(objects.join(file), to.join(file)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(error),
        // The home is on another file system, or the objects are another user's.
        Err(_) if to.join(file).exists() => Ok(()),
        Err(_) => copy_entry(&objects.join(file), &to.join(file), false),
        Ok(()) => Ok(()),
    };
    in_shares(&files, |share| share.iter().try_for_each(link)).into_iter().collect()
}
