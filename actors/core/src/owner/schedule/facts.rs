use serde::{Deserialize, Serialize};

use crate::types::{Digest, Json, Millis, Routine, ThreadId, images};

/// Something that became true of a schedule, or of a thread that one has set to work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum ScheduleFact {
    /// The thread is this schedule.
    Added { routine: Json<Routine>, next_at: Option<Millis> },
    /// It has set this thread to work.
    Fired { run: ThreadId, next_at: Option<Millis> },
    /// That run is over.
    Ended { has_failed: bool },
    /// It fires no more by itself, for this reason. Without `by_user`, someone should hear of it.
    Paused { reason: String, by_user: bool },
    /// It does again.
    Resumed { next_at: Option<Millis> },
    /// The thread is a run of this schedule, and owes it word of its end.
    Serving { schedule: ThreadId },
    /// Its next time was set by a clock that was ahead, and is this instead.
    Rescheduled { next_at: Millis },
}

impl ScheduleFact {
    pub(in crate::owner) fn blobs(&self) -> Vec<Digest> {
        if let Self::Added { routine, .. } = self {
            images(&routine.content).collect()
        } else {
            Vec::new()
        }
    }
}
