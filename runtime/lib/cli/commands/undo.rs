//! `selvedge undo`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{
    ThreadId, TurnId,
    cli::ui::{
        flags::OfTurn,
        names,
        prompt::Keyboard,
        terminal::{note, say},
        text::{count, safe, short},
    },
    client::Client,
    protocol::{method, params},
};

const UNCERTAIN: &str = "These changed while a command ran, so someone else may have written them:";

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

#[derive(clap::Args)]
pub struct Undo {
    #[command(flatten)]
    of: OfTurn,
    /// Only say what would be put back
    #[arg(long)]
    dry_run: bool,
    /// Take the latest undo back
    #[arg(long, conflicts_with = "turn")]
    redo: bool,
    /// Do not ask about files that someone else may have written
    #[arg(short, long)]
    yes: bool,
}

fn note_files(heading: &str, files: &[PathBuf]) {
    if !files.is_empty() {
        note(heading);
    }
    for path in files {
        note(format_args!("  {}", safe(&path.to_string_lossy())));
    }
}

/// Returns whether the person has been shown the files whose author is uncertain.
async fn ask_first(client: &mut Client, params: &params::ThreadUndo) -> Result<bool> {
    let Some(keyboard) = Keyboard::open() else { return Ok(false) };
    let preview = params::ThreadUndo { dry_run: Some(true), ..params.clone() };
    let uncertain = client.call(method::ThreadUndo, &preview).await?.uncertain_files;
    if !uncertain.is_empty() {
        note_files(UNCERTAIN, &uncertain);
        note("Put them back too? [y/N]");
        let answer = keyboard.line().await.unwrap_or_default().trim().to_lowercase();
        ensure!(answer == "y" || answer == "yes", "nothing was undone");
    }
    Ok(true)
}

pub async fn run(client: &mut Client, undo: Undo) -> Result<()> {
    let Undo { of, dry_run, redo, yes } = undo;
    let params = params::ThreadUndo {
        turn: named(client, of).await?,
        dry_run: Some(dry_run),
        redo: Some(redo),
    };
    mention_agents(client, params.turn.thread_id).await?;
    let has_asked = !dry_run && !yes && ask_first(client, &params).await?;
    let undone = client.call(method::ThreadUndo, &params).await?;
    let what = match undone.turn_id {
        _ if redo => "the undo".into(),
        turn if turn == TurnId::default() => "the merge".into(),
        turn => format!("turn {}", short(turn)),
    };
    let verb = if dry_run { "Would put back" } else { "Put back" };
    if undone.restores_history {
        note(format_args!("{verb} git's history, branches and stash."));
    }
    if !undone.restored_files.is_empty() {
        note(format_args!("{verb} {} of {what}.", count(undone.restored_files.len(), "file")));
    } else if !undone.restores_history && undone.not_restored_files.is_empty() {
        note(format_args!("Nothing of {what} is left to undo; name an earlier turn with --turn."));
    }
    for path in &undone.restored_files {
        say(safe(&path.to_string_lossy()))?;
    }
    if !has_asked {
        note_files(UNCERTAIN, &undone.uncertain_files);
    }
    if let Some(folder) = undone.copies {
        note(format_args!("The files as they were before the undo are in {}", folder.display()));
    }
    note_skipped(&undone.skipped);
    note_files(
        "These stay as they are, since no copy of them was kept:",
        &undone.not_restored_files,
    );
    ensure!(undone.not_restored_files.is_empty(), "not all of {what} can be undone");
    Ok(())
}
