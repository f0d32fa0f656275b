//! `selvedge forward`.

use crate::{
    client::{Client, Event, Follower},
    protocol::{
        method,
        params::{Forward, Overrides},
    },
};
use anyhow::Result;

use crate::cli::ui::{
    names,
    terminal::{note, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// A name or a piece of an id; . is the latest thread of this folder
    thread: String,
    port: u16,
    /// By default the same; 0 takes any free one
    #[arg(long, value_name = "PORT")]
    local_port: Option<u16>,
}

pub async fn run(mut client: Client, Args { thread, port, local_port }: Args) -> Result<()> {
    let thread_id = names::thread(&mut client, &thread).await?;
    let (mut follower, _) = Follower::new(client, thread_id, Overrides::default()).await?;
    let mut params = Forward { thread_id, port, local_port };
    let opened = follower.client.call(method::ThreadForward, &params).await?;
    say(format_args!("http://localhost:{}", opened.local_port))?;
    if !opened.is_listening {
        note(format_args!("No command of the thread listens on port {port} yet."));
    }
    note("Ctrl-C closes it.");
    params.local_port = Some(opened.local_port);
    loop {
        if let Event::Reconnected = follower.next().await? {
            follower.client.call(method::ThreadForward, &params).await?;
        }
    }
}
