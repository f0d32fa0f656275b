//! What a turn may still spend.

use super::{Spent, Step, Turn, TurnFact};
use crate::{
    owner::{Context, Fact, State},
    types::{Budget, Millis, TurnEnd},
};

struct Account {
    owner: &'static str,
    budget: Budget,
    spent: Spent,
}

fn accounts(state: &State, turn: &Turn) -> [Account; 2] {
    let settings = state.settings();
    let of_turn = turn.options.budget.or(settings.turn_budget);
    [
        Account { owner: "turn", budget: of_turn, spent: turn.spent },
        Account { owner: "thread", budget: settings.thread_budget, spent: state.thread.spent },
    ]
}

/// The budget that allows no further model call, in words.
pub(in crate::owner) fn exhausted(state: &State, turn: &Turn, cx: &Context<'_>) -> Option<String> {
    let check = |owner: &str, limit: Option<u64>, spent: u64, unit: &str| {
        let limit = limit.filter(|limit| spent >= *limit)?;
        Some(format!("the {owner}'s budget of {limit} {unit}"))
    };
    let own = accounts(state, turn).into_iter().find_map(|Account { owner, budget, spent }| {
        check(owner, budget.model_calls, spent.model_calls, "model calls")
            .or_else(|| check(owner, budget.tokens, spent.tokens, "tokens"))
    });
    let of_tree = state.origin().lineage.as_ref().map(|_| cx.agents.max_tokens);
    own.or_else(|| crate::owner::goal::exhausted(state))
        .or_else(|| check("tree", of_tree, cx.agents.tokens, "tokens"))
}

/// Which limit has ended the running turn. Only dollars are counted outside the thread's own state.
pub(super) fn spent_limit(state: &State) -> crate::types::SpentLimit {
    use crate::types::SpentLimit::*;
    let reached = |Account { budget, spent, .. }: Account| {
        let counts = [
            (Seconds, budget.seconds, spent.ms / 1000),
            (Tokens, budget.tokens, spent.tokens),
            (ModelCalls, budget.model_calls, spent.model_calls),
        ];
        let is_reached =
            |(_, most, used): &(_, Option<u64>, u64)| most.is_some_and(|most| *used >= most);
        counts.into_iter().find(is_reached).map(|(limit, ..)| limit)
    };
    let Some(turn) = &state.turn else { return Dollars };
    match accounts(state, turn).map(reached) {
        [_, Some(of_thread)] => of_thread,
        [Some(_), None] => OfTurn,
        [None, None] if crate::owner::goal::exhausted(state).is_some() => Tokens,
        [None, None] => Dollars,
    }
}

/// The calls and tokens that the thread may still use.
pub(in crate::owner) fn left_to_thread(state: &State, cx: &Context<'_>) -> Budget {
    let budget = state.settings().thread_budget;
    let spent = state.thread.spent;
    let own = budget.tokens.map(|most| most.saturating_sub(spent.tokens));
    let of_tree = state
        .origin()
        .lineage
        .as_ref()
        .map(|_| cx.agents.max_tokens.saturating_sub(cx.agents.tokens));
    Budget {
        model_calls: budget.model_calls.map(|most| most.saturating_sub(spent.model_calls)),
        tokens: own.into_iter().chain(of_tree).min(),
        ..Budget::default()
    }
}

/// It stands still while the turn waits for a retry or a worker, or for nothing but people and timers.
pub(super) fn is_clock_running(state: &State) -> bool {
    let Some(turn) = &state.turn else { return false };
    let mut calls = state.calls.blocking(turn.id).peekable();
    let waits_for_people =
        calls.peek().is_some() && calls.all(|call| call.ask().is_some() || call.is_sleep());
    let waits = waits_for_people || state.task_waits() || matches!(turn.step, Step::Backoff { .. });
    // A workflow's budgets are for its agents.
    !waits && state.workflow.is_none()
}

/// When the seconds run out, if the clock is running.
pub(super) fn deadline(state: &State, turn: &Turn) -> Option<Millis> {
    if turn.ending().is_some() || !is_clock_running(state) {
        return None;
    }
    let left = accounts(state, turn).into_iter().filter_map(|Account { budget, spent, .. }| {
        Some(budget.seconds?.saturating_mul(1000).saturating_sub(spent.ms))
    });
    Some(turn.counted_to.saturating_add(left.min()?))
}

pub(in crate::owner) fn enforce_deadline(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let deadline = state.turn.as_ref().and_then(|turn| deadline(state, turn));
    if deadline.is_none_or(|deadline| cx.now < deadline) {
        return Vec::new();
    }
    super::end(state, TurnEnd::BudgetSpent("the budget of seconds".into()))
}

/// Keeps the clock from counting the part of the time since the last record in which nothing could work.
pub(in crate::owner) fn discount_standstills(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(turn) = state.turn.as_ref().filter(|_| is_clock_running(state)) else {
        return Vec::new();
    };
    let overlaps = cx.standstills.iter().map(|standstill| {
        standstill.end.min(cx.now).saturating_sub(standstill.start.max(turn.counted_to))
    });
    match overlaps.sum() {
        0 => Vec::new(),
        ms => vec![TurnFact::StoodStill { ms }.into()],
    }
}
