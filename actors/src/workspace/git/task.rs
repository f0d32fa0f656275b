//! What a worker of the fleet asks of git. It has no thread yet when it does, so it runs these itself.

use std::path::Path;

use super::PRELUDE;

/// One step in the life of a task's repository.
#[derive(Clone, Copy)]
pub enum TaskScript {
    /// Makes it, in an empty folder.
    Init,
    /// Commits the parent's files, and writes `base` among the records.
    Commit,
    /// Writes the task's changes to `patch` among the records.
    Diff,
}

impl TaskScript {
    /// The command that takes this step in the task's workspace. `records` is a folder beside that.
    pub fn command(self, records: &Path) -> Vec<String> {
        let text = match self {
            Self::Init => include_str!("task_init.sh"),
            Self::Commit => include_str!("task_commit.sh"),
            Self::Diff => include_str!("task_diff.sh"),
        };
        let script = ["scratch=$1\n", PRELUDE, text].concat();
        ["/bin/sh", "-c", &script, "sh", &records.to_string_lossy()].map(String::from).into()
    }
}
