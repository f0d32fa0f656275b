//! The path of one call: opened, inspected, judged, intended, settled.

use super::{
    Call, CallFact, approval,
    operation::access,
    receipt::{item_for, settle},
    session,
    state::Stage,
};
use crate::{
    owner::{
        CallResult, Context, Fact, OperationResult, State, TurnFact, Wait, agents, goal, remote,
        workflow,
    },
    tools::{self, Action, ExecutorAction, OwnerAction, Recover},
    types::*,
};

/// How many calls of one response run side by side.
const MAX_SIDE_BY_SIDE: usize = 8;

pub(in crate::owner) fn open(id: CallId, origin: CallOrigin, action: Action) -> Fact {
    Fact::Call(id, CallFact::Opened { origin, action: action.into() })
}

/// Opens the next call of the response, unless it has to wait for those before it.
pub(in crate::owner) fn open_next(
    state: &State,
    turn: TurnId,
    request: &ToolCall,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let earlier: Vec<_> = state.calls.blocking(turn).collect();
    if earlier.len() >= MAX_SIDE_BY_SIDE || earlier.iter().any(|call| call.is_exclusive) {
        return Vec::new();
    }
    let action = tools::understand(request, state.prompt.system.as_deref(), state.settings());
    if !earlier.is_empty() && access(state, &action).is_exclusive {
        return Vec::new();
    }
    vec![open(cx.fresh(), CallOrigin::Model, action)]
}

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let mut next = state.calls.open.iter().map(|call| advance(state, call, cx));
    next.find(|facts| !facts.is_empty()).unwrap_or_default()
}

fn advance(state: &State, call: &Call, cx: &Context<'_>) -> Vec<Fact> {
    if let Some(result) = cut_short(state, call) {
        return [approval::withdraw(state, call), settle(state, call, result, cx)].concat();
    }
    match (&call.stage, &*call.action) {
        (_, Action::Invalid(mistake)) => {
            settle(state, call, CallResult::not_run(Outcome::Failed, &mistake.0), cx)
        }
        (Stage::Inspecting, action) if action.tool().needs_inspection() => Vec::new(),
        (Stage::Inspecting, _) => inspected(call, Vec::new(), Vec::new()),
        (Stage::Judging, _) => approval::judge(state, call, cx),
        (Stage::Permitted { .. }, _) if waits_for_others(state, call) => Vec::new(),
        (Stage::Permitted { .. }, Action::Owner(action)) => carry_out(state, call, action, cx),
        (Stage::Intended { .. }, Action::Owner(action)) => carry_out(state, call, action, cx),
        (Stage::Permitted { .. }, Action::Executor(action)) => intend(state, call, action, cx),
        (
            Stage::Asking { .. } | Stage::Intended { .. } | Stage::Session { .. } | Stage::Settled,
            _,
        ) => Vec::new(),
    }
}

/// Hooks and the user's commands run one at a time, in order, and not while the turn's other calls do.
fn waits_for_others(state: &State, call: &Call) -> bool {
    let is_running = |other: &Call| matches!(other.stage, Stage::Intended { .. });
    let runs_alone = |call: &Call| {
        call.origin == CallOrigin::Hook || call.origin == CallOrigin::User && call.turn.is_some()
    };
    let is_in_the_way = |other: &Call| runs_alone(call) || runs_alone(other);
    state.calls.open.iter().any(|other| is_running(other) && is_in_the_way(other))
}

/// The result of a call that has lost its point.
fn cut_short(state: &State, call: &Call) -> Option<CallResult> {
    if let Some(typing) = call.action.typing()
        && state.calls.session(typing.session).is_none()
    {
        return Some(session::last_words(state, typing.session));
    }
    if let Some(step) = call.action.step() {
        return workflow::cut_short(state, call, step);
    }
    // Once it may have touched the world, only its executor can say what came of it.
    let end = call.turn_ending(state).filter(|_| !matches!(call.stage, Stage::Intended { .. }))?;
    Some(CallResult::not_run(Outcome::Interrupted, format_args!("the turn ended first ({end})")))
}

fn inspected(call: &Call, changes: Vec<PlannedChange>, diffs: Vec<FileDiff>) -> Vec<Fact> {
    let mut item = item_for(call);
    if let Body::FileChange(shown) = &mut item.body {
        *shown = diffs;
    }
    vec![call.fact(CallFact::Inspected { changes }), Fact::ItemStarted(item)]
}

fn intend(state: &State, call: &Call, action: &ExecutorAction, cx: &Context<'_>) -> Vec<Fact> {
    if action.tool().recover() != Recover::FromSpool {
        return vec![call.fact(CallFact::Intended { spool: None })];
    }
    if state.calls.spools().len() >= session::MAX {
        let cause =
            format!("{} sessions are running; end one with write_stdin and \\u0003", session::MAX);
        return settle(state, call, CallResult::not_run(Outcome::Failed, cause), cx);
    }
    vec![call.fact(CallFact::Intended { spool: Some(cx.fresh()) })]
}

fn carry_out(state: &State, call: &Call, action: &OwnerAction, cx: &Context<'_>) -> Vec<Fact> {
    let dealt = match action {
        OwnerAction::UpdatePlan(update) => {
            let planned = TurnFact::Planned { plan: update.0.clone().into() }.into();
            let result = CallResult::saying(Outcome::Succeeded, "The plan is updated.");
            return [vec![planned], settle(state, call, result, cx)].concat();
        }
        OwnerAction::RequestUserInput(request) => {
            let questions = Subject::Questions(request.questions.clone());
            return approval::ask(state, call, questions, String::new(), cx);
        }
        OwnerAction::RequestAccess(request) => {
            let wider =
                crate::owner::thread::impose(state, request.granted_in(state.settings()).into());
            let result =
                CallResult::saying(Outcome::Succeeded, "Granted, from your next command on.");
            return [settle(state, call, result, cx), wider].concat();
        }
        OwnerAction::Sleep(_) => return wake(state, call, cx),
        OwnerAction::HostStep(step) => return workflow::carry_out(state, call, step, cx),
        OwnerAction::UpdateGoal(request) => {
            let (facts, result) = match goal::update(state, request, cx) {
                Ok((facts, words)) => (facts, CallResult::saying(Outcome::Succeeded, words)),
                Err(words) => (Vec::new(), CallResult::saying(Outcome::Failed, words)),
            };
            return [facts, settle(state, call, result, cx)].concat();
        }
        OwnerAction::SpawnAgent(request) => agents::spawn(state, call, request, cx),
        OwnerAction::SendInput(request) => agents::send(state, request),
        OwnerAction::WaitAgent(request) => agents::wait(state, call, request, cx),
        OwnerAction::CloseAgent(request) => agents::close(state, request),
        OwnerAction::ListAgents(_) => agents::list(state),
    };
    agents::conclude(state, call, dealt, cx)
}

fn wake(state: &State, call: &Call, cx: &Context<'_>) -> Vec<Fact> {
    let has_message = state.turn.as_ref().is_some_and(|turn| !turn.steers.is_empty());
    if !has_message && matches!(call.wait(), Some(Wait::Time(until)) if cx.now < until) {
        return Vec::new();
    }
    let seconds = cx.now.saturating_sub(call.opened_at) / 1000;
    let why = if has_message { ", until a message came" } else { "" };
    settle(
        state,
        call,
        CallResult::saying(Outcome::Succeeded, format!("Slept for {seconds} seconds{why}.")),
        cx,
    )
}

pub(in crate::owner) fn take_result(
    state: &State,
    id: CallId,
    result: OperationResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let Some(call) = state.calls.get(id) else { return Vec::new() };
    match (result, call.session()) {
        (OperationResult::Inspected { changes, diffs }, _) => inspected(call, changes, diffs),
        (OperationResult::Yielded { output, read_to }, _) => {
            session::still_running(state, call, &output, read_to, cx)
        }
        (OperationResult::Workflow(progress), _) => workflow::take_progress(state, progress, cx),
        (OperationResult::News { cursor, news }, _) => remote::import(state, cursor, *news, cx),
        (OperationResult::WantsHost(host), _) => super::hosts::want(state, call, host, cx),
        (OperationResult::Finished(result), Some(open)) => {
            [approval::withdraw(state, call), session::end(state, call, open, *result, cx)].concat()
        }
        (OperationResult::Finished(result), None) => {
            [approval::withdraw(state, call), settle(state, call, *result, cx)].concat()
        }
        (
            OperationResult::Gathered { .. }
            | OperationResult::Drafting { .. }
            | OperationResult::Responded { .. }
            | OperationResult::Faulted(_)
            | OperationResult::Rejected { .. }
            | OperationResult::Diffed { .. },
            _,
        ) => Vec::new(),
    }
}
