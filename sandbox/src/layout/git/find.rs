//! Finding every folder that git could take for a repository.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, DirEntry},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{entry_above, read_small};
use crate::layout::{Access, Layout};

/// The search runs before and after each command. The folders nearest the top go first.
pub(crate) const MAX_FOLDERS: usize = 10_000;
const MAX_SUBMODULE_DEPTH: usize = 8;
/// Tools fill these, and nobody commits from there. They go by name, which a command cannot change
/// above a guarded repository.
const UNSEARCHED: [&str; 8] =
    ["node_modules", "target", ".venv", "venv", ".tox", ".cache", ".next", "__pycache__"];

#[derive(Default)]
pub(super) struct Found {
    /// Each git folder, with the `.git` that leads to it.
    pub folders: BTreeMap<PathBuf, Option<PathBuf>>,
    pub is_partial: bool,
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

fn links(folder: &Path) -> Option<u64> {
    Some(folder.symlink_metadata().ok()?.nlink())
}

/// A command can move `HEAD` and `objects` aside. It cannot move a `config` that is guarded.
pub(super) fn is_git_folder(folder: &Path) -> bool {
    let has = |name| folder.join(name).symlink_metadata().is_ok();
    let is_where_git_keeps_them = folder.ancestors().any(|above| above.ends_with(".git"));
    has("HEAD") && (has("objects") || has("commondir")) || is_where_git_keeps_them && has("config")
}

/// The folder that a `.git` is, or names.
pub(super) fn target_of(entry: &Path) -> Option<PathBuf> {
    if entry.is_dir() {
        return entry.canonicalize().ok();
    }
    let link = read_small(entry)?;
    entry.parent()?.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
}

impl Found {
    pub fn in_projects(layout: &Layout) -> Self {
        let mut found = Self::default();
        for entry in layout.projects.iter().filter_map(|project| entry_above(project)) {
            found.follow(entry);
        }
        let mut waiting = VecDeque::from(layout.projects.clone());
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = waiting.pop_front() else { break };
            let subfolders = found.look_in(&folder);
            // Where links count subfolders, as on ext4, one that has none need not be listed.
            let counts_subfolders =
                !subfolders.is_empty() && links(&folder) == Some(subfolders.len() as u64 + 2);
            for subfolder in subfolders {
                let is_unsearched = UNSEARCHED.iter().any(|name| subfolder.ends_with(name));
                if subfolder.ends_with(".git")
                    || layout.layers.get(&subfolder) == Some(&Access::Hidden)
                {
                    continue;
                } else if is_unsearched || counts_subfolders && links(&subfolder) == Some(2) {
                    found.look_at(&subfolder);
                } else {
                    waiting.push_back(subfolder);
                }
            }
        }
        Self { is_partial: !waiting.is_empty(), ..found }
    }

    /// Returns its subfolders.
    fn look_in(&mut self, folder: &Path) -> Vec<PathBuf> {
        let mut subfolders = Vec::new();
        for entry in entries(folder) {
            if [".git", "HEAD"].iter().any(|name| entry.file_name() == *name) {
                self.look_at(folder);
            }
            if is_folder(&entry) {
                subfolders.push(entry.path());
            }
        }
        subfolders
    }

    fn look_at(&mut self, folder: &Path) {
        if folder.join(".git").symlink_metadata().is_ok() {
            self.follow(folder.join(".git"));
        }
        if is_git_folder(folder) {
            self.add(folder.into(), None);
        }
    }

    fn follow(&mut self, entry: PathBuf) {
        if let Some(folder) = target_of(&entry).filter(|folder| is_git_folder(folder)) {
            self.add(folder, Some(entry));
        }
    }

    /// Also adds the git folders that this one leads to.
    fn add(&mut self, folder: PathBuf, entry: Option<PathBuf>) {
        if let Some(known) = self.folders.get_mut(&folder) {
            *known = known.take().or(entry);
            return;
        }
        self.folders.insert(folder.clone(), entry);
        let common = read_small(&folder.join("commondir"));
        if let Some(common) = common.and_then(|named| folder.join(named.trim()).canonicalize().ok())
        {
            let has_config = common.join("config").symlink_metadata().is_ok();
            if has_config || common.join("hooks").exists() {
                self.add(common, None);
            }
        }
        for record in entries(&folder.join("worktrees")).filter(is_folder) {
            self.add(record.path(), None);
        }
        self.add_submodules(&folder.join("modules"), MAX_SUBMODULE_DEPTH);
    }

    fn add_submodules(&mut self, beneath: &Path, depth: usize) {
        for folder in
            entries(beneath).filter(|entry| depth > 0 && is_folder(entry)).map(|entry| entry.path())
        {
            if is_git_folder(&folder) {
                self.add(folder, None);
            } else {
                self.add_submodules(&folder, depth - 1);
            }
        }
    }
}
