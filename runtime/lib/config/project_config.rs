//! The files in which a project asks for hooks, MCP servers, rules and settings.

use std::{
    collections::BTreeMap,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Config, codex_rules,
    guards::{Guards, Permissions},
    hooks::HookTable,
    parse,
};
use crate::{
    Decision, McpServer,
    policy::{Hook, Rule},
};

pub const FILES: [&str; 6] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".mcp.json",
    ".selvedge/config.toml",
];
/// The keys of Codex's config that mean the same here. Its `model` names no provider.
const SHARED_WITH_CODEX: [&str; 8] = [
    "approval_policy",
    "developer_instructions",
    "hooks",
    "mcp_servers",
    "model_context_window",
    "model_reasoning_effort",
    "sandbox_mode",
    "sandbox_workspace_write",
];
const HOMES_ALONE: [&str; 7] = [
    "budget.day",
    "fleet",
    "model_providers",
    "models",
    "notify",
    "sandbox",
    "unload_after_seconds",
];
/// These are not laid over the home's config, but go into the thread's project.
const KEPT_APART: [&str; 9] =
    ["agents", "check", "hide", "hooks", "mcp_servers", "network", "rules", "setup", "verify"];
const SCRIPT_ENDINGS: [&str; 9] = ["bash", "cjs", "js", "mjs", "pl", "py", "rb", "sh", "ts"];

/// What one file asks for.
#[derive(Default)]
pub struct ProjectConfig {
    pub config: Config,
    pub hooks: Vec<Hook>,
    pub(super) guards: Guards,
    /// What the user should hear of at each run.
    pub unsupported: Vec<String>,
    /// Keys that are for another program.
    pub ignored: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JsonFile {
    hooks: HookTable,
    disable_all_hooks: bool,
    permissions: Permissions,
    disabled_mcpjson_servers: Vec<String>,
    mcp_servers: BTreeMap<String, McpServer>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl ProjectConfig {
    /// `folder` is the one that has `name` in it.
    pub fn parse(folder: &Path, name: &str, bytes: &[u8]) -> Result<Self, String> {
        let path = folder.join(name);
        let mut project_config = match name {
            ".selvedge/config.toml" => Self::of_ours(&path, bytes)?,
            ".codex/config.toml" => Self::of_codex(&path, bytes)?,
            _ if name.ends_with(".rules") => Self::of_rules(bytes),
            _ => Self::of_json(&path, folder, bytes)?,
        };
        for hook in project_config.config.hooks.read(&path, folder) {
            match hook {
                Ok(hook) => project_config.hooks.push(hook),
                Err(what) => project_config.unsupported.push(what),
            }
        }
        project_config.guards.rules.extend(project_config.config.all_rules());
        project_config.guards.hosts.deny.extend(project_config.config.hosts().deny);
        for path in &mut project_config.config.hide {
            *path = folder.join(super::expand(path));
        }
        for server in
            project_config.config.mcp_servers.values_mut().filter(|server| server.command.is_some())
        {
            server.cwd = Some(folder.join(server.cwd.clone().unwrap_or_default()));
        }
        Ok(project_config)
    }

    fn of_ours(path: &Path, bytes: &[u8]) -> Result<Self, String> {
        let config = parse::config(path, bytes)?;
        if let Some((_, remedy)) = config.hosts().fault() {
            return Err(format!("{}: {remedy}", path.display()));
        }
        let is_limit = |key: &str| key.starts_with("agents.") && !key.starts_with("agents.roles.");
        let is_homes = |key: &&String| {
            is_limit(key) || HOMES_ALONE.iter().any(|group| parse::is_within(key, group))
        };
        match parse::leaves(&config.as_written()).keys().find(is_homes) {
            Some(key) => {
                Err(format!("{}: only the home's config.toml can set {key}", path.display()))
            }
            None => Ok(Self { config, ..Self::default() }),
        }
    }

    fn of_codex(path: &Path, bytes: &[u8]) -> Result<Self, String> {
        let mut project_config = Self::default();
        let mut table = parse::table(path, bytes)?;
        table.retain(|key, value| {
            if !SHARED_WITH_CODEX.contains(&key) {
                project_config.ignored.push(key.into());
                return false;
            }
            let alone = Config::deserialize(toml::Table::from_iter([(key.into(), value.clone())]));
            let error =
                alone.err().map(|error| format!("{key}: {}", parse::suggest(error.message())));
            project_config.unsupported.extend(error.clone());
            error.is_none()
        });
        let config =
            Config::deserialize(table.clone()).map_err(|error| parse::suggest(error.message()))?;
        Ok(Self { config: Config { table, ..config }, ..project_config })
    }

    fn of_rules(bytes: &[u8]) -> Self {
        let mut project_config = Self::default();
        project_config.guards.rules = codex_rules::parse(&encoding_rs::UTF_8.decode(bytes).0).unwrap_or_else(|| {
            project_config.unsupported.push("rules that are more than plain calls of prefix_rule; each command is asked about in their place".into());
            vec![Rule::tool(Decision::Ask, "exec_command")]
        });
        project_config
    }

    fn of_json(path: &Path, folder: &Path, bytes: &[u8]) -> Result<Self, String> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(format!("{}: this is not UTF-8; save the file as UTF-8", path.display()));
        }
        let text = if text.trim().is_empty() { "{}" } else { &text };
        let located = |error: serde_json::Error| {
            let remedy =
                if error.is_syntax() { "; JSON has no comments or trailing commas" } else { "" };
            format!("{}: {}{remedy}", path.display(), parse::suggest(&error.to_string()))
        };
        let mut file: JsonFile = serde_json::from_str(text).map_err(located)?;
        // Claude Code also takes the servers of `.mcp.json` without their wrapper.
        if path.ends_with(".mcp.json") && file.mcp_servers.is_empty() {
            let is_server = |entry: &Value| entry.get("command").or(entry.get("url")).is_some();
            let (servers, others) =
                file.others.into_iter().partition::<Map<_, _>, _>(|entry| is_server(&entry.1));
            file.mcp_servers = serde_json::from_value(servers.into()).map_err(located)?;
            file.others = others;
        }
        file.mcp_servers.values_mut().for_each(|server| server.expand_variables = true);
        let hooks = if file.disable_all_hooks { HookTable::default() } else { file.hooks };
        let config = Config { hooks, mcp_servers: file.mcp_servers, ..Config::default() };
        let mut project_config =
            Self { config, guards: Guards::of(&file.permissions, folder), ..Self::default() };
        project_config.guards.disabled_servers = file.disabled_mcpjson_servers;
        project_config
            .ignored
            .extend(file.others.keys().filter(|key| !key.starts_with('$')).cloned());
        Ok(project_config)
    }

    /// Whether there is nothing in it to trust.
    pub fn is_empty(&self) -> bool {
        let config = &self.config;
        self.hooks.is_empty()
            && self.unsupported.is_empty()
            && !self.guards.widens()
            && config.mcp_servers.is_empty()
            && config.table.is_empty()
    }

    /// The keys that are laid over the home's.
    pub fn keys(&self) -> Map<String, Value> {
        let own = self.config.table.iter().filter(|(key, _)| !KEPT_APART.contains(&key.as_str()));
        own.map(|(key, value)| (key.clone(), serde_json::json!(value))).collect()
    }

    /// The programs beneath `folder` that its hooks and servers name. They are trusted along with it.
    pub fn scripts(&self, folder: &Path) -> Vec<PathBuf> {
        let of_hooks = self.hooks.iter().flat_map(words_of);
        let of_servers = self.config.mcp_servers.values().flat_map(words_of_server);
        let paths = of_hooks.chain(of_servers).filter_map(|word| path_named(&word, folder));
        let mut scripts: Vec<_> =
            paths.filter(|path| path.starts_with(folder) && is_script(path)).collect();
        scripts.sort();
        scripts.dedup();
        scripts
    }
}

pub(super) fn words_of(hook: &Hook) -> Vec<String> {
    shlex::split(&hook.command).unwrap_or_default()
}

pub(super) fn words_of_server(server: &McpServer) -> Vec<String> {
    server.command.iter().chain(&server.args).cloned().collect()
}

/// The path that a word of a command stands for. A variable at its start is taken for `folder`.
pub(super) fn path_named(word: &str, folder: &Path) -> Option<PathBuf> {
    let word = word.trim_end_matches(';');
    let after_variable = word.rsplit_once(['}', ')']).or(word.split_once("_DIR"));
    let path = after_variable.map_or(word, |(_, rest)| rest.trim_start_matches('/'));
    (!path.is_empty()).then(|| selvedge_sandbox::resolve(&folder.join(path)))
}

pub(super) fn is_script(path: &Path) -> bool {
    let has_ending =
        path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known));
    path.metadata()
        .is_ok_and(|file| file.is_file() && (has_ending || file.permissions().mode() & 0o111 != 0))
}
