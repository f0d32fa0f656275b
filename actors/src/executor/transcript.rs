//! A thread's conversation as a file of JSON Lines, in the form that hooks for Claude Code read.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use selvedge_core::{
    owner::{CallFact, Fact, PromptFact},
    types::{Body, Content, Entry, Item, Said},
};
use serde_json::{Value, json};

use crate::services::operation::RunningOperation;

/// Adds what has been logged since the last time, and returns the file's path.
pub(super) fn bring_up_to_date(running: &RunningOperation) -> io::Result<PathBuf> {
    let folder = running.services.home.temporary_of(running.thread);
    fs::create_dir_all(&folder)?;
    let path = folder.join("transcript.jsonl");
    let mut file = File::options().create(true).append(true).open(&path)?;
    file.lock()?;

    let mark = path.with_extension("position");
    let mut position =
        fs::read_to_string(&mark).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    if position == 0 {
        file.set_len(0)?;
    }
    for (seq, record) in running.services.store.records(running.thread, position).flatten() {
        position = seq;
        if let Some((role, content)) = message_in(&record.fact) {
            let line = json!({ "type": role, "sessionId": running.thread, "message": { "role": role, "content": content } });
            file.write_all(format!("{line}\n").as_bytes())?;
        }
    }
    fs::write(mark, position.to_string())?;
    file.unlock().map(|()| path)
}

fn message_in(fact: &Fact) -> Option<(&'static str, Value)> {
    let entry = match fact {
        Fact::ItemEnded(Item { body: Body::UserMessage { content, .. }, .. }) => {
            return Some(("user", Content::text_of(content).into()));
        }
        Fact::Prompt(PromptFact::Responded { entry })
        | Fact::Call(_, CallFact::Returned { entry }) => &**entry,
        _ => return None,
    };
    if let Entry::Result { call, content, failed, .. } = entry {
        let result = json!({ "type": "tool_result", "tool_use_id": call, "content": Content::text_of(content), "is_error": failed });
        return Some(("user", json!([result])));
    }
    let blocks = entry.parts().iter().filter_map(|part| match &part.said {
        Said::Text(text) => Some(json!({ "type": "text", "text": text })),
        Said::Call(call) => {
            let input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            Some(json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input }))
        }
        _ => None,
    });
    Some(("assistant", blocks.collect()))
}
