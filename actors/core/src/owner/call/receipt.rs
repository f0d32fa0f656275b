//! The end of a call: its receipt, and its result for whoever wanted it.

use std::sync::Arc;

use super::{Call, CallFact, state::access};
use crate::owner::{hooks, prompt::PromptFact};
use crate::owner::{remote, workflow};
use crate::{
    owner::{
        AgentFact, CallResult, Context, Fact, State,
        input::{note, warning},
        turn,
    },
    text::abridge,
    types::*,
};
use crate::{
    owner::{agents, goal},
    tools::{Action, ExecutorAction},
};

const MAX_SUMMARY_BYTES: usize = 1000;

pub(super) fn item_for(call: &Call) -> Item {
    Item::new(call.id, call.turn.unwrap_or_default(), call.action.tool().body(&call.request))
}

pub(in crate::owner) fn settle(
    state: &State,
    call: &Call,
    result: CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    settle_with(state, call, None, result, cx)
}

/// `verdict` is for a call that ends without a permit.
pub(super) fn settle_with(
    state: &State,
    call: &Call,
    verdict: Option<Verdict>,
    mut result: CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    if result.task.is_some() {
        remote::note_attempts(state, &mut result.effect);
    }
    let worktree =
        result.worktree.clone().map(|it| AgentFact::WorktreeChanged { worktree: it.into() });
    let consequences =
        [guidance(state, &mut result), consequences(state, call, &result, cx)].concat();
    let mut facts = end_item(state, call, verdict, result, cx);
    facts.extend(worktree.map(Fact::from));
    facts.extend(consequences);
    facts
}

fn guidance(state: &State, result: &mut CallResult) -> Vec<Fact> {
    let new = result.guides.drain(..).filter(|guide| !state.prompt.guides.contains(&guide.path));
    let guided = new.map(|guide| PromptFact::Guided { guide }.into());
    guided.chain(result.warnings.drain(..).map(warning)).collect()
}

fn consequences(state: &State, call: &Call, result: &CallResult, cx: &Context<'_>) -> Vec<Fact> {
    let failed = result.effect.outcome != Outcome::Succeeded;
    let words = || Content::text_of(&result.content);
    if let Action::Executor(action) = &*call.action {
        match (action, &result.worktree) {
            (ExecutorAction::RunHook(run), _) => return hooks::conclude(state, run, result),
            (ExecutorAction::RunCheck(check), _) => {
                return goal::conclude(state, check, result, cx);
            }
            (ExecutorAction::CheckOut(wanted), Some(made)) => {
                return agents::move_in(state, made, &wanted.source, cx);
            }
            (ExecutorAction::RunWorkflow(_), _) => return workflow::conclude(state, result, cx),
            (ExecutorAction::RunTask(_), _) => return remote::conclude(state, result, cx),
            (ExecutorAction::UserCommand(own), _) => {
                return vec![note(format!(
                    "[The user ran a command.]\n$ {}\n{}",
                    own.command,
                    words()
                ))];
            }
            (ExecutorAction::SetUp(_), _) if failed => {
                return turn::end(
                    state,
                    TurnEnd::Failed(format!("the project's set-up command failed. {}", words())),
                );
            }
            _ => {}
        }
    }
    match call.origin {
        CallOrigin::Model => {
            let returned = returned(call, result.content.clone(), failed);
            [vec![returned], hooks::after_call(state, call, result, cx)].concat()
        }
        CallOrigin::Host => workflow::after_step(state, call),
        // The model must not go on from files that are no longer as it left them.
        CallOrigin::User if !result.effect.files.is_empty() => vec![note(format!("[{}]", words()))],
        CallOrigin::Runtime if failed && state.turn.is_some() => {
            turn::end(state, TurnEnd::Failed(words()))
        }
        CallOrigin::Runtime if failed => vec![warning(words())],
        CallOrigin::User | CallOrigin::Runtime | CallOrigin::Hook | CallOrigin::Check => Vec::new(),
    }
}

pub(super) fn returned(call: &Call, content: Vec<Content>, failed: bool) -> Fact {
    let entry = Arc::new(Entry::Result { call: call.request.id.clone(), content, failed });
    call.fact(CallFact::Returned { entry })
}

/// Ends the call's item with its receipt.
pub(super) fn end_item(
    state: &State,
    call: &Call,
    verdict: Option<Verdict>,
    result: CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let (mut facts, mut item) = match state.open_item(call.id) {
        Some(open) => (Vec::new(), open.item.clone()),
        None => (vec![Fact::ItemStarted(item_for(call))], item_for(call)),
    };
    if let Body::Command { output, full_output, .. } = &mut item.body {
        *output = result.output.text;
        *full_output = result.output.whole;
    }
    if let Body::Tool { result: shown, .. } = &mut item.body {
        *shown = result.content;
    }
    let summary = call.action.command().map_or(&call.request.arguments, |it| &it.command);
    let asked_for = access(state, &call.action).sandbox;
    item.receipt = Some(Box::new(Receipt {
        thread: cx.thread,
        turn: item.turn,
        call: call.id,
        tool: call.request.name.clone(),
        summary: abridge(summary, MAX_SUMMARY_BYTES).into(),
        permission: asked_for.map(|asked| call.permit().map_or(asked, |permit| permit.sandbox)),
        verdict: verdict.or_else(|| call.permit().map(|permit| permit.verdict.clone())),
        effect: result.effect,
        started_at: call.opened_at,
        ended_at: cx.now,
        origin: call.origin,
    }));
    facts.push(Fact::ItemEnded(item));
    facts
}
