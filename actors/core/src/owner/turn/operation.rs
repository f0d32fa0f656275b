//! What a turn still owes the world, and what it waits for.

use super::{
    Phase, WriteLog, budget, compaction, prompt_repair,
    state::{Diffing, Step, Turn},
};
use crate::{
    owner::{OperationId, OperationKind, Sampling, State},
    types::*,
};

impl crate::owner::State {
    /// The running turn and what its calls have written, if they have written anything.
    pub fn writes_so_far(&self) -> Option<(TurnId, &WriteLog)> {
        let turn = self.turn.as_ref().filter(|turn| !turn.writes.is_empty())?;
        Some((turn.id, &turn.writes))
    }
}

impl Turn {
    pub(in crate::owner) fn timers(&self, state: &State) -> impl Iterator<Item = Millis> + use<> {
        let retry = if let Step::Backoff { until, .. } = self.step { Some(until) } else { None };
        retry.into_iter().chain(budget::deadline(state, self))
    }

    pub(in crate::owner) fn operation(&self) -> Option<(OperationId, bool)> {
        match self.step {
            Step::Running { since, .. } => Some((OperationId::Turn { since }, false)),
            // Like all of an ending turn's work, it does not wait for a slot.
            Step::Ending { diff: Diffing::Running { since }, .. } => {
                Some((OperationId::Turn { since }, true))
            }
            Step::Answered
            | Step::Unanswered
            | Step::Backoff { .. }
            | Step::Calling { .. }
            | Step::Ending { .. } => None,
        }
    }

    pub(in crate::owner) fn work(&self, state: &State) -> Option<OperationKind> {
        let model = state.model().clone();
        Some(match self.phase().unwrap_or(Phase::Diff) {
            Phase::Gather => OperationKind::Gather {
                environment_context: state.prompt.environment_context.clone(),
            },
            Phase::Sample => OperationKind::Sample(Sampling {
                model,
                system_prompt: state.prompt.system.clone()?,
                entries: state.prompt.entries.clone(),
                options: self.options.clone(),
                cut_text: self.attempts.cut_text.clone(),
                refused_tools: state.prompt.refused_tools.clone(),
                untried_tools: prompt_repair::untried_tools(state),
                has_suspect_entries: prompt_repair::has_suspects(state),
            }),
            Phase::Summarise => {
                OperationKind::Summarise { model, transcript: compaction::transcript(state) }
            }
            Phase::Diff => OperationKind::Diff { turn: self.id, writes: self.writes.clone() },
        })
    }
}

impl Turn {
    /// What the model said last, if it has said anything in this turn.
    pub(in crate::owner) fn answer(&self, state: &State) -> Option<String> {
        let last = state.prompt.entries.get(self.first_entry..)?.last()?;
        let is_answer = !last.parts().is_empty() && !self.options.compaction;
        is_answer.then(|| state.thread.last_message.clone())
    }
}
