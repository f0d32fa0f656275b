//! From a step to its call, and from that call's end to whoever knows what comes next.

use super::{Step, calls::open, checkout, judging, merging};
use crate::{
    owner::{CallResult, Context, Fact, State, call::Call},
    tools::{ExecutorAction, RemoveScratch, Round},
};

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if state.calls.holds_back_turns() || state.calls.open.iter().any(Call::is_job_step) {
        return Vec::new();
    }
    match state.job.step {
        Some(step) => begin(state, step, cx),
        None if state.job.has_scratch => open(RemoveScratch {}, cx),
        None => match checkout::proceed(state, cx) {
            facts if facts.is_empty() => merging::proceed(state, cx),
            facts => facts,
        },
    }
}

fn begin(state: &State, step: Step, cx: &Context<'_>) -> Vec<Fact> {
    if let Some(turn) = &state.turn {
        let lapses = turn.ending().is_some() && (step.is_judging() || step == Step::SetUp);
        if lapses || state.calls.blocking(turn.id).next().is_some() {
            return Vec::new();
        }
    }
    match step {
        Step::SetUp => open(checkout::set_up(state), cx),
        Step::Rebase => open(checkout::check_out(state, true), cx),
        Step::Collect(moment) => open(judging::collect(state, moment), cx),
        Step::Copy(round) => open(judging::copy(state, round), cx),
        Step::Check(round, index) => open(judging::check(state, round, index), cx),
        Step::TryMerge => open(merging::trial(state), cx),
        Step::Describe => merging::describe(state, cx),
        Step::Commit => open(merging::commit(state), cx),
        Step::Write => open(merging::write(state, cx), cx),
    }
}

/// What follows from the end of a call for which [`Call::is_job_step`] holds.
pub(in crate::owner) fn conclude(
    state: &State,
    action: &ExecutorAction,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    match action {
        ExecutorAction::CheckOut(wanted) => checkout::move_in(state, wanted, result, cx),
        ExecutorAction::SetUp(_) => checkout::after_setup(state, result),
        ExecutorAction::CollectWorktree(_) => checkout::after_collection(state, result, cx),
        ExecutorAction::PublishWork(wanted) => checkout::after_publishing(wanted, result),
        ExecutorAction::CollectWork(_) => judging::after_collection(state, result, cx),
        ExecutorAction::MakeScratch(copy) if copy.round != Round::Merged => {
            judging::after_copy(state, copy.round, result)
        }
        ExecutorAction::RunCheck(check) if check.round != Round::Merged => {
            judging::after_check(state, check, result, cx)
        }
        ExecutorAction::RemoveWorktree(_) | ExecutorAction::RemoveScratch(_) => {
            checkout::warn_of_failure(result)
        }
        of_merge => merging::conclude(state, of_merge, result, cx),
    }
}
