//! A commit writes to the git folder. What in that folder can name a program must stay as it is,
//! because the user's own git will run it outside the sandbox.

use std::{
    fs,
    path::{Path, PathBuf},
};

const PROGRAM_NAMING: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// These cannot be mounted over while they are absent, so they are removed if they appear.
const REDIRECTS: [&str; 2] = ["commondir", "config.worktree"];
const MAX_SUBMODULE_DEPTH: usize = 8;

#[derive(Default)]
pub(crate) struct Repository {
    pub folder: PathBuf,
    pub read_only: Vec<PathBuf>,
    pub must_stay_absent: Vec<PathBuf>,
}

/// The repository that `project` is in.
pub(crate) fn enclosing(project: &Path) -> Option<Repository> {
    let mut entries = project.ancestors().map(|folder| folder.join(".git"));
    let (entry, kind) =
        entries.find_map(|entry| fs::symlink_metadata(&entry).ok().map(|kind| (entry, kind)))?;
    let mut repository = if kind.is_dir() {
        Repository { folder: entry, ..Repository::default() }
    } else {
        Repository { folder: linked_from(&entry)?, read_only: vec![entry], ..Repository::default() }
    };
    if !is_git_folder(&repository.folder) {
        return None;
    }
    repository.protect(&repository.folder.clone(), MAX_SUBMODULE_DEPTH);
    Some(repository)
}

fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

fn read_small(file: &Path) -> Option<String> {
    fs::symlink_metadata(file).ok().filter(|it| it.is_file() && it.len() < 1 << 20)?;
    fs::read_to_string(file).ok()
}

/// A command can write a `.git` file, so its target counts only if that points back.
fn linked_from(entry: &Path) -> Option<PathBuf> {
    let tree = entry.parent()?;
    let target =
        tree.join(read_small(entry)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let resolve = |path: &str| target.join(path.trim()).canonicalize().ok();
    if target.parent()?.ends_with("worktrees") {
        let points_back = resolve(&read_small(&target.join("gitdir"))?)? == entry;
        return target.ancestors().nth(2).filter(|_| points_back).map(Into::into);
    }
    let config = read_small(&target.join("config"))?;
    let submodule_tree = config.lines().find_map(|line| line.trim().strip_prefix("worktree ="))?;
    (resolve(submodule_tree)? == tree).then_some(target)
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

impl Repository {
    fn protect(&mut self, folder: &Path, depth: usize) {
        drop(fs::create_dir(folder.join("hooks")));
        drop(fs::File::create_new(folder.join("config")));
        for holder in
            [folder.to_path_buf()].into_iter().chain(subfolders(&folder.join("worktrees")))
        {
            for name in PROGRAM_NAMING {
                match holder.join(name).canonicalize() {
                    Ok(path) => self.read_only.push(path),
                    // A worktree without `commondir` is one that git is making at this moment.
                    Err(_)
                        if REDIRECTS.contains(&name)
                            && (holder == folder || name != "commondir") =>
                    {
                        self.must_stay_absent.push(holder.join(name))
                    }
                    Err(_) => {}
                }
            }
        }
        self.protect_submodules(&folder.join("modules"), depth);
    }

    fn protect_submodules(&mut self, beneath: &Path, depth: usize) {
        for folder in subfolders(beneath).filter(|_| depth > 0) {
            if is_git_folder(&folder) {
                self.protect(&folder, depth - 1);
            } else {
                self.protect_submodules(&folder, depth - 1);
            }
        }
    }
}
