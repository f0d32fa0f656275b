use std::{collections::BTreeMap, env, path::PathBuf, time::Duration};

use selvedge_core::{
    governor::Rule,
    types::{Environment, Role, Usd},
};
use selvedge_sandbox::Limits;

const CREDENTIALS: [&str; 20] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker/config.json",
    ".config/gcloud",
    ".config/gh",
    ".config/op",
    ".config/git/credentials",
    ".git-credentials",
    ".netrc",
    ".pypirc",
    ".cargo/credentials.toml",
    ".cargo/credentials",
    ".password-store",
    ".local/share/keyrings",
    ".codex/auth.json",
    ".claude/.credentials.json",
    ".vault-token",
];

/// What holds for every thread of a runtime. A change applies from the next call on.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Guardrails {
    /// Allow, ask and deny rules.
    pub rules: Vec<Rule>,
    /// Paths that confined commands cannot read. By default, the usual places of credentials.
    pub hidden: Vec<PathBuf>,
    /// The user's home folder. Of that, confined commands read only the workspace, toolchains,
    /// config that holds no secret, and `readable`.
    pub closed_folder: Option<PathBuf>,
    /// More paths in that folder that they can read.
    pub readable: Vec<PathBuf>,
    /// Variables kept from commands, beside those whose names look secret.
    pub secret_env: Vec<String>,
    /// Variables given to commands although their names look secret.
    pub pass_env: Vec<String>,
    /// What stands for the process's own environment: for threads that have none, and for secrets.
    pub environment: Option<Environment>,
    /// The user's home folder, if the skills and roles that other agents keep there are to be used.
    pub user_folder: Option<PathBuf>,
    /// The longest that a command may run.
    pub command_deadline: Duration,
    /// The most processes and threads of one command.
    pub max_processes: u64,
    /// The most memory of one command.
    pub max_memory_bytes: u64,
    /// The most that all threads together may spend in one day of the machine's time zone.
    pub max_daily_cost: Option<Usd>,
    /// How deep sub-agents may nest.
    pub max_depth: u32,
    /// The most sub-agents in one tree that are not closed.
    pub max_agents: usize,
    /// The most sub-agents in one tree that work at once.
    pub max_running_agents: usize,
    /// The most tokens that the sub-agents of one tree may use together.
    pub max_tree_tokens: u64,
    /// The roles that sub-agents can be given.
    pub roles: BTreeMap<String, Role>,
    /// The providers that a model may name in `provider/model` when it spawns a sub-agent.
    pub providers: Vec<String>,
    /// How long a thread that nobody follows stays loaded when idle.
    pub unload_after: Duration,
}

impl Default for Guardrails {
    fn default() -> Self {
        let limits = Limits::default();
        Self {
            rules: Vec::new(),
            hidden: env::home_dir()
                .map(|home| CREDENTIALS.map(|path| home.join(path)).into())
                .unwrap_or_default(),
            closed_folder: env::home_dir(),
            readable: Vec::new(),
            secret_env: Vec::new(),
            pass_env: Vec::new(),
            environment: None,
            user_folder: None,
            command_deadline: Duration::from_secs(24 * 3600),
            max_processes: limits.tasks,
            max_memory_bytes: limits.memory_bytes,
            max_daily_cost: None,
            max_depth: 3,
            max_agents: 128,
            max_running_agents: 8,
            max_tree_tokens: 500_000_000,
            roles: BTreeMap::new(),
            providers: Vec::new(),
            unload_after: Duration::from_secs(60),
        }
    }
}
