//! Tokens and dollars, in words.

use anyhow::Result;
use indicatif::HumanCount;

use super::{render::Styles, terminal::note, time};
use crate::{
    ThreadId,
    client::Client,
    protocol::{Tokens, method, params::UsageRead},
};

const MAX_AGE_OF_PRICES_IN_DAYS: i32 = 90;

/// A warning, if the built-in prices may be out of date.
pub fn old_prices() -> Option<String> {
    let days = crate::Providers::age_of_prices();
    (days > MAX_AGE_OF_PRICES_IN_DAYS).then(|| {
        format!("The built-in prices are {days} days old; check those that a limit rests on.")
    })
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
    note(Styles::stderr().on(format!("{took}, {}", describe(&spent))).dim());
    Ok(())
}

/// What a thread and its sub-agents have cost, if all of that is known.
pub async fn of_tree(client: &mut Client, thread: &crate::protocol::Thread) -> Option<crate::Usd> {
    let agents = client.descendants(thread.id).await.ok()?;
    agents.iter().chain([thread]).map(|member| member.cost_usd).sum()
}
