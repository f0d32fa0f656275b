//! `models` and `usage`.

use anyhow::Result;
use indicatif::HumanCount;
use selvedge::{
    ThreadId, Usd,
    client::Client,
    protocol::{
        Tokens, method,
        params::{ModelList, UsageRead},
    },
};

use super::{
    args::Format,
    names, note,
    render::Ink,
    say, say_json,
    text::{brief, short},
    time,
};

const MAX_AGE_OF_PRICES_IN_DAYS: i32 = 90;
const MAX_ROWS: usize = 15;

/// A warning, if the built-in prices may be out of date.
pub fn old_prices() -> Option<String> {
    let days = selvedge::Providers::age_of_prices();
    (days > MAX_AGE_OF_PRICES_IN_DAYS).then(|| {
        format!("The built-in prices are {days} days old; check those that a limit rests on.")
    })
}

pub async fn models(client: &mut Client, format: Format) -> Result<()> {
    let models =
        client.call(method::ModelList, &ModelList { include_hidden: Some(true) }).await?.data;
    if format.json {
        return models.iter().try_for_each(say_json);
    }
    let row = |mark: char, name: &str, cells: [String; 6]| {
        let cells: String = cells.iter().map(|cell| format!(" {cell:>10}")).collect();
        format!("{mark} {:34}{cells}", brief(name, 60))
    };
    say(Ink::stdout()
        .on(row(
            ' ',
            "model",
            ["window", "output", "$ input", "$ cached", "$ written", "$ output"].map(Into::into),
        ))
        .bold())?;
    let tokens = |count: Option<u64>| count.map_or("?".into(), |it| HumanCount(it).to_string());
    let price = |price: Option<Usd>| price.map_or("?".into(), |it| f64::from(it).to_string());
    for model in models {
        let cells = [
            tokens(model.context_window),
            tokens(model.max_output_tokens),
            price(model.input_price),
            price(model.cached_input_price.or(model.input_price)),
            price(model.cache_write_price.or(model.input_price)),
            price(model.output_price),
        ];
        say(row(if model.is_default { '*' } else { ' ' }, &model.qualified_name, cells))?;
    }
    note(
        "Prices are for a million tokens. Add or change them under [models.\"provider/name\"] in config.toml.",
    );
    old_prices().into_iter().for_each(note);
    Ok(())
}

/// Tokens, the cache's share and the cost.
pub fn describe(tokens: &Tokens) -> String {
    let cost = match (tokens.cost_usd, tokens.unpriced_tokens, tokens.estimated_tokens) {
        (None, ..) => "cost unknown".into(),
        (Some(cost), 0, 0) => cost.to_string(),
        (Some(cost), 0, _) => format!("about {cost}"),
        (Some(cost), unpriced, _) => {
            format!("{cost}, and {} tokens of unknown cost", HumanCount(unpriced))
        }
    };
    let cached = tokens.cached_input_tokens * 100 / tokens.input_tokens.max(1);
    format!("{} tokens, {cached}% of input cached, {cost}", HumanCount(tokens.total_tokens))
}

pub fn now_ms() -> u64 {
    jiff::Timestamp::now().as_millisecond().unsigned_abs()
}

/// One line on what the thread's tree has used since then.
pub async fn sum_up(client: &mut Client, thread: ThreadId, since_ms: u64) -> Result<()> {
    let params = UsageRead { thread_id: Some(thread), since_ms: Some(since_ms) };
    let spent = client.call(method::UsageRead, &params).await?.total;
    let took = time::span(now_ms().saturating_sub(since_ms));
    note(Ink::stderr().on(format!("{took}, {}", describe(&spent))).dim());
    Ok(())
}

pub async fn report(
    client: &mut Client,
    thread: Option<String>,
    days: u16,
    format: Format,
) -> Result<()> {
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
    let ink = Ink::stdout();
    say(ink.on(format!("Since {}: {}", since.date(), describe(&spending.total))).bold())?;
    let (mut by_day, mut by_thread) = (spending.by_day, spending.by_thread);
    by_day.reverse();
    for sum in by_thread.iter_mut().take(MAX_ROWS) {
        let thread = client.thread(sum.name.parse()?).await;
        sum.name = format!(
            "{}  {}",
            short(&sum.name),
            thread.as_ref().map_or("(deleted)", |it| it.title())
        );
    }
    for (heading, sums) in [
        ("day", by_day),
        ("project", spending.by_project),
        ("model", spending.by_model),
        ("thread", by_thread),
    ] {
        if !sums.is_empty() {
            say(ink.on(format!("\nBy {heading}")).bold())?;
        }
        for sum in sums.iter().take(MAX_ROWS) {
            say(format_args!("  {:44}  {}", brief(&sum.name, 44), describe(&sum.tokens)))?;
        }
        if sums.len() > MAX_ROWS {
            say(ink.on(format!("  and {} more, which --json has", sums.len() - MAX_ROWS)).dim())?;
        }
    }
    Ok(())
}

/// What a thread and its sub-agents have cost, if all of that is known.
pub async fn of_tree(
    client: &mut Client,
    thread: &selvedge::protocol::Thread,
) -> Option<selvedge::Usd> {
    let agents = client.descendants(thread.id).await.ok()?;
    agents.iter().chain([thread]).map(|it| it.cost_usd).sum()
}
