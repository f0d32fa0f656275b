use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Arguments;
use crate::event::{Action, Delegate, Spawn};

const DEFAULT_WAIT_MS: u64 = 600_000;
const MAX_WAIT_MS: u64 = 24 * 3_600_000;

fn task(message: String) -> Result<String, String> {
    if message.trim().is_empty() {
        Err("message is empty; say what the sub-agent is to do".into())
    } else {
        Ok(message)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SpawnAgent {
    /// The whole task.
    message: String,
    /// Give it this conversation so far.
    fork_context: Option<bool>,
    /// Default: yours.
    model: Option<String>,
    #[serde(alias = "agent_type")]
    role: Option<String>,
    /// Give it a git worktree of its own. Its result then carries a diff for you to apply.
    worktree: Option<bool>,
}

impl Arguments for SpawnAgent {
    const NAME: &str = "spawn_agent";
    const DESCRIPTION: &str = "Starts a sub-agent in the background and returns its id. You may \
        end your turn: its result will start a new one.";

    fn action(self, _: &Path) -> Result<Action, String> {
        let (fork, worktree) = (self.fork_context == Some(true), self.worktree == Some(true));
        let spawn = Spawn {
            message: task(self.message)?,
            fork,
            model: self.model,
            role: self.role,
            worktree,
        };
        Ok(Action::Delegate(Delegate::Spawn(spawn)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SendInput {
    /// The sub-agent's id.
    target: String,
    message: String,
    /// Stop what it is doing first.
    interrupt: Option<bool>,
}

impl Arguments for SendInput {
    const NAME: &str = "send_input";
    const DESCRIPTION: &str = "Gives one of your sub-agents more to do.";

    fn action(self, _: &Path) -> Result<Action, String> {
        let interrupt = self.interrupt == Some(true);
        Ok(Action::Delegate(Delegate::Send {
            target: self.target,
            message: task(self.message)?,
            interrupt,
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WaitAgent {
    /// Their ids. Default: all.
    targets: Option<Vec<String>>,
    /// Default 600000.
    timeout_ms: Option<u64>,
}

impl Arguments for WaitAgent {
    const NAME: &str = "wait_agent";
    const DESCRIPTION: &str =
        "Waits until at least one of these sub-agents has a result, and returns the results.";

    fn action(self, _: &Path) -> Result<Action, String> {
        let timeout_ms = self.timeout_ms.unwrap_or(DEFAULT_WAIT_MS).min(MAX_WAIT_MS);
        Ok(Action::Delegate(Delegate::Wait {
            targets: self.targets.unwrap_or_default(),
            timeout_ms,
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct CloseAgent {
    /// The sub-agent's id.
    target: String,
}

impl Arguments for CloseAgent {
    const NAME: &str = "close_agent";
    const DESCRIPTION: &str = "Stops a sub-agent and its descendants for good.";

    fn action(self, _: &Path) -> Result<Action, String> {
        Ok(Action::Delegate(Delegate::Close(self.target)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListAgents {}

impl Arguments for ListAgents {
    const NAME: &str = "list_agents";
    const DESCRIPTION: &str = "Lists your sub-agents with their tasks and states.";

    fn action(self, _: &Path) -> Result<Action, String> {
        Ok(Action::Delegate(Delegate::List))
    }
}
