//! `config.toml`, and what it means for threads and for the runtime.

mod codex_rules;
mod fleet;
mod guards;
mod hooks;
mod parse;
mod patch;
pub(crate) mod project_config;
mod project_files;
mod top;
mod trust;
mod watch;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

use self::hooks::HookTable;
use crate::{
    ApprovalPolicy, Budget, Decision, McpServer, ModelName, Provider, Providers, SandboxMode,
    Settings, Usd,
    model::ModelInfo,
    policy::{Credential, Guardrails, Hosts, Role, Rule},
};

pub use parse::{load, override_pair};
pub use watch::Watched;

pub use self::{
    parse::leaves,
    project_files::ProjectFiles,
    top::top_of,
    trust::{ConfigFile, Trust},
};

/// What a key alone selects.
const DEFAULT_MODELS: [(&str, &str); 4] = [
    ("ANTHROPIC_API_KEY", "anthropic/claude-sonnet-5-6"),
    ("OPENAI_API_KEY", "openai/gpt-6.2-sol"),
    ("OPENROUTER_API_KEY", "openrouter/openrouter/auto"),
    ("GEMINI_API_KEY", "gemini/gemini-flash-latest"),
];
pub const NO_MODEL: &str = "no model is set. Export ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY or GEMINI_API_KEY,
or use the agent that you have with --agent claude or --agent codex, or name a model with --model, such as --model ollama/qwen3,
or put `model = \"provider/name\"` in config.toml (`selvedge doctor` shows where that is).";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub agent: Option<String>,
    model_fallbacks: Vec<String>,
    model_reasoning_effort: Option<String>,
    model_context_window: Option<u64>,
    model_max_retries: Option<u32>,
    approval_policy: Option<ApprovalPolicy>,
    sandbox_mode: Option<SandboxMode>,
    sandbox_workspace_write: WorkspaceWrite,
    instructions: Option<String>,
    developer_instructions: Option<String>,
    tools: Option<Vec<String>>,
    budget: Budgets,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub model_providers: BTreeMap<String, Provider>,
    models: BTreeMap<String, ModelInfo>,
    rules: Vec<RuleEntry>,
    hooks: HookTable,
    network: Network,
    sandbox: Sandbox,
    agents: Agents,
    check: Option<String>,
    check_timeout_seconds: Option<u64>,
    verify: Option<String>,
    hide: Vec<PathBuf>,
    setup: Option<String>,
    pub notify: Vec<String>,
    pub fleet: fleet::Fleet,
    unload_after_seconds: Option<u64>,
    /// The text as a table, for laying overrides on.
    #[serde(skip)]
    table: toml::Table,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkspaceWrite {
    writable_roots: Vec<PathBuf>,
    network_access: bool,
    exclude_slash_tmp: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Network {
    allow: Vec<String>,
    deny: Vec<String>,
    ask: bool,
    credentials: Vec<Credential>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Budgets {
    turn: Budget,
    thread: Budget,
    day: DailyBudget,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DailyBudget {
    cost: Option<Usd>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sandbox {
    hide: Vec<PathBuf>,
    unhide: Vec<PathBuf>,
    secret_env: Vec<String>,
    pass_env: Vec<String>,
    max_processes: Option<u64>,
    max_memory_mb: Option<u64>,
    command_timeout_seconds: Option<u64>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Agents {
    max_depth: Option<u32>,
    max_total: Option<usize>,
    max_running: Option<usize>,
    max_tokens: Option<u64>,
    roles: BTreeMap<String, RoleEntry>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RoleEntry {
    description: String,
    instructions: Option<String>,
    tools: Option<Vec<String>>,
    sandbox_mode: Option<SandboxMode>,
    model: Option<String>,
    agent: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "RuleFields")]
struct RuleEntry(Rule);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFields {
    decision: Decision,
    prefix: Option<String>,
    tool: Option<String>,
}

impl TryFrom<RuleFields> for RuleEntry {
    type Error = &'static str;

    fn try_from(fields: RuleFields) -> Result<Self, Self::Error> {
        match (fields.prefix.as_deref().map(shlex::split), fields.tool) {
            (Some(Some(words)), None) if !words.is_empty() => {
                Ok(Self(Rule::prefix(fields.decision, words)))
            }
            (None, Some(tool)) => Ok(Self(Rule::tool(fields.decision, tool))),
            _ => Err("a rule has either a prefix, such as \"git push\", or a tool"),
        }
    }
}

pub fn model_for_key() -> Option<&'static str> {
    DEFAULT_MODELS
        .iter()
        .find(|(key, _)| env::var_os(key).is_some_and(|value| !value.is_empty()))
        .map(|(_, model)| *model)
}

/// A list that only leaves tools out means all the others.
fn tool_patterns(written: &[String]) -> Vec<String> {
    let only_excludes =
        !written.is_empty() && written.iter().all(|pattern| pattern.starts_with('!'));
    only_excludes.then(|| "*".into()).into_iter().chain(written.iter().cloned()).collect()
}

fn expand(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .zip(env::home_dir())
        .map_or(path.into(), |(rest, home)| home.join(rest))
}

impl Config {
    pub fn as_written(&self) -> serde_json::Value {
        serde_json::json!(self.table)
    }

    pub fn own_hooks(&self, home: &crate::home::Home, project: &Path) -> Vec<crate::policy::Hook> {
        self.hooks.read(&home.config(), project).into_iter().flatten().collect()
    }

    pub fn providers(&self) -> BTreeMap<String, Provider> {
        let providers = Providers::default();
        providers.set(self.model_providers.clone());
        providers.all()
    }

    /// `provider/name`, or else a name of the provider `otherwise`.
    pub fn model_named(&self, text: &str, otherwise: Option<&str>) -> Result<ModelName, String> {
        let text = text.trim();
        let mut providers = Vec::from_iter(self.providers().into_keys());
        providers.extend(ModelName::AGENTS.map(String::from));
        let known = |name: &str| providers.iter().find(|known| known.eq_ignore_ascii_case(name));
        let qualified =
            text.split_once('/').and_then(|(provider, name)| Some((known(provider)?, name)));
        match qualified.or_else(|| Some((known(otherwise?)?, text))) {
            Some((provider, name)) if !name.is_empty() => Ok(ModelName::new(provider, name)),
            _ => Err(format!(
                "{text:?} names no known provider; write provider/model, with one of {}",
                providers.join(", ")
            )),
        }
    }

    pub fn models(&self) -> impl Iterator<Item = (ModelName, ModelInfo)> {
        self.models.iter().filter_map(|(name, info)| {
            Some((self.model_named(name, self.model_provider.as_deref()).ok()?, *info))
        })
    }

    pub fn default_model(&self) -> Result<ModelName, String> {
        if let Some(agent) = &self.agent {
            // A model of one of our providers is for our own loop.
            let is_for_agent = |name: &&str| {
                self.model_provider.is_none() && self.model_named(name, None).is_err()
            };
            return ModelName::of_agent(agent, self.model.as_deref().filter(is_for_agent));
        }
        match (self.model.as_deref(), &self.model_provider) {
            (Some(name), Some(provider)) => self.model_named(&format!("{provider}/{name}"), None),
            (name, _) => self.model_named(name.or(model_for_key()).ok_or(NO_MODEL)?, None),
        }
    }

    /// The settings of a new thread. Its model is empty if none is set.
    pub fn settings(&self, cwd: PathBuf) -> Settings {
        self.patch(&|_| true).applied_to(&Settings::new(cwd))
    }

    pub fn hosts(&self) -> Hosts {
        let mut hosts = Hosts::default();
        let written = self.network.clone();
        hosts.allow = written.allow;
        hosts.deny = written.deny;
        hosts.ask = written.ask;
        hosts.credentials = written.credentials;
        hosts
    }

    pub fn guardrails(&self) -> Guardrails {
        let mut guardrails = Guardrails::default();
        let sandbox = &self.sandbox;
        let agents = &self.agents;
        let providers = self.providers();
        guardrails.rules = self.all_rules();
        guardrails.readable =
            sandbox.unhide.iter().map(|path| selvedge_sandbox::resolve(&expand(path))).collect();
        guardrails.hidden.retain(|path| !sandbox.unhide.iter().any(|shown| expand(shown) == *path));
        guardrails.hidden.extend(sandbox.hide.iter().map(|path| expand(path)));
        let keys = providers.values().filter_map(|provider| provider.env_key.clone());
        let tokens =
            self.mcp_servers.values().filter_map(|server| server.bearer_token_env_var.clone());
        guardrails.secret_env = keys.chain(tokens).chain(sandbox.secret_env.clone()).collect();
        guardrails.pass_env = sandbox.pass_env.clone();
        guardrails.user_folder = env::home_dir();
        guardrails.max_processes = sandbox.max_processes.unwrap_or(guardrails.max_processes);
        guardrails.max_memory_bytes = sandbox
            .max_memory_mb
            .map_or(guardrails.max_memory_bytes, |mb| mb.saturating_mul(1 << 20));
        guardrails.command_deadline = sandbox
            .command_timeout_seconds
            .map_or(guardrails.command_deadline, Duration::from_secs);
        guardrails.max_daily_cost = self.budget.day.cost;
        guardrails.max_depth = agents.max_depth.unwrap_or(guardrails.max_depth);
        guardrails.max_agents = agents.max_total.unwrap_or(guardrails.max_agents);
        guardrails.max_running_agents = agents.max_running.unwrap_or(guardrails.max_running_agents);
        guardrails.max_tree_tokens = agents.max_tokens.unwrap_or(guardrails.max_tree_tokens);
        guardrails.roles =
            agents.roles.iter().map(|(name, entry)| (name.clone(), self.role(entry))).collect();
        guardrails.providers = providers.into_keys().collect();
        guardrails.unload_after =
            self.unload_after_seconds.map_or(guardrails.unload_after, Duration::from_secs);
        guardrails
    }

    /// Its own, and those that its servers' approval modes stand for.
    fn all_rules(&self) -> Vec<Rule> {
        let of_servers = self.mcp_servers.iter().flat_map(|(name, server)| server.rules(name));
        self.rules.iter().map(|rule| rule.0.clone()).chain(of_servers).collect()
    }

    fn role(&self, entry: &RoleEntry) -> Role {
        let mut role = Role::default();
        role.description = entry.description.clone();
        role.instructions = entry.instructions.clone();
        role.tools = entry.tools.as_deref().map(tool_patterns);
        role.sandbox = entry.sandbox_mode;
        role.model = self.model_of(entry).and_then(Result::ok);
        role
    }

    fn model_of(&self, role: &RoleEntry) -> Option<Result<ModelName, String>> {
        match &role.agent {
            Some(agent) => Some(ModelName::of_agent(agent, role.model.as_deref())),
            None => Some(self.model_named(role.model.as_ref()?, self.model_provider.as_deref())),
        }
    }

    /// What the types alone cannot rule out, as the value at fault and what is wrong.
    fn fault(&self) -> Option<(String, String)> {
        let others = self.model_fallbacks.iter().chain(self.models.keys());
        let of_roles = self.agents.roles.values().filter_map(|role| {
            role.agent.as_ref().or(role.model.as_ref()).zip(self.model_of(role))
        });
        let models = others
            .map(|name| (name, self.model_named(name, self.model_provider.as_deref())))
            .chain(of_roles)
            .chain(self.agent.iter().chain(&self.model).map(|name| (name, self.default_model())));
        let models = models.filter_map(|(name, model)| Some((name.clone(), model.err()?)));
        let urls = self
            .model_providers
            .values()
            .map(|provider| &provider.base_url)
            .filter(|url| !url.starts_with("http://") && !url.starts_with("https://"));
        let urls =
            urls.map(|url| (url.clone(), "the URL must start with http:// or https://".into()));
        let paths = self
            .sandbox
            .hide
            .iter()
            .chain(&self.sandbox.unhide)
            .filter(|path| expand(path).is_relative());
        let hooks = self.hooks.read("".as_ref(), "".as_ref()).into_iter().filter_map(Result::err);
        let hooks = hooks.map(|what| ("hooks".into(), format!("this cannot be used: {what}")));
        models
            .chain(hooks)
            .chain(self.hosts().fault())
            .chain(self.fleet.fault())
            .chain(urls)
            .chain(paths.map(|path| {
                (path.display().to_string(), "the path must start with / or ~/".into())
            }))
            .next()
    }
}
