use std::path::PathBuf;

use super::{ThreadId, TurnId};

/// The result of asking the runtime for something.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the runtime did not do what was asked.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no such thread.
    #[error("there is no thread {0}")]
    NoSuchThread(ThreadId),
    /// The request is wrong, or over a limit. The words say what to change.
    #[error("{0}")]
    Invalid(String),
    /// The request names a turn, and none is running.
    #[error("no active turn")]
    NoActiveTurn,
    /// The request names another turn than the one that is running.
    #[error("expected active turn id `{expected}` but found `{found}`")]
    #[non_exhaustive]
    WrongTurn {
        /// The one named.
        expected: TurnId,
        /// The one running.
        found: TurnId,
    },
    /// The request has to wait for the turn.
    #[error("a turn is running; wait for it to end, or interrupt it")]
    Busy,
    /// The thread cannot act at present. The words say why, and what to do.
    #[error("{0}")]
    Unavailable(String),
    /// The thread's actor died with the request, which may or may not have been recorded.
    #[error("the thread restarted; send the request again with the same key")]
    Restarted,
    /// Another runtime has the folder open.
    #[error("{0} is in use; run `selvedge daemon stop`, or end the program that has it open")]
    InUse(PathBuf),
    /// The store has lost commits.
    #[error("the store is damaged: {cause}.{}\nThe journals as found are in {}.\nGo on with the \
        rest by `selvedge store verify --salvage`, which names each thread that lost records, or \
        go back by `selvedge store restore`.", affected(.threads), .evidence.display())]
    Damaged {
        /// What was found.
        cause: String,
        /// The threads known to have lost records.
        threads: Vec<ThreadId>,
        /// Where the untouched journals are.
        evidence: PathBuf,
    },
    /// The store or the file system failed.
    #[error("{0}")]
    Storage(String),
    /// The runtime has shut down.
    #[error("the runtime has shut down")]
    Closed,
    /// A turn or a workflow ended without an answer, in this way.
    #[error("it did not complete: {0}")]
    Unfinished(super::TurnEnd),
    /// An answer, a signal or a result does not fit the type that was asked for.
    #[error("the value does not fit its type: {0}")]
    WrongType(String),
    /// A workflow's step failed. It fails in the same way in every replay.
    #[error("the step {step:?} failed: {cause}")]
    StepFailed {
        /// Its name.
        step: String,
        /// Its error, in words.
        cause: String,
    },
    /// A crash or a panic cut a workflow's step, which may or may not have taken effect.
    #[error("the step {step:?} was cut short, and may or may not have taken effect")]
    StepUnknown {
        /// Its name.
        step: String,
    },
    /// The workflow was cancelled.
    #[error("the workflow was cancelled")]
    Cancelled,
    /// The workflow's code cannot go on, for this reason. Its journal is whole.
    #[error("the workflow has stopped: {0}")]
    Stalled(String),
}

fn affected(threads: &[ThreadId]) -> String {
    threads.iter().map(|thread| format!("\n  thread {thread} lost records")).collect()
}

/// A refusal of a wrong request. `words` say what to change.
pub fn invalid<T>(words: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(words.into()))
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}
