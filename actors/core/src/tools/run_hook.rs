use serde::{Deserialize, Serialize};

use super::{Access, Recover, Scope, Tool, Writes};
use crate::types::{Hook, ItemId, SandboxMode};

/// Runs one of the user's hooks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunHook {
    /// Which.
    pub hook: Hook,
    /// What for.
    pub occasion: HookTrigger,
    /// The JSON on its standard input.
    pub input: String,
}

/// One time at which hooks run. They run once for each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookTrigger {
    /// The model is about to be asked for the first time, or the first since a compaction.
    Start,
    /// This message is about to enter the prompt.
    Message(ItemId),
    /// This call is about to be judged.
    Before(ItemId),
    /// This call has run.
    After(ItemId),
    /// The model has finished.
    Stop,
    /// The prompt is about to be compacted.
    Compaction,
}

impl Tool for RunHook {
    fn access(&self, scope: &Scope<'_>) -> Access {
        let sandbox =
            if self.hook.is_sandboxed { scope.sandbox } else { SandboxMode::DangerFullAccess };
        Access { is_exclusive: true, ..Access::within(sandbox) }
    }

    fn recover(&self) -> Recover {
        Recover::FromSpool
    }

    fn writes(&self, sandbox: SandboxMode) -> Writes {
        Writes::of_program(sandbox)
    }

    fn name(&self) -> Option<&'static str> {
        Some("hook")
    }

    fn summary(&self) -> String {
        format!("{:?}: {}", self.hook.event, self.hook.command)
    }

    fn joins_turn(&self) -> bool {
        true
    }
}
