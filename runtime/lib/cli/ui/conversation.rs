//! Finding a thread, starting its turn, and seeing that through.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    exit::{BUDGET_SPENT, INTERRUPTED},
    flags::Choice,
    render::Styles,
    terminal::note,
    text::{count, safe, short},
    usage,
    watch::{Watch, WatchOptions},
};
use crate::{
    ThreadId,
    cli::connect,
    client::{Client, Follower},
    history::ActivityState,
    home::Home,
    protocol::{
        Turn, method,
        params::{Overrides, Request, ThreadName, ThreadStart, TurnStart},
    },
};

/// Finds the thread, or makes it as `new` says. Also returns the overrides that it has yet to be given.
pub async fn choose(
    home: &Home,
    client: &mut Client,
    choice: Choice,
    new: ThreadStart,
) -> Result<(ThreadId, Overrides)> {
    let mut overrides = choice.overrides(client)?;
    let thread_id = match choice.existing(client).await? {
        Some(id) => id,
        None => {
            connect::start_thread(
                home,
                client,
                ThreadStart { overrides: std::mem::take(&mut overrides), ..new },
            )
            .await?
        }
    };
    if let Some(name) = choice.name {
        client.call(method::NameSet, &ThreadName { thread_id, name }).await?;
    }
    if let Some(error) = &client.config_error {
        note(format_args!("warning: the last good configuration is in force: {}", safe(error)));
    }
    Ok((thread_id, overrides))
}

pub async fn submit(client: &mut Client, thread_id: ThreadId, request: Request) -> Result<Turn> {
    Ok(client.call(method::TurnStart, &TurnStart { thread_id, request }).await?.turn)
}

/// Says what goes on after a turn.
pub async fn mention_background(follower: &mut Follower) -> Result<()> {
    let client = &mut follower.client;
    let id = short(follower.thread);
    let agents = client.descendants(follower.thread).await?;
    let terminals = client.call(method::TerminalsList, &follower.thread.into()).await?.data;
    let asks =
        |agent: &&crate::protocol::Thread| agent.activity.state == ActivityState::NeedsPerson;
    let (waiting, working): (Vec<_>, Vec<_>) =
        agents.iter().filter(|agent| agent.activity.is_under_way()).partition(asks);
    let mentions = [
        (waiting.len(), "sub-agent", "waiting for you; see `selvedge approvals`".into()),
        (working.len(), "sub-agent", format!("still working; see `selvedge agents {id}`")),
        (
            terminals.len(),
            "command",
            format!("still running; stop with `selvedge interrupt --tree {id}`"),
        ),
    ];
    for (number, noun, words) in mentions.into_iter().filter(|mention| mention.0 > 0) {
        note(Styles::stderr().on(format!("{} {words}", count(number, noun))).dim());
    }
    Ok(())
}

pub async fn see_through(
    follower: &mut Follower,
    turn: &Turn,
    began_ms: u64,
    options: WatchOptions,
) -> Result<ExitCode> {
    let (status, began_ms) = match follower.turn(Some(turn.id)).await? {
        Some(earlier) => (
            Watch::new(follower, options).join(earlier).await?,
            turn.started_at.map_or(began_ms, |at| at * 1000),
        ),
        None => (Watch::new(follower, options).follow(turn.id).await?, began_ms),
    };
    // After Ctrl-C the daemon may not be answering.
    if status != INTERRUPTED.into() {
        mention_background(follower).await?;
        usage::sum_up(&mut follower.client, follower.thread, began_ms).await?;
    }
    if status == BUDGET_SPENT.into() && !options.whole_job {
        let report = follower.client.call(method::ThreadReport, &follower.thread.into()).await?;
        note(format_args!("Go on with `{}`.", report.next.join(" && ")));
    }
    Ok(status)
}
