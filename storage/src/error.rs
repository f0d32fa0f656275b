use std::{io, path::PathBuf};

use crate::StreamId;

/// The result of a storage operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the log could not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another process, or another runtime in this one, has the store open.
    #[error("the store at {0} is in use; stop the daemon or program that has it open")]
    Locked(PathBuf),
    /// The store, or one of its records, was written by a later release.
    #[error("the store has format {0}, which this release does not know; upgrade Selvedge")]
    NewerFormat(String),
    /// Commits that were acknowledged are missing or unreadable.
    #[error("the store is damaged: {}", .0.cause)]
    Damaged(Damage),
    /// A later lease on the stream exists.
    #[error("a newer writer has taken over the stream")]
    Stale,
    /// Commits wait until there is room.
    #[error("the disk that holds {0} is full; free some space and work goes on by itself")]
    Full(PathBuf),
    /// The log was closed.
    #[error("the store is closed")]
    Closed,
    /// A value could not be encoded, or what was read is not what was written.
    #[error("a stored value is unusable: {0}")]
    Value(String),
    /// The storage engine failed.
    #[error("the storage engine failed: {0}")]
    Engine(String),
    /// The folder that was named for a backup will not do.
    #[error("{0}")]
    WrongFolder(String),
    /// The file system failed.
    #[error("the store's files are unusable: {0}")]
    Io(#[from] io::Error),
}

/// What is known about a store that lost commits.
#[derive(Debug, Clone)]
pub struct Damage {
    /// What was found.
    pub cause: String,
    /// The streams known to have lost records.
    pub streams: Vec<StreamId>,
    /// The folder with the journals as they were found.
    pub evidence: PathBuf,
}

impl From<fjall::Error> for Error {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(error) => Self::Io(error),
            other => Self::Engine(other.to_string()),
        }
    }
}
