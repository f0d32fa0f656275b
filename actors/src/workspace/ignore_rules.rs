//! The rules by which git ignores files, as they hold in one folder.

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use selvedge_core::types::Digest;

/// The innermost files come last, and win.
#[derive(Default)]
pub(super) struct IgnoreRules(Vec<RuleFile>);

struct RuleFile {
    /// What its patterns start from.
    folder: PathBuf,
    path: PathBuf,
    /// Of its text, and that of the files before it.
    digest: Digest,
    /// Compiled only if a folder has changed, since that takes longer than a small walk.
    matcher: OnceCell<Gitignore>,
}

impl IgnoreRules {
    /// Those that hold throughout the repository whose top is `folder`.
    pub fn of_repository(folder: &Path) -> Self {
        let mut rules = Self::default();
        if let Some(users) = gitconfig_excludes_path() {
            rules.push(folder, users);
        }
        if let Some(git_folder) = selvedge_sandbox::git_folder_of(folder) {
            rules.push(folder, git_folder.join("info/exclude"));
        }
        rules
    }

    /// Those that hold in `root`, but for its own.
    pub fn above(root: &Path) -> Self {
        let top = selvedge_sandbox::repository_top(root).unwrap_or(root);
        let above: Vec<_> =
            root.ancestors().skip(1).filter(|folder| folder.starts_with(top)).collect();
        let mut rules = Self::of_repository(top);
        for folder in above.into_iter().rev() {
            rules.enter(folder);
        }
        rules
    }

    /// Adds the `.gitignore` of `folder`.
    pub fn enter(&mut self, folder: &Path) {
        self.push(folder, folder.join(".gitignore"));
    }

    /// Takes the last [`enter`](Self::enter) back.
    pub fn leave(&mut self) {
        self.0.pop();
    }

    fn push(&mut self, folder: &Path, path: PathBuf) {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.digest().as_bytes());
        hasher.update(blake3::hash(folder.as_os_str().as_encoded_bytes()).as_bytes());
        // A pipe of that name would never open.
        if path.is_file()
            && let Ok(file) = fs::File::open(&path)
        {
            drop(hasher.update_reader(file));
        }
        let digest = hasher.finalize();
        self.0.push(RuleFile { folder: folder.into(), path, digest, matcher: OnceCell::new() });
    }

    /// Changes whenever a rule does.
    pub fn digest(&self) -> Digest {
        self.0.last().map_or(Digest::from([0; 32]), |file| file.digest)
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut matches = self.0.iter().rev().map(|file| file.matcher().matched(path, is_folder));
        matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}

impl RuleFile {
    fn matcher(&self) -> &Gitignore {
        self.matcher.get_or_init(|| {
            let mut builder = GitignoreBuilder::new(&self.folder);
            if self.path.is_file() {
                builder.add(&self.path);
            }
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        })
    }
}
