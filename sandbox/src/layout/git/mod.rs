//! A commit writes to the git folder. What there can name a program must stay as it is, because
//! the user's own git will run it outside the sandbox.
//!
//! Before a command, [`Guards`] says what to mount read-only. After it, [`disarm`] sets aside
//! whatever no mount covered, as in a repository that the command made.

mod config;
mod disarm;
mod find;

use std::{
    fs,
    path::{Path, PathBuf},
};

use self::find::{Found, entries, is_git_folder};
pub(crate) use self::{disarm::disarm, find::MAX_FOLDERS};
use crate::{
    layout::{Access, Layout},
    paths,
};

/// These cannot be mounted over while they are absent, so they are set aside if they appear.
const REDIRECTS: [&str; 2] = ["commondir", "config.worktree"];
/// Marks a repository that a confined command made. git runs no sample.
const MADE_IN_SANDBOX: &str = "hooks/made-in-sandbox.sample";
const MAX_CONFIG_BYTES: u64 = 1 << 20;
const MAX_INCLUDE_DEPTH: usize = 10;

#[derive(Default)]
pub(crate) struct Guards {
    pub read_only: Vec<PathBuf>,
    pub must_stay_absent: Vec<PathBuf>,
    /// Whether a project has too many folders to be searched whole.
    pub is_partial: bool,
}

/// Whether `folder` has a `.git`. An empty one does not count: Codex's sandbox leaves those behind,
/// in `/tmp` among other places.
pub fn is_repository_top(folder: &Path) -> bool {
    let entry = folder.join(".git");
    fs::read_dir(&entry).map_or_else(|_| entry.exists(), |mut inside| inside.next().is_some())
}

/// The top of the innermost repository that `path` is in.
pub fn repository_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| is_repository_top(folder))
}

/// The git folder of the repository that `project` is in.
pub fn enclosing(project: &Path) -> Option<PathBuf> {
    let entry = entry_above(project)?;
    let folder = if entry.symlink_metadata().ok()?.is_dir() { entry } else { linked_from(&entry)? };
    is_git_folder(&folder).then_some(folder)
}

fn entry_above(project: &Path) -> Option<PathBuf> {
    let mut entries = project.ancestors().map(|folder| folder.join(".git"));
    entries.find(|entry| entry.symlink_metadata().is_ok())
}

fn read_small(file: &Path) -> Option<String> {
    fs::metadata(file)
        .ok()
        .filter(|metadata| metadata.is_file() && metadata.len() < MAX_CONFIG_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into())
}

/// A command can write a `.git` file, so its target counts only if that points back.
fn linked_from(entry: &Path) -> Option<PathBuf> {
    let tree = entry.parent()?;
    let target = find::target_of(entry).filter(|_| !entry.is_symlink())?;
    let resolve = |path: &str| target.join(path.trim()).canonicalize().ok();
    if is_of_worktree(&target) {
        let points_back = resolve(&read_small(&target.join("gitdir"))?)? == entry;
        return target.ancestors().nth(2).filter(|_| points_back).map(Into::into);
    }
    let config = read_small(&target.join("config"))?;
    let submodule_tree = config::values(&config, "worktree").next()?;
    (resolve(submodule_tree)? == tree).then_some(target)
}

/// Whether `folder` is a repository's record of one of its linked worktrees.
fn is_of_worktree(folder: &Path) -> bool {
    folder.parent().is_some_and(|parent| {
        parent.ends_with("worktrees") && parent.parent().is_some_and(is_git_folder)
    })
}

fn active_hooks(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let hooks = entries(folder).map(|entry| entry.path());
    hooks.filter(|hook| hook.extension().is_none_or(|ending| ending != "sample"))
}

/// Whether nothing in this git folder can name a program.
fn is_harmless(folder: &Path) -> bool {
    active_hooks(&folder.join("hooks")).next().is_none()
        && REDIRECTS.iter().all(|name| !folder.join(name).exists())
        && config::is_harmless(&folder.join("config"))
}

/// Whether a file at `path` would be part of a git folder, or could turn its folder into one.
pub(crate) fn is_gits_own(path: &Path) -> bool {
    let is_bare = |folder: &Path| folder.join("HEAD").is_file() && is_git_folder(folder);
    let is_inside = path.ancestors().any(|folder| folder.ends_with(".git") || is_bare(folder));
    path.ends_with("HEAD") || is_inside && !path.ends_with("info/exclude")
}

impl Guards {
    /// For the repositories above and beneath the layout's projects.
    pub fn of(layout: &Layout, user_home: Option<&Path>) -> Self {
        let found = Found::in_projects(layout);
        let mut guards = Self { is_partial: found.is_partial, ..Self::default() };
        let own_entries: Vec<_> =
            layout.projects.iter().filter_map(|project| entry_above(project)).collect();
        let mut everywhere = Vec::new();
        for name in [".gitconfig", ".config/git/config"] {
            if let Some(file) = user_home.map(|home| home.join(name)) {
                everywhere.extend(guards.config(&file, user_home, MAX_INCLUDE_DEPTH));
            }
        }
        for (folder, entry) in &found.folders {
            let is_own = entry.as_ref().is_some_and(|entry| own_entries.contains(entry));
            if !is_own && may_be_removed(folder, layout) {
                continue;
            }
            guards.read_only.extend(entry.clone().filter(|entry| entry.is_file()));
            guards.git_folder(folder);
            let mut hook_paths = everywhere.clone();
            let common = if is_of_worktree(folder) { folder.join("../..") } else { folder.clone() };
            for file in [common.join("config"), folder.join("config.worktree")] {
                if file.exists() {
                    hook_paths.extend(guards.config(&file, user_home, MAX_INCLUDE_DEPTH));
                }
            }
            let tree = entry.as_deref().and_then(Path::parent).unwrap_or(folder);
            for path in hook_paths {
                guards.hooks(&tree.join(path));
            }
        }
        guards
    }

    fn keep(&mut self, path: &Path) {
        match path.canonicalize() {
            Ok(real) => self.read_only.push(real),
            Err(_) => self.must_stay_absent.push(paths::resolve(path)),
        }
    }

    fn git_folder(&mut self, folder: &Path) {
        if is_of_worktree(folder) {
            // Either may be absent because git is making the worktree at this moment.
            let links = ["commondir", "gitdir"].map(|name| folder.join(name).canonicalize());
            self.read_only.extend(links.into_iter().flatten());
            return self.keep(&folder.join("config.worktree"));
        }
        drop(fs::create_dir(folder.join("hooks")));
        drop(fs::File::create_new(folder.join("config")));
        self.hooks(&folder.join("hooks"));
        for name in REDIRECTS {
            self.keep(&folder.join(name));
        }
    }

    fn hooks(&mut self, folder: &Path) {
        self.keep(folder);
        // husky's hooks are stubs that run their namesakes one folder up.
        if folder.ends_with(".husky/_") {
            self.keep(&folder.with_file_name(""));
        }
        for link in active_hooks(folder).filter(|hook| hook.is_symlink()) {
            self.keep(&folder.join(link.read_link().unwrap_or_default()));
        }
    }

    /// Keeps `file` and what it includes. Returns the folders of hooks that they name.
    fn config(&mut self, file: &Path, user_home: Option<&Path>, depth: usize) -> Vec<PathBuf> {
        self.keep(file);
        let text = read_small(file).filter(|_| depth > 0).unwrap_or_default();
        let expand = |value: &str| match (value.strip_prefix("~/"), user_home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(value),
        };
        let mut hook_paths: Vec<_> = config::values(&text, "hookspath").map(expand).collect();
        for included in config::includes(&text).into_iter().map(expand) {
            hook_paths.extend(self.config(
                &file.with_file_name("").join(included),
                user_home,
                depth - 1,
            ));
        }
        hook_paths
    }
}

/// A mount point cannot be removed, so what a command may remove gets none, while it is harmless.
fn may_be_removed(folder: &Path, layout: &Layout) -> bool {
    if is_of_worktree(folder) {
        let tree = read_small(&folder.join("gitdir")).map(|link| folder.join(link.trim()));
        let is_within_reach =
            tree.is_none_or(|tree| layout.access(&paths::resolve(&tree)) == Access::Write);
        return is_within_reach && !folder.join("config.worktree").exists();
    }
    // A bare one in a project is most often a test's fixture, which a checkout must be able to change.
    let is_bare = !folder.ancestors().any(|above| above.ends_with(".git"));
    (is_bare || folder.join(MADE_IN_SANDBOX).exists()) && is_harmless(folder)
}
