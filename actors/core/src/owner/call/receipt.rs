//! The end of a call: its receipt, and its result for whoever wanted it.

use std::sync::Arc;

use super::{Call, CallFact, operation::access};
use crate::{
    owner::{
        AgentFact, CallResult, Context, Fact, JobFact, Product, PromptFact, State, agents,
        fact::{note, warning},
        hooks, job, remote, workflow,
    },
    text::abridge,
    tools::{Action, ExecutorAction},
    types::*,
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
    if matches!(result.product, Product::Task(_)) {
        remote::note_attempts(state, &mut result.effect);
    }
    let found = facts_of(&result.product);
    let instructions_and_warnings = instructions_and_warnings(state, &mut result);
    let consequences = consequences(state, call, &result, cx);
    [end_item(state, call, verdict, result, cx), found, instructions_and_warnings, consequences]
        .concat()
}

/// What is true of the job's files, whatever follows from it.
fn facts_of(product: &Product) -> Vec<Fact> {
    let collected = |work: &Work, has_moved| {
        Fact::from(JobFact::Collected { work: work.clone().into(), has_moved })
    };
    match product {
        Product::Checkout { worktree, work, .. } => {
            let mut facts =
                vec![AgentFact::WorktreeChanged { worktree: worktree.clone().into() }.into()];
            facts.extend(work.as_ref().map(|work| collected(work, false)));
            facts
        }
        Product::Collection(collection) => vec![collected(&collection.work, collection.has_moved)],
        _ => Vec::new(),
    }
}

fn instructions_and_warnings(state: &State, result: &mut CallResult) -> Vec<Fact> {
    let new = result.instruction_files.drain(..).filter(|instruction_file| {
        !state.prompt.instruction_files.contains(&instruction_file.path)
    });
    let added =
        new.map(|instruction_file| PromptFact::InstructionFileAdded { instruction_file }.into());
    added.chain(result.warnings.drain(..).map(warning)).collect()
}

fn consequences(state: &State, call: &Call, result: &CallResult, cx: &Context<'_>) -> Vec<Fact> {
    let mut facts = Vec::new();
    if let Action::Executor(action) = &*call.action {
        match action {
            _ if call.is_job_step() => return job::conclude(state, action, result, cx),
            ExecutorAction::RunHook(run) => return hooks::conclude(state, run, result),
            ExecutorAction::RunWorkflow(_) => return workflow::conclude(state, result, cx),
            ExecutorAction::RunTask(_) => return remote::conclude(state, result, cx),
            ExecutorAction::UserCommand(own) => {
                let told =
                    format!("[The user ran a command.]\n$ {}\n{}", own.command, result.words());
                return vec![note(told)];
            }
            _ => facts = agents::tell_of_merge(state, action, result),
        }
    }
    match call.origin {
        CallOrigin::Model => {
            facts.push(returned(call, result.content.clone(), !result.has_succeeded()));
            facts.extend(hooks::after_call(state, call, result, cx));
        }
        CallOrigin::Host => facts.extend(workflow::after_step(state, call)),
        // The model must not go on from files that are no longer as it left them.
        CallOrigin::User if !result.effect.files.is_empty() => {
            facts.push(note(format!("[{}]", result.words())));
        }
        CallOrigin::User | CallOrigin::Runtime | CallOrigin::Hook | CallOrigin::Check => {}
    }
    facts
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
    let summary = call.action.command().map_or(&call.request.arguments, |exec| &exec.command);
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
