//! `selvedge thread`.

use anyhow::{Result, ensure};
use clap::Subcommand;

use crate::{
    ThreadId,
    cli::ui::{names, prompt::Keyboard, terminal::note, text::short},
    client::Client,
    protocol::{method, params::ThreadName},
};

#[derive(Subcommand)]
pub enum ThreadCommand {
    /// Give it a name
    Name { thread: String, name: String },
    /// Move it out of the usual list
    Archive { thread: String },
    /// Move it back
    Unarchive { thread: String },
    /// Remove it and its sub-agents for good
    Delete {
        thread: String,
        /// Do not ask before stopping its work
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
                confirm_stopping(client, thread_id, &keyboard).await?;
            }
            client.call(method::ThreadDelete, &thread_id.into()).await?;
            "Deleted"
        }
    };
    note(format_args!("{done} {thread_id}."));
    Ok(())
}

async fn confirm_stopping(client: &mut Client, id: ThreadId, keyboard: &Keyboard) -> Result<()> {
    let mut tree = client.descendants(id).await?;
    // One that cannot be read has no work to lose, and must stay deletable.
    tree.extend(client.thread(id).await);
    let terminals = client
        .call(method::TerminalsList, &id.into())
        .await
        .map_or(0, |terminals| terminals.data.len());
    if terminals == 0 && !tree.iter().any(|thread| thread.activity.is_under_way()) {
        return Ok(());
    }
    keyboard.discard();
    note(format_args!(
        "Thread {} is still at work. Stop that work, and delete it for good? [y/N]",
        short(id)
    ));
    let answer = keyboard.line().await.unwrap_or_default().to_lowercase();
    ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was deleted");
    Ok(())
}
