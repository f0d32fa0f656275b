use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Access, Action, Arguments, Need, Scope, Tool, spawn_agent::task, tool::delegation_body,
};
use crate::types::{Body, ToolCall};

/// Gives a sub-agent more to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SendInput {
    /// Which, as the model named it.
    pub target: String,
    /// What.
    pub message: String,
    /// Whether to end its turn first.
    pub interrupt: bool,
    /// Whether to move its work onto the parent's files first.
    #[serde(default)]
    pub rebase: bool,
}

impl Tool for SendInput {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL
    }

    fn body(&self, request: &ToolCall) -> Body {
        delegation_body(request, Some(&self.message))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The sub-agent's id.
    target: String,
    message: String,
    /// Stop what it is doing first.
    interrupt: Option<bool>,
}

impl Arguments for Args {
    const NAME: &str = "send_input";
    const DESCRIPTION: &str = "Gives one of your sub-agents more to do.";
    const NEEDS: Need = Need::Delegation;

    fn action(self, _: &Path) -> Result<Action, String> {
        Ok(Action::from(SendInput {
            target: self.target,
            message: task(self.message)?,
            interrupt: self.interrupt == Some(true),
            rebase: false,
        }))
    }
}
