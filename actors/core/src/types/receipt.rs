use std::path::PathBuf;

use schemars::JsonSchema;
use selvedge_policy::Enforced;
use serde::{Deserialize, Serialize};

use super::{ItemId, Millis, SandboxMode, ThreadId, TurnId};

/// What the owner, the governor and the executor each know of one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The thread that made the call.
    pub thread: ThreadId,
    /// The turn. For a call that was made outside any turn, the default id.
    pub turn: TurnId,
    /// The call's item, which is also its idempotency key.
    pub call: ItemId,
    /// The tool's name.
    pub tool: String,
    /// The command, or the arguments, cut short if long.
    pub summary: String,
    /// The sandbox that was asked for. `None` for a call that touches nothing outside the runtime.
    pub permission: Option<SandboxMode>,
    /// `None` if the call ended before it was judged.
    pub verdict: Option<Verdict>,
    /// What happened.
    pub effect: Effect,
    /// When the call was taken up.
    pub started_at: Millis,
    /// When its end was recorded.
    pub ended_at: Millis,
    /// Who wanted the call.
    #[serde(default)]
    pub origin: CallOrigin,
}

/// Who wants a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CallOrigin {
    /// The model, in a response.
    #[default]
    Model,
    /// A person or a host, as for an undo.
    User,
    /// The runtime, as for a sub-agent's worktree.
    Runtime,
    /// One of the user's hooks.
    Hook,
    /// The thread's goal, as its check.
    Check,
    /// A workflow's code, as one of its steps.
    Host,
}

/// Whether a call may go ahead, and who said so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether it may.
    pub allowed: bool,
    /// Who said so.
    pub by: Decider,
    /// Why.
    pub reason: String,
}

/// Who gave a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Decider {
    /// A rule from the configuration, or a stored "always allow".
    Rule,
    /// The approval policy.
    Policy,
    /// A person, through a client.
    Person,
    /// The host's policy or approval handler.
    Host,
    /// Nobody: there is no sandbox, and the policy is not to ask.
    Bypassed,
}

/// Leave for a call to go ahead.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    /// Who gave it.
    pub verdict: Verdict,
    /// How far it may go.
    pub sandbox: SandboxMode,
}

/// What happened when a call touched the world, or why it did not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    /// How it ended.
    pub outcome: Outcome,
    /// More about that, in words.
    pub detail: Option<String>,
    /// The confinement that was really applied. `None` if nothing ran, or if that is unknown.
    pub enforced: Option<Enforced>,
    /// A command's exit status.
    pub exit_code: Option<i32>,
    /// The signal that killed a command.
    pub signal: Option<i32>,
    /// How long a command ran.
    pub duration_ms: Option<u64>,
    /// How much output there was.
    pub output_bytes: u64,
    /// The BLAKE3 hash of the output that was kept.
    pub output_digest: Option<String>,
    /// The files that a patch left changed.
    pub files: Vec<PathBuf>,
    /// The hosts that were reached or refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<super::Traffic>,
    /// Names the output with its colours, as ANSI sequences, if it had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coloured_output: Option<super::OutputId>,
}

impl From<Outcome> for Effect {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            detail: None,
            enforced: None,
            exit_code: None,
            signal: None,
            duration_ms: None,
            output_bytes: 0,
            output_digest: None,
            files: Vec::new(),
            hosts: Vec::new(),
            coloured_output: None,
        }
    }
}

/// How a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Outcome {
    /// It did what was asked.
    Succeeded,
    /// It ran and failed, or could not be understood.
    Failed,
    /// A rule or the policy forbids it. Nothing ran.
    Refused,
    /// Whoever was asked said no. Nothing ran.
    Declined,
    /// Its sandbox could not be set up. Nothing ran.
    SandboxFailed,
    /// It was killed at its deadline.
    TimedOut,
    /// It was stopped, or never started, because of an interrupt.
    Interrupted,
    /// It may or may not have taken effect, and was not tried again.
    Unknown,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Refused => "refused by a rule",
            Self::Declined => "declined by a person",
            Self::SandboxFailed => "the sandbox could not be set up",
            Self::TimedOut => "timed out",
            Self::Interrupted => "interrupted",
            Self::Unknown => "outcome unknown",
        })
    }
}

impl Effect {
    /// How a command ended, in the words that the model is told.
    pub fn status_line(&self) -> String {
        const SIGSYS: i32 = 31;
        const SIGSYS_BY_A_SHELL: i32 = 128 + SIGSYS;
        let status = match (self.exit_code, self.signal) {
            (None, Some(SIGSYS)) | (Some(SIGSYS_BY_A_SHELL), _) => Some(
                "Killed for a bad system call. The sandbox does that to a 32-bit program.".into(),
            ),
            (Some(code), _) => Some(format!("Exit code: {code}")),
            (None, Some(signal)) => Some(format!("Killed by signal {signal}")),
            (None, None) => None,
        };
        status.into_iter().chain(self.detail.clone()).collect::<Vec<_>>().join("\n")
    }
}
