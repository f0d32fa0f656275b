use serde::{Deserialize, Serialize};

use super::{Content, Millis, ThreadId, TurnOptions};

/// When a schedule fires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum When {
    /// Each time that this many seconds have passed.
    Every(u64),
    /// By a cron pattern, in a time zone such as `Europe/Paris`.
    Cron(String, String),
    /// Once, in milliseconds since the Unix epoch.
    At(Millis),
}

/// What a schedule does, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    /// When.
    pub when: When,
    /// The message of each run.
    pub content: Vec<Content>,
    /// What goes with that.
    pub options: TurnOptions,
    /// Whether each run gets a worktree.
    pub worktree: bool,
    /// The commit that this starts from, if not the user's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The thread that gets the message, if not a new one each time.
    pub thread: Option<ThreadId>,
}

/// How a schedule has fared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Runs {
    /// When the next is due, if any is. That may be past, while the last still runs.
    pub next_at: Option<Millis>,
    /// Why it is paused, if it is.
    pub paused: Option<String>,
    /// How many there have been.
    pub count: u64,
    /// The thread of the latest.
    pub last: Option<ThreadId>,
    /// Whether that has yet to end.
    pub is_running: bool,
    /// How many in a row have failed.
    pub failures: u32,
}
