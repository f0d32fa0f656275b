use serde::{Deserialize, Serialize};

use super::{Usage, Usd};

/// What is known of a model. Prices are for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelInfo {
    /// How many tokens a prompt may have.
    pub context_window: Option<u64>,
    /// How many tokens a response may have.
    pub max_output_tokens: Option<u64>,
    /// For input that is neither read from the cache nor written to it.
    pub input_price: Option<Usd>,
    /// For input that is read from the cache. Without it, `input_price` holds.
    pub cached_input_price: Option<Usd>,
    /// For input that is written to the cache. Without it, `input_price` holds.
    pub cache_write_price: Option<Usd>,
    /// For output, reasoning included.
    pub output_price: Option<Usd>,
    /// What a long prompt costs more.
    pub surcharge: Option<Surcharge>,
    /// Whether each response comes with its cost.
    pub reports_cost: bool,
    /// Whether it reasons without being asked to.
    pub thinks: bool,
}

/// Factors on all of a call's prices.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Surcharge {
    /// They hold for a prompt of more tokens than this.
    pub above: u64,
    /// On input, cached or not.
    pub input: f64,
    /// On output.
    pub output: f64,
}

impl ModelInfo {
    /// These facts, and `other`'s where there is none.
    pub fn or(self, other: Self) -> Self {
        Self {
            context_window: self.context_window.or(other.context_window),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            input_price: self.input_price.or(other.input_price),
            cached_input_price: self.cached_input_price.or(other.cached_input_price),
            cache_write_price: self.cache_write_price.or(other.cache_write_price),
            output_price: self.output_price.or(other.output_price),
            surcharge: self.surcharge.or(other.surcharge),
            reports_cost: self.reports_cost || other.reports_cost,
            thinks: self.thinks || other.thinks,
        }
    }

    /// Whether the cost of its calls can be known.
    pub fn has_price(&self) -> bool {
        self.reports_cost || self.input_price.is_some() && self.output_price.is_some()
    }

    /// What one call costs, if there are prices.
    pub fn cost_of(&self, usage: &Usage) -> Option<Usd> {
        let (input, output) = self.input_price.zip(self.output_price)?;
        let surcharge = self.surcharge.filter(|surcharge| usage.input > surcharge.above);
        let (on_input, on_output) =
            surcharge.map_or((1.0, 1.0), |factors| (factors.input, factors.output));
        let plain = usage.input.saturating_sub(usage.cached).saturating_sub(usage.cache_written);
        let parts = [
            (plain, input, on_input),
            (usage.cached, self.cached_input_price.unwrap_or(input), on_input),
            (usage.cache_written, self.cache_write_price.unwrap_or(input), on_input),
            (usage.output, output, on_output),
        ];
        Some(
            parts
                .map(|(tokens, price, factor)| price.times(tokens as f64 / 1e6 * factor))
                .into_iter()
                .sum(),
        )
    }
}
