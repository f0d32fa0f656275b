//! `selvedge discard`.

use crate::{client::Client, protocol::method};
use anyhow::Result;

use crate::cli::ui::{names, terminal::note, text::short};

#[derive(clap::Args)]
pub struct Discard {
    /// Names or pieces of ids; . is the latest thread of this folder
    #[arg(required = true)]
    threads: Vec<String>,
    /// Bring back work that was discarded
    #[arg(long)]
    undo: bool,
}

pub async fn run(client: &mut Client, discard: Discard) -> Result<()> {
    for thread in names::threads(client, &discard.threads).await? {
        let id = short(thread);
        if discard.undo {
            client.call(method::ThreadRestore, &thread.into()).await?;
            note(format_args!("The work of {id} is back."));
        } else {
            client.call(method::ThreadDiscard, &thread.into()).await?;
            note(format_args!(
                "Discarded; for a week, `selvedge discard --undo {id}` brings its work back."
            ));
        }
    }
    Ok(())
}
