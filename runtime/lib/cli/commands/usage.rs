//! `selvedge usage`.

use crate::{
    client::Client,
    protocol::{method, params::UsageRead},
};
use anyhow::Result;

use crate::cli::ui::{
    flags::Format,
    names,
    render::Styles,
    terminal::{say, say_json},
    text::{brief, short},
    time,
    usage::describe,
};

const MAX_ROWS: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// Only this thread and its sub-agents
    thread: Option<String>,
    /// How many days, today included
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &mut Client, Args { thread, days, format }: Args) -> Result<()> {
    let thread_id = match thread {
        Some(name) => Some(names::thread(client, &name).await?),
        None => None,
    };
    let since = time::midnight(i64::from(days) - 1)?;
    let since_ms = Some(since.as_millisecond().max(0).unsigned_abs());
    let since = since.to_zoned_datetime(jiff::tz::TimeZone::system());
    let spending = client.call(method::UsageRead, &UsageRead { thread_id, since_ms }).await?;
    if format.json {
        return say_json(&spending);
    }
    let styles = Styles::stdout();
    say(styles.on(format!("Since {}: {}", since.date(), describe(&spending.total))).bold())?;
    let mut by_day = spending.by_day;
    let mut by_thread = spending.by_thread;
    by_day.reverse();
    for sum in by_thread.iter_mut().take(MAX_ROWS) {
        sum.name = format!("{}  {}", short(&sum.name), sum.title.as_deref().unwrap_or("(deleted)"));
    }
    for (heading, sums) in [
        ("day", by_day),
        ("project", spending.by_project),
        ("model", spending.by_model),
        ("thread", by_thread),
    ] {
        if !sums.is_empty() {
            say(styles.on(format!("\nBy {heading}")).bold())?;
        }
        for sum in sums.iter().take(MAX_ROWS) {
            say(format_args!("  {:44}  {}", brief(&sum.name, 44), describe(&sum.tokens)))?;
        }
        if sums.len() > MAX_ROWS {
            say(styles
                .on(format!("  and {} more, which --json has", sums.len() - MAX_ROWS))
                .dim())?;
        }
    }
    Ok(())
}
