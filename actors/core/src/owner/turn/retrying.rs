//! What follows a failed model call: another attempt, another model, a long wait, or the end.

use std::time::Duration;

use super::{Step, Turn, TurnFact, compaction, spending};
use crate::{
    Result, invalid,
    owner::{Context, Fact, State, fact::note},
    text::abridge,
    types::*,
};

const FIRST_BACKOFF_MS: u64 = 250;
const MAX_BACKOFF_MS: u64 = 60_000;
const LONG_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_OUTAGE_MS: u64 = 24 * 3600 * 1000;
/// An outage is looked at again after a quarter of its length so far, within these.
const OUTAGE_PAUSE_MS: (u64, u64) = (30_000, 300_000);
const COME_BACK_AFTER_MS: u64 = 300_000;
/// For what time is unlikely to fix.
const FEW_RETRIES: u32 = 3;
const MAX_FAULT_BYTES: usize = 4000;

fn may_pass(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Transient | FaultKind::RateLimited)
        && fault.cause != Some(Cause::Unavailable)
}

/// Whether the provider is worth waiting for, for hours.
fn is_outage(state: &State, fault: &Fault) -> bool {
    let has_worked = state.thread.has_worked(&state.model().provider);
    may_pass(fault)
        && has_worked
        && fault.cause != Some(Cause::Garbled)
        && state.settings().max_retries.is_none()
}

fn quick_retries(state: &State, turn: &Turn, fault: &Fault) -> u32 {
    let settings = state.settings();
    let is_unpromising = match fault.cause {
        Some(Cause::Unreachable) => !state.thread.has_worked(&state.model().provider),
        cause => cause == Some(Cause::Garbled),
    };
    if !may_pass(fault) || turn.attempts.is_trying_once && fault.cause != Some(Cause::Garbled) {
        0
    } else if is_unpromising && settings.max_retries.is_none() {
        FEW_RETRIES
    } else {
        settings.max_retries.unwrap_or(DEFAULT_RETRIES)
    }
}

/// Whether another attempt, now or after an outage, is allowed and worth making.
pub(super) fn is_worth_repeating(state: &State, turn: &Turn, fault: &Fault) -> bool {
    turn.attempts.faults < quick_retries(state, turn, fault) || is_outage(state, fault)
}

fn next_fallback(state: &State, turn: &Turn, cx: &Context<'_>) -> Option<ModelName> {
    let settings = state.settings();
    let tried = settings
        .fallbacks
        .iter()
        .rposition(|fallback| Some(fallback) == turn.attempts.fallback.as_ref());
    let mut untried = settings.fallbacks[tried.map_or(0, |at| at + 1)..].iter();
    untried
        .find(|fallback| {
            **fallback != settings.model && spending::can_count(state, turn, fallback, cx)
        })
        .cloned()
}

/// The attempt that follows `fault` at once.
pub(super) fn at_once(fault: &Fault, cx: &Context<'_>) -> Retry {
    let message = abridge(&fault.message, MAX_FAULT_BYTES).into();
    Retry::new(fault.kind, message, cx.now, None)
}

pub(super) fn after(state: &State, turn: &Turn, fault: &Fault, cx: &Context<'_>) -> Fact {
    let attempts = &turn.attempts;
    let asked_ms = fault.retry_after.map(|wait| wait.min(MAX_WAIT).as_millis() as u64);
    let is_long_wait = may_pass(fault) && fault.retry_after.is_some_and(|wait| wait > LONG_WAIT);
    let retry = Retry { is_outage: is_long_wait || is_outage(state, fault), ..at_once(fault, cx) };
    let jittered = |ms: u64, asked: Option<u64>| {
        cx.now + asked.unwrap_or(ms) + cx.fresh::<u128>() as u64 % (ms / 2)
    };
    let outage_ms = attempts
        .outage_since
        .or(retry.is_outage.then_some(cx.now))
        .map(|since| cx.now.saturating_sub(since));
    let may_turn_away = may_pass(fault) || fault.cause == Some(Cause::Unavailable);

    let retry = if fault.kind == FaultKind::ContextLength
        && attempts.compactions < compaction::MAX_IN_A_ROW
    {
        retry
    } else if attempts.faults < quick_retries(state, turn, fault) && !is_long_wait {
        let backoff = (FIRST_BACKOFF_MS << attempts.faults.min(16)).min(MAX_BACKOFF_MS);
        Retry { at: jittered(backoff, asked_ms), ..retry }
    } else if may_turn_away && let Some(fallback) = next_fallback(state, turn, cx) {
        Retry { fallback: Some(fallback), ..retry }
    } else if is_long_wait && attempts.fallback.is_none() {
        Retry { at: jittered(FIRST_BACKOFF_MS, asked_ms), is_parked: true, ..retry }
    } else if let Some(ms) =
        outage_ms.filter(|ms| *ms < MAX_OUTAGE_MS && (may_turn_away || attempts.fallback.is_some()))
    {
        let at = jittered((ms / 4).clamp(OUTAGE_PAUSE_MS.0, OUTAGE_PAUSE_MS.1), None);
        let first = attempts.fallback.as_ref().map(|_| state.settings().model.clone());
        Retry { at, is_parked: true, fallback: first, ..retry }
    } else {
        return TurnFact::Ending { end: TurnEnd::ModelFailed(retry.kind, retry.message) }.into();
    };
    TurnFact::Faulted { retry: retry.into() }.into()
}

/// Whether a fallback has stood in for long enough that the thread's own model is tried again.
pub(super) fn is_time_to_come_back(turn: &Turn, cx: &Context<'_>) -> bool {
    let attempts = &turn.attempts;
    let has_answered = !matches!(turn.step, Step::Backoff { .. });
    attempts.fallback.is_some()
        && has_answered
        && cx.now >= attempts.turned_away_at + COME_BACK_AFTER_MS
}

/// Goes on now with a turn that waits for its provider, or in a new turn with one that did not complete.
pub(in crate::owner) fn retry(state: &State, cx: &Context<'_>) -> Result<Vec<Fact>> {
    match (&state.turn, &state.summary().last_end) {
        (Some(Turn { step: Step::Backoff { .. }, .. }), _) => Ok(vec![TurnFact::Resumed.into()]),
        (Some(_), _) => Ok(Vec::new()),
        (None, None | Some(TurnEnd::Completed)) => {
            invalid("its last turn did not fail, so there is nothing to retry; send it a message")
        }
        (None, Some(_)) => {
            let mut facts =
                vec![super::start(state.thread.last_options.clone(), cx), TurnFact::Resumed.into()];
            if state.prompt.entries.last().is_none_or(|last| !last.parts().is_empty()) {
                facts.push(note("[Go on.]"));
            }
            Ok(facts)
        }
    }
}
