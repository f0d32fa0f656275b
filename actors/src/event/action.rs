use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Question, SessionId};

/// What a call asks for, once its arguments are understood.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Nothing, because of this mistake.
    Invalid(String),
    /// Run a command.
    Exec(Exec),
    /// Type at a session, and read what follows.
    Type(Typing),
    /// Read a kept text, by its id, from a byte on.
    ReadOutput(String, usize),
    /// Change files.
    Edit(Edit),
    /// Look at a picture.
    ViewImage(PathBuf),
    /// Set out a plan.
    Plan(Plan),
    /// Ask the user.
    Question(Vec<Question>),
    /// Handle sub-agents.
    Delegate(Delegate),
    /// Call a tool that is not built in.
    Foreign(ToolSource, Recovery),
}

/// A command to run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exec {
    /// The script.
    pub command: String,
    /// Where.
    pub cwd: PathBuf,
    /// Whether it gets a terminal.
    pub tty: bool,
    /// Whether the shell reads the user's profile.
    pub login: bool,
    /// When it becomes a session.
    pub yield_ms: u64,
    /// When it is killed, if sooner than the configured deadline.
    pub timeout_ms: Option<u64>,
    /// How much output the model gets.
    pub max_output_bytes: usize,
    /// Whether it asks to run outside the sandbox.
    pub escalate: bool,
    /// The model's reason for that.
    pub justification: Option<String>,
    /// A prefix that the model suggests be allowed for good.
    pub prefix: Option<Vec<String>>,
    /// Whether its end, as a session, wakes the thread.
    pub wake: bool,
}

/// Input for a session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Typing {
    /// Which.
    pub session: SessionId,
    /// Empty to only read.
    pub chars: String,
    /// How long to gather output.
    pub yield_ms: u64,
    /// How much output the model gets.
    pub max_output_bytes: usize,
}

/// A change to files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    /// A patch.
    Patch {
        /// Its text.
        text: String,
        /// What its paths are relative to.
        cwd: PathBuf,
    },
    /// One string for another.
    Replace {
        /// The file.
        path: PathBuf,
        /// Empty to make the file.
        old: String,
        /// What takes its place.
        new: String,
        /// Whether `old` may occur more than once.
        everywhere: bool,
    },
}

/// Something done to sub-agents, which are named as the model wrote them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Delegate {
    /// Start one.
    Spawn(Spawn),
    /// Give one more to do.
    Send {
        /// Which.
        target: String,
        /// What.
        message: String,
        /// Whether to end its turn first.
        interrupt: bool,
    },
    /// Wait for a result.
    Wait {
        /// From which; empty for any.
        targets: Vec<String>,
        /// For how long.
        timeout_ms: u64,
    },
    /// Close one, with its descendants.
    Close(String),
    /// List them.
    List,
}

/// A sub-agent to start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spawn {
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
}

/// The model's plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Plan {
    /// Why it is as it is.
    pub explanation: Option<String>,
    /// The steps, in order.
    #[serde(rename = "plan")]
    pub steps: Vec<Step>,
}

/// One step of a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Step {
    /// What to do.
    pub step: String,
    /// How far it has come.
    pub status: Progress,
}

/// How far a step has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a doc here would be sent to the model with every request")]
pub enum Progress {
    Pending,
    #[serde(alias = "inProgress")]
    InProgress,
    Completed,
}

/// Who provides a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ToolSource {
    /// Selvedge.
    BuiltIn,
    /// The program that embeds it.
    Host,
    /// A client of the app-server, with the namespace and the name that it knows the tool by.
    Client(Option<String>, String),
    /// An MCP server, with the name that it knows the tool by.
    Mcp(String, String),
}

/// What becomes of a call that a crash cut short.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Recovery {
    /// Its outcome is reported as unknown, and it is not made again.
    #[default]
    Unknown,
    /// It is made again with the same idempotency key. For tools that only read, or that honour the key.
    Retry,
}
