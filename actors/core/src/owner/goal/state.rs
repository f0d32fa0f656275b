use serde::{Deserialize, Serialize};

use crate::{
    owner::turn::Spent,
    types::{Digest, Goal, Json},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct GoalState {
    pub(super) goal: Json<Goal>,
    /// What the thread had spent when `goal` was last brought up to date.
    pub(super) mark: Spent,
    /// Whether a turn has ended since the goal was last set or taken up.
    pub(super) is_tried: bool,
    /// Whether a file has changed since the last round, or for a goal with no check, a call was made.
    pub(super) has_moved: bool,
    pub(super) last_output_digest: Option<Digest>,
    /// How many rounds in a row have changed nothing, and have failed in the same way.
    pub(super) stalls: u32,
    /// How many rounds in a row have changed nothing.
    pub(super) idle_rounds: u32,
}
