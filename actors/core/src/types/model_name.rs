//! Which model, or which other agent, does the thinking.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A model, and who serves it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelName {
    /// The provider's name in the configuration, or a preset's.
    pub provider: String,
    /// The provider's name for the model.
    pub name: String,
}

impl ModelName {
    /// The other agents whose programs can drive a turn. Each stands where a provider does.
    pub const AGENTS: [&str; 2] = ["claude", "codex"];
    /// Leaves the choice of the model to the agent.
    pub const AGENTS_OWN: &str = "default";

    /// The agent `claude` or `codex`, with this model or else its own. It fails for any other name.
    ///
    /// ```
    /// # use selvedge_core::types::ModelName;
    /// assert_eq!(ModelName::of_agent("claude", Some("opus")).unwrap().to_string(), "claude/opus");
    /// ```
    pub fn of_agent(agent: &str, model: Option<&str>) -> Result<Self, String> {
        match Self::AGENTS.into_iter().find(|known| known.eq_ignore_ascii_case(agent.trim())) {
            Some(agent) => Ok(Self::new(agent, model.unwrap_or(Self::AGENTS_OWN).trim())),
            None => Err(format!(
                "there is no agent {agent:?}; the agents are {}",
                Self::AGENTS.join(" and ")
            )),
        }
    }

    /// The model `name` of `provider`.
    pub fn new(provider: impl Into<String>, name: impl Into<String>) -> Self {
        Self { provider: provider.into(), name: name.into() }
    }

    /// What to tell someone who has set a limit in dollars for this model, which has no price.
    pub fn lacks_price(&self) -> String {
        format!(
            "a limit in dollars needs a price for {self}. In config.toml, under \
            [models.\"{self}\"], set input_price and output_price, in dollars for a million tokens"
        )
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}
