//! `selvedge deny`.

use anyhow::Result;

use crate::{
    Answer,
    cli::ui::{asks::settle, flags::Waiting},
    client::Client,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Waiting,
    /// Also end the turn
    #[arg(long)]
    cancel: bool,
    /// Tell the model why, or what to do instead
    #[arg(long, conflicts_with = "cancel")]
    reason: Option<String>,
}

pub async fn run(client: &mut Client, args: Args) -> Result<()> {
    let answer = match args.reason {
        Some(reason) => Answer::DeclineBecause(reason),
        None if args.cancel => Answer::Cancel,
        None => Answer::Decline,
    };
    settle(client, args.which, |_| Ok(answer)).await
}
