use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, Arguments, Need, Scope, Tool, tool::delegation_body};
use crate::types::{Body, ToolCall};

/// Starts a sub-agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpawnAgent {
    /// Its task.
    pub message: String,
    /// Whether it starts with the parent's prompt.
    pub fork: bool,
    /// Its model, if not the parent's.
    pub model: Option<String>,
    /// Its role.
    pub role: Option<String>,
    /// Whether it gets a git worktree.
    pub worktree: bool,
    /// The label of the workers that may take it, if it is for another machine.
    pub on: Option<String>,
    /// Whether it is not tried again if its worker is lost.
    pub is_once: bool,
}

impl Tool for SpawnAgent {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL
    }

    fn body(&self, request: &ToolCall) -> Body {
        delegation_body(request, Some(&self.message))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The whole task.
    message: String,
    /// Give it this conversation so far.
    fork_context: Option<bool>,
    /// Default: yours.
    model: Option<String>,
    /// claude or codex, only if the user names one.
    agent: Option<String>,
    #[serde(alias = "agent_type")]
    role: Option<String>,
    /// Give it a git worktree of its own. merge_agent then brings its changes in.
    worktree: Option<bool>,
    /// Run it on another machine, with this label that the user named. It gets a worktree.
    on: Option<String>,
    /// With on: if that machine is lost, do not try again.
    once: Option<bool>,
}

impl Arguments for Args {
    const NAME: &str = "spawn_agent";
    const DESCRIPTION: &str = "Starts a sub-agent in the background and returns its id. You may \
        end your turn: its result will start a new one.";
    const NEEDS: Need = Need::Delegation;

    fn action(self, _: &Path) -> Result<Action, String> {
        let model = match &self.agent {
            Some(agent) => {
                Some(crate::types::ModelName::of_agent(agent, self.model.as_deref())?.to_string())
            }
            None => self.model,
        };
        Ok(Action::from(SpawnAgent {
            message: task(self.message)?,
            fork: self.fork_context == Some(true),
            model,
            role: self.role,
            worktree: self.worktree == Some(true) || self.on.is_some(),
            on: self.on.as_deref().map(crate::types::label).transpose()?,
            is_once: self.once == Some(true),
        }))
    }
}

pub(super) fn task(message: String) -> Result<String, String> {
    if message.trim().is_empty() {
        return Err("message is empty; say what the sub-agent is to do".into());
    }
    Ok(message)
}
