//! How one thread works. A setting changes only by a [`Patch`], and takes effect in the actors'
//! `confinement`, which turns it into a sandbox policy, or in the owner that reads it.

mod description;
mod narrowing;
mod patch;
mod stored;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    ApprovalPolicy, Budget, Environment, Hook, Hosts, ModelName, Project, SandboxMode, ToolSpec,
    name_matches,
};

pub use self::patch::Patch;

const DEFAULT_WINDOW: u64 = 128_000;
/// How often a failed model call is made again, unless the settings say.
pub(crate) const DEFAULT_RETRIES: u32 = 8;
/// A test that hangs must not take the whole night.
const DEFAULT_CHECK_TIMEOUT_SECONDS: u64 = 2 * 3600;

/// How one thread works. Start from [`Settings::new`] and set the fields that matter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, remote = "Self")]
#[non_exhaustive]
pub struct Settings {
    /// The workspace.
    pub cwd: PathBuf,
    /// The model.
    pub model: ModelName,
    /// Models that take over, in order, when the one before keeps failing.
    pub fallbacks: Vec<ModelName>,
    /// The reasoning effort, in the provider's words.
    pub effort: Option<String>,
    /// The context window, in tokens. With none it is the model's own, or else 128,000.
    #[serde(rename = "window")]
    pub context_window: Option<u64>,
    /// How often a failed model call is made again. With none it is 8 times, and a provider that
    /// has worked is waited for after that, for up to a day.
    #[serde(rename = "retries")]
    pub max_retries: Option<u32>,
    /// When to ask.
    pub approval: ApprovalPolicy,
    /// How far commands and patches may go.
    pub sandbox: SandboxMode,
    /// Whether the model is to plan and not act. Until that is over, its sandbox is read-only.
    pub planning: bool,
    /// Whether confined commands reach the network.
    pub network: bool,
    /// What they reach all the same, while it is closed.
    pub hosts: Hosts,
    /// More paths that commands may read, in the user's home folder, which is closed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable_roots: Vec<PathBuf>,
    /// More folders that `workspace-write` may write.
    pub writable_roots: Vec<PathBuf>,
    /// Paths that the thread and its sub-agents cannot write or move. Relative ones hold in each worktree too.
    pub protected: Vec<PathBuf>,
    /// Paths that the thread, its sub-agents and its checks cannot read. Only a hidden check can.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<PathBuf>,
    /// How long a check or the project's `setup` may run, in seconds.
    pub check_timeout_seconds: u64,
    /// Whether `workspace-write` may write `/tmp` and `$TMPDIR`.
    pub writable_tmp: bool,
    /// The environment of commands, if not the runtime's own.
    pub environment: Option<Environment>,

    /// Replaces the system prompt.
    pub instructions: Option<String>,
    /// Follows the system prompt.
    pub extra_instructions: Option<String>,
    /// The tools to offer, or `None` for all. A name may end in `*`; one that starts with `!` is left out.
    pub tools: Option<Vec<String>>,
    /// Tools that a client of the app-server carries out.
    pub client_tools: Vec<ToolSpec>,
    /// Names the thread's own MCP servers, which `McpServers::attach` keeps. They are not in the
    /// settings themselves, since they may hold keys.
    pub mcp_servers: Option<String>,
    /// Limits for each turn.
    pub turn_budget: Budget,
    /// Limits for all turns together.
    pub thread_budget: Budget,
    /// What its project asks for and is trusted with. `Setup` reads that from the project's files.
    pub project: Project,
    /// The guard hooks of its role, and of its ancestors' roles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub role_hooks: Vec<Hook>,
    /// Names the lease without which it starts nothing, if it works for another machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self::new(".")
    }
}

impl Settings {
    /// The defaults, in the workspace `cwd`: it may be written, the network is closed, and the
    /// model may ask to leave the sandbox.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self {
            cwd: cwd.into(),
            model: ModelName::default(),
            fallbacks: Vec::new(),
            effort: None,
            context_window: None,
            max_retries: None,
            approval: ApprovalPolicy::OnRequest,
            sandbox: SandboxMode::WorkspaceWrite,
            planning: false,
            network: false,
            hosts: Hosts::default(),
            readable_roots: Vec::new(),
            role_hooks: Vec::new(),
            writable_roots: Vec::new(),
            writable_tmp: true,
            protected: Vec::new(),
            hidden: Vec::new(),
            check_timeout_seconds: DEFAULT_CHECK_TIMEOUT_SECONDS,
            environment: None,
            project: Project::default(),
            lease: None,

            instructions: None,
            extra_instructions: None,
            tools: None,
            client_tools: Vec::new(),
            mcp_servers: None,
            turn_budget: Budget {
                model_calls: Some(1000),
                tokens: Some(100_000_000),
                seconds: Some(24 * 3600),
                cost: None,
            },
            thread_budget: Budget {
                model_calls: Some(1_000_000),
                tokens: Some(10_000_000_000),
                seconds: None,
                cost: None,
            },
        }
    }

    /// Its own, and its project's.
    pub fn all_hosts(&self) -> Hosts {
        let mut hosts = self.hosts.clone();
        hosts.add(&self.project.hosts);
        if self.network && !hosts.deny.is_empty() {
            hosts.allow.push("*".into());
        }
        hosts
    }

    /// Whether commands reach the network directly. Only the proxy can keep them from a denied host.
    pub fn has_open_network(&self) -> bool {
        self.network && self.hosts.deny.is_empty() && self.project.hosts.deny.is_empty()
    }

    /// The context window, for a model that has `of_model`.
    pub fn window(&self, of_model: Option<u64>) -> u64 {
        self.context_window.or(of_model).unwrap_or(DEFAULT_WINDOW)
    }

    /// Whether the model may be offered `tool`.
    pub fn offers(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|patterns| {
            let excludes = |pattern: &String| {
                pattern.strip_prefix('!').is_some_and(|excluded| name_matches(excluded, tool))
            };
            patterns.iter().any(|pattern| name_matches(pattern, tool))
                && !patterns.iter().any(excludes)
        })
    }
}
