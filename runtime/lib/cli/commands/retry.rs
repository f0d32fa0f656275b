//! `selvedge retry`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::ui::{
        conversation::see_through,
        flags::{Named, Spending},
        names,
        terminal::note,
        text::short,
        usage,
        watch::WatchOptions,
    },
    client::{Client, Follower},
    protocol::{
        method,
        params::{Overrides, ThreadSettings},
    },
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    spending: Spending,
    /// Leave it working
    #[arg(short, long)]
    detach: bool,
}

pub async fn run(mut client: Client, Args { named, spending, detach }: Args) -> Result<ExitCode> {
    let began = usage::now_ms();
    let thread_id = names::thread(&mut client, &named.thread).await?;

    let overrides = Overrides {
        model: spending.model(),
        max_cost: spending.max_cost,
        config: client.context.config.clone(),
        ..Overrides::default()
    };
    let (mut follower, _) = Follower::new(client, thread_id, Overrides::default()).await?;
    let options = WatchOptions::default().for_goal_of(&mut follower).await?;
    let turn = follower
        .client
        .call(method::TurnRetry, &ThreadSettings { thread_id, overrides })
        .await?
        .turn;
    if detach {
        note(format_args!("Going on; watch with `selvedge attach {}`", short(thread_id)));
        return Ok(ExitCode::SUCCESS);
    }
    see_through(&mut follower, &turn, began, options).await
}
