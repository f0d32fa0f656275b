//! What is known of models: from the table that we ship, and from their servers.

use std::sync::LazyLock;

use jiff::civil::Date;
use serde_json::{Value, json};

use super::{Provider, wire::list};
use crate::{ModelName, Usd, model::ModelInfo};

/// When the table was last held against the providers' pages.
pub(super) const CHECKED_ON: Date = Date::constant(2026, 12, 27);

/// Each model, with the day from which its row holds.
static TABLE: LazyLock<Vec<(ModelName, ModelInfo, Date)>> =
    LazyLock::new(|| rows().filter_map(parse).collect());

fn rows() -> impl Iterator<Item = &'static str> {
    include_str!("models.txt").lines().filter(|line| !line.starts_with('#'))
}

fn parse(row: &str) -> Option<(ModelName, ModelInfo, Date)> {
    let columns: Vec<_> = row.split_whitespace().collect();
    let [model, numbers @ .., thinks] = &columns[..] else { return None };
    let numbers: Vec<_> =
        numbers.iter().map(|number| number.parse::<Value>().unwrap_or_default()).collect();
    let [window, limit, input, cached, write, output, long, on_input, on_output] = &numbers[..]
    else {
        return None;
    };
    let fields = json!({
        "context_window": window, "max_output_tokens": limit,
        "input_price": input, "cached_input_price": cached, "cache_write_price": write, "output_price": output,
        "surcharge": long.is_u64().then(|| json!({ "above": long, "input": on_input, "output": on_output })),
        "thinks": *thinks == "yes",
    });
    let (model, from) = model.split_once('@').unwrap_or((model, "2000-01-01"));
    let (provider, name) = model.split_once('/')?;
    Some((ModelName::new(provider, name), serde_json::from_value(fields).ok()?, from.parse().ok()?))
}

pub(super) fn names() -> impl Iterator<Item = ModelName> {
    let undated = TABLE.iter().filter(|(.., from)| *from <= CHECKED_ON);
    undated.map(|(name, ..)| name.clone())
}

pub(super) fn today() -> Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}

/// Behind another provider a model has the same limits, and perhaps other prices.
pub(super) fn look_up(model: &ModelName, provider: Option<&Provider>, day: Date) -> ModelInfo {
    let is_dated = |rest: &str| {
        rest.starts_with("-20")
            && rest[1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
    };
    let is_named = |name: &str| {
        model.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || is_dated(rest))
    };
    let mut info = ModelInfo::default();
    match TABLE.iter().rfind(|(listed, _, from)| is_named(&listed.name) && *from <= day) {
        Some((listed, whole, _)) if listed.provider == model.provider => info = *whole,
        Some((_, whole, _)) => {
            info.context_window = whole.context_window;
            info.max_output_tokens = whole.max_output_tokens;
            info.thinks = whole.thinks;
        }
        None => {}
    }
    if ["ollama", "llama.cpp"].contains(&&*model.provider) && !model.name.ends_with("cloud") {
        info.input_price = Some(Usd::ZERO);
        info.output_price = Some(Usd::ZERO);
    }
    info.reports_cost = provider.is_some_and(|provider| provider.is_at("openrouter.ai"));
    info
}

/// The row whose name is inside this one, as in a cloud's name for a model. Else the provider's dearest.
pub(super) fn nearest(model: &ModelName) -> ModelInfo {
    let rows = || TABLE.iter().filter(|(listed, ..)| listed.provider == model.provider);
    let inside = rows()
        .filter(|(listed, ..)| model.name.contains(&listed.name))
        .max_by_key(|(listed, ..)| listed.name.len());
    let row = inside.or_else(|| rows().max_by_key(|(_, info, _)| info.output_price));
    row.map(|(_, info, _)| *info).unwrap_or_default()
}

/// From the answer to `GET /models`, as Anthropic, OpenRouter, vLLM, Groq or llama.cpp give it.
pub(super) fn in_listing(listing: &Value, name: &str) -> ModelInfo {
    let entry = match list(&listing["data"]) {
        // llama.cpp serves its one model under any name.
        [only] if only["owned_by"] == "llamacpp" => only,
        entries => entries.iter().find(|entry| entry["id"] == name).unwrap_or(&Value::Null),
    };
    let first = |places: &[&str]| {
        places.iter().find_map(|at| entry.pointer(at)?.as_u64().filter(|tokens| *tokens > 0))
    };
    let price = |kind: &str| {
        Usd::try_from(entry["pricing"][kind].as_str()?.parse::<f64>().ok()? * 1e6).ok()
    };
    let mut info = ModelInfo::default();
    info.context_window = first(&[
        "/max_input_tokens",
        "/context_length",
        "/max_model_len",
        "/context_window",
        "/meta/n_ctx",
    ]);
    info.max_output_tokens = first(&["/max_tokens", "/top_provider/max_completion_tokens"]);
    info.input_price = price("prompt");
    info.cached_input_price = price("input_cache_read");
    info.cache_write_price = price("input_cache_write");
    info.output_price = price("completion");
    info
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Usage;

    #[test]
    fn every_row_is_read_and_has_a_price() {
        assert_eq!(TABLE.iter().filter(|(_, info, _)| info.has_price()).count(), rows().count());
    }

    #[test]
    fn a_price_changes_on_its_day() {
        let model = ModelName::new("gemini", "gemini-flash-latest");
        let price_on =
            |day: &str| look_up(&model, None, day.parse().unwrap()).input_price.map(f64::from);
        assert_eq!(price_on("2026-12-31"), Some(0.75));
        assert_eq!(price_on("2027-01-01"), Some(1.5));
    }

    #[test]
    fn cached_written_and_long_input_have_their_own_prices() {
        let cost = |provider, name, input| {
            let mut usage = Usage::default();
            usage.input = input;
            usage.cached = 100_000;
            usage.cache_written = 10_000;
            usage.output = 1000;
            look_up(&ModelName::new(provider, name), None, CHECKED_ON)
                .cost_of(&usage)
                .map(f64::from)
        };
        assert_eq!(cost("anthropic", "claude-sonnet-5-6", 120_000), Some(0.08));
        assert_eq!(cost("openai", "gpt-6.2-sol-2026-11-01", 310_000), Some(0.885));
        assert_eq!(cost("gateway", "claude-sonnet-5-6", 120_000), None);
        assert_eq!(cost("anthropic", "claude-sonnet-5-7", 120_000), None);
    }
}
