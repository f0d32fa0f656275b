use super::{
    Call, CallFact, HostGrant,
    operation::access,
    state::{Session, Stage},
};
use crate::{
    owner::State,
    tools::{Action, Writes},
    types::*,
};

const MAX_ENDED_SESSIONS: usize = 16;

pub(in crate::owner) fn apply(state: &mut State, at: Millis, id: CallId, fact: &CallFact) {
    match fact {
        CallFact::Opened { origin, action } => open(state, at, id, *origin, action),
        CallFact::Inspected { changes } => {
            if let Some(call) = advance(state, id, |_| Some(Stage::Judging)) {
                call.changes.clone_from(changes);
            }
        }
        CallFact::Asked { ask, escalates } => {
            state.thread.summary.asks.push(Ask::clone(ask));
            advance(state, id, |_| Some(Stage::Asking { ask: ask.clone(), escalates: *escalates }));
        }
        CallFact::Resolved { ask, answer } => {
            state.thread.summary.asks.retain(|waiting| waiting.id != *ask);
            if let Some(call) = call_mut(state, id) {
                call.host_ask = None;
            }
            if *answer == Some(Answer::AcceptForSession)
                && let Some(call @ Call { stage: Stage::Asking { ask, escalates }, .. }) =
                    state.calls.get(id)
            {
                state.calls.grants.push(call.grant(ask.sandbox, *escalates));
            }
        }
        CallFact::GrantedForGood { .. } => {}
        CallFact::HostAsked { ask } => {
            state.thread.summary.asks.push(Ask::clone(ask));
            if let Some(call) = call_mut(state, id) {
                call.host_ask = Some(ask.clone());
            }
        }
        CallFact::HostAnswered { host, grant } => {
            state.calls.hosts.extend((*grant == HostGrant::Thread).then(|| host.clone()));
            if let Some(call) = advance(state, id, |call| Some(call.stage.clone())) {
                call.host_answers.push((host.clone(), *grant != HostGrant::Refused));
            }
        }
        CallFact::Permitted { permit } => {
            advance(state, id, |_| Some(Stage::Permitted { permit: permit.clone() }));
        }
        CallFact::Intended { spool } => intend(state, at, id, *spool),
        CallFact::Detached { session } => detach(state, id, *session),
        CallFact::SessionRead { to } => {
            if let Some(session) = session_mut(state, id) {
                session.read_to = session.read_to.max(*to);
            }
        }
        CallFact::SessionStopping => {
            if let Some(session) = session_mut(state, id) {
                session.is_stopping = true;
            }
        }
        CallFact::SessionEnded { unread } => {
            if let Some(session) = session_mut(state, id).map(|session| session.id) {
                state.calls.ended_sessions.push_front((session, unread.clone()));
                state.calls.ended_sessions.truncate(MAX_ENDED_SESSIONS);
            }
            state.calls.open.retain(|call| call.id != id);
        }
        CallFact::Returned { entry } => {
            state.prompt.place_result(entry.clone());
            state.calls.open.retain(|call| call.id != id || call.session().is_some());
        }
    }
}

fn open(state: &mut State, at: Millis, id: CallId, origin: CallOrigin, action: &Json<Action>) {
    let tool = action.tool();
    let is_models = origin == CallOrigin::Model;
    let request = state.turn.as_mut().filter(|_| is_models).and_then(|turn| turn.take_next_call());
    let turn = state.active_turn().filter(|_| request.is_some() || tool.joins_turn());
    let unnamed = || ToolCall::new("", tool.name().unwrap_or_default(), tool.summary());
    let call = Call {
        id,
        turn,
        origin,
        request: request.unwrap_or_else(unnamed),
        action: action.clone(),
        opened_at: at,
        is_exclusive: access(state, action).is_exclusive,
        changes: Vec::new(),
        stage: Stage::Inspecting,
        host_ask: None,
        host_answers: Vec::new(),
        since: state.seq,
    };
    state.calls.open.push(call);
}

/// Moves the call to the stage that `next` gives.
fn advance(
    state: &mut State,
    id: CallId,
    next: impl FnOnce(&Call) -> Option<Stage>,
) -> Option<&mut Call> {
    let call = state.calls.open.iter_mut().find(|call| call.id == id)?;
    call.stage = next(call)?;
    call.since = state.seq;
    Some(call)
}

/// Has the call's operation handed out again, with what is new.
pub(in crate::owner) fn renew(state: &mut State, id: CallId) {
    advance(state, id, |call| Some(call.stage.clone()));
}

fn writes(call: &Call) -> Writes {
    call.permit().map_or(Writes::Nothing, |permit| call.action.tool().writes(permit.sandbox))
}

fn intend(state: &mut State, at: Millis, id: CallId, spool: Option<SpoolId>) {
    let call =
        advance(state, id, |call| Some(Stage::Intended { permit: call.permit()?.clone(), spool }));
    let Some(call) = call.filter(|call| writes(call) == Writes::Unseen) else { return };
    let only_reads = call
        .action
        .command()
        .is_some_and(|exec| crate::governor::only_reads_or_sleeps(&exec.command));
    if let Some(turn) = &mut state.turn {
        turn.writes.open_window(id, at, only_reads);
    }
}

fn detach(state: &mut State, id: CallId, session: SessionId) {
    advance(state, id, |call| {
        let Stage::Intended { permit, spool } = call.stage.clone() else { return None };
        let session = Session { id: session, read_to: 0, is_stopping: false };
        Some(Stage::Session { permit, spool: spool?, session })
    });
    state.calls.last_session = session;
    for open in state.items.iter_mut().filter(|open| open.item.id == id) {
        if let Body::Command { session: shown, .. } = &mut open.item.body {
            *shown = Some(session);
        }
    }
}

fn call_mut(state: &mut State, id: CallId) -> Option<&mut Call> {
    state.calls.open.iter_mut().find(|call| call.id == id)
}

fn session_mut(state: &mut State, id: CallId) -> Option<&mut Session> {
    let call = call_mut(state, id)?;
    if let Stage::Session { session, .. } = &mut call.stage { Some(session) } else { None }
}

/// The receipts that a fork copies name no open call.
pub(in crate::owner) fn apply_receipt(state: &mut State, at: Millis, receipt: &Receipt) {
    let Some(index) = state.calls.open.iter().position(|call| call.id == receipt.call) else {
        return;
    };
    let call = &mut state.calls.open[index];
    // Without a report of its confinement it never ran, or the model is told that its end is unknown.
    if writes(call) == Writes::Unseen && receipt.effect.enforced.is_some() {
        state.thread.last_unsynced_write = Some(at);
    }
    if let Some(turn) = state.turn.as_mut().filter(|turn| Some(turn.id) == call.turn) {
        turn.writes.close_window(call.id, at);
        for planned in std::mem::take(&mut call.changes) {
            if receipt.effect.files.contains(&path_bytes::displayable(&planned.change.path)) {
                turn.writes.add_patch(planned);
            }
        }
    }
    if call.turn.is_none() || call.origin != CallOrigin::Model {
        state.calls.open.remove(index);
    } else if call.session().is_none() {
        call.stage = Stage::Settled;
    }
}
