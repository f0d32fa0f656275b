//! Commands that go on after their call has returned.

use super::{
    Context, Finished, State,
    receipts::{end_item, returned, settle},
    state::{Call, Session},
};
use crate::{
    catalog::DEFAULT_OUTPUT_BYTES,
    event::*,
    text::{abridge, clean, pointer},
};

pub(super) const MAX: usize = 64;

pub(super) fn stop(state: &State, chosen: impl Fn(&Session) -> bool) -> Vec<Fact> {
    state
        .sessions
        .iter()
        .filter(|session| !session.stopping && chosen(session))
        .map(|it| Fact::SessionStopping(it.id))
        .collect()
}

pub(super) fn still_running(
    state: &State,
    call: &Call,
    output: &str,
    read_to: u64,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let words = |id| format!("Still running with session ID {id}.\nOutput:\n{output}");
    if let Action::Type(Typing { session, .. }) = *call.action {
        let settled =
            settle(state, call, None, Finished::saying(Outcome::Succeeded, words(session)), cx);
        return [vec![Fact::SessionRead(session, read_to)], settled].concat();
    }
    let id = state.last_session + 1;
    let mut facts = vec![
        Fact::Detached(id),
        Fact::SessionRead(id, read_to),
        returned(call, vec![Content::Text(words(id))], false),
    ];
    // An interrupt that crossed with the yield still stops the command.
    facts.extend(
        state.turn.iter().filter(|turn| turn.ending.is_some()).map(|_| Fact::SessionStopping(id)),
    );
    facts
}

pub(super) fn end(state: &State, id: SessionId, finished: Finished, cx: &Context<'_>) -> Vec<Fact> {
    let Some(session) = state.session(id) else { return Vec::new() };
    let unread = finished.effect.output_bytes.saturating_sub(session.read_to) as usize;
    let text = clean(&finished.raw_tail[finished.raw_tail.len().saturating_sub(unread)..]);
    let cut = finished
        .full_output
        .filter(|_| unread > finished.raw_tail.len() || text.len() > DEFAULT_OUTPUT_BYTES);
    let (status, text) = (finished.effect.status_line(), abridge(&text, DEFAULT_OUTPUT_BYTES));
    let words = format!(
        "Session {id} has ended. {status}\nOutput:\n{text}{}",
        cut.map(pointer).unwrap_or_default()
    );

    let mut facts = end_item(state, &session.call, None, finished, cx);
    let being_read = state
        .call()
        .is_some_and(|call| matches!(&*call.action, Action::Type(typing) if typing.session == id));
    if let Action::Exec(exec @ Exec { wake: true, .. }) = &*session.call.action
        && !session.stopping
        && !being_read
    {
        facts.push(Fact::Received(Report {
            id: cx.fresh(),
            agent: None,
            task: exec.command.clone(),
            end: TurnEnd::Completed,
            text: words.clone(),
        }));
    }
    facts.push(Fact::SessionEnded(id, words));
    facts
}

/// The result of typing at a session that is not running.
pub(super) fn last_words(state: &State, typing: &Typing) -> Finished {
    match state.ended_sessions.iter().find(|ended| ended.0 == typing.session) {
        Some((_, words)) => Finished::saying(Outcome::Succeeded, words),
        None => {
            Finished::saying(Outcome::Failed, format!("There is no session {}.", typing.session))
        }
    }
}
