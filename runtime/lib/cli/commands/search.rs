//! `selvedge search`.

use crate::{
    client::Client,
    protocol::{method, params::ThreadSearch},
};
use anyhow::Result;

use crate::cli::ui::{
    render::Styles,
    terminal::{note, say},
    text::{ago, brief, short},
};

#[derive(clap::Args)]
pub struct Args {
    /// All of these must occur in one turn; a word's beginning is enough
    #[arg(required = true)]
    words: Vec<String>,
    /// Search archived threads instead
    #[arg(long)]
    archived: bool,
}

pub async fn run(client: &mut Client, Args { words, archived }: Args) -> Result<()> {
    let params = ThreadSearch {
        search_term: words.join(" "),
        archived: Some(archived),
        ..Default::default()
    };
    let styles = Styles::stdout();
    let hits = client.list(method::ThreadSearch, params, 50).await?;
    if hits.is_empty() {
        note(if archived {
            "Nothing found."
        } else {
            "Nothing found. Archived threads are searched with --archived."
        });
    }
    for hit in hits {
        say(format_args!(
            "{}  {}  {}\n  {}",
            short(hit.thread.id),
            styles.on(brief(hit.thread.title(), 60)).bold(),
            styles.on(ago(hit.thread.updated_at)).dim(),
            brief(&hit.snippet, 200)
        ))?;
    }
    Ok(())
}
