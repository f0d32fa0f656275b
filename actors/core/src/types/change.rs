use std::path::PathBuf;

use super::{Digest, Millis};
use serde::{Deserialize, Serialize};

/// A file's content and mode at one time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Names the content.
    pub digest: Digest,
    /// Its permissions, or the mode of a link, whose content is its target. `None` leaves it to the umask.
    pub mode: Option<u32>,
}

/// One file, before and after. `None` is no file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Its canonical path.
    #[serde(with = "super::path_bytes")]
    pub path: PathBuf,
    /// What it was.
    pub before: Option<Version>,
    /// What it becomes.
    pub after: Option<Version>,
}

/// A change to one file, for reading.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileDiff {
    /// The file.
    pub path: PathBuf,
    /// What happens to it.
    pub kind: ChangeKind,
    /// The hunks of a unified diff.
    pub hunks: String,
}

/// What happens to a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is made.
    Add,
    /// It is changed.
    Update,
    /// It is removed.
    Delete,
    /// It moves there, perhaps changed.
    Move(PathBuf),
}

/// What changed in the workspace during a turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diff {
    /// In git's unified format.
    pub unified: String,
    /// What was not looked at or is not shown, in words.
    pub skipped: Vec<String>,
    pub(crate) changes: Vec<Change>,
}

impl Diff {
    pub(crate) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }
}

/// A change that a call is going to make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlannedChange {
    /// The change.
    pub change: Change,
    /// When the file last changed before, by its own stamp. That tells who can have changed it.
    pub last_changed: Option<Millis>,
}

impl FileDiff {
    /// A change to one file, with its hunks in the unified format.
    pub fn new(path: PathBuf, kind: ChangeKind, hunks: String) -> Self {
        Self { path, kind, hunks }
    }
}

impl Diff {
    /// A diff with this text, these notes on what it leaves out, and the changes behind it.
    pub fn new(unified: String, skipped: Vec<String>, changes: Vec<Change>) -> Self {
        Self { unified, skipped, changes }
    }

    /// Each file's version before and after, which is what an undo takes back.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }
}
