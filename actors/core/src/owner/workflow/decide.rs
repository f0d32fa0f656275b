//! The life of a workflow as a whole.

use super::{WorkflowFact, progress::Progress, state::Code};
use crate::{
    Result, invalid,
    owner::{AgentFact, CallResult, Context, Fact, OperationResult, State, Wait, call, turn},
    tools::{HostStep, StepKind},
    types::*,
};

const MAX_SIGNALS: usize = 1024;

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(workflow) = &state.workflow else { return Vec::new() };
    if let Some(run) = workflow.unbegun.clone() {
        return vec![
            turn::start(Json::default(), cx),
            call::open(cx.fresh(), CallOrigin::Runtime, run.into()),
        ];
    }
    // A result that no step took has come too late, and must not start a turn.
    let reports: Vec<_> = state.agents.inbox.iter().map(|report| report.id).collect();
    if reports.is_empty() { Vec::new() } else { vec![AgentFact::Delivered { reports }.into()] }
}

pub(in crate::owner) fn take_progress(
    state: &State,
    progress: Progress,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let Some(workflow) = &state.workflow else { return Vec::new() };
    match progress {
        Progress::Steps { opened, ended } => {
            let id = |position| HostStep::id(cx.thread, position);
            let ends = ended.into_iter().flat_map(|(at, result)| {
                call::take_result(state, id(at), OperationResult::from(result), cx)
            });
            let new = opened.into_iter().filter(|step| step.position >= workflow.steps_opened);
            ends.chain(new.map(|step| call::open(id(step.position), CallOrigin::Host, step.into())))
                .collect()
        }
        Progress::Waits { seen } if seen == workflow.steps_ended => {
            vec![WorkflowFact::Suspended.into()]
        }
        Progress::Waits { .. } => Vec::new(),
        Progress::Stalls { cause } => vec![WorkflowFact::Stalled { cause }.into()],
    }
}

/// What follows from the end of the code.
pub(in crate::owner) fn conclude(
    state: &State,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let words = Content::text_of(&result.content);
    let is_cancelled = state.workflow.as_ref().is_some_and(|workflow| workflow.is_cancelled);
    match (result.effect.outcome, state.active_turn()) {
        (Outcome::Succeeded, Some(id)) => {
            let answer = Fact::whole_item(Item::new(cx.fresh(), id, Body::AgentMessage(words)));
            [answer, turn::end(state, TurnEnd::Completed)].concat()
        }
        _ if is_cancelled => turn::end(state, TurnEnd::Interrupted),
        _ => turn::end(state, TurnEnd::Failed(words)),
    }
}

pub(in crate::owner) fn resume(state: &State) -> Vec<Fact> {
    Vec::from_iter(state.is_stalled().then(|| WorkflowFact::Resumed.into()))
}

/// `None` if there is no code that could still clean up.
pub(in crate::owner) fn cancel(state: &State) -> Option<Vec<Fact>> {
    let workflow = state.workflow.as_ref().filter(|workflow| !workflow.is_cancelled)?;
    // Stalled code gets its chance once it has been fixed.
    let resumed = matches!(workflow.code, Code::Suspended).then(|| WorkflowFact::Resumed.into());
    Some([WorkflowFact::Cancelled.into()].into_iter().chain(resumed).collect())
}

pub(in crate::owner) fn signal(state: &State, name: String, value: String) -> Result<Vec<Fact>> {
    match &state.workflow {
        None => invalid("that is a thread, not a workflow"),
        Some(_) if state.turn.is_none() => invalid("the workflow has ended"),
        Some(workflow) if workflow.signals.len() >= MAX_SIGNALS => {
            invalid(format!("{MAX_SIGNALS} signals are waiting already; let the workflow catch up"))
        }
        Some(_) => Ok(vec![WorkflowFact::Signalled { name, value }.into()]),
    }
}

impl State {
    /// Whether it is a workflow whose code is not to run at present.
    pub(in crate::owner) fn is_suspended(&self) -> bool {
        self.workflow.as_ref().is_some_and(|workflow| workflow.code != Code::Running)
    }

    /// Whether it is a workflow that other code may be able to take further.
    pub fn is_stalled(&self) -> bool {
        self.turn.is_some()
            && self
                .workflow
                .as_ref()
                .is_some_and(|workflow| matches!(workflow.code, Code::Stalled(_)))
    }
}

/// `None` for any other thread.
pub(in crate::owner) fn activity(state: &State) -> Option<Activity> {
    if let Code::Stalled(cause) = &state.workflow.as_ref()?.code {
        return Some(Activity::new(ActivityState::Blocked, cause));
    }
    let steps = || state.calls.open.iter().filter_map(|call| Some((call, call.action.step()?)));
    let Some((call, step)) =
        steps().find(|(_, step)| step.kind == StepKind::Effect).or(steps().next())
    else {
        return Some(Activity::new(ActivityState::Working, "running its code"));
    };
    let how =
        if step.kind == StepKind::Effect { ActivityState::Working } else { ActivityState::Waiting };
    let until_ms = if let Some(Wait::Time(at)) = call.wait() { Some(at) } else { None };
    Some(Activity { until_ms, ..Activity::new(how, format!("{} {}", step.kind.word(), step.name)) })
}
