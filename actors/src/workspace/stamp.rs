//! What `stat` says of a file, which tells whether it has changed without reading it.

use std::{
    ffi::OsStr,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::Path,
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
fn split(path: &Path) -> (&OsStr, &OsStr) {
    let path = path.as_os_str().as_bytes();
    let (folder, name) = path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1));
    (OsStr::from_bytes(folder), OsStr::from_bytes(name))
}

/// Each folder is opened once, so that the kernel looks up one name for a file, not its whole path.
pub(super) fn stamp_each<T>(
    root: &Path,
    files: &[T],
    path_of: fn(&T) -> &Path,
) -> Vec<Option<Stamp>> {
    let folder_of = |file| split(path_of(file)).0;
    let mut stamps = Vec::with_capacity(files.len());
    for siblings in files.chunk_by(|one, next| split(path_of(one)).0 == split(path_of(next)).0) {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder =
            rustix::fs::open(root.join(folder_of(&siblings[0])), flags, Mode::empty()).ok();
        for file in siblings {
            let (_, name) = split(path_of(file));
            stamps.push(folder.as_ref().and_then(|folder| Stamp::of(folder, name)));
        }
    }
    stamps
}
