//! What the owner does for each kind of step.

use serde_json::json;

use super::WorkflowFact;
use crate::{
    owner::{
        AgentFact, AgentMessage, CallFact, CallResult, Context, Fact, State, Wait, agents,
        call::{self, Call},
    },
    tools::{HostStep, StepKind},
    types::*,
};

/// The result of a step that has lost its point.
pub(in crate::owner) fn cut_short(
    state: &State,
    call: &Call,
    step: &HostStep,
) -> Option<CallResult> {
    let is_acting = step.kind == StepKind::Effect && call.is_intended();
    let is_cancelled =
        state.workflow.as_ref().is_some_and(|workflow| workflow.is_cancelled) && !step.is_clean_up;
    match (is_acting, call.turn_ending(state).is_some()) {
        (true, true) => Some(CallResult::unknown("the workflow ended while the step ran")),
        (false, is_ending) if is_ending || is_cancelled => Some(CallResult::saying(
            Outcome::Interrupted,
            "The workflow was cancelled, or has ended.",
        )),
        _ => None,
    }
}

pub(in crate::owner) fn carry_out(
    state: &State,
    call: &Call,
    step: &HostStep,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let end =
        |outcome, words: String| call::settle(state, call, CallResult::saying(outcome, words), cx);
    let is_due = matches!(call.wait(), Some(Wait::Time(at)) if at <= cx.now);
    let intended = Fact::Call(call.id, CallFact::Intended { spool: None });
    let mut signals = state.workflow.iter().flat_map(|workflow| &workflow.signals);
    match &step.kind {
        StepKind::Effect if call.is_intended() => Vec::new(),
        StepKind::Effect => vec![intended],
        StepKind::Question { question } => {
            call::ask(state, call, Subject::Questions(vec![question.clone()]), String::new(), cx)
        }
        StepKind::Sleep { .. } if is_due => end(Outcome::Succeeded, String::new()),
        StepKind::Sleep { .. } => Vec::new(),
        StepKind::Signal { .. } => match signals.find(|(name, _)| *name == step.name) {
            Some((name, value)) => {
                let taken = WorkflowFact::SignalTaken { name: name.clone() }.into();
                [vec![taken], end(Outcome::Succeeded, value.clone())].concat()
            }
            None if is_due => end(Outcome::TimedOut, "No signal came.".into()),
            None => Vec::new(),
        },
        StepKind::Agent { .. } if call.is_intended() => take_result(state, call, cx),
        StepKind::Agent { request } => {
            match request.clone().and_then(|asked| spawn(state, call, *asked, cx)) {
                Ok(facts) => [vec![intended], facts].concat(),
                Err(cause) => end(Outcome::Failed, cause),
            }
        }
    }
}

fn spawn(
    state: &State,
    call: &Call,
    mut request: UserRequest,
    cx: &Context<'_>,
) -> Result<Vec<Fact>, String> {
    let child = ThreadId(call.id.0);
    let own = state.settings();
    cx.agents.take_place()?;
    let settings = request
        .settings
        .take()
        .map_or(own.clone(), |given| Settings::clone(&given).within(own).into());
    let origin = Origin { is_step: true, ..agents::origin_of_child(state, None, None, cx) }.into();
    let messages = [
        AgentMessage::Spawn { origin, settings, prompt: Vec::new() },
        AgentMessage::Request { request },
    ];
    Ok(messages.map(|message| AgentFact::Posted { to: child, message }.into()).into())
}

fn take_result(state: &State, call: &Call, cx: &Context<'_>) -> Vec<Fact> {
    let thread = ThreadId(call.id.0);
    let report = state
        .agents
        .inbox
        .iter()
        .find(|report| report.agent.is_some_and(|agent| agent.id == thread));
    let result = match report {
        Some(report) => {
            let run = Run {
                thread,
                answer: report.text.clone(),
                end: report.end.clone(),
                usage: report.usage,
            };
            CallResult::saying(Outcome::Succeeded, json!(run).to_string())
        }
        None if state.children().any(|child| child == thread) => return Vec::new(),
        None => CallResult::saying(Outcome::Failed, "its agent was deleted"),
    };
    call::settle(state, call, result, cx)
}

/// However a step has ended, its agent has no more to do.
pub(in crate::owner) fn after_step(state: &State, call: &Call) -> Vec<Fact> {
    let agent = state.children().find(|child| child.0 == call.id.0);
    Vec::from_iter(agent.map(|to| AgentFact::Posted { to, message: AgentMessage::Close }.into()))
}
