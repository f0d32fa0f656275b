//! The names in a folder. A walk takes them from the walk before it, if the folder's stamp is the same.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::{self, FileType},
    io,
    path::Path,
    sync::Arc,
};

use selvedge_core::types::Digest;

use super::{
    ignore_rules::IgnoreRules,
    stamp::{Stamp, split},
};

/// ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlays, by what `statfs` calls them. On a network or
/// FUSE file system, a folder can gain a name without its times showing it.
const FILE_SYSTEMS_THAT_STAMP_FOLDERS: [u32; 7] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

#[derive(Clone)]
pub(super) struct Folder {
    /// Sorted by name.
    pub entries: Arc<[Entry]>,
    /// `None` if the folder could change and keep it.
    stamp: Option<Stamp>,
    /// Which entries are ignored, with the digest of the rules that say so.
    ignored: Option<(Digest, Arc<[bool]>)>,
}

pub(super) struct Entry {
    /// From the root of the walk.
    pub path: Arc<Path>,
    pub kind: FileType,
}

impl Entry {
    pub fn name(&self) -> &OsStr {
        split(&self.path).1
    }
}

/// The folders that one walk has read, by their paths from its root.
#[derive(Default)]
pub(super) struct KnownFolders(HashMap<OsString, Folder>);

impl KnownFolders {
    pub fn insert(&mut self, path: &Path, folder: Folder) {
        self.0.insert(path.into(), folder);
    }

    /// The folder at `path` from `root`, as it is now.
    pub fn read(&self, root: &Path, path: &Path) -> io::Result<Folder> {
        let whole = root.join(path);
        let now = crate::clock::now();
        // Taken before the names are read. The dot leads through a link.
        let stamp = Stamp::of_path(&whole.join("."));
        if let Some(known) = self.0.get(path.as_os_str())
            && known.stamp.is_some()
            && known.stamp == stamp
        {
            return Ok(known.clone());
        }
        let typed = |entry: fs::DirEntry| {
            Some(Entry { path: path.join(entry.file_name()).into(), kind: entry.file_type().ok()? })
        };
        let mut entries: Vec<_> = fs::read_dir(&whole)?.flatten().filter_map(typed).collect();
        entries.sort_unstable_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        let stamp = stamp.filter(|stamp| stamp.is_settled(now) && stamps_folders(&whole));
        Ok(Folder { entries: entries.into(), stamp, ignored: None })
    }
}

fn stamps_folders(path: &Path) -> bool {
    let found = rustix::fs::statfs(path);
    found.is_ok_and(|found| FILE_SYSTEMS_THAT_STAMP_FOLDERS.contains(&(found.f_type as u32)))
}

impl Folder {
    pub fn has(&self, name: &str) -> bool {
        self.entries.binary_search_by(|entry| entry.name().cmp(name.as_ref())).is_ok()
    }

    /// For each entry, whether `rules` ignore it. `path` is the folder's.
    pub fn ignored_by(&mut self, rules: &IgnoreRules, path: &Path) -> Arc<[bool]> {
        if let Some((digest, ignored)) = &self.ignored
            && *digest == rules.digest()
        {
            return ignored.clone();
        }
        let is_ignored =
            |entry: &Entry| rules.ignores(&path.join(entry.name()), entry.kind.is_dir());
        let ignored: Arc<[bool]> = self.entries.iter().map(is_ignored).collect();
        self.ignored = Some((rules.digest(), ignored.clone()));
        ignored
    }
}
