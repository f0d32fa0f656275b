//! Skills that the user names, as `$name` anywhere, `/name` at the start, or a client's link.

use super::Turn;
use crate::{
    owner::{Context, Fact, State, call},
    tools::ReadSkill,
    types::{CallOrigin, Content, Entry},
};

fn names(text: &str, skill: &str) -> bool {
    let ends_word = |rest: &str| {
        !rest
            .starts_with(|character: char| character.is_alphanumeric() || "-_/".contains(character))
    };
    text.trim_start().strip_prefix(&format!("/{skill}")).is_some_and(ends_word)
        || text.split(&format!("${skill}")).skip(1).any(ends_word)
        || text.contains(&format!("[{skill}]("))
}

/// Reads one that is named in a message which the model has yet to answer.
pub(super) fn read_named(state: &State, turn: &Turn, cx: &Context<'_>) -> Option<Vec<Fact>> {
    let prompt = &state.prompt;
    let own = prompt.entries.get(turn.first_entry..)?.iter().rev();
    let messages = own.take_while(|entry| matches!(***entry, Entry::User(_)));
    let pieces = messages.flat_map(|entry| entry.content());
    let texts =
        pieces.filter_map(|piece| if let Content::Text(text) = piece { Some(text) } else { None });
    let wanted = |name: &String, path: &std::path::PathBuf| {
        let text = texts.clone().find(|text| names(text, name))?;
        let arguments = text.trim_start().strip_prefix(&format!("/{name}")).unwrap_or_default();
        Some(ReadSkill { path: path.clone(), arguments: arguments.trim().into() })
    };
    let mut named =
        prompt.system.as_ref()?.skills.iter().filter_map(|(name, path)| wanted(name, path));
    let skill = named.find(|skill| !prompt.instruction_files.contains(&skill.key()))?;
    Some(vec![call::open(cx.fresh(), CallOrigin::User, skill.into())])
}
