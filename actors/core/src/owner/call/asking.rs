//! Telling the threads above that a question waits, and that it no longer does.

use super::{Call, CallFact, operation::access};
use crate::{
    owner::{AgentMessage, Context, Fact, State, agents},
    types::*,
};

/// Records the question as the fact that `to_fact` builds, and tells the thread's ancestors.
pub(super) fn announce(
    state: &State,
    call: &Call,
    subject: Subject,
    reason: String,
    cx: &Context<'_>,
    to_fact: impl FnOnce(Json<Ask>) -> CallFact,
) -> Vec<Fact> {
    let sandbox =
        call.permit().map_or_else(|| sandbox_wanted(state, call).0, |permit| permit.sandbox);
    let ask = Json::from(Ask {
        id: cx.fresh(),
        thread: cx.thread,
        turn: call.turn.unwrap_or_default(),
        item: call.id,
        at: cx.now,
        subject,
        reason,
        sandbox,
        task: state.origin().lineage.as_ref().map(|_| state.summary().preview.clone()),
        project: state.settings().project.root.clone(),
    });
    let upwards = agents::tell_ancestors(state, AgentMessage::Asked { ask: ask.clone() });
    [vec![call.fact(to_fact(ask))], upwards].concat()
}

pub(super) fn resolve(state: &State, call: &Call, ask: AskId, answer: Option<Answer>) -> Vec<Fact> {
    let upwards =
        agents::tell_ancestors(state, AgentMessage::Resolved { ask, answer: answer.clone() });
    [vec![call.fact(CallFact::Resolved { ask, answer })], upwards].concat()
}

/// The sandbox that the call would get, and whether that is more than the thread's own.
pub(super) fn sandbox_wanted(state: &State, call: &Call) -> (SandboxMode, bool) {
    let sandbox = access(state, &call.action).sandbox.unwrap_or(SandboxMode::ReadOnly);
    (sandbox, sandbox > state.authority().sandbox)
}
