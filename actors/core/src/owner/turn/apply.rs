use std::{collections::VecDeque, sync::Arc};

use super::{
    Phase, Spent, Step, Turn, TurnFact, WriteLog, budget,
    state::{Attempts, Diffing},
};
use crate::{
    owner::{Fact, State},
    types::*,
};

/// Every record moves the budget's clock on.
pub(in crate::owner) fn count_time(state: &mut State, at: Millis, fact: &Fact) {
    let is_running = budget::is_clock_running(state);
    let Some(turn) = &mut state.turn else { return };
    let stood_still = if let Fact::Turn(TurnFact::StoodStill { ms }) = fact { *ms } else { 0 };
    if is_running {
        let worked = at.saturating_sub(turn.counted_to).saturating_sub(stood_still);
        turn.spent.ms += worked;
        state.thread.spent.ms += worked;
    }
    turn.counted_to = at;
}

pub(in crate::owner) fn apply(state: &mut State, at: Millis, fact: &TurnFact) {
    if let TurnFact::Started { id, options } = fact {
        return start(state, at, *id, options);
    }
    let Some(turn) = &mut state.turn else { return };
    match fact {
        TurnFact::Started { .. } | TurnFact::Planned { .. } | TurnFact::StoodStill { .. } => {}
        TurnFact::Steered { submission, options } => {
            turn.steers.push(submission.clone());
            turn.take_options(options);
            state.thread.paused = false;
            if state.thread.serves.is_empty() {
                state.thread.summary.last_message_at = at;
            }
        }
        TurnFact::Entered { phase } => {
            turn.enter(*phase, state.seq);
            if matches!(phase, Phase::Sample | Phase::Summarise) {
                turn.spent.model_calls += 1;
                state.thread.spent.model_calls += 1;
            }
            if *phase == Phase::Sample {
                state.prompt.take_in_notes();
            }
        }
        TurnFact::Used { usage } => {
            turn.spent.tokens = turn.spent.tokens.saturating_add(usage.last.total());
            state.thread.spent.tokens = usage.total.total();
            state.thread.summary.usage = usage.total;
            turn.spent.cost = turn.spent.cost + usage.last.known_cost;
            if usage.last.input > 0 && usage.last.estimated == 0 {
                state.prompt.tokens = usage.last.total();
                state.thread.last_call = usage.last;
            }
            state.prompt.tokens = usage.context_tokens.unwrap_or(state.prompt.tokens);
            // Format 1 ended a turn on an empty reply in this way.
            if turn.phase() == Some(Phase::Sample) {
                turn.step = Step::Answered;
            }
        }
        TurnFact::Faulted { retry } => {
            // A day of waiting must not use up the budget.
            if turn.attempts.is_trying_once {
                turn.spent.model_calls = turn.spent.model_calls.saturating_sub(1);
                state.thread.spent.model_calls = state.thread.spent.model_calls.saturating_sub(1);
            }
            turn.back_off(at, retry, &state.thread.settings.model);
        }
        TurnFact::Voided => turn.step = Step::Unanswered,
        TurnFact::Cut { count, text } => {
            turn.step = Step::Unanswered;
            turn.attempts.cuts = *count;
            turn.attempts.cut_text.clone_from(text);
        }
        TurnFact::Resumed => {
            turn.attempts.is_trying_once |= turn.attempts.fallback.take().is_some();
            turn.attempts.faults = 0;
            turn.step = Step::Unanswered;
            state.thread.paused = false;
        }
        TurnFact::Dropped { message } => turn.steers.retain(|steer| steer.id != *message),
        TurnFact::NearLimit { limit } => turn.warned_of.push(*limit),
        TurnFact::Diffed { diff, .. } => {
            turn.set_diffing(Diffing::Done);
            state.agents.owed.has_changes |= diff.has_changes();
        }
        TurnFact::Ending { end } => {
            let unopened = turn.unopened().map(std::mem::take).unwrap_or_default();
            turn.step = Step::Ending { end: end.clone(), unopened, diff: Diffing::NotBegun };
        }
        TurnFact::Ended { end } => {
            let rejected = matches!(end, TurnEnd::ModelFailed(FaultKind::Rejected, _));
            state.prompt.rejections += u32::from(rejected);
            state.thread.last_options = turn.options.clone();
            state.thread.spent_limit =
                matches!(end, TurnEnd::BudgetSpent(_)).then(|| budget::spent_limit(state));
            state.turn = None;
            state.thread.summary.last_end = Some(end.clone());
            state.thread.summary.updated_at = at;
        }
    }
}

fn start(state: &mut State, at: Millis, id: TurnId, options: &Json<TurnOptions>) {
    state.turn = Some(Turn {
        id,
        seq: state.seq,
        started_at: at,
        options: options.clone(),
        step: if options.compaction { Step::Unanswered } else { Step::Answered },
        steers: Vec::new(),
        attempts: Attempts::default(),
        writes: WriteLog::default(),
        spent: Spent::default(),
        warned_of: Vec::new(),
        first_entry: state.prompt.entries.len(),
        counted_to: at,
    });
    state.thread.summary.updated_at = at;
    state.thread.stopped_waiting = false;
    state.thread.writes_in_doubt = false;
    // A round whose checks pass asks no model, and what was said before it is the answer.
    if state.active_goal().is_none() {
        state.thread.last_message.clear();
    }
    if state.prompt.system.as_ref().is_some_and(|system| system.is_partial) {
        state.prompt.is_system_current = false;
    }
}

/// What the facts of the other machines mean to a turn.
impl Turn {
    /// The message with this id has entered the prompt.
    pub(in crate::owner) fn hear(&mut self, message: ItemId) {
        self.steers.retain(|steer| steer.id != message);
        if self.step == Step::Answered {
            self.step = Step::Unanswered;
        }
    }

    pub(in crate::owner) fn on_gathered(&mut self) {
        if self.phase().is_some() {
            self.step = Step::Unanswered;
        }
    }

    pub(in crate::owner) fn on_responded(&mut self, response: &Entry) {
        let unopened: VecDeque<_> = response.calls().map(crate::tools::unwrapped).collect();
        self.step = if unopened.is_empty() { Step::Answered } else { Step::Calling { unopened } };
        let Attempts { fallback, turned_away_at, .. } = std::mem::take(&mut self.attempts);
        self.attempts = Attempts { fallback, turned_away_at, ..Attempts::default() };
    }

    pub(in crate::owner) fn on_rewritten(&mut self, entries: &[Arc<Entry>]) {
        self.first_entry = self.first_entry.min(entries.len().saturating_sub(1));
        self.step = if self.options.compaction { Step::Answered } else { Step::Unanswered };
        self.attempts.overflowed = false;
        self.attempts.compactions += 1;
    }

    /// Gives up the next call of the response, which is being opened.
    pub(in crate::owner) fn take_next_call(&mut self) -> Option<ToolCall> {
        self.unopened()?.pop_front()
    }
}

impl Turn {
    fn unopened(&mut self) -> Option<&mut VecDeque<ToolCall>> {
        let (Step::Calling { unopened } | Step::Ending { unopened, .. }) = &mut self.step else {
            return None;
        };
        Some(unopened)
    }

    fn take_options(&mut self, later: &TurnOptions) {
        self.options = Json::from(TurnOptions {
            compaction: self.options.compaction,
            goal: None,
            read_only: self.options.read_only || later.read_only,
            budget: later.budget.or(self.options.budget),
            output_schema: later.output_schema.clone().or(self.options.output_schema.clone()),
        });
    }

    fn enter(&mut self, phase: Phase, since: u64) {
        match phase {
            Phase::Diff => self.set_diffing(Diffing::Running { since }),
            Phase::Gather | Phase::Sample | Phase::Summarise => {
                self.step = Step::Running { phase, since }
            }
        }
    }

    fn set_diffing(&mut self, diffing: Diffing) {
        if let Step::Ending { diff, .. } = &mut self.step {
            *diff = diffing;
        }
    }

    fn back_off(&mut self, at: Millis, retry: &Retry, own_model: &ModelName) {
        self.step = Step::Backoff {
            until: retry.at,
            cause: retry.message.clone(),
            is_parked: retry.is_parked,
        };
        let attempts = &mut self.attempts;
        attempts.overflowed |= retry.kind == FaultKind::ContextLength;
        attempts.outage_since = attempts.outage_since.or(retry.is_outage.then_some(at));
        attempts.faults += 1;
        attempts.last_fault.clone_from(&retry.message);
        if let Some(model) = &retry.fallback {
            attempts.fallback = Some(model.clone()).filter(|model| model != own_model);
            attempts.turned_away_at = at;
            attempts.faults = 0;
            // A fallback that stood in a moment ago gets its full retries.
            attempts.is_trying_once &= attempts.has_been_parked;
        }
        attempts.has_been_parked |= retry.is_parked;
        // A rate limit names its own end, so what fails after that is a new matter.
        attempts.is_trying_once |= retry.is_parked && retry.kind != FaultKind::RateLimited;
    }
}
