//! Shortening the prompt. The stored history is not touched.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Turn, spending};
use crate::{
    owner::{Context, Fact, PromptFact, State, fact::warning, goal},
    text::abridge,
    types::{GoalStatus, *},
};

pub(super) const MAX_IN_A_ROW: u32 = 3;
const FULL_PERCENT: u64 = 85;
const MAX_ENTRY_BYTES: usize = 4000;
const SUMMARY_MARK: &str = "[The conversation was shortened. What happened earlier:]";

pub(super) fn is_due(state: &State, turn: &Turn) -> bool {
    let nearly_full = state.prompt.tokens > state.window() / 100 * FULL_PERCENT;
    turn.options.compaction
        || turn.attempts.overflowed
        || nearly_full && turn.attempts.compactions == 0 && state.prompt.entries.len() > 1
}

/// The tokens to size the new prompt by. After an overflow the configured window cannot be
/// trusted, and each compaction in a row keeps half as much.
fn room(state: &State) -> u64 {
    let in_a_row = state.turn.as_ref().map_or(0, |turn| turn.attempts.compactions);
    state.window().min(state.prompt.tokens.max(state.prompt.weight).max(2000)) >> in_a_row.min(8)
}

/// Where the entries that stay as they are begin. Never between a call and its result.
fn tail_start(state: &State) -> usize {
    let mut weight = 0;
    let mut start = state.prompt.entries.len();
    for (at, entry) in state.prompt.entries.iter().enumerate().skip(1).rev() {
        weight += entry.weight();
        if weight > room(state) / 5 {
            break;
        }
        if !matches!(**entry, Entry::Result { .. }) {
            start = at;
        }
    }
    start
}

fn rewritten(entries: Vec<Arc<Entry>>) -> Fact {
    PromptFact::Rewritten { entries }.into()
}

pub(in crate::owner) fn describe(entry: &Entry) -> String {
    let text = Content::text_of(entry.content());
    let parts = entry.parts().iter().filter_map(|part| match &part.said {
        Said::Text(text) => Some(format!("ASSISTANT: {}\n", abridge(text, MAX_ENTRY_BYTES))),
        Said::Call(call) => {
            Some(format!("CALL {}: {}\n", call.name, abridge(&call.arguments, MAX_ENTRY_BYTES)))
        }
        Said::Reasoning(_) => None,
    });
    match entry {
        Entry::User(_) => format!("USER: {text}\n"),
        Entry::Result { .. } => format!("RESULT: {}\n", abridge(&text, MAX_ENTRY_BYTES)),
        Entry::Assistant { .. } => parts.collect(),
    }
}

/// What is to be summarised, as text that fits the window.
pub(super) fn transcript(state: &State) -> String {
    let whole: String =
        state.prompt.entries[..tail_start(state)].iter().map(|entry| describe(entry)).collect();
    abridge(&whole, room(state) as usize * 2).into()
}

pub(super) fn finish(
    state: &State,
    response: Result<Response, Fault>,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let mut facts: Vec<_> =
        response.iter().map(|response| spending::used_by(state, response, cx)).collect();
    let said = response
        .iter()
        .filter(|response| response.ending == Ending::Normal)
        .flat_map(|response| &response.parts);
    let mut summary: String = said
        .filter_map(
            |part| if let Said::Text(text) = &part.said { Some(text.as_str()) } else { None },
        )
        .collect();
    if summary.trim().is_empty() {
        let cause = response.err().map_or("it was empty".into(), |fault| fault.message);
        facts.push(warning(format!(
            "the model's summary failed ({}), so the prompt was cut without one",
            abridge(&cause, 500)
        )));
        summary = transcript(state);
    }
    let (head, tail) = state.prompt.entries.split_at(tail_start(state));
    let mut prompt = recent_requests(head, room(state) as usize * 4 / 5);
    prompt.push(Arc::new(Entry::user(format!(
        "{SUMMARY_MARK}\n{}",
        abridge(&summary, room(state) as usize / 2)
    ))));
    let unfinished = state.goal().into_iter().filter(|goal| goal.status != GoalStatus::Complete);
    prompt.extend(
        unfinished.map(|goal| {
            Arc::new(Entry::user(format!("{SUMMARY_MARK}\n{}", goal::statement(&goal))))
        }),
    );
    prompt.extend(tail.iter().map(without_reasoning));
    facts.push(rewritten(prompt));
    facts.extend(
        state
            .items
            .iter()
            .filter(|open| open.item.body == Body::Compaction)
            .map(|open| Fact::ItemEnded(open.item.clone())),
    );
    facts
}

/// The user's own latest words are kept, since a summary may get them wrong.
fn recent_requests(entries: &[Arc<Entry>], mut bytes_left: usize) -> Vec<Arc<Entry>> {
    let texts = entries
        .iter()
        .rev()
        .filter(|entry| matches!(***entry, Entry::User(_)))
        .map(|entry| Content::text_of(entry.content()));
    let mut kept = Vec::new();
    for text in texts.filter(|text| !text.starts_with(SUMMARY_MARK)) {
        if text.len() > bytes_left && !kept.is_empty() {
            break;
        }
        kept.push(Arc::new(Entry::user(abridge(&text, bytes_left))));
        bytes_left = bytes_left.saturating_sub(text.len() + 16);
    }
    kept.reverse();
    kept
}

/// Signed reasoning is valid only after the prompt that it was made for, instructions and tools included.
pub(super) fn fit_to(state: &State, system_prompt: &SystemPrompt) -> Option<Fact> {
    if state.prompt.system.as_ref().is_some_and(|earlier| earlier.blob == system_prompt.blob) {
        return None;
    }
    let prompt: Vec<_> = state.prompt.entries.iter().map(without_reasoning).collect();
    (prompt != state.prompt.entries).then_some(rewritten(prompt))
}

pub(super) fn without_reasoning(entry: &Arc<Entry>) -> Arc<Entry> {
    let Entry::Assistant { model, parts } = &**entry else { return entry.clone() };
    let parts = parts.iter().filter(|part| !matches!(part.said, Said::Reasoning(_))).map(unsigned);
    Arc::new(Entry::Assistant { model: model.clone(), parts: parts.collect() })
}

/// A message keeps its labels, such as its phase. Its id, like a call's signature, ties it to the reasoning.
fn unsigned(part: &Part) -> Part {
    let stored = part.verbatim.as_ref().filter(|_| matches!(part.said, Said::Text(_)));
    let fields = stored.and_then(|json| serde_json::from_str::<Map<String, Value>>(json).ok());
    let verbatim = fields.map(|mut fields| {
        fields.shift_remove("id");
        Value::from(fields).to_string()
    });
    Part { said: part.said.clone(), verbatim }
}
