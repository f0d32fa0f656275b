//! Which files a folder has, and which of them git ignores.
//!
//! Every file is stamped for every listing. The kernel's change notices would be quicker, but they miss
//! a write through a hard link or a mapping, and a verdict must not.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use selvedge_core::types::Millis;

use super::{
    folder::{Entry, Folder, KnownFolders},
    ignore_rules::IgnoreRules,
    kinds::{folder_kind, is_cache_among_dependencies},
    stamp::{Stamp, Stamper, last_changed},
};
use crate::confinement::checkout::FolderKind;

pub(super) const MAX_FILES: usize = 1_000_000;
/// An ignored folder with more is data or output, and is not listed.
pub(super) const MAX_IGNORED_FILES: usize = 10_000;
const MAX_DEPTH: usize = 256;
const MAX_THREADS: usize = 4;
const MIN_FILES_FOR_A_THREAD: usize = 1000;

/// What a walk has found. Paths are from its root.
#[derive(Default)]
pub(super) struct Tree {
    /// Files and links, sorted by path.
    pub files: Vec<Named>,
    /// Each comes before those beneath it.
    pub folders: Vec<PathBuf>,
    /// Those of `folders` that are ignored, while their parents are not.
    pub ignored_folders: Vec<PathBuf>,
    /// The folders that were not looked into.
    pub unlisted: Vec<(PathBuf, FolderKind)>,
    /// The folders that have a `.git`.
    pub repositories: Vec<PathBuf>,
}

/// A file that a walk has come by. Walks and listings share its path, since there may be a million.
pub(super) struct Named {
    pub path: Arc<Path>,
    pub is_ignored: bool,
}

/// The same, with its stamp.
pub(super) struct Found {
    pub path: Arc<Path>,
    pub stamp: Stamp,
    pub is_ignored: bool,
}

impl Named {
    pub fn with(&self, stamp: Stamp) -> Found {
        Found { path: self.path.clone(), stamp, is_ignored: self.is_ignored }
    }
}

/// Files that count as git's, whatever a rule says: those that it tracks, or that counted so before.
#[derive(Default)]
pub(super) struct Tracked(Vec<Arc<Path>>);

impl Tracked {
    pub fn of(paths: impl IntoIterator<Item = impl Into<Arc<Path>>>) -> Self {
        let mut paths: Vec<_> = paths.into_iter().map(Into::into).collect();
        paths.sort();
        Self(paths)
    }

    /// Whether `path` is one of them, or a folder above one.
    fn has(&self, path: &Path) -> bool {
        let at = self.0.partition_point(|tracked| **tracked < *path);
        self.0.get(at).is_some_and(|tracked| tracked.starts_with(path))
    }
}

pub(super) struct Walk<'a> {
    pub root: &'a Path,
    /// Whole paths.
    pub skipped: &'a [PathBuf],
    pub tracked: &'a Tracked,
    /// Whether an ignored folder is listed however many files it has.
    pub lists_all_ignored: bool,
}

struct Walker<'a> {
    walk: &'a Walk<'a>,
    earlier: &'a KnownFolders,
    folders: KnownFolders,
    tree: Tree,
    rules: IgnoreRules,
}

impl Walk<'_> {
    pub fn run(&self) -> io::Result<Tree> {
        Ok(self.run_after(&KnownFolders::default())?.0)
    }

    /// Reads only the folders that have changed since `earlier`. Returns what the next walk needs too.
    pub fn run_after(&self, earlier: &KnownFolders) -> io::Result<(Tree, KnownFolders)> {
        let mut walker = Walker {
            walk: self,
            earlier,
            folders: KnownFolders::default(),
            tree: Tree::default(),
            rules: IgnoreRules::above(self.root),
        };
        let top = Path::new("");
        walker.visit(top, earlier.read(self.root, top)?, false, MAX_FILES)?;
        Ok((walker.tree, walker.folders))
    }
}

fn too_many_files() -> io::Error {
    let cause = format!("it has more than {MAX_FILES} files; work in a subfolder");
    io::Error::new(io::ErrorKind::QuotaExceeded, cause)
}

impl Walker<'_> {
    /// Fails once more than `max_files` have been found in all.
    fn visit(
        &mut self,
        path: &Path,
        mut folder: Folder,
        is_ignored: bool,
        max_files: usize,
    ) -> io::Result<()> {
        let whole = self.walk.root.join(path);
        let mut outer_rules = None;
        if folder.has(".git") {
            self.tree.repositories.push(path.into());
            if !path.as_os_str().is_empty() {
                let own_rules = IgnoreRules::of_repository(&whole);
                outer_rules = Some(std::mem::replace(&mut self.rules, own_rules));
            }
        }
        let has_rules = folder.has(".gitignore") && !is_ignored;
        if has_rules {
            self.rules.enter(&whole);
        }
        let by_rule = (!is_ignored).then(|| folder.ignored_by(&self.rules, &whole));
        let skipped = self.walk.skipped.iter().filter(|skipped| skipped.parent() == Some(&whole));
        let skipped: Vec<_> = skipped.filter_map(|skipped| skipped.file_name()).collect();
        let visited = folder.entries.iter().enumerate().try_for_each(|(at, entry)| {
            let name = entry.name();
            if name == ".git" || skipped.contains(&name) {
                return Ok(());
            }
            let is_ignored = by_rule.as_ref().is_none_or(|ignored| ignored[at]);
            self.take(entry, is_ignored, max_files)
        });
        if has_rules {
            self.rules.leave();
        }
        if let Some(rules) = outer_rules {
            self.rules = rules;
        }
        self.folders.insert(path, folder);
        visited
    }

    fn take(&mut self, entry: &Entry, is_ignored: bool, max_files: usize) -> io::Result<()> {
        let path = &entry.path;
        if entry.kind.is_dir() {
            return self.take_folder(path.to_path_buf(), is_ignored, max_files);
        }
        if entry.kind.is_file() || entry.kind.is_symlink() {
            let is_ignored = is_ignored && !self.walk.tracked.has(path);
            self.tree.files.push(Named { path: path.clone(), is_ignored });
        }
        if self.tree.files.len() > max_files { Err(too_many_files()) } else { Ok(()) }
    }

    fn take_folder(&mut self, path: PathBuf, is_ignored: bool, max_files: usize) -> io::Result<()> {
        let whole = self.walk.root.join(&path);
        // One that cannot be read is most often a database's, which a container has made.
        let Ok(folder) = self.earlier.read(self.walk.root, &path) else { return Ok(()) };
        if path.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("its folders nest more than {MAX_DEPTH} deep")));
        }
        let is_tracked = self.walk.tracked.has(&path);
        let names: Vec<_> = folder.entries.iter().map(Entry::name).collect();
        if let Some(kind) = folder_kind(&whole, is_ignored, &names).filter(|_| !is_tracked) {
            self.tree.unlisted.push((path, kind));
            return Ok(());
        }
        let is_topmost_ignored = is_ignored && !is_tracked && max_files == MAX_FILES;
        if !is_topmost_ignored || self.walk.lists_all_ignored {
            self.tree.folders.push(path.clone());
            return self.visit(&path, folder, is_ignored, max_files);
        }
        let files_before = self.tree.files.len();
        self.tree.folders.push(path.clone());
        let max_files = (files_before + MAX_IGNORED_FILES).min(MAX_FILES - 1);
        if self.visit(&path, folder, true, max_files).is_ok() {
            self.tree.ignored_folders.push(path);
        } else {
            self.tree.files.truncate(files_before);
            self.tree.leave_unlisted(path);
        }
        Ok(())
    }
}

impl Tree {
    /// Forgets what is in `folder`, which has turned out too large.
    pub fn leave_unlisted(&mut self, folder: PathBuf) {
        self.files.retain(|file| !file.path.starts_with(&folder));
        self.folders.retain(|inner| !inner.starts_with(&folder));
        self.unlisted.retain(|(inner, _)| !inner.starts_with(&folder));
        self.repositories.retain(|inner| !inner.starts_with(&folder));
        self.unlisted.push((folder, FolderKind::Large));
    }
}

/// Gives each share of `items` a thread, where there are enough of them to pay for one.
pub(super) fn in_shares<T: Sync, U: Send>(items: &[T], work: impl Fn(&[T]) -> U + Sync) -> Vec<U> {
    if items.len() < 2 * MIN_FILES_FOR_A_THREAD {
        return vec![work(items)];
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let share = items.len().div_ceil(threads).max(MIN_FILES_FOR_A_THREAD);
    thread::scope(|scope| {
        let working: Vec<_> =
            items.chunks(share).map(|share| scope.spawn(|| work(share))).collect();
        working.into_iter().map(|thread| thread.join().expect("the work does not panic")).collect()
    })
}

/// Leaves out those that have vanished.
pub(super) fn stamp_all(root: &Path, files: &[Named]) -> Vec<Found> {
    let stamp_share = |share: &[Named]| {
        let mut stamper = Stamper::new(|folder| root.join(folder));
        Vec::from_iter(share.iter().filter_map(|file| Some(file.with(stamper.stamp(&file.path)?))))
    };
    in_shares(files, stamp_share).into_iter().flatten().collect()
}

/// Whether anything beneath `folder` has changed after `time`. Entries for which `skips` holds do not count.
pub(super) fn has_changed_since(folder: &Path, time: Millis, skips: fn(&OsStr) -> bool) -> bool {
    let is_changed = |entry: walkdir::DirEntry| {
        !entry.file_type().is_dir() && last_changed(entry.path()).is_some_and(|at| at > time)
    };
    let entries = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter();
    entries.filter_entry(|entry| !skips(entry.file_name())).flatten().any(is_changed)
}

pub(super) fn has_changed_dependencies(folder: &Path, since: Millis) -> bool {
    has_changed_since(folder, since, is_cache_among_dependencies)
}

/// Removes `path` and all beneath it, read-only folders too. It need not exist.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            open_up(path)?;
            fs::remove_dir_all(path)
        }
        removed => removed,
    }
}

fn open_up(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files that are not ignored once `change` has run, by a walk that follows an earlier one.
    fn seen_after(change: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let sh = |script| {
            let ran =
                std::process::Command::new("sh").args(["-ec", script]).current_dir(root).status();
            assert!(ran.unwrap().success());
        };
        sh("mkdir -p a/b; touch a/b/one a/b/two.log; echo '*.log' > .gitignore");
        while !Stamp::of_path(root).unwrap().is_settled(crate::clock::now()) {
            thread::yield_now();
        }
        let walk =
            Walk { root, skipped: &[], tracked: &Tracked::default(), lists_all_ignored: false };
        let (_, earlier) = walk.run_after(&KnownFolders::default()).unwrap();
        sh(change);
        let (tree, _) = walk.run_after(&earlier).unwrap();
        let seen = tree.files.into_iter().filter(|file| !file.is_ignored);
        seen.map(|file| file.path.display().to_string()).collect()
    }

    #[test]
    fn a_later_walk_sees_a_new_name_in_a_deep_folder() {
        assert_eq!(seen_after("mv a/b/one a/b/uno"), [".gitignore", "a/b/uno"]);
    }

    #[test]
    fn a_later_walk_applies_a_changed_rule_to_folders_that_have_not_changed() {
        assert_eq!(seen_after("echo one > .gitignore"), [".gitignore", "a/b/two.log"]);
    }

    #[test]
    fn a_later_walk_sees_a_folder_that_was_replaced() {
        assert_eq!(seen_after("rm -r a/b; mkdir a/b; touch a/b/new"), [".gitignore", "a/b/new"]);
    }
}
