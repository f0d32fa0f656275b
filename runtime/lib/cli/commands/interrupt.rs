//! `selvedge interrupt`.

use crate::{
    client::Client,
    protocol::{method, params::TurnInterrupt},
};
use anyhow::Result;

use crate::cli::ui::{flags::Named, names, terminal::note, text::short};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    /// Also stop all its sub-agents and background terminals
    #[arg(long)]
    tree: bool,
}

pub async fn run(client: &mut Client, Args { named, tree }: Args) -> Result<()> {
    let id = names::thread(client, &named.thread).await?;
    if tree {
        client.call(method::ThreadStop, &id.into()).await?;
    } else {
        client.call(method::TurnInterrupt, &TurnInterrupt { thread_id: id, turn_id: None }).await?;
    }
    note(format_args!(
        "Interrupted {}{}.",
        short(id),
        if tree { " and all its agents" } else { "" }
    ));
    Ok(())
}
