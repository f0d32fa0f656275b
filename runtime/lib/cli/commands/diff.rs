//! `selvedge diff`.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    report,
    undo::{mention_agents, named, note_skipped},
};
use crate::{
    ThreadId,
    cli::ui::{
        flags::OfTurn,
        render::Styles,
        terminal::{note, print, say},
        text::safe,
    },
    client::Client,
    protocol::{method, params::DiffRead},
};

#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    of: OfTurn,
    /// Show the whole thread, with its sub-agents
    #[arg(long, conflicts_with = "turn")]
    all: bool,
    /// Only list the files that the whole thread has changed, with their counts of lines
    #[arg(long, conflicts_with = "turn")]
    stat: bool,
    /// Give what a job's commit would hold as `git apply` takes it, binary files included
    #[arg(long, conflicts_with_all = ["turn", "stat"])]
    binary: bool,
}

async fn list_files(client: &mut Client, thread: ThreadId) -> Result<()> {
    let whole = client.call(method::ThreadReport, &thread.into()).await?;
    note_skipped(&whole.skipped);
    for file in &whole.files {
        say(safe(&report::describe_file(file)))?;
    }
    say(report::sum_of_files(&whole))
}

/// `skipped` says which changes the diff leaves out.
fn show(diff: &[u8], skipped: &[String]) -> Result<()> {
    note_skipped(skipped);
    if diff.is_empty() {
        note(if skipped.is_empty() {
            "No file was changed."
        } else {
            "No other file was changed."
        });
        Ok(())
    } else if io::stdout().is_terminal() {
        say(Styles::stdout().diff("", &String::from_utf8_lossy(diff)))
    } else {
        // Byte for byte, so that `git apply` takes it.
        io::stdout().write_all(diff)?;
        print("")
    }
}

pub async fn run(client: &mut Client, diff: Diff) -> Result<()> {
    let turn = named(client, diff.of).await?;
    let thread = turn.thread_id;
    if diff.stat {
        return list_files(client, thread).await;
    }
    if diff.binary {
        let patch = client.call(method::PatchRead, &thread.into()).await?;
        let files = client.call(method::ThreadReport, &thread.into()).await?.files;
        let ignored = files.iter().filter(|file| file.is_ignored).map(report::describe_file);
        return show(&BASE64_STANDARD.decode(patch.base64)?, &Vec::from_iter(ignored));
    }
    if !diff.all {
        mention_agents(client, thread).await?;
    }
    let found = client.call(method::DiffRead, &DiffRead { turn, all: Some(diff.all) }).await?;
    show(found.diff.as_bytes(), &found.skipped)
}
