//! Limits on what may be spent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Usd;

/// The most that may be spent. `None` sets no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Calls of the model, failed ones included, except during an outage.
    #[serde(alias = "model_calls")]
    pub model_calls: Option<u64>,
    /// Input and output tokens.
    pub tokens: Option<u64>,
    /// Seconds of a turn, apart from those spent waiting for a person, a retry or a restart.
    pub seconds: Option<u64>,
    /// Dollars. A thread's limit holds for it and all its sub-agents together.
    pub cost: Option<Usd>,
}

impl Budget {
    /// The lower of each two limits.
    pub fn within(self, other: Self) -> Self {
        fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            one.into_iter().chain(other).min()
        }
        Self {
            model_calls: lower(self.model_calls, other.model_calls),
            tokens: lower(self.tokens, other.tokens),
            seconds: lower(self.seconds, other.seconds),
            cost: lower(self.cost, other.cost),
        }
    }

    /// These limits, and `other`'s where there is none.
    pub fn or(self, other: Self) -> Self {
        Self {
            model_calls: self.model_calls.or(other.model_calls),
            tokens: self.tokens.or(other.tokens),
            seconds: self.seconds.or(other.seconds),
            cost: self.cost.or(other.cost),
        }
    }
}

/// The kind of limit that has stopped a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum SpentLimit {
    /// One in dollars.
    Dollars,
    /// The thread's seconds.
    Seconds,
    /// The thread's tokens.
    Tokens,
    /// The thread's calls of the model.
    ModelCalls,
    /// The seconds, tokens or calls of one turn. A retry has them anew.
    OfTurn,
}
