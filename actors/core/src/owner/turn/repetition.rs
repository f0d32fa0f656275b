//! Noticing a model that makes the same failing call again and again.

use std::sync::Arc;

use super::Turn;
use crate::{
    owner::{Fact, State, fact::note},
    types::*,
};

const TOLD_AFTER: usize = 3;
const STOPPED_AFTER: usize = 6;
const NOTE: &str = "[You have made the same call three times, and it has failed in the same way. \
    Do something else, or say why you cannot go on. If you keep repeating it, you will be stopped.]";

/// The last response with its results, if all of those failed, and the entries before it.
fn split_failed_round(entries: &[Arc<Entry>]) -> Option<(impl PartialEq, &[Arc<Entry>])> {
    let end = entries
        .iter()
        .rposition(|entry| !matches!(entry.content(), [Content::Text(text)] if text == NOTE))?;
    let start = entries[..=end]
        .iter()
        .rposition(|entry| !matches!(**entry, Entry::Result { failed: true, .. }))?;
    let calls: Vec<_> = entries[start].calls().map(|call| (&call.name, &call.arguments)).collect();
    let results: Vec<_> = entries[start + 1..=end].iter().map(|entry| entry.content()).collect();
    (!calls.is_empty()).then_some(((calls, results), &entries[..start]))
}

fn repeats(entries: &[Arc<Entry>]) -> usize {
    let Some((last, mut earlier)) = split_failed_round(entries) else { return 0 };
    let mut count = 1;
    while let Some((_, rest)) = split_failed_round(earlier).filter(|(round, _)| *round == last) {
        earlier = rest;
        count += 1;
    }
    count
}

pub(super) fn check(state: &State, turn: &Turn) -> Option<Vec<Fact>> {
    let prompt = &state.prompt;
    let own = prompt.entries.get(turn.first_entry..)?;
    let has_news = prompt.notes.is_empty() && matches!(**own.last()?, Entry::Result { .. });
    match repeats(own) {
        TOLD_AFTER if has_news => Some(vec![note(NOTE)]),
        STOPPED_AFTER.. => {
            let words =
                format!("the model made the same failing call {STOPPED_AFTER} times in a row");
            Some(super::end(state, TurnEnd::Failed(words)))
        }
        _ => None,
    }
}
