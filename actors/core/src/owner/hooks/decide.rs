//! Which hooks run when, and whether the turn may pass.

use serde_json::{Value, json};

use super::{
    input::{self, Cause},
    state::Session,
};
use crate::{
    owner::{
        CallResult, Context, Fact, State,
        call::{self, Call},
        fact::{note, warning},
        turn::{Turn, TurnFact},
    },
    tools::{HookTrigger, RunHook},
    types::{CallOrigin, Content, HookEvent, Outcome, Submission},
};

const MAX_STOPS_REFUSED: u32 = 8;
/// Hooks run once for each file of a patch.
const MAX_FILES: usize = 50;

/// What the hooks of an occasion have come to.
pub(in crate::owner) enum HooksOutcome {
    /// These facts start them. There are none if they are running.
    Held(Vec<Fact>),
    Clear,
    /// Only if a person allows it, for this reason.
    Doubted(String),
    Barred(String),
}

impl HooksOutcome {
    fn facts_if_held(self) -> Option<Vec<Fact>> {
        if let Self::Held(facts) = self { Some(facts) } else { None }
    }
}

fn round(
    state: &State,
    event: HookEvent,
    occasion: HookTrigger,
    causes: impl FnOnce() -> Vec<Cause>,
    cx: &Context<'_>,
) -> HooksOutcome {
    if state.hooks.rounds.contains(&occasion) {
        return outcome(state, occasion);
    }
    let settings = state.settings();
    let hooks = settings
        .project
        .hooks
        .iter()
        .chain(&settings.role_hooks)
        .filter(|hook| hook.event == event);
    if hooks.clone().next().is_none() {
        return HooksOutcome::Clear;
    }
    if state.calls.holds_back_turns() {
        return HooksOutcome::Held(Vec::new());
    }
    let causes = causes();
    let mut facts = Vec::new();
    for hook in hooks {
        for cause in causes.iter().take(MAX_FILES) {
            let Some(input) = cause.input_for(hook, state, cx.thread) else { continue };
            let run = RunHook { hook: hook.clone(), occasion, input };
            facts.push(call::open(cx.fresh(), CallOrigin::Hook, run.into()));
        }
    }
    if event.is_guard() && causes.len() > MAX_FILES {
        HooksOutcome::Barred(format!(
            "hooks look at no more than {MAX_FILES} files at once; split it"
        ))
    } else if facts.is_empty() {
        HooksOutcome::Clear
    } else {
        HooksOutcome::Held(facts)
    }
}

fn outcome(state: &State, occasion: HookTrigger) -> HooksOutcome {
    let mut running = state.calls.open.iter().filter_map(|call| call.action.hook());
    if running.any(|run| run.occasion == occasion) {
        return HooksOutcome::Held(Vec::new());
    }
    let reasons = |asks: bool| {
        let all = state.hooks.refusals.iter();
        let own = all.filter(|refusal| refusal.occasion == occasion && refusal.asks == asks);
        own.map(|refusal| refusal.reason.clone()).reduce(|one, other| format!("{one}\n{other}"))
    };
    let doubted = || reasons(true).map(HooksOutcome::Doubted);
    reasons(false).map(HooksOutcome::Barred).or_else(doubted).unwrap_or(HooksOutcome::Clear)
}

pub(in crate::owner) fn at_start(state: &State, cx: &Context<'_>) -> Option<Vec<Fact>> {
    let source = match state.hooks.session {
        _ if state.origin().lineage.is_some() => return None,
        Session::New => "startup",
        Session::Compacted => "compact",
        Session::UnderWay => return None,
    };
    let causes = || vec![Cause::named("source", source)];
    round(state, HookEvent::SessionStart, HookTrigger::Start, causes, cx).facts_if_held()
}

pub(in crate::owner) fn for_message(
    state: &State,
    message: &Submission,
    cx: &Context<'_>,
) -> HooksOutcome {
    if state.origin().lineage.is_some() {
        return HooksOutcome::Clear;
    }
    let causes = || vec![Cause::of(json!({ "prompt": Content::text_of(&message.content) }))];
    round(state, HookEvent::UserPromptSubmit, HookTrigger::Message(message.id), causes, cx)
}

pub(in crate::owner) fn before_call(state: &State, call: &Call, cx: &Context<'_>) -> HooksOutcome {
    let causes = || input::of_call(call, Value::Null);
    round(state, HookEvent::PreToolUse, HookTrigger::Before(call.id), causes, cx)
}

pub(in crate::owner) fn after_call(
    state: &State,
    call: &Call,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let has_run = result.effect.outcome == Outcome::Succeeded || result.effect.exit_code.is_some();
    if !has_run || call.turn_ending(state).is_some() {
        return Vec::new();
    }
    let causes = || input::of_call(call, input::response(call, result));
    let passage = round(state, HookEvent::PostToolUse, HookTrigger::After(call.id), causes, cx);
    passage.facts_if_held().unwrap_or_default()
}

pub(in crate::owner) fn before_compaction(
    state: &State,
    turn: &Turn,
    cx: &Context<'_>,
) -> Option<Vec<Fact>> {
    let trigger = if turn.options.compaction { "manual" } else { "auto" };
    let causes = || vec![Cause::named("trigger", trigger)];
    round(state, HookEvent::PreCompact, HookTrigger::Compaction, causes, cx).facts_if_held()
}

/// `None` if the turn may end with `answer`.
pub(in crate::owner) fn at_stop(
    state: &State,
    answer: &str,
    cx: &Context<'_>,
) -> Option<Vec<Fact>> {
    let refused = state.hooks.stops_refused;
    let fields = || json!({ "stop_hook_active": refused > 0, "last_assistant_message": answer });
    let (event, role) = match &state.origin().lineage {
        Some(lineage) => {
            (HookEvent::SubagentStop, Some(lineage.role.as_deref().unwrap_or("default")))
        }
        None => (HookEvent::Stop, None),
    };
    let causes = || {
        let named = role.map(|role| Cause::named("agent_type", role));
        vec![Cause { fields: fields(), ..named.unwrap_or_default() }]
    };
    match round(state, event, HookTrigger::Stop, causes, cx) {
        HooksOutcome::Held(facts) => Some(facts),
        HooksOutcome::Clear | HooksOutcome::Doubted(_) => None,
        HooksOutcome::Barred(reason) if refused < MAX_STOPS_REFUSED => {
            let words = format!("[A hook of the user's says that you are not done:]\n{reason}");
            Some(vec![note(words), TurnFact::Voided.into()])
        }
        HooksOutcome::Barred(reason) => {
            let words = format!("a hook has refused {refused} times to let the turn end");
            let end = crate::types::TurnEnd::Failed(words);
            Some(vec![warning(reason), TurnFact::Ending { end }.into()])
        }
    }
}
