use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Access, Recover, Scope, Tool, Writes};
use crate::types::{Body, SandboxMode, ToolCall};

/// Runs a command that the user typed. It has no sandbox, as in the user's own shell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserCommand {
    /// The script.
    pub command: String,
    /// The workspace.
    pub cwd: PathBuf,
    /// When it is killed, if sooner than the configured deadline.
    pub timeout_ms: Option<u64>,
}

impl Tool for UserCommand {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::within(SandboxMode::DangerFullAccess)
    }

    fn recover(&self) -> Recover {
        Recover::FromSpool
    }

    fn writes(&self, _: SandboxMode) -> Writes {
        Writes::Unseen
    }

    fn name(&self) -> Option<&'static str> {
        Some("shell")
    }

    fn summary(&self) -> String {
        self.command.clone()
    }

    fn joins_turn(&self) -> bool {
        true
    }

    fn body(&self, _: &ToolCall) -> Body {
        super::exec_command::command_body(&self.command, &self.cwd)
    }
}
