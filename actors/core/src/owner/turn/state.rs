use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Phase, WriteLog};
use crate::types::*;

/// The turn that is running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// Its id.
    pub id: TurnId,
    /// The position of its start.
    pub seq: u64,
    /// When it began.
    pub started_at: Millis,
    pub(in crate::owner) options: Json<TurnOptions>,
    pub(in crate::owner) step: Step,
    /// Messages that have yet to enter the prompt.
    pub(in crate::owner) steers: Vec<Submission>,
    pub(in crate::owner) attempts: Attempts,
    pub(in crate::owner) writes: WriteLog,
    pub(super) spent: Spent,
    pub(super) warned_of: Vec<Usd>,
    /// Where its own entries begin in the prompt.
    pub(in crate::owner) first_entry: usize,
    /// The time up to which `spent` counts.
    pub(super) counted_to: Millis,
}

/// Where a turn is. `since` is the position of the record that called for an operation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) enum Step {
    /// The model has answered all that is in the prompt.
    Answered,
    /// The prompt ends with something that the model has not answered.
    Unanswered,
    Running {
        phase: Phase,
        since: u64,
    },
    Backoff {
        until: Millis,
        cause: String,
        is_parked: bool,
    },
    /// The calls of a response are being made.
    Calling {
        unopened: VecDeque<ToolCall>,
    },
    /// Calls that were never opened still need their results.
    Ending {
        end: TurnEnd,
        unopened: VecDeque<ToolCall>,
        diff: Diffing,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) enum Diffing {
    NotBegun,
    Running { since: u64 },
    Done,
}

/// What has been tried since the model last answered.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Attempts {
    pub faults: u32,
    pub last_fault: String,
    pub compactions: u32,
    /// Whether the provider has said that the prompt is too long.
    pub overflowed: bool,
    /// The model that has taken over, and when. These two outlast an answer.
    pub fallback: Option<ModelName>,
    pub turned_away_at: Millis,
    pub outage_since: Option<Millis>,
    pub has_been_parked: bool,
    /// Whether the models are known to be failing, so that each gets one attempt.
    pub is_trying_once: bool,
    /// How many responses in a row the output limit has cut, and their message so far.
    pub cuts: u32,
    pub cut_text: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Spent {
    pub model_calls: u64,
    pub tokens: u64,
    pub ms: u64,
    pub cost: Usd,
}

impl Turn {
    /// How it is to end, once that is decided.
    pub fn ending(&self) -> Option<&TurnEnd> {
        if let Step::Ending { end, .. } = &self.step { Some(end) } else { None }
    }

    pub(in crate::owner) fn phase(&self) -> Option<Phase> {
        if let Step::Running { phase, .. } = self.step { Some(phase) } else { None }
    }

    /// Whether the model has nothing to answer, and no message is on its way to it.
    pub(in crate::owner) fn is_answered(&self) -> bool {
        self.step == Step::Answered && self.steers.is_empty()
    }

    pub(in crate::owner) fn is_parked(&self) -> bool {
        matches!(self.step, Step::Backoff { is_parked: true, .. })
    }

    pub(in crate::owner) fn takes_input(&self) -> bool {
        self.ending().is_none() && !self.options.compaction
    }

    /// The calls of the response that have not been opened.
    pub(in crate::owner) fn later_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let unopened = match &self.step {
            Step::Calling { unopened } | Step::Ending { unopened, .. } => Some(unopened),
            Step::Answered | Step::Unanswered | Step::Running { .. } | Step::Backoff { .. } => None,
        };
        unopened.into_iter().flatten()
    }
}
