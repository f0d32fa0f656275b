//! `selvedge attach`.

use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::{
    cli::ui::{
        conversation::mention_background,
        flags::{Format, Named},
        names,
        watch::{Watch, WatchOptions},
    },
    client::{Client, Follower},
    protocol::{Status, params::Overrides},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    format: Format,
}

pub async fn run(mut client: Client, Args { named, format }: Args) -> Result<ExitCode> {
    let id = names::thread(&mut client, &named.thread).await?;
    let (mut follower, thread) = Follower::new(client, id, Overrides::default()).await?;
    if let Status::SystemError { message } = thread.status {
        bail!(message);
    }
    let turn = follower
        .turn(None)
        .await?
        .context("the thread has had no turn yet; start one with `selvedge send`")?;
    let options =
        WatchOptions { format, ..WatchOptions::default() }.for_goal_of(&mut follower).await?;
    let status = Watch::new(&mut follower, options).join(turn).await?;
    mention_background(&mut follower).await.map(|()| status)
}
