//! Which files a folder has, which of them git ignores, and the stamps that tell whether they have changed.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, FileType},
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    thread,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags, statx};
use selvedge_core::types::Millis;
use selvedge_sandbox::LINK_MODE;
use serde::{Deserialize, Serialize};

use super::kinds::{folder_kind, is_cache_among_dependencies};
use crate::confinement::checkout::FolderKind;

pub(super) const MAX_FILES: usize = 1_000_000;
/// An ignored folder with more is data or output, and is not listed.
pub(super) const MAX_IGNORED_FILES: usize = 10_000;
const MAX_DEPTH: usize = 256;
const MAX_THREADS: usize = 4;
const MIN_FILES_FOR_A_THREAD: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub bytes: u64,
    /// Its permissions, or [`LINK_MODE`].
    pub mode: u32,
    pub modified_ns: i64,
    pub changed_ns: i64,
    /// `None` where the file system does not say.
    pub born_at: Option<Millis>,
    pub inode: u64,
}

impl Stamp {
    pub fn changed_at(&self) -> Millis {
        (self.changed_ns / 1_000_000) as Millis
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        Self::of(CWD, path.as_os_str())
    }

    fn of(folder: impl AsFd, name: &OsStr) -> Option<Self> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let file = statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
        let [modified_ns, changed_ns, born_ns] = [file.stx_mtime, file.stx_ctime, file.stx_btime]
            .map(|time| {
                time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.into())
            });
        let has_birth = file.stx_mask & StatxFlags::BTIME.bits() != 0;
        let mode = u32::from(file.stx_mode);
        Some(Self {
            bytes: file.stx_size,
            mode: if mode & LINK_MODE == LINK_MODE { LINK_MODE } else { mode & 0o7777 },
            modified_ns,
            changed_ns,
            born_at: Millis::try_from(born_ns / 1_000_000).ok().filter(|_| has_birth),
            inode: file.stx_ino,
        })
    }
}

/// By the time that no program can set.
pub(super) fn last_changed(path: &Path) -> Option<Millis> {
    Some(Stamp::of_path(path)?.changed_at())
}

/// What a walk has found. Paths are from its root.
#[derive(Default)]
pub(super) struct Tree {
    /// Files and links, in an order that depends on their names alone.
    pub files: Vec<Found>,
    /// Each comes before those beneath it.
    pub folders: Vec<PathBuf>,
    /// Those of `folders` that are ignored, while their parents are not.
    pub ignored_folders: Vec<PathBuf>,
    /// The folders that were not looked into.
    pub unlisted: Vec<(PathBuf, FolderKind)>,
    /// The folders that have a `.git`.
    pub repositories: Vec<PathBuf>,
}

pub(super) struct Found {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub is_ignored: bool,
}

/// Files that count as git's, whatever a rule says: those that it tracks, or that counted so before.
#[derive(Default)]
pub(super) struct Tracked(HashSet<Vec<u8>>);

impl Tracked {
    pub fn add(&mut self, path: &Path) {
        for part in path.ancestors() {
            if !self.0.insert(part.as_os_str().as_bytes().into()) {
                break;
            }
        }
    }

    /// Whether `path` is one of them, or a folder above one.
    fn has(&self, path: &Path) -> bool {
        self.0.contains(path.as_os_str().as_bytes())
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
    tree: Tree,
    unstamped: Vec<(PathBuf, bool)>,
    /// The innermost come last, and win.
    rules: Vec<Gitignore>,
}

impl Walk<'_> {
    pub fn run(&self) -> io::Result<Tree> {
        let rules = rules_above(self.root);
        let mut walker = Walker { walk: self, tree: Tree::default(), unstamped: Vec::new(), rules };
        walker.visit(Path::new(""), entries_of(self.root)?, false, MAX_FILES)?;
        Ok(Tree { files: stamp_all(self.root, walker.unstamped), ..walker.tree })
    }
}

fn rules_in(folder: &Path, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    if file.is_file() {
        builder.add(file);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Those that hold throughout the repository whose top is `folder`.
fn rules_of_repository(folder: &Path) -> Vec<Gitignore> {
    let mut rules = vec![GitignoreBuilder::new(folder).build_global().0];
    if let Some(git_folder) = selvedge_sandbox::git_folder_of(folder) {
        rules.push(rules_in(folder, &git_folder.join("info/exclude")));
    }
    rules
}

fn rules_above(root: &Path) -> Vec<Gitignore> {
    let top = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    let above: Vec<_> = root.ancestors().skip(1).filter(|folder| folder.starts_with(top)).collect();
    let mut rules = rules_of_repository(top);
    rules.extend(above.iter().rev().map(|folder| rules_in(folder, &folder.join(".gitignore"))));
    rules
}

type Entries = Vec<(std::ffi::OsString, FileType)>;

fn entries_of(folder: &Path) -> io::Result<Entries> {
    let typed = |entry: fs::DirEntry| Some((entry.file_name(), entry.file_type().ok()?));
    let mut entries: Entries = fs::read_dir(folder)?.flatten().filter_map(typed).collect();
    entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    Ok(entries)
}

fn too_many_files() -> io::Error {
    let cause = format!("it has more than {MAX_FILES} files; work in a subfolder");
    io::Error::new(io::ErrorKind::QuotaExceeded, cause)
}

impl Walker<'_> {
    /// Fails once more than `max_files` have been found in all.
    fn visit(
        &mut self,
        folder: &Path,
        entries: Entries,
        is_ignored: bool,
        max_files: usize,
    ) -> io::Result<()> {
        let whole = self.walk.root.join(folder);
        let has = |name: &str| entries.iter().any(|entry| entry.0 == name);
        let mut outer_rules = None;
        if has(".git") {
            self.tree.repositories.push(folder.into());
            if !folder.as_os_str().is_empty() {
                outer_rules = Some(std::mem::replace(&mut self.rules, rules_of_repository(&whole)));
            }
        }
        let depth = self.rules.len();
        if has(".gitignore") && !is_ignored {
            self.rules.push(rules_in(&whole, &whole.join(".gitignore")));
        }
        let visited =
            entries.iter().filter(|entry| entry.0 != ".git").try_for_each(|(name, kind)| {
                self.take(folder.join(name), &whole.join(name), *kind, is_ignored, max_files)
            });
        self.rules.truncate(depth);
        if let Some(rules) = outer_rules {
            self.rules = rules;
        }
        visited
    }

    fn take(
        &mut self,
        path: PathBuf,
        whole: &Path,
        kind: FileType,
        is_in_ignored: bool,
        max_files: usize,
    ) -> io::Result<()> {
        if self.walk.skipped.iter().any(|skipped| skipped.as_os_str() == whole.as_os_str()) {
            return Ok(());
        }
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(whole, kind.is_dir()));
        let is_ignored = is_in_ignored
            || verdicts.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore());
        if kind.is_dir() {
            return self.take_folder(path, whole, is_ignored, max_files);
        }
        if kind.is_file() || kind.is_symlink() {
            let is_ignored = is_ignored && !self.walk.tracked.has(&path);
            self.unstamped.push((path, is_ignored));
        }
        if self.unstamped.len() > max_files { Err(too_many_files()) } else { Ok(()) }
    }

    fn take_folder(
        &mut self,
        path: PathBuf,
        whole: &Path,
        is_ignored: bool,
        max_files: usize,
    ) -> io::Result<()> {
        // One that cannot be read is most often a database's, which a container has made.
        let Ok(entries) = entries_of(whole) else { return Ok(()) };
        if path.iter().count() > MAX_DEPTH {
            return Err(io::Error::other(format!("its folders nest more than {MAX_DEPTH} deep")));
        }
        let is_tracked = self.walk.tracked.has(&path);
        let names: Vec<_> = entries.iter().map(|entry| entry.0.as_os_str()).collect();
        if let Some(kind) = folder_kind(whole, is_ignored, &names).filter(|_| !is_tracked) {
            self.tree.unlisted.push((path, kind));
            return Ok(());
        }
        let is_topmost_ignored = is_ignored && !is_tracked && max_files == MAX_FILES;
        if !is_topmost_ignored || self.walk.lists_all_ignored {
            self.tree.folders.push(path.clone());
            return self.visit(&path, entries, is_ignored, max_files);
        }
        let files_before = self.unstamped.len();
        self.tree.folders.push(path.clone());
        let max_files = (files_before + MAX_IGNORED_FILES).min(MAX_FILES - 1);
        if self.visit(&path, entries, true, max_files).is_ok() {
            self.tree.ignored_folders.push(path);
        } else {
            self.unstamped.truncate(files_before);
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

fn stamp_all(root: &Path, paths: Vec<(PathBuf, bool)>) -> Vec<Found> {
    let stamps = in_shares(&paths, |share| stamp_each(root, share)).into_iter().flatten();
    let found = |((path, is_ignored), stamp): ((PathBuf, bool), Option<Stamp>)| {
        Some(Found { path, stamp: stamp?, is_ignored })
    };
    paths.into_iter().zip(stamps).filter_map(found).collect()
}

/// The folder and the name, by bytes: `Path` goes by components, which costs as much as a `stat`.
fn split(path: &Path) -> (&OsStr, &OsStr) {
    let path = path.as_os_str().as_bytes();
    let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
    (OsStr::from_bytes(folder), OsStr::from_bytes(name))
}

/// Each folder is opened once, so that the kernel looks up one name for a file, not its whole path.
fn stamp_each(root: &Path, paths: &[(PathBuf, bool)]) -> Vec<Option<Stamp>> {
    let mut stamps = Vec::with_capacity(paths.len());
    for siblings in paths.chunk_by(|one, next| split(&one.0).0 == split(&next.0).0) {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(root.join(split(&siblings[0].0).0), flags, Mode::empty());
        for (path, _) in siblings {
            stamps.push(folder.as_ref().ok().and_then(|folder| Stamp::of(folder, split(path).1)));
        }
    }
    stamps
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
    let mut subfolders = entries_of(folder)?.into_iter().filter(|(_, kind)| kind.is_dir());
    subfolders.try_for_each(|(name, _)| open_up(&folder.join(name)))
}
