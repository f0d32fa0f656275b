//! `selvedge send`.

use anyhow::Result;

use crate::{
    cli::ui::{conversation::submit, message::Message, names, terminal::note, text::short},
    client::Client,
    protocol::{method, params::QueueAdd},
};

#[derive(clap::Args)]
pub struct Args {
    /// A name or a piece of an id; . is the latest thread of this folder
    thread: String,
    #[command(flatten)]
    message: Message,
    /// Let the running turn end first
    #[arg(long)]
    queue: bool,
}

pub async fn run(client: &mut Client, Args { thread, message, queue }: Args) -> Result<()> {
    let mut request = message.request()?;
    request.overrides.config = client.context.config.clone();
    let thread_id = names::thread(client, &thread).await?;
    if queue {
        client.call(method::QueueAdd, &QueueAdd { thread_id, request }).await?;
    } else {
        submit(client, thread_id, request).await?;
    }
    note(format_args!("Sent; watch with `selvedge attach {}`", short(thread_id)));
    Ok(())
}
