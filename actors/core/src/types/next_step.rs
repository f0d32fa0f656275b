//! What a person would do about a job. Every front end offers these, and works out none itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobStatus, SpentLimit, Standing};

/// How soon a job wants a person, from the most urgent to the least.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Attention {
    /// It gets nowhere without one.
    NeedsPerson,
    /// Its work can be merged.
    Ready,
    /// It goes on by itself.
    UnderWay,
    /// Nothing is left to do.
    #[default]
    Settled,
}

/// One thing that a person can do about a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum NextStep {
    /// Answer its approval or its question.
    Answer,
    /// Send it a message.
    Reply,
    /// Have it go on from where it ended.
    Retry,
    /// Give it a higher limit in dollars, and have it go on.
    RaiseLimit,
    /// Bring its work into the user's files.
    Merge,
    /// The same, with a commit.
    Commit,
    /// Have its agent mend what keeps it from being merged.
    Resolve,
    /// Throw its work away.
    Discard,
    /// Bring back work that was thrown away.
    Restore,
    /// Move it out of the lists. That is for a job with no checkout to discard.
    Archive,
}

impl JobStatus {
    /// How soon it wants a person.
    pub fn attention(&self) -> Attention {
        use Standing::*;
        match self.standing {
            NeedsPerson | Failed | Blocked | OutOfMoney | Unproven | InConflict => {
                Attention::NeedsPerson
            }
            Ready => Attention::Ready,
            UnderWay => Attention::UnderWay,
            NotStarted | Stopped | Unchanged | Done | Merged | Discarded => Attention::Settled,
        }
    }

    /// What a person can do about it, the likeliest first.
    pub fn next_steps(&self, has_checkout: bool) -> Vec<NextStep> {
        use NextStep::*;
        let give_up = if has_checkout { Discard } else { Archive };
        match self.standing {
            Standing::NeedsPerson => vec![Answer],
            Standing::Failed => vec![Retry, Reply, give_up],
            Standing::OutOfMoney => match self.spent_limit {
                Some(SpentLimit::Dollars) => vec![RaiseLimit, give_up],
                Some(SpentLimit::OfTurn) => vec![Retry, give_up],
                _ => vec![Reply, give_up],
            },
            Standing::Blocked | Standing::Unproven | Standing::Stopped => vec![Reply, give_up],
            Standing::Ready => vec![Commit, Merge, Discard],
            Standing::InConflict => vec![Resolve, Discard],
            Standing::Discarded => vec![Restore],
            Standing::NotStarted
            | Standing::UnderWay
            | Standing::Unchanged
            | Standing::Done
            | Standing::Merged => Vec::new(),
        }
    }
}
