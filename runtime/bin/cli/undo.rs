//! `undo`.

use anyhow::Result;
use selvedge::{
    ThreadId, TurnId,
    client::Client,
    protocol::{method, params},
};

use super::{
    args::OfTurn,
    names, note, say,
    text::{count, safe, short},
};

pub async fn named(client: &mut Client, of: OfTurn) -> Result<params::OfTurn> {
    let thread_id = names::thread(client, &of.named.thread).await?;
    let turn_id = match of.turn {
        Some(typed) => Some(names::turn(client, thread_id, &typed).await?),
        None => None,
    };
    Ok(params::OfTurn { thread_id, turn_id })
}

pub async fn mention_agents(client: &mut Client, thread_id: ThreadId) -> Result<()> {
    if !client.descendants(thread_id).await?.is_empty() {
        note(format_args!(
            "Sub-agents have diffs of their own; `selvedge agents {}` names them, and `selvedge diff --all` shows all.",
            short(thread_id)
        ));
    }
    Ok(())
}

pub fn note_skipped(skipped: &[String]) {
    for words in skipped {
        note(format_args!("not covered: {}", safe(words)));
    }
}

pub async fn undo(client: &mut Client, of: OfTurn, dry_run: bool) -> Result<()> {
    let params = params::ThreadUndo { turn: named(client, of).await?, dry_run: Some(dry_run) };
    mention_agents(client, params.turn.thread_id).await?;
    let undone = client.call(method::ThreadUndo, &params).await?;
    note_skipped(&undone.skipped);
    let turn = if undone.turn_id == TurnId::default() {
        "the merge".into()
    } else {
        format!("turn {}", short(undone.turn_id))
    };
    if undone.restored_files.is_empty() {
        note(format_args!("Nothing of {turn} is left to undo; name an earlier turn with --turn."));
        return Ok(());
    }
    let verb = if dry_run { "Would put back" } else { "Put back" };
    note(format_args!("{verb} {} of {turn}.", count(undone.restored_files.len(), "file")));
    for path in &undone.restored_files {
        say(safe(&path.to_string_lossy()))?;
    }
    if !undone.uncertain_files.is_empty() {
        note("These changed while a command ran, so someone else may have written them:");
        for path in &undone.uncertain_files {
            note(format_args!("  {}", safe(&path.to_string_lossy())));
        }
    }
    match undone.copies {
        Some(folder) => {
            note(format_args!("The files as they were before the undo are in {}", folder.display()))
        }
        None if dry_run => note("A copy of each file that is replaced would be kept."),
        None => {}
    }
    Ok(())
}
