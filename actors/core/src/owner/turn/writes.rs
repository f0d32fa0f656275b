//! What a turn's calls wrote, as far as the log tells. It decides which changes are the turn's own.

use serde::{Deserialize, Serialize};

use crate::types::{CallId, Millis, PlannedChange};

/// Files get their times from a coarser clock, which runs up to a tick behind.
pub const CLOCK_TICK_MS: u64 = 10;

/// The writes of one turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteLog {
    /// What its patches changed, in order.
    pub patches: Vec<Patched>,
    windows: Vec<Window>,
}

/// One file that a patch changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patched {
    /// The change.
    pub planned: PlannedChange,
    /// Whether a command of the turn had begun by then.
    pub after_command: bool,
}

/// A time in which one of the turn's commands could write anything.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Window {
    call: CallId,
    from: Millis,
    /// `None` while the command runs.
    to: Option<Millis>,
    /// Whether its script only reads or sleeps, so that a change meanwhile is someone else's.
    only_reads: bool,
}

impl WriteLog {
    /// When the turn's first command that could write began.
    pub fn first_command(&self) -> Option<Millis> {
        self.windows.first().map(|window| window.from)
    }

    /// Whether one of the turn's commands can have made a change that a file's stamp puts at `time`.
    pub fn had_command_at(&self, time: Millis) -> bool {
        self.windows.iter().any(|window| {
            !window.only_reads && window.from <= time && window.to.is_none_or(|to| time <= to)
        })
    }

    /// Whether any of the turn's commands does more than read or sleep.
    pub fn has_writing_command(&self) -> bool {
        self.windows.iter().any(|window| !window.only_reads)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patches.is_empty() && self.windows.is_empty()
    }

    pub(in crate::owner) fn is_first_command(&self, call: CallId) -> bool {
        self.windows.first().is_some_and(|window| window.call == call)
    }

    pub(in crate::owner) fn open_window(&mut self, call: CallId, at: Millis, only_reads: bool) {
        self.windows.push(Window {
            call,
            from: at.saturating_sub(CLOCK_TICK_MS),
            to: None,
            only_reads,
        });
    }

    pub(in crate::owner) fn close_window(&mut self, call: CallId, at: Millis) {
        if let Some(window) = self.windows.iter_mut().rfind(|window| window.call == call) {
            window.to = Some(at);
        }
    }

    pub(in crate::owner) fn add_patch(&mut self, planned: PlannedChange) {
        self.patches.push(Patched { planned, after_command: !self.windows.is_empty() });
    }
}
