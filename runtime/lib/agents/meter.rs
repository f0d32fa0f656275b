//! The count of an agent's tokens and dollars. The agent's own starts again with each process.

use std::sync::Arc;

use crate::{ModelName, Response, Usage, Usd, model::ModelInfo};

/// A model's prices. The flag says that they are a guess.
pub(crate) type Prices = Arc<dyn Fn(&ModelName) -> (ModelInfo, bool) + Send + Sync>;

pub(super) struct Meter {
    prices: Prices,
    /// The model that the agent really asks.
    model: ModelName,
    /// Under a plan, the dollars are only what the tokens would cost by the list.
    is_on_plan: bool,
    /// The id of the latest response, and what has been counted for it.
    latest: (String, Usage),
    unreported: Usage,
}

impl Meter {
    pub fn new(prices: Prices, vendor: &str, is_on_plan: bool) -> Self {
        Self {
            prices,
            model: ModelName::new(vendor, ""),
            is_on_plan,
            latest: Default::default(),
            unreported: Usage::default(),
        }
    }

    pub fn set_model(&mut self, name: String) {
        self.model.name = name;
    }

    /// `usage` is all that this response has used so far.
    pub fn count(&mut self, response: String, usage: Usage) {
        let (info, is_guess) = (self.prices)(&self.model);
        let mut usage = usage.priced_at(info.cost_of(&usage));
        if is_guess || self.is_on_plan {
            usage.estimated = usage.total();
        }
        let counted = if self.latest.0 == response { self.latest.1 } else { Usage::default() };
        self.unreported += usage.since(&counted);
        self.latest = (response, usage);
    }

    /// Gives `response` what has been used since the last one.
    pub fn report(&mut self, response: &mut Response) {
        response.usage = std::mem::take(&mut self.unreported);
        response.cost = Some(response.usage.cost().unwrap_or(Usd::ZERO));
        response.context_tokens = Some(self.latest.1.total()).filter(|tokens| *tokens > 0);
    }
}
