//! What `stat` says of a file, which tells whether it has changed without reading it.

use std::{
    ffi::OsStr,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags, statx};
use selvedge_core::types::Millis;
use selvedge_sandbox::LINK_MODE;
use serde::{Deserialize, Serialize};

/// A file changed this recently can change again without its times showing it.
const TIME_GRAIN_MS: u64 = 20;
/// The same, where times are whole seconds.
const COARSE_TIME_GRAIN_MS: u64 = 2000;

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

    /// Whether any change after `time` would show in the stamp.
    pub fn is_settled(&self, time: Millis) -> bool {
        let is_coarse = self.changed_ns % 1_000_000_000 == 0;
        let grain = if is_coarse { COARSE_TIME_GRAIN_MS } else { TIME_GRAIN_MS };
        self.changed_at() + grain < time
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

/// The folder and the name, by bytes: `Path` goes by components, which costs as much as a `stat`.
pub(super) fn split(path: &Path) -> (&OsStr, &OsStr) {
    let path = path.as_os_str().as_bytes();
    let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
    (OsStr::from_bytes(folder), OsStr::from_bytes(name))
}

/// Stamps files in the order of a listing. It keeps their folder open, so that the kernel looks up one
/// name for a file, and not its whole path.
pub(super) struct Stamper<'a, F> {
    locate: F,
    /// The latest folder, with its descriptor if it could be opened.
    open: Option<(&'a OsStr, Option<OwnedFd>)>,
}

impl<'a, F: Fn(&Path) -> PathBuf> Stamper<'a, F> {
    /// `locate` gives the whole path of a folder.
    pub fn new(locate: F) -> Self {
        Self { locate, open: None }
    }

    pub fn stamp(&mut self, path: &'a Path) -> Option<Stamp> {
        let (folder, name) = split(path);
        if self.open.as_ref().is_some_and(|(open, _)| *open != folder) {
            self.open = None;
        }
        let (_, descriptor) = self.open.get_or_insert_with(|| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let whole = (self.locate)(folder.as_ref());
            (folder, rustix::fs::open(whole, flags, Mode::empty()).ok())
        });
        Stamp::of(descriptor.as_ref()?, name)
    }
}
