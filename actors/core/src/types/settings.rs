use std::{fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Environment, Hook, Hosts, Project};
use super::{ToolSpec, Usd};

const DEFAULT_WINDOW: u64 = 128_000;
const DEFAULT_RETRIES: u32 = 8;
/// A test that hangs must not take the whole night.
const DEFAULT_CHECK_TIMEOUT_SECONDS: u64 = 2 * 3600;
const PLANNING: &str = "\nPlan mode: until this line is gone, you can only read. Look into the task, ask \
    what you must, and answer with a plan for the user to accept.";

/// How one thread works. Start from [`Settings::new`] and set the fields that matter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    /// The context window, in tokens. Left as it is, it holds only for a model whose own is not known.
    pub context_window: u64,
    /// Makes `context_window` hold even if it is the default.
    pub fixed_context_window: bool,
    /// How often a failed model call is made again. Left as it is, a provider that has worked is
    /// waited for after that, for up to a day.
    pub max_retries: u32,
    /// Makes `max_retries` hold even if it is the default.
    pub fixed_max_retries: bool,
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
    /// Their `PATH`, if not that environment's.
    pub path: Option<String>,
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
    #[doc(hidden)]
    pub project: Project,
    /// The guard hooks of its role, and of its ancestors' roles.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub role_hooks: Vec<Hook>,
    /// Names the lease without which it starts nothing, if it works for another machine.
    #[doc(hidden)]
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
            context_window: DEFAULT_WINDOW,
            fixed_context_window: false,
            max_retries: DEFAULT_RETRIES,
            fixed_max_retries: false,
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
            path: None,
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

    /// What the model is told of where it works.
    pub(crate) fn describe_sandbox(&self) -> String {
        let hosts = self.all_hosts();
        let network = if self.has_open_network() || self.sandbox == SandboxMode::DangerFullAccess {
            "open".into()
        } else if hosts.is_in_use() {
            let others = if self.approval == ApprovalPolicy::Never {
                "Others are refused"
            } else {
                "For another, just connect: the user is then asked"
            };
            format!(
                "closed but for these hosts, through the proxy that is set: [{}]. {others}",
                hosts.allow.join(", ")
            )
        } else {
            "closed".to_string()
        };
        let roots: String = self
            .writable_roots
            .iter()
            .map(|root| format!(" Also writable: {}.", root.display()))
            .collect();
        let protected = self
            .protected
            .iter()
            .map(|path| format!(" The user has made {} read-only.", path.display()));
        let roots = roots + &protected.collect::<String>();
        let git = if self.sandbox == SandboxMode::WorkspaceWrite {
            " git can commit, but its config and hooks are read-only."
        } else {
            ""
        };
        let home = if self.sandbox == SandboxMode::DangerFullAccess {
            ""
        } else {
            " Of ~, only toolchains can be read."
        };
        let asking = match self.approval {
            ApprovalPolicy::Never => "Nobody can be asked for more.",
            _ => {
                "For one more path or host, call request_access. If the sandbox still blocks a command \
                that is needed, run it again with sandbox_permissions set to require_escalated and a \
                justification. The user is then asked."
            }
        };
        let mode = if self.planning { PLANNING } else { "" };
        format!(
            "Workspace: {}\nSandbox: {}.{roots}{git}{home} The network is {network}. {asking}{mode}",
            self.cwd.display(),
            self.sandbox
        )
    }

    /// Its own, and its project's.
    pub(crate) fn all_hosts(&self) -> Hosts {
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
        let is_own = self.fixed_context_window || self.context_window != DEFAULT_WINDOW;
        of_model.filter(|_| !is_own).unwrap_or(self.context_window)
    }

    pub(crate) fn has_own_max_retries(&self) -> bool {
        self.fixed_max_retries || self.max_retries != DEFAULT_RETRIES
    }

    pub(crate) fn offers(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|patterns| {
            let excludes = |pattern: &String| {
                pattern.strip_prefix('!').is_some_and(|it| name_matches(it, tool))
            };
            patterns.iter().any(|pattern| name_matches(pattern, tool))
                && !patterns.iter().any(excludes)
        })
    }

    /// These settings, with no authority that `parent` lacks.
    pub(crate) fn within(mut self, parent: &Self) -> Self {
        self.sandbox = self.sandbox.min(parent.sandbox);
        self.approval = parent.approval;
        self.environment.clone_from(&parent.environment);
        self.path.clone_from(&parent.path);
        self.project.clone_from(&parent.project);
        self.thread_budget.cost = parent.thread_budget.cost;
        self.mcp_servers.take_if(|own| Some(&*own) != parent.mcp_servers.as_ref());
        self.network &= parent.network;
        self.protected.clone_from(&parent.protected);
        self.hidden.clone_from(&parent.hidden);
        self.hosts.clone_from(&parent.hosts);
        self.writable_tmp &= parent.writable_tmp;
        self.readable_roots.retain(|root| parent.readable_roots.contains(root));
        self.writable_roots.retain(|root| parent.writable_roots.contains(root));
        if let Some(theirs) = &parent.tools {
            let mut tools = self.tools.unwrap_or_else(|| theirs.clone());
            tools.retain(|tool| {
                tool.starts_with('!') || parent.offers(tool) || theirs.contains(tool)
            });
            let exclusions: Vec<_> = theirs
                .iter()
                .filter(|it| it.starts_with('!') && !tools.contains(it))
                .cloned()
                .collect();
            self.tools = Some([tools, exclusions].concat());
        }
        self
    }
}

/// Each `*` of `pattern` stands for any text.
pub(crate) fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let after_part = |text: &'_ str, part: &str| Some(text.find(part)? + part.len());
    inside.is_some_and(|inside| {
        middle
            .split('*')
            .try_fold(0, |at, part| Some(at + after_part(&inside[at..], part)?))
            .is_some()
    })
}

pub(crate) fn name_matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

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

/// When a person is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApprovalPolicy {
    /// For everything but reading, and what a rule allows.
    Untrusted,
    /// When a call wants more than the sandbox gives, or a rule says so.
    OnRequest,
    /// Never: what would be asked is refused.
    Never,
}

/// How far commands and patches may go, from least to most.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// Nothing can be written.
    ReadOnly,
    /// The workspace and temporary folders can be written.
    WorkspaceWrite,
    /// No sandbox.
    DangerFullAccess,
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The most that may be spent. `None` sets no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// Calls of the model, failed ones included, except during an outage.
    #[serde(alias = "model_calls")]
    pub model_calls: Option<u64>,
    /// Input and output tokens.
    pub tokens: Option<u64>,
    /// Seconds of a turn, apart from those spent waiting for a person, a retry or a restart.
    pub seconds: Option<u64>,
    /// Dollars. A thread's limit holds for it and all its sub-agents together.
    pub cost: Option<Usd>,
}

impl Budget {
    /// The lower of each two limits.
    #[doc(hidden)]
    pub fn within(self, other: Self) -> Self {
        fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            one.into_iter().chain(other).min()
        }
        Self {
            model_calls: lower(self.model_calls, other.model_calls),
            tokens: lower(self.tokens, other.tokens),
            seconds: lower(self.seconds, other.seconds),
            cost: lower(self.cost, other.cost),
        }
    }

    /// These limits, and `other`'s where there is none.
    pub fn or(self, other: Self) -> Self {
        Self {
            model_calls: self.model_calls.or(other.model_calls),
            tokens: self.tokens.or(other.tokens),
            seconds: self.seconds.or(other.seconds),
            cost: self.cost.or(other.cost),
        }
    }
}
