//! A conversation in the terminal.

mod commands;
mod draft;
mod keys;
mod markdown;
mod pane;
mod piped;
mod session;
mod transcript;

use std::io::{self, IsTerminal};

use anyhow::Result;
use selvedge::{
    client::{Client, Follower},
    protocol::method,
};

use super::{
    args::Choice,
    converse::{choose, mention_background},
};
use crate::home::Home;

/// Leaving does not wait for a daemon that has been stopped.
const FAREWELL: std::time::Duration = std::time::Duration::from_secs(2);

pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

pub async fn chat(home: &Home, mut client: Client, choice: Choice) -> Result<()> {
    let is_new = choice.thread.is_none() && !choice.latest;
    let (thread, overrides) = choose(home, &mut client, choice, Default::default()).await?;
    let (mut follower, described) = Follower::new(client, thread, overrides).await?;
    let ended = match has_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
        true => session::run(home, &mut follower, described).await,
        false => piped::run(&mut follower).await,
    };
    // Otherwise `--continue` would find it in place of the last real conversation.
    let Ok(Ok(first)) = tokio::time::timeout(FAREWELL, follower.client.thread(thread)).await else {
        return ended;
    };
    let is_blank = is_new && first.last_turn_status.is_none() && !first.activity.is_under_way();
    if follower.thread != thread || !is_blank {
        mention_background(&mut follower).await?;
    }
    if is_blank {
        follower.client.call(method::ThreadDelete, &thread.into()).await?;
    }
    ended
}
