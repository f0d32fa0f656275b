//! Which files a workspace has, and the stamps that tell whether they have changed.

use std::{
    ffi::OsStr,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    thread,
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags, statx};
use selvedge_core::types::Millis;
use serde::{Deserialize, Serialize};

const MAX_THREADS: usize = 4;
const MIN_FILES_FOR_A_THREAD: usize = 1000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub bytes: u64,
    pub mode: u32,
    pub changed_ns: i64,
    /// `None` where the file system does not say.
    pub born_at: Option<Millis>,
    pub inode: u64,
}

impl Stamp {
    pub fn changed_at(&self) -> Millis {
        (self.changed_ns / 1_000_000) as Millis
    }

    fn of(folder: impl AsFd, name: &OsStr) -> Option<Self> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let file = statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
        let [changed_ns, born_ns] = [file.stx_ctime, file.stx_btime].map(|time| {
            time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.into())
        });
        let has_birth = file.stx_mask & StatxFlags::BTIME.bits() != 0;
        Some(Self {
            bytes: file.stx_size,
            mode: u32::from(file.stx_mode) & 0o7777,
            changed_ns,
            born_at: Millis::try_from(born_ns / 1_000_000).ok().filter(|_| has_birth),
            inode: file.stx_ino,
        })
    }
}

/// By the time that no program can set.
pub(super) fn last_changed(path: &Path) -> Option<Millis> {
    Some(Stamp::of(CWD, path.as_os_str())?.changed_at())
}

/// The first `most` files and links that git would not ignore, sorted, by their paths from `root`.
pub(super) fn walk(root: &Path, hidden: &[PathBuf], most: usize) -> Vec<(String, Stamp)> {
    let paths: Vec<_> = paths(root, hidden.to_vec()).take(most).collect();
    if paths.len() < 2 * MIN_FILES_FOR_A_THREAD {
        return stamp_each(root, &paths);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let share = paths.len().div_ceil(threads).max(MIN_FILES_FOR_A_THREAD);
    thread::scope(|scope| {
        let stamping: Vec<_> =
            paths.chunks(share).map(|paths| scope.spawn(|| stamp_each(root, paths))).collect();
        stamping.into_iter().flat_map(|it| it.join().expect("stamping does not panic")).collect()
    })
}

fn paths(root: &Path, hidden: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let is_in_repository = root.ancestors().any(|it| it.join(".git").exists());
    let walk = ignore::WalkBuilder::new(root)
        .hidden(false)
        .require_git(false)
        .parents(is_in_repository && !root.join(".git").exists())
        .sort_by_file_path(|a, b| a.as_os_str().cmp(b.as_os_str()))
        .filter_entry(move |entry| {
            entry.file_name() != ".git" && !hidden.iter().any(|path| path == entry.path())
        })
        .build();
    walk.flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()))
        .map(ignore::DirEntry::into_path)
}

/// The folder and the name, by bytes: `Path` goes by components, which costs as much as a `stat`.
fn split(path: &Path) -> (&OsStr, &OsStr) {
    let path = path.as_os_str().as_bytes();
    let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
    (OsStr::from_bytes(folder), OsStr::from_bytes(name))
}

/// Each folder is opened once, so that the kernel looks up one name for a file, not its whole path.
fn stamp_each(root: &Path, paths: &[PathBuf]) -> Vec<(String, Stamp)> {
    let mut stamped = Vec::with_capacity(paths.len());
    for siblings in paths.chunk_by(|one, next| split(one).0 == split(next).0) {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let Ok(folder) = rustix::fs::open(split(&siblings[0]).0, flags, Mode::empty()) else {
            continue;
        };
        for path in siblings {
            let relative = &path.as_os_str().as_bytes()[root.as_os_str().len()..];
            let relative = String::from_utf8_lossy(relative).trim_start_matches('/').into();
            stamped.extend(Stamp::of(&folder, split(path).1).map(|stamp| (relative, stamp)));
        }
    }
    stamped
}
