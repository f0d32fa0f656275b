//! `selvedge ls`.

use std::io::{self, IsTerminal, Write};

use crate::{
    client::Client,
    protocol::{
        Thread, method,
        params::{Nothing, ThreadList},
    },
};
use anyhow::Result;
use crossterm::{
    cursor::MoveTo,
    execute, queue,
    terminal::{Clear, ClearType},
};

use crate::cli::ui::{
    flags::Format,
    render::Styles,
    terminal::{note, say, say_json},
    text::{ago, brief, safe, short},
};

#[derive(clap::Args)]
pub struct Ls {
    /// List archived threads instead
    #[arg(long)]
    archived: bool,
    /// How many
    #[arg(short = 'n', long, default_value_t = 30)]
    limit: usize,
    /// Only those of this project
    #[arg(long)]
    here: bool,
    /// Go on, and list them again whenever one changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

impl Ls {
    async fn threads(&self, client: &mut Client) -> Result<Vec<Thread>> {
        let top = || std::env::current_dir().map(|cwd| crate::config::top_of(&cwd).into());
        let params = ThreadList {
            sort_key: Some("updated_at".into()),
            archived: Some(self.archived),
            under: self.here.then(top).transpose()?,
            ..ThreadList::default()
        };
        client.list(method::ThreadList, params, self.limit).await
    }
}

/// The cost is that of its whole tree.
pub async fn row(client: &mut Client, thread: &Thread) -> String {
    let styles = Styles::stdout();
    let cost = crate::cli::ui::usage::of_tree(client, thread).await;
    format!(
        "{}  {:12}  {:11}  {:>7}  {}  {}{}",
        short(thread.id),
        styles.standing(thread),
        ago(thread.updated_at),
        cost.map_or("-".into(), |cost| cost.to_string()),
        brief(thread.title(), 60),
        styles
            .on(safe(&thread.worktree_of.as_ref().unwrap_or(&thread.cwd).to_string_lossy()))
            .dim(),
        styles.detail(&thread.activity, 80),
    )
}

pub async fn run(client: &mut Client, ls: Ls) -> Result<()> {
    if ls.watch {
        return watch(client, &ls).await;
    }
    let threads = ls.threads(client).await?;
    if threads.is_empty() {
        note(if ls.archived {
            "No thread is archived."
        } else {
            "No threads yet; start one with `selvedge run \"a task\"`."
        });
    }
    for thread in &threads {
        if ls.format.json { say_json(thread)? } else { say(row(client, thread).await)? }
    }
    Ok(())
}

/// A terminal is drawn afresh. Anything else gets the lines that are new.
async fn watch(client: &mut Client, ls: &Ls) -> Result<()> {
    let is_drawn = io::stdout().is_terminal() && !ls.format.json;
    let mut shown = Vec::new();
    if is_drawn {
        execute!(io::stdout(), Clear(ClearType::All))?;
    }
    loop {
        client.call(method::ThreadWatch, &Nothing {}).await?;
        let mut lines = Vec::new();
        for thread in ls.threads(client).await? {
            lines.push(match ls.format.json {
                true => crate::cli::ui::text::safe_json(&serde_json::to_string(&thread)?),
                false => row(client, &thread).await,
            });
        }
        if is_drawn {
            draw(&lines)?;
        } else {
            lines.iter().filter(|line| !shown.contains(*line)).try_for_each(say)?;
        }
        shown = lines;
        // The ages of the threads change by themselves.
        if let Ok(heard) =
            tokio::time::timeout(std::time::Duration::from_secs(60), client.hear_anything()).await
        {
            heard?;
        }
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
}

/// Writes over the last list. Clearing the screen first would flicker, and tmux would keep each
/// list in its history.
fn draw(lines: &[String]) -> io::Result<()> {
    let (height, width) = console::Term::stdout().size();
    let mut frame = Vec::new();
    queue!(frame, MoveTo(0, 0))?;
    for line in lines.iter().take(usize::from(height).saturating_sub(1)) {
        queue!(frame, Clear(ClearType::CurrentLine))?;
        writeln!(frame, "{}", console::truncate_str(line, width.into(), "…"))?;
    }
    queue!(frame, Clear(ClearType::FromCursorDown))?;
    io::stdout().write_all(&frame)?;
    io::stdout().flush()
}
