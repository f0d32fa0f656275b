//! What a hook's exit status and output mean.

use serde::Deserialize;
use serde_json::Value;

use super::HookFact;
use crate::{
    owner::{
        CallResult, Fact, State,
        fact::{note, warning},
        turn,
    },
    text::abridge,
    tools::RunHook,
    types::{HookEvent, Outcome, TurnEnd},
};

const OBJECTS: i32 = 2;
const MAX_SAID_BYTES: usize = 16 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    r#continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<String>,
    reason: Option<String>,
    hook_specific_output: HookSpecificOutput,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HookSpecificOutput {
    permission_decision: Option<String>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Value>,
    additional_context: Option<String>,
}

pub(in crate::owner) fn conclude(state: &State, run: &RunHook, result: &CallResult) -> Vec<Fact> {
    let stdout = result.output.text.trim();
    let stderr = result.output.errors.trim();
    let takes_plain_text =
        matches!(run.hook.event, HookEvent::SessionStart | HookEvent::UserPromptSubmit);
    match (result.effect.outcome, result.effect.exit_code) {
        (Outcome::Interrupted, _) if !run.hook.event.is_guard() => Vec::new(),
        (_, Some(OBJECTS)) => vec![object(run, stderr, false)],
        (_, Some(0)) => match stdout.starts_with('{').then(|| serde_json::from_str(stdout)) {
            Some(Ok(reply)) => obey(state, run, reply),
            _ if takes_plain_text && !stdout.is_empty() => vec![context(stdout)],
            Some(Err(error)) => failed(run, &format!("Its output is no JSON reply: {error}")),
            None => Vec::new(),
        },
        _ => failed(run, &format!("{}\n{stderr}", result.effect.status_line())),
    }
}

fn obey(state: &State, run: &RunHook, reply: Reply) -> Vec<Fact> {
    let specific = reply.hook_specific_output;
    let mut facts = Vec::from_iter(
        reply.system_message.map(|message| warning(abridge(&message, MAX_SAID_BYTES))),
    );
    facts.extend(
        specific.additional_context.filter(|text| !text.is_empty()).map(|text| context(&text)),
    );
    let reason = specific.permission_decision_reason.or(reply.reason).unwrap_or_default();
    let original = serde_json::from_str::<Value>(&run.input).unwrap_or_default();
    let differs = |input: &Value| {
        let mut fields = input.as_object().into_iter().flatten();
        fields.any(|(name, value)| original["tool_input"][name] != *value)
    };
    match specific.permission_decision.or(reply.decision).as_deref() {
        Some("deny" | "block") => facts.push(object(run, &reason, false)),
        Some("ask") => facts.push(object(run, &reason, true)),
        // A hook cannot allow what the governor would not.
        _ => {}
    }
    // What runs is always what the model asked for, so it has to ask again.
    if let Some(input) = specific.updated_input.filter(differs) {
        facts.push(object(run, &format!("make the call with this instead: {input}"), false));
    }
    if reply.r#continue == Some(false) {
        let reason = reply.stop_reason.unwrap_or_default();
        let words = format!("a hook stopped the turn: {}", abridge(&reason, MAX_SAID_BYTES));
        facts.push(object(run, &reason, false));
        facts.extend(turn::end(state, TurnEnd::Failed(words)));
    }
    facts
}

fn context(text: &str) -> Fact {
    note(format!("[From a hook of the user's:]\n{}", abridge(text, MAX_SAID_BYTES)))
}

fn object(run: &RunHook, reason: &str, asks: bool) -> Fact {
    let reason = match reason {
        "" => format!("`{}` gave no reason", run.hook.command),
        said => abridge(said, MAX_SAID_BYTES).into(),
    };
    match run.hook.event {
        HookEvent::PostToolUse => context(&reason),
        HookEvent::SessionStart | HookEvent::PreCompact => warning(reason),
        HookEvent::UserPromptSubmit
        | HookEvent::PreToolUse
        | HookEvent::Stop
        | HookEvent::SubagentStop => {
            HookFact::Objected { occasion: run.occasion, reason, asks }.into()
        }
    }
}

fn failed(run: &RunHook, cause: &str) -> Vec<Fact> {
    let words = format!("the hook `{}` failed. {}", run.hook.command, abridge(cause.trim(), 2000));
    let objection = run.hook.event.is_guard().then(|| object(run, &words, false));
    objection.into_iter().chain([warning(words)]).collect()
}
