//! Changing a prompt that the provider refuses, so that no thread is spoiled for good.
//!
//! Providers do not agree on their words, so the cause is sought in what has changed since the last
//! request that was accepted. The repair that loses least comes first.

use std::sync::Arc;

use super::{Turn, TurnFact, compaction, retrying};
use crate::{
    owner::{Context, Fact, PromptFact, RejectionCause, State, fact::warning},
    types::*,
};

/// No model's window is smaller.
const MIN_OVERFLOW_TOKENS: u64 = 4000;
const NO_PICTURES: &str = "[The pictures could not be shown to you.]";
const WITHHELD: &str = "[The provider refused what stood here, so it was left out.]";

type Prompt = Vec<Arc<Entry>>;

/// The tools that the provider has never been seen to accept.
pub(super) fn untried_tools(state: &State) -> Vec<String> {
    let prompt = &state.prompt;
    let system = prompt.system.iter().filter(|system| Some(system.blob) != prompt.accepted_system);
    let external =
        system.flat_map(|system| &system.tools).filter(|tool| tool.source != ToolSource::BuiltIn);
    external
        .map(|tool| tool.name.clone())
        .filter(|name| !prompt.refused_tools.contains(name))
        .collect()
}

/// Whether anything could be repaired, if the conversation turned out to be at fault.
pub(super) fn has_suspects(state: &State) -> bool {
    let is_doubtful = |entry: &Arc<Entry>| {
        images(entry.content()).next().is_some()
            || entry.parts().iter().any(|part| matches!(part.said, Said::Reasoning(_)))
    };
    state.prompt.rejections > 0
        || is_longest_yet(state)
        || state.prompt.entries.iter().any(is_doubtful)
}

fn is_longest_yet(state: &State) -> bool {
    state.prompt.weight > state.prompt.accepted_weight.max(MIN_OVERFLOW_TOKENS)
}

/// The facts that repair the prompt and ask again, if there is anything left to try.
pub(super) fn repair(
    state: &State,
    turn: &Turn,
    fault: &Fault,
    suspect: RejectionCause,
    cx: &Context<'_>,
) -> Option<Vec<Fact>> {
    let mut retry = retrying::at_once(fault, cx);
    let mut facts = match suspect {
        RejectionCause::Unknown => return None,
        RejectionCause::Tools(names) => {
            let words = format!(
                "the provider refuses the schema of {}, so it is left out",
                names.join(", ")
            );
            vec![warning(words), PromptFact::ToolsRefused { names }.into()]
        }
        RejectionCause::ProjectInstructions => {
            rewrite(state, "what it refused before", without_refused(state))?
        }
        RejectionCause::Conversation => {
            let may_compact = turn.attempts.compactions < compaction::MAX_IN_A_ROW;
            let was_refused_before = state.prompt.rejections > 0;
            if let Some(facts) = rewrite(state, "the new pictures", without_new_pictures(state)) {
                facts
            } else if may_compact && is_longest_yet(state) {
                retry.kind = FaultKind::ContextLength;
                Vec::new()
            } else if let Some(facts) =
                rewrite(state, "earlier pictures and reasoning", plain(state))
                    .or_else(|| rewrite(state, "what it refused before", without_refused(state)))
            {
                facts
            } else if was_refused_before
                && turn.attempts.compactions == 0
                && state.prompt.entries.len() > 2
            {
                retry.kind = FaultKind::ContextLength;
                Vec::new()
            } else {
                return None;
            }
        }
    };
    facts.push(TurnFact::Faulted { retry: retry.into() }.into());
    Some(facts)
}

fn rewrite(state: &State, left_out: &str, entries: Prompt) -> Option<Vec<Fact>> {
    let words = format!("the provider refused the prompt, so it is sent again without {left_out}");
    (entries != state.prompt.entries)
        .then(|| vec![warning(words), PromptFact::Repaired { entries }.into()])
}

/// The prompt, with `change` made to each entry. It is told whether the model has yet to answer that one.
fn changed(state: &State, change: impl Fn(&Arc<Entry>, bool) -> Arc<Entry>) -> Prompt {
    let entries = &state.prompt.entries;
    let answered =
        entries.iter().rposition(|entry| !entry.parts().is_empty()).map_or(0, |at| at + 1);
    let is_own_message = |at: usize| {
        at >= state.turn.as_ref().map_or(0, |turn| turn.first_entry)
            && matches!(*entries[at], Entry::User(_))
    };
    // The user is told that this turn's own message is refused, and does not have it altered.
    let each = |(at, entry): (usize, &Arc<Entry>)| {
        if at >= answered && is_own_message(at) {
            entry.clone()
        } else {
            change(entry, at >= answered)
        }
    };
    entries.iter().enumerate().map(each).collect()
}

fn without_new_pictures(state: &State) -> Prompt {
    changed(state, |entry, is_new| if is_new { without_pictures(entry) } else { entry.clone() })
}

fn plain(state: &State) -> Prompt {
    changed(state, |entry, _| compaction::without_reasoning(&without_pictures(entry)))
}

fn without_refused(state: &State) -> Prompt {
    let was_refused_before = state.prompt.rejections > 0;
    changed(state, |entry, is_new| {
        if is_new && was_refused_before { saying(entry, WITHHELD.into()) } else { entry.clone() }
    })
}

fn without_pictures(entry: &Arc<Entry>) -> Arc<Entry> {
    if images(entry.content()).next().is_none() {
        return entry.clone();
    }
    saying(entry, format!("{}\n{NO_PICTURES}", Content::text_of(entry.content())))
}

fn saying(entry: &Entry, text: String) -> Arc<Entry> {
    let content = vec![Content::Text(text)];
    Arc::new(match entry {
        Entry::Result { call, failed, .. } => {
            Entry::Result { call: call.clone(), content, failed: *failed }
        }
        Entry::User(_) | Entry::Assistant { .. } => Entry::User(content),
    })
}
