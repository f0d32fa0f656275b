use std::cmp::Reverse;

use selvedge_core::{
    Result,
    owner::{CallResult, Intent},
    text::start_of,
    tools::SearchTools,
    types::{Outcome, ToolSpec},
};
use serde_json::json;

use crate::services::operation::RunningOperation;

const MAX_FOUND: usize = 8;
const MAX_DESCRIPTION_BYTES: usize = 4000;

/// A word in the name counts for more than one in the description.
fn score(tool: &ToolSpec, query: &str) -> usize {
    let name = tool.name.to_lowercase();
    let description = tool.description.to_lowercase();
    let words =
        query.split(|character: char| !character.is_alphanumeric()).filter(|word| word.len() > 1);
    let of_word =
        |word| 3 * usize::from(name.contains(word)) + usize::from(description.contains(word));
    words.map(of_word).sum::<usize>() + 100 * usize::from(name.ends_with(query))
}

pub(super) fn run(
    running: &RunningOperation,
    intent: &Intent,
    search: &SearchTools,
) -> Result<CallResult> {
    let preamble = match intent.means {
        selvedge_core::owner::Means::Tools { system_prompt } => {
            Some(running.services.store.preamble(system_prompt))
        }
        _ => None,
    };
    let mut tools =
        preamble.transpose()?.map(|preamble| preamble.searched.clone()).unwrap_or_default();
    let query = search.query.trim().to_lowercase();
    tools.retain(|tool| score(tool, &query) > 0);
    tools.sort_by_cached_key(|tool| Reverse(score(tool, &query)));
    let describe = |tool: &ToolSpec| {
        let description = start_of(&tool.description, MAX_DESCRIPTION_BYTES);
        format!(
            "\n{}",
            json!({ "name": tool.name, "description": description, "schema": tool.parameters })
        )
    };
    let best: String = tools.iter().take(MAX_FOUND).map(describe).collect();
    let words = format!("{} match. Call one through call_found_tool.{best}", tools.len());
    Ok(CallResult::saying(Outcome::Succeeded, words))
}
