//! What follows from a model's response, by how it ended.

use std::{collections::HashSet, sync::Arc};

use super::{Phase, Turn, TurnFact, prompt_repair, retrying, spending};
use crate::{
    owner::{
        Context, Fact, PromptFact, RejectionCause, State,
        fact::{note, warning},
    },
    types::*,
};

/// The strictest provider's limit.
const MAX_CALL_ID_BYTES: usize = 40;
const MAX_CALLS: usize = 256;
/// How many responses in a row the output limit may cut: in their text, and anywhere else.
const MAX_CUT_TEXTS: u32 = 10;
const MAX_CUT_CALLS: u32 = 3;
const CONTINUE: &str = "[The output limit cut your reply. Go on from the very character at which it \
    stopped, and repeat nothing.]";
const BE_SHORTER: &str = "[The output limit cut your reply, so none of its calls ran. Think less, \
    and make smaller calls: write a long file in several pieces.]";

/// Ends every item that the turn has open and that is no session, apart from `kept`.
pub(super) fn abandon_drafts(state: &State, kept: &[ItemId]) -> Vec<Fact> {
    let drafts = state.items.iter().map(|open| &open.item).filter(|item| !kept.contains(&item.id));
    let drafts = drafts.filter(|item| {
        matches!(item.body, Body::AgentMessage(_) | Body::Reasoning(_) | Body::Compaction)
    });
    drafts.map(|item| Fact::ItemEnded(Item { abandoned: true, ..item.clone() })).collect()
}

/// The same, for a response that had begun to arrive, and so is billed.
pub(super) fn abandon_response(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let mut facts = abandon_drafts(state, &[]);
    if state
        .items
        .iter()
        .any(|open| matches!(open.item.body, Body::AgentMessage(_) | Body::Reasoning(_)))
    {
        facts.extend(spending::used_unseen(state, cx));
    }
    facts
}

/// Gives up the request that was under way, and makes it again.
pub(in crate::owner) fn sample_again(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if state.turn.as_ref().is_none_or(|turn| turn.phase() != Some(Phase::Sample)) {
        return Vec::new();
    }
    [abandon_drafts(state, &[]), spending::used_unseen(state, cx), vec![TurnFact::Voided.into()]]
        .concat()
}

pub(super) fn fault(state: &State, turn: &Turn, fault: &Fault, cx: &Context<'_>) -> Vec<Fact> {
    [abandon_response(state, cx), vec![retrying::after(state, turn, fault, cx)]].concat()
}

pub(super) fn rejected(
    state: &State,
    turn: &Turn,
    fault: &Fault,
    suspect: RejectionCause,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let next = prompt_repair::repair(state, turn, fault, suspect, cx);
    [
        abandon_drafts(state, &[]),
        next.unwrap_or_else(|| vec![retrying::after(state, turn, fault, cx)]),
    ]
    .concat()
}

fn is_call(part: &Part) -> bool {
    matches!(part.said, Said::Call(_))
}

/// Why nothing of the response can be used, if that is so.
fn fault_in(response: &Response) -> Option<Fault> {
    let garbled = |words: String| Fault::new(FaultKind::Transient, words).because(Cause::Garbled);
    let says_nothing = response.parts.iter().all(|part| match &part.said {
        Said::Text(text) => text.trim().is_empty(),
        Said::Reasoning(_) => true,
        Said::Call(_) => false,
    });
    match &response.ending {
        Ending::Refused(words) => Some(Fault::new(
            FaultKind::Rejected,
            format!("the provider refused to answer: {words}"),
        )),
        Ending::WindowFull => Some(Fault::new(
            FaultKind::ContextLength,
            "the response ran into the end of the context window",
        )),
        Ending::Unknown(words) => Some(garbled(format!("the response ended abnormally: {words}"))),
        Ending::Normal if says_nothing => Some(garbled("the model's reply was empty".into())),
        Ending::Normal | Ending::OutputLimit
            if response.parts.iter().filter(|part| is_call(part)).count() > MAX_CALLS =>
        {
            Some(garbled(format!("the model made more than {MAX_CALLS} calls at once")))
        }
        Ending::Normal | Ending::OutputLimit => None,
    }
}

pub(super) fn respond(
    state: &State,
    turn: &Turn,
    mut response: Response,
    drafts: &[ItemId],
    cx: &Context<'_>,
) -> Vec<Fact> {
    let used = spending::used_by(state, &response, cx);
    if let Some(fault) = fault_in(&response) {
        let is_refusal = matches!(response.ending, Ending::Refused(_));
        let suspect =
            if is_refusal { RejectionCause::ProjectInstructions } else { RejectionCause::Unknown };
        return [vec![used], rejected(state, turn, &fault, suspect, cx)].concat();
    }
    let had_calls = response.parts.iter().any(is_call);
    // Providers refuse a prompt with blank text, or with reasoning that leads to nothing.
    let mut parts = response.parts.clone();
    parts.retain(|part| match &part.said {
        Said::Text(text) => !text.trim().is_empty(),
        Said::Call(_) => response.ending != Ending::OutputLimit,
        Said::Reasoning(_) => true,
    });
    while parts.pop_if(|part| matches!(part.said, Said::Reasoning(_))).is_some() {}
    let goes_on = response.ending == Ending::OutputLimit && !had_calls && !parts.is_empty();

    let mut reasoning = String::new();
    let mut message = turn.attempts.cut_text.clone();
    for part in response.parts.drain(..) {
        match part.said {
            Said::Reasoning(text) => reasoning += &text,
            Said::Text(text) => message += &text,
            Said::Call(_) => {}
        }
    }
    let mut facts = abandon_drafts(state, drafts);
    facts.extend(response.warnings.drain(..).map(warning));
    let mut show = |body: fn(String) -> Body, text: String, abandoned: bool| {
        let draft = drafts.iter().find(|id| {
            state.open_item(**id).is_some_and(|open| open.item.body == body(String::new()))
        });
        let id = draft.copied().unwrap_or_else(|| cx.fresh());
        if draft.is_none() && text.trim().is_empty() {
            return;
        } else if draft.is_none() {
            facts.push(Fact::ItemStarted(Item::new(id, turn.id, body(String::new()))));
        }
        facts.push(Fact::ItemEnded(Item { abandoned, ..Item::new(id, turn.id, body(text)) }));
    };
    show(Body::Reasoning, reasoning, false);
    // The message that ends it holds the whole text, since clients take the last for the answer.
    show(Body::AgentMessage, message.clone(), goes_on);

    if !parts.is_empty() {
        repair_calls(state, &mut parts, cx);
        let entry = Entry::Assistant { model: state.model().clone(), parts };
        facts.push(PromptFact::Responded { entry: Arc::new(entry) }.into());
    }
    facts.push(used);
    if response.ending == Ending::OutputLimit {
        facts.extend(after_cut(state, turn, goes_on.then_some(message)));
    }
    facts
}

/// `text` is the message so far, if that is where the cut fell.
fn after_cut(state: &State, turn: &Turn, text: Option<String>) -> Vec<Fact> {
    let count = turn.attempts.cuts + 1;
    let (most, advice) =
        if text.is_some() { (MAX_CUT_TEXTS, CONTINUE) } else { (MAX_CUT_CALLS, BE_SHORTER) };
    if count > most {
        let model = state.model();
        let words = format!(
            "the output limit cut {count} responses in a row; raise max_output_tokens under \
            [models.\"{model}\"] in config.toml, or ask for less at once"
        );
        return super::end(state, TurnEnd::Failed(words));
    }
    vec![
        warning("the output limit cut the model's response, so it is asked to go on"),
        note(advice),
        TurnFact::Cut { count, text: text.unwrap_or_default() }.into(),
    ]
}

/// Gives each call an id and a name that every provider takes back.
fn repair_calls(state: &State, parts: &mut [Part], cx: &Context<'_>) {
    let plain = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let mut ids = HashSet::new();
    for part in parts {
        let Said::Call(call) = &mut part.said else { continue };
        let taken = ids.contains(&call.id)
            || state
                .prompt
                .entries
                .iter()
                .flat_map(|entry| entry.calls())
                .any(|earlier| earlier.id == call.id);
        if taken || !(1..=MAX_CALL_ID_BYTES).contains(&call.id.len()) || !call.id.chars().all(plain)
        {
            call.id = format!("call_{:024x}", cx.fresh::<u128>() >> 32);
        }
        call.name = ToolSpec::plain_name(&call.name);
        ids.insert(call.id.clone());
    }
}
