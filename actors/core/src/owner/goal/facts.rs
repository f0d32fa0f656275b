use serde::{Deserialize, Serialize};

use crate::types::{Digest, Goal, Json};

/// Something that became true of the thread's goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum GoalFact {
    /// This is the goal now.
    Updated { goal: Json<Goal> },
    /// There is none.
    Cleared,
    /// The check at this place is to be run, in this turn. Only format 2 wrote this.
    CheckDue { index: usize },
    /// The check failed. `output_digest` leaves out timings, so that two runs can be compared.
    Missed { output_digest: Digest, stalls: u32 },
}
