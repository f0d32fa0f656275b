//! The turn loop: given a state, the next few facts that need nothing from the world.

use super::{
    Context, State, budget, calls, compaction, delegation, sampling, sessions, state::Turn,
};
use crate::event::*;

pub(super) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(turn) = &state.turn else { return wake(state, cx) };
    if turn.ending.is_none()
        && budget::deadline(state, turn).is_some_and(|deadline| deadline <= cx.now)
    {
        return vec![Fact::Ending(TurnEnd::BudgetSpent("the budget of seconds".into()))];
    }
    if let Some(call) = &turn.call {
        return calls::proceed(state, turn, call, cx);
    }
    if let Some(request) = turn.pending.front() {
        return vec![Fact::Began(
            cx.fresh(),
            crate::catalog::understand(request, state.briefing.as_ref(), &state.settings).into(),
        )];
    }
    if turn.phase.is_some() {
        // A change of model or tools voids the request that is under way.
        return if turn.phase == Some(Phase::Sample) && !state.is_briefed {
            sampling::restart(state)
        } else {
            Vec::new()
        };
    }
    if let Some(Submission { id, key, content }) = turn.steers.first().cloned() {
        return whole_item(Item::new(id, turn.id, Body::UserMessage { content, key }));
    }
    match &turn.ending {
        Some(end) => wind_up(state, turn, end),
        None => next_phase(state, turn, cx),
    }
}

fn next_phase(state: &State, turn: &Turn, cx: &Context<'_>) -> Vec<Fact> {
    let asked_to_compact = turn.goal.compaction && turn.compactions == 0;
    let wants_worktree =
        state.origin.lineage.as_ref().is_some_and(|lineage| lineage.worktree_of.is_some());
    if turn.retry_at.is_some_and(|at| cx.now < at) {
        Vec::new()
    } else if !turn.needs_answer && !asked_to_compact {
        vec![Fact::Ending(TurnEnd::Completed)]
    } else if let Some(budget) = budget::spent(state, turn, cx) {
        vec![Fact::Ending(TurnEnd::BudgetSpent(budget))]
    } else if wants_worktree && state.worktree_stage() != Some(WorktreeStage::CheckedOut) {
        vec![Fact::Entered(Phase::Checkout)]
    } else if asked_to_compact || compaction::is_due(state, turn) {
        vec![
            Fact::ItemStarted(Item::new(cx.fresh(), turn.id, Body::Compaction)),
            Fact::Entered(Phase::Summarise),
        ]
    } else if let Some(repair) = compaction::repair(state) {
        repair
    } else {
        vec![Fact::Entered(if state.is_briefed { Phase::Sample } else { Phase::Brief })]
    }
}

fn wind_up(state: &State, turn: &Turn, end: &TurnEnd) -> Vec<Fact> {
    let mut facts = sampling::abandon_drafts(state, &[]);
    if *end == TurnEnd::Interrupted {
        facts.extend(sessions::stop(state, |session| session.turn == turn.id));
    }
    facts.push(if turn.wrote && !turn.diffed {
        Fact::Entered(Phase::Diff)
    } else {
        Fact::TurnEnded(end.clone())
    });
    facts
}

/// What an idle thread does next. The user's input goes first.
fn wake(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if let Some(result) = delegation::result_for_parent(state, cx) {
        return result;
    }
    if state.paused
        || state.summary.closed
        || state.worktree_stage() == Some(WorktreeStage::Harvested)
    {
        return Vec::new();
    }
    match state.queue.first() {
        Some(submission) => start_queued(submission, cx),
        None if state.inbox.is_empty() => Vec::new(),
        None => delegation::deliver_as_turn(state, cx),
    }
}

pub(super) fn start_queued(submission: &Submission, cx: &Context<'_>) -> Vec<Fact> {
    vec![
        Fact::Unqueued(submission.id),
        Fact::TurnStarted(cx.fresh(), Json::default()),
        Fact::Steered(submission.clone()),
    ]
}

pub(super) fn interrupt(state: &State) -> Vec<Fact> {
    state
        .turn
        .iter()
        .filter(|turn| turn.ending.is_none())
        .map(|_| Fact::Ending(TurnEnd::Interrupted))
        .collect()
}

pub(super) fn whole_item(item: Item) -> Vec<Fact> {
    vec![Fact::ItemStarted(item.clone()), Fact::ItemEnded(item)]
}
