//! A policy, resolved against the file system as it is now.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use crate::{Policy, git};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Layout {
    /// In this order a folder comes before all that is beneath it.
    pub layers: BTreeMap<PathBuf, Access>,
    pub must_stay_absent: Vec<PathBuf>,
}

impl Layout {
    pub fn of(policy: &Policy) -> Self {
        let mut layout = Self::default();
        let genuine = |path: &&PathBuf| path.canonicalize().is_ok_and(|real| real == **path);
        for path in policy.readable.iter().filter(genuine) {
            layout.layers.insert(path.clone(), Access::Read);
        }
        for path in policy.scratch.iter().chain(&policy.projects).filter(genuine) {
            layout.layers.insert(path.clone(), Access::Write);
        }
        for path in policy.hidden.iter().filter_map(|path| path.canonicalize().ok()) {
            layout.layers.insert(path, Access::Hidden);
        }
        for repository in policy.projects.iter().filter(genuine).filter_map(|it| git::enclosing(it))
        {
            if layout.access(&repository.folder) == Access::Read {
                layout.layers.insert(repository.folder, Access::Write);
            }
            for path in repository.read_only {
                if layout.access(&path) == Access::Write {
                    layout.layers.insert(path, Access::Read);
                }
            }
            layout.must_stay_absent.extend(repository.must_stay_absent);
        }
        layout
    }

    /// For kernels whose Landlock does not cover sockets: hides each that is open now.
    pub fn hide_open_sockets(&mut self, mut listing: fs::File) {
        let mut table = Vec::new();
        drop(listing.read_to_end(&mut table));
        for line in String::from_utf8_lossy(&table).lines() {
            let socket =
                line.find(" /").and_then(|at| Path::new(&line[at + 1..]).canonicalize().ok());
            if let Some(socket) =
                socket.filter(|it| self.access(it) != Access::Hidden && !it.starts_with("/dev"))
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

    /// Folders that must not be renamed, or the next command would not find what they protect.
    pub fn pins(&self) -> BTreeSet<&Path> {
        let guarded = self.with(Access::Hidden).chain(self.with(Access::Read));
        let movable = |folder: &&Path| {
            !self.layers.contains_key(*folder)
                && folder.parent().is_some_and(|it| self.access(it) == Access::Write)
        };
        guarded.flat_map(|path| path.ancestors().skip(1)).filter(movable).collect()
    }

    /// The largest trees at or beneath `root` that hold nothing hidden. Landlock can only grant.
    pub fn around_hidden(&self, root: &Path) -> Vec<PathBuf> {
        if self.access(root) == Access::Hidden {
            return Vec::new();
        }
        if !self.with(Access::Hidden).any(|hidden| hidden.starts_with(root)) {
            return vec![root.into()];
        }
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let entries =
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        entries.flat_map(|entry| self.around_hidden(&entry.path())).collect()
    }
}
