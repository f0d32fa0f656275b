//! Where a checkout is, and how commands see it. `workspace::checkout` makes one.
//!
//! ```text
//! worktrees/THREAD/
//!   checkout.json   describes the thread's checkout, once that is whole and synced
//!   scratch.json    the same for its scratch copy
//!   NAME/
//!     files/        the project's files, with a repository of their own
//!     objects/      what that repository borrows, which commands can only read
//!     overlays/     what has been written to the folders that are copied on write
//!     tmp/          its /tmp
//! ```

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use selvedge_core::types::{CheckoutId, Millis};
use selvedge_sandbox::{Overlay, View};
use serde::{Deserialize, Serialize};

use crate::home::Home;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checkout {
    pub folder: PathBuf,
    /// The top of what it is a copy of, as commands there see it.
    pub project: PathBuf,
    /// Whether commands see it at that path. Without user namespaces they cannot.
    pub has_view: bool,
    /// The folders that it is a copy of, directly or through other checkouts.
    pub originals: Vec<PathBuf>,
    pub overlays: Vec<Borrowed>,
    pub made_at: Millis,
}

/// A folder of the project that is copied on write.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Borrowed {
    pub overlay: Overlay,
    pub kind: FolderKind,
}

/// Why a folder is not listed file by file.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum FolderKind {
    /// Installed packages. A check may rest on them, and no merge brings them.
    Dependencies,
    /// What tools keep to save time.
    Cache,
    /// Other files that git ignores, too many or too large to copy. What is written there is work.
    Large,
}

fn description_of(home: &Home, id: CheckoutId) -> PathBuf {
    match id {
        CheckoutId::Own(thread) => home.checkouts_of(thread).join("checkout.json"),
        CheckoutId::Scratch(thread) => home.checkouts_of(thread).join("scratch.json"),
    }
}

impl Checkout {
    /// `None` if it has yet to be made, or has been removed.
    pub fn load(home: &Home, id: CheckoutId) -> Option<Self> {
        serde_json::from_slice(&fs::read(description_of(home, id)).ok()?).ok()
    }

    /// Makes this the checkout that `id` names, in one step.
    pub fn save(&self, home: &Home, id: CheckoutId) -> io::Result<()> {
        let description = description_of(home, id);
        let aside = description.with_extension("new");
        let mut file = File::create(&aside)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(aside, &description)?;
        File::open(description.with_file_name(""))?.sync_all()
    }

    pub fn forget(home: &Home, id: CheckoutId) -> io::Result<()> {
        match fs::remove_file(description_of(home, id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    pub fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    pub fn tmp(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.folder.join("snapshots")
    }

    /// Where `setup` reads the project, which a view covers.
    pub fn source(&self) -> PathBuf {
        if self.has_view { self.folder.with_file_name("source") } else { self.project.clone() }
    }

    /// Where commands find its top.
    pub fn top(&self) -> PathBuf {
        if self.has_view { self.project.clone() } else { self.files() }
    }

    /// Where commands find what is at `path` in the project.
    pub fn seen(&self, path: &Path) -> PathBuf {
        let inside = self.originals.iter().find_map(|original| path.strip_prefix(original).ok());
        match inside.filter(|_| !self.has_view && !path.starts_with(&self.folder)) {
            Some(inside) => self.files().join(inside).components().collect(),
            None => path.into(),
        }
    }

    /// Where the runtime finds what commands see at `path`. Overlays look empty there.
    pub fn real(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(self.top()) {
            Ok(inside) => self.files().join(inside).components().collect(),
            Err(_) => path.into(),
        }
    }

    /// `text`, with the project's path as commands have to spell it.
    pub fn relocate(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for original in self.originals.iter().filter(|_| !self.has_view) {
            text =
                replace_path(&text, &original.to_string_lossy(), &self.files().to_string_lossy());
        }
        text
    }

    pub fn view(&self, shared: Vec<PathBuf>, shows_source: bool) -> Option<View> {
        self.has_view.then(|| View {
            state: self.folder.clone(),
            files: self.files(),
            project: self.project.clone(),
            overlays: self.overlays.iter().map(|borrowed| borrowed.overlay.clone()).collect(),
            tmp: self.tmp(),
            source: shows_source.then(|| self.source()),
            shared,
        })
    }
}

/// Leaves `/a/bc` alone when it replaces `/a/b`.
fn replace_path(text: &str, old: &str, new: &str) -> String {
    let is_of_name = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    let mut replaced = String::new();
    let mut copied_to = 0;
    for (at, _) in text.match_indices(old) {
        let end = at + old.len();
        let is_whole = !text[..at].ends_with(is_of_name) && !text[end..].starts_with(is_of_name);
        if is_whole && !text[at..].starts_with(new) {
            replaced.extend([&text[copied_to..at], new]);
            copied_to = end;
        }
    }
    replaced + &text[copied_to..]
}

#[cfg(test)]
mod tests {
    use super::replace_path;

    #[test]
    fn only_whole_paths_are_replaced() {
        let path = "/a/b/.venv/bin:/a/bc:/x/a/b:/a/b";
        assert_eq!(replace_path(path, "/a/b", "/new"), "/new/.venv/bin:/a/bc:/x/a/b:/new");
    }
}
