//! `selvedge thread`.

use anyhow::{Result, ensure};
use clap::Subcommand;

use crate::{
    ThreadId,
    cli::ui::{names, prompt::Keyboard, terminal::note, text::short},
    client::Client,
    job::Standing,
    protocol::{Thread, method, params::ThreadName},
};

#[derive(Subcommand)]
pub enum ThreadCommand {
    /// Give it a name
    Name {
        /// A name, or a piece of an id
        thread: String,
        /// What to call it from now on
        name: String,
    },
    /// Move it out of the usual list
    Archive {
        /// A name, or a piece of an id
        thread: String,
    },
    /// Move it back
    Unarchive {
        /// A name, or a piece of an id
        thread: String,
    },
    /// Remove it and its sub-agents for good, with any work that is not merged
    Delete {
        /// A name, or a piece of an id
        thread: String,
        /// Do not ask first if it is at work, or has work that is not merged
        #[arg(short, long)]
        yes: bool,
    },
}

pub async fn run(client: &mut Client, command: ThreadCommand) -> Result<()> {
    use ThreadCommand::*;
    let (Name { thread, .. } | Archive { thread } | Unarchive { thread } | Delete { thread, .. }) =
        &command;
    let thread_id = names::thread(client, thread).await?;
    let done = match command {
        Name { name, .. } => {
            client.call(method::NameSet, &ThreadName { thread_id, name }).await?;
            "Named"
        }
        Archive { .. } => {
            client.call(method::ThreadArchive, &thread_id.into()).await?;
            "Archived"
        }
        Unarchive { .. } => {
            client.call(method::ThreadUnarchive, &thread_id.into()).await?;
            "Unarchived"
        }
        Delete { yes, .. } => {
            if !yes && let Some(keyboard) = Keyboard::open() {
                confirm_loss(client, thread_id, &keyboard).await?;
            }
            client.call(method::ThreadDelete, &thread_id.into()).await?;
            "Deleted"
        }
    };
    note(format_args!("{done} {thread_id}."));
    Ok(())
}

async fn confirm_loss(client: &mut Client, id: ThreadId, keyboard: &Keyboard) -> Result<()> {
    let mut tree = client.descendants(id).await?;
    // One that cannot be read has no work to lose, and must stay deletable.
    tree.extend(client.thread(id).await);
    let terminals = client
        .call(method::TerminalsList, &id.into())
        .await
        .map_or(0, |terminals| terminals.data.len());
    let question = if terminals > 0 || tree.iter().any(|thread| thread.activity.is_under_way()) {
        "is still at work. Stop that work, and delete it for good?"
    } else if tree.iter().any(has_unmerged_work) {
        "has not been merged. Delete it for good, with its work?"
    } else {
        return Ok(());
    };
    keyboard.discard();
    note(format_args!("Thread {} {question} [y/N]", short(id)));
    let answer = keyboard.line().await.unwrap_or_default().to_lowercase();
    ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was deleted");
    Ok(())
}

fn has_unmerged_work(thread: &Thread) -> bool {
    use Standing::{Discarded, Merged, NotStarted, Unchanged};
    let has_none = matches!(thread.job.standing, NotStarted | Unchanged | Merged | Discarded);
    thread.worktree_of.is_some() && !has_none
}
