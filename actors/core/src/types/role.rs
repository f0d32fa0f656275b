//! What kind of sub-agent one is.

use serde::{Deserialize, Serialize};

use super::{ModelName, SandboxMode};

/// What a kind of sub-agent is told and given. It never gets more than its parent has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Role {
    /// Tells the parent when to choose it.
    pub description: String,
    /// Follows the system prompt.
    pub instructions: Option<String>,
    /// The only tools to offer.
    pub tools: Option<Vec<String>>,
    /// Its sandbox.
    pub sandbox: Option<SandboxMode>,
    /// Its model.
    pub model: Option<ModelName>,
    /// Hooks that guard its calls. They run in its sandbox.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<super::Hook>,
}
