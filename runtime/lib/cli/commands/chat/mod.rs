//! A conversation in the terminal.

mod built_in;
mod commands;
mod draft;
mod keys;
mod markdown;
mod mentions;
mod pane;
mod piped;
mod session;
mod transcript;

use std::io::{self, IsTerminal};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    ThreadId,
    cli::ui::{
        conversation::{choose, mention_background},
        flags::Choice,
    },
    client::{Client, Follower},
    home::Home,
    protocol::method,
};

/// Leaving does not wait for a daemon that has been stopped.
const FAREWELL: std::time::Duration = std::time::Duration::from_secs(2);

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub async fn run(home: &Home, mut client: Client, choice: Choice) -> Result<()> {
    let is_new = choice.thread.is_none() && !choice.latest;
    let (thread, overrides) = choose(home, &mut client, choice, Default::default()).await?;
    let (mut follower, described) = Follower::new(client, thread, overrides).await?;
    let ended = match has_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
        true => {
            let mut hang_up = signal(SignalKind::hangup())?;
            tokio::select! {
                ended = session::run(home, &mut follower, described) => ended,
                _ = hang_up.recv() => Ok(()),
            }
        }
        false => piped::run(&mut follower).await,
    };
    let left = tokio::time::timeout(FAREWELL, leave(&mut follower, thread, is_new)).await;
    ended.and(left.unwrap_or(Ok(())))
}

async fn leave(follower: &mut Follower, first: ThreadId, is_new: bool) -> Result<()> {
    let Ok(thread) = follower.client.thread(first).await else { return Ok(()) };
    let is_blank = is_new && thread.last_turn_status.is_none() && !thread.activity.is_under_way();
    if follower.thread != first || !is_blank {
        mention_background(follower).await?;
    }
    // Otherwise `--continue` would find it in place of the last real conversation.
    if is_blank {
        follower.client.call(method::ThreadDelete, &first.into()).await?;
    }
    Ok(())
}
