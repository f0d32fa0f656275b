//! The item, the receipt and the result of a call.

use std::sync::Arc;

use super::{Context, Finished, State, state::Call};
use crate::{event::*, text::abridge};

const MAX_SUMMARY_BYTES: usize = 1000;

/// The sandbox that a call asks for; `None` if it touches nothing outside the runtime.
pub(super) fn sandbox_for(state: &State, call: &Call) -> Option<SandboxMode> {
    let own = state.settings.sandbox;
    let asked = match &*call.action {
        Action::Exec(exec) if exec.escalate => SandboxMode::DangerFullAccess,
        Action::Exec(_) | Action::ViewImage(_) => own,
        Action::Type(typing) => state
            .session(typing.session)
            .and_then(|it| it.call.permit())
            .map_or(own, |permit| permit.sandbox),
        Action::Edit(_) => own.max(SandboxMode::WorkspaceWrite),
        Action::Foreign(..) => SandboxMode::DangerFullAccess,
        _ => return None,
    };
    Some(call.permit().map_or(asked, |permit| permit.sandbox))
}

pub(super) fn item_for(turn: TurnId, call: &Call, diffs: Vec<FileDiff>) -> Item {
    let (name, arguments) = (call.request.name.clone(), call.request.arguments.clone());
    let body = match &*call.action {
        Action::Exec(Exec { command, cwd, .. }) => Body::Command {
            command: command.clone(),
            cwd: cwd.clone(),
            session: None,
            output: String::new(),
            full_output: None,
        },
        Action::Edit(_) => Body::FileChange(diffs),
        Action::ViewImage(path) => Body::ImageView(path.clone()),
        Action::Delegate(
            Delegate::Spawn(Spawn { message, .. }) | Delegate::Send { message, .. },
        ) => Body::Delegation { tool: name, agents: Vec::new(), message: Some(message.clone()) },
        Action::Delegate(_) => Body::Delegation { tool: name, agents: Vec::new(), message: None },
        Action::Foreign(source, _) => {
            Body::Tool { source: source.clone(), name, arguments, result: Vec::new() }
        }
        _ => Body::Tool { source: ToolSource::BuiltIn, name, arguments, result: Vec::new() },
    };
    Item::new(call.id, turn, body)
}

/// Ends the call's item with its receipt.
pub(super) fn end_item(
    state: &State,
    call: &Call,
    verdict: Option<Verdict>,
    finished: Finished,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let open = state.open_item(call.id).map(|open| open.item.clone());
    let never_started = open.is_none();
    let mut item =
        open.unwrap_or_else(|| item_for(state.active_turn().unwrap_or_default(), call, Vec::new()));
    let start = never_started.then(|| Fact::ItemStarted(item.clone()));
    match &mut item.body {
        Body::Command { output, full_output, .. } => {
            (*output, *full_output) = (finished.output, finished.full_output)
        }
        Body::Tool { result, .. } => *result = finished.result,
        _ => {}
    }
    let summary = if let Action::Exec(exec) = &*call.action {
        &exec.command
    } else {
        &call.request.arguments
    };
    item.receipt = Some(Box::new(Receipt {
        thread: cx.thread,
        turn: item.turn,
        call: call.id,
        tool: call.request.name.clone(),
        summary: abridge(summary, MAX_SUMMARY_BYTES).into(),
        permission: sandbox_for(state, call),
        verdict: verdict.or_else(|| call.permit().map(|permit| permit.verdict.clone())),
        effect: finished.effect,
        started_at: call.began_at,
        ended_at: cx.now,
    }));
    start.into_iter().chain([Fact::ItemEnded(item)]).collect()
}

pub(super) fn returned(call: &Call, content: Vec<Content>, failed: bool) -> Fact {
    Fact::Returned(Arc::new(Entry::Result { call: call.request.id.clone(), content, failed }))
}

/// Ends the call: its receipt for the user, and its result for the model.
pub(super) fn settle(
    state: &State,
    call: &Call,
    verdict: Option<Verdict>,
    finished: Finished,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let result =
        returned(call, finished.result.clone(), finished.effect.outcome != Outcome::Succeeded);
    let mut facts = end_item(state, call, verdict, finished, cx);
    facts.push(result);
    facts
}
