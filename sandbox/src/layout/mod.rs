//! A policy, resolved against the file system as it is now.

pub(crate) mod git;

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs,
    io::{Read, Seek},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{Policy, paths};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// In this order a folder comes before all that is beneath it.
    pub layers: BTreeMap<PathBuf, Access>,
    pub projects: Vec<PathBuf>,
    pub must_stay_absent: Vec<PathBuf>,
    /// Hidden paths that are files or absent. A mount does not hide one that is made or replaced later.
    pub unsettled: Vec<PathBuf>,
    pub links: Vec<(PathBuf, PathBuf)>,
    pub own_tmp: Option<PathBuf>,
    /// What it should cover, and does not.
    pub gaps: Vec<String>,
}

fn entries<'a>(kind: u8, paths: impl Iterator<Item = &'a Path>) -> Vec<u8> {
    paths.flat_map(|path| [&[kind], path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

impl Layout {
    pub fn of(policy: &Policy) -> Self {
        let mut layout = Self::unguarded(policy);
        if !layout.projects.is_empty() {
            layout.guard_repositories(policy);
        }
        for path in policy.protected.iter().map(|path| paths::resolve(path)) {
            layout.layers.retain(|inner, access| {
                *access != Access::Write || !inner.starts_with(&path) || *inner == path
            });
            match (layout.access(&path), path.exists()) {
                (Access::Write, true) => drop(layout.layers.insert(path, Access::Read)),
                (Access::Write, false) => layout.must_stay_absent.push(path),
                (Access::Read | Access::Hidden, _) => {}
            }
        }
        layout
    }

    /// As it was when [`guards_as_bytes`](Self::guards_as_bytes) gave `guards`.
    pub fn recalled(policy: &Policy, guards: &[u8]) -> Self {
        Self::unguarded(policy).with_entries(guards)
    }

    /// The access and the absent paths of the layout that gave these [bytes](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::default().with_entries(bytes)
    }

    fn with_entries(mut self, bytes: &[u8]) -> Self {
        for (kind, path) in bytes.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            let path = PathBuf::from(OsStr::from_bytes(path));
            match kind {
                b'h' => drop(self.layers.insert(path, Access::Hidden)),
                b'r' => drop(self.layers.insert(path, Access::Read)),
                b'w' => drop(self.layers.insert(path, Access::Write)),
                _ => self.must_stay_absent.push(path),
            }
        }
        self
    }

    /// Not JSON, since a path need not be UTF-8.
    pub fn guards_as_bytes(&self) -> Vec<u8> {
        let absent = self.must_stay_absent.iter().map(PathBuf::as_path);
        [entries(b'r', self.with(Access::Read)), entries(b'a', absent)].concat()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let hidden = entries(b'h', self.with(Access::Hidden));
        let writable = entries(b'w', self.with(Access::Write));
        [hidden, writable, self.guards_as_bytes()].concat()
    }

    fn unguarded(policy: &Policy) -> Self {
        let mut layout = Self {
            links: policy.links.clone(),
            own_tmp: policy.own_tmp.clone(),
            ..Self::default()
        };
        let genuine = |path: &&PathBuf| paths::is_canonical(path);
        for path in policy.readable.iter().filter(genuine) {
            layout.layers.insert(path.clone(), Access::Read);
        }
        for path in policy.scratch.iter().chain(&policy.projects).filter(genuine) {
            layout.layers.insert(path.clone(), Access::Write);
        }
        for path in &policy.hidden {
            // What is in a hidden folder needs no mount of its own, unless a link leads out of that.
            let is_plain_entry =
                || !layout.layers.contains_key(path) && paths::resolve(path) == *path;
            if layout.access(path) == Access::Hidden && is_plain_entry() {
                continue;
            }
            let path = paths::resolve(path);
            let found = path.metadata();
            if !found.as_ref().is_ok_and(fs::Metadata::is_dir) {
                layout.unsettled.push(path.clone());
            }
            if found.is_ok() {
                layout.layers.insert(path, Access::Hidden);
            }
        }
        layout.projects = policy.projects.iter().filter(genuine).cloned().collect();
        for folder in layout.projects.iter().filter_map(|project| git::enclosing(project)) {
            if layout.access(&folder) == Access::Read {
                layout.layers.insert(folder, Access::Write);
            }
        }
        layout
    }

    fn guard_repositories(&mut self, policy: &Policy) {
        let mut guards = git::Guards::of(self, policy.user_home.as_deref());
        guards.read_only.sort();
        for path in guards.read_only {
            // A `core.hooksPath` of `.` must not turn a whole project read-only.
            if self.access(&path) == Access::Write {
                self.layers.entry(path).or_insert(Access::Read);
            }
        }
        guards.must_stay_absent.retain(|path| self.access(path) == Access::Write);
        self.must_stay_absent = guards.must_stay_absent;
        if guards.is_partial {
            self.gaps.push(format!(
                "only the top {} folders were searched for git repositories",
                git::MAX_FOLDERS
            ));
        }
    }

    /// For kernels whose Landlock does not cover sockets: hides each that is open now.
    pub fn hide_open_sockets(&mut self, mut listing: &fs::File) {
        let mut table = Vec::new();
        // A runner that is kept has read it before.
        drop(listing.rewind().and_then(|()| listing.read_to_end(&mut table)));
        for line in String::from_utf8_lossy(&table).lines() {
            let socket =
                line.find(" /").and_then(|at| Path::new(&line[at + 1..]).canonicalize().ok());
            if let Some(socket) = socket
                .filter(|path| self.access(path) != Access::Hidden && !path.starts_with("/dev"))
            {
                self.layers.insert(socket, Access::Hidden);
            }
        }
    }

    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|folder| self.layers.get(folder)).copied().unwrap_or(Access::Read)
    }

    pub fn with(&self, access: Access) -> impl Iterator<Item = &Path> {
        self.layers.iter().filter(move |layer| *layer.1 == access).map(|layer| layer.0.as_path())
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.with(Access::Write)
    }

    /// Whether what is at this canonical path may be made or changed.
    pub fn may_write(&self, path: &Path) -> bool {
        let is_barred = self
            .must_stay_absent
            .iter()
            .chain(&self.unsettled)
            .any(|barred| path.starts_with(barred));
        self.access(path) == Access::Write && !is_barred
    }

    pub fn has_hidden_beneath(&self, folder: &Path) -> bool {
        let mut hidden =
            self.with(Access::Hidden).chain(self.unsettled.iter().map(PathBuf::as_path));
        hidden.any(|path| path.starts_with(folder))
    }

    /// Whether anything in `folder` must not be written.
    pub fn has_guards_beneath(&self, folder: &Path) -> bool {
        let mut guarded =
            self.with(Access::Read).chain(self.must_stay_absent.iter().map(PathBuf::as_path));
        guarded.any(|path| path.starts_with(folder)) || self.has_hidden_beneath(folder)
    }

    /// Folders that must not be renamed, or the next command would not find what they protect.
    pub fn pins(&self) -> BTreeSet<&Path> {
        let guarded = self.with(Access::Hidden).chain(self.with(Access::Read));
        let movable = |folder: &&Path| {
            !self.layers.contains_key(*folder)
                && folder.parent().is_some_and(|parent| self.access(parent) == Access::Write)
        };
        guarded.flat_map(|path| path.ancestors().skip(1)).filter(movable).collect()
    }

    /// The largest trees at or beneath `root` that hold nothing hidden. Landlock can only grant.
    pub fn around_hidden(&self, root: &Path) -> Vec<PathBuf> {
        self.around(&Vec::from_iter(self.with(Access::Hidden)), root)
    }

    /// The same, around what is hidden once it is there.
    pub fn around_unsettled(&self, root: &Path) -> Vec<PathBuf> {
        self.around(&Vec::from_iter(self.unsettled.iter().map(PathBuf::as_path)), root)
    }

    fn around(&self, avoided: &[&Path], root: &Path) -> Vec<PathBuf> {
        if self.access(root) == Access::Hidden || avoided.contains(&root) {
            return Vec::new();
        }
        let beneath: Vec<_> =
            avoided.iter().copied().filter(|path| path.starts_with(root)).collect();
        if beneath.is_empty() {
            return vec![root.into()];
        }
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let entries =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let on_the_way: Vec<_> =
            beneath.iter().filter_map(|path| path.strip_prefix(root).ok()?.iter().next()).collect();
        let around_entry = |entry: fs::DirEntry| {
            let is_on_the_way = on_the_way.contains(&entry.file_name().as_os_str());
            self.around(if is_on_the_way { &beneath } else { &[] }, &entry.path())
        };
        entries.flat_map(around_entry).collect()
    }
}
