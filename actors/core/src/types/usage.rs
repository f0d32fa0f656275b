use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::Usd;

/// Counts of tokens, and what they cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All of the prompt, cached or not.
    pub input: u64,
    /// The part of `input` that was read from the provider's cache.
    pub cached: u64,
    /// All of the response.
    pub output: u64,
    /// The part of `output` that was reasoning.
    pub reasoning: u64,
    /// The part of `input` that was written to the provider's cache.
    pub cache_written: u64,
    /// How many of all the tokens have a known cost.
    pub priced: u64,
    /// What those cost.
    pub known_cost: Usd,
    /// How many of all the tokens are an estimate, since the provider gave no count.
    pub estimated: u64,
}

impl Usage {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// What has been used since the count was `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            cached: self.cached.saturating_sub(earlier.cached),
            output: self.output.saturating_sub(earlier.output),
            reasoning: self.reasoning.saturating_sub(earlier.reasoning),
            cache_written: self.cache_written.saturating_sub(earlier.cache_written),
            priced: self.priced.saturating_sub(earlier.priced),
            known_cost: self.known_cost.saturating_sub(earlier.known_cost),
            estimated: self.estimated.saturating_sub(earlier.estimated),
        }
    }

    /// The same tokens, for one call that cost this much, if that is known.
    #[must_use]
    pub fn priced_at(self, cost: Option<Usd>) -> Self {
        Self {
            known_cost: cost.unwrap_or_default(),
            priced: cost.map_or(0, |_| self.total()),
            ..self
        }
    }

    /// What it cost, if all of that is known.
    pub fn cost(&self) -> Option<Usd> {
        (self.priced >= self.total()).then_some(self.known_cost)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
        self.reasoning = self.reasoning.saturating_add(more.reasoning);
        self.cache_written = self.cache_written.saturating_add(more.cache_written);
        self.priced = self.priced.saturating_add(more.priced);
        self.known_cost = self.known_cost + more.known_cost;
        self.estimated = self.estimated.saturating_add(more.estimated);
    }
}

/// What a model call used, and where that leaves the thread.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenUsage {
    /// The latest call.
    pub last: Usage,
    /// The whole thread.
    pub total: Usage,
    /// The model's context window.
    pub window: u64,
    /// How many tokens the conversation has, if `last` does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<u64>,
}
