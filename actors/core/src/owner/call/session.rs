//! Commands that go on after their call has returned.

use super::{
    Call, CallFact,
    receipt::{end_item, returned, settle},
    state::Session,
};
use crate::{
    owner::{AgentFact, CallResult, Context, Fact, Report, State},
    text::{abridge, clean, pointer},
    tools::DEFAULT_OUTPUT_BYTES,
    types::*,
};

pub(super) const MAX: usize = 64;

pub(in crate::owner) fn stop_sessions(
    state: &State,
    is_chosen: impl Fn(&Call, SessionId) -> bool,
) -> Vec<Fact> {
    let running = state.calls.sessions().filter(|(_, session)| !session.is_stopping);
    let chosen = running.filter(|(call, session)| is_chosen(call, session.id));
    chosen.map(|(call, _)| call.fact(CallFact::SessionStopping)).collect()
}

pub(super) fn still_running(
    state: &State,
    call: &Call,
    output: &str,
    read_to: u64,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let words = |id| format!("Still running with session ID {id}.\nOutput:\n{output}");
    let read = CallFact::SessionRead { to: read_to };
    if let Some(typing) = call.action.typing() {
        let read = state.calls.session(typing.session).map(|session| session.fact(read));
        let result = CallResult::saying(Outcome::Succeeded, words(typing.session));
        return read.into_iter().chain(settle(state, call, result, cx)).collect();
    }
    let session = state.calls.last_session + 1;
    let mut facts = vec![
        call.fact(CallFact::Detached { session }),
        call.fact(read),
        returned(call, vec![Content::Text(words(session))], false),
    ];
    // An interrupt that crossed with the yield still stops the command.
    if call.turn_ending(state).is_some() {
        facts.push(call.fact(CallFact::SessionStopping));
    }
    facts
}

pub(super) fn end(
    state: &State,
    call: &Call,
    session: &Session,
    result: CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let unread = unread_words(session, &result);
    let mut facts = end_item(state, call, None, result, cx);
    let mut typed_at = state.calls.open.iter().filter_map(|call| call.action.typing());
    let is_being_read = typed_at.any(|typing| typing.session == session.id);
    if call.wakes_thread() && !session.is_stopping && !is_being_read {
        let report = Report {
            id: cx.fresh(),
            agent: None,
            task: call.title().into(),
            end: TurnEnd::Completed,
            text: unread.clone(),
            has_changes: false,
            usage: Usage::default(),
        };
        facts.push(AgentFact::Received { report: report.into() }.into());
    }
    facts.push(call.fact(CallFact::SessionEnded { unread }));
    facts
}

fn unread_words(session: &Session, result: &CallResult) -> String {
    let tail = &result.output.raw_tail;
    let unread_bytes = result.effect.output_bytes.saturating_sub(session.read_to) as usize;
    let text = clean(&tail[tail.len().saturating_sub(unread_bytes)..]);
    let is_cut = unread_bytes > tail.len() || text.len() > DEFAULT_OUTPUT_BYTES;
    format!(
        "Session {} has ended. {}\nOutput:\n{}{}",
        session.id,
        result.effect.status_line(),
        abridge(&text, DEFAULT_OUTPUT_BYTES),
        result.output.whole.filter(|_| is_cut).map(pointer).unwrap_or_default()
    )
}

/// The result of typing at a session that is not running.
pub(super) fn last_words(state: &State, session: SessionId) -> CallResult {
    match state.calls.ended_sessions.iter().find(|(id, _)| *id == session) {
        Some((_, words)) => CallResult::saying(Outcome::Succeeded, words),
        None => CallResult::saying(Outcome::Failed, format!("There is no session {session}.")),
    }
}
