//! From a request's overrides to a thread's settings.

use std::path::{Path, PathBuf};

use crate::protocol::editing::Mode;
use crate::{
    ModelName, SandboxMode, Settings, ThreadInfo,
    protocol::params::{Overrides, SandboxPolicy},
};
use serde_json::{Map, Value};

use super::{
    client_tools,
    config_keys::{overlay, take_switches},
    connection::Connection,
};
use crate::config::Config;

fn is_of_servers(key: &str) -> bool {
    key.starts_with("mcp_servers")
}

/// A thread's settings, as they would be in the user's own folder.
pub fn at_source(info: &ThreadInfo) -> Settings {
    let mut settings = Settings::clone(&info.settings);
    settings.cwd = info.worktree_of.clone().unwrap_or(settings.cwd);
    settings
}

/// Relative to `cwd` if it is in the same repository, so that it holds in a worktree too.
fn to_protect(cwd: &Path, named: &Path) -> Result<PathBuf, String> {
    let fault = |what: &dyn std::fmt::Display| {
        format!("{} cannot be protected: {what}", cwd.join(named).display())
    };
    if cwd.join(named).components().as_path().is_symlink() {
        return Err(fault(&"it is a link; name what it leads to"));
    }
    let (cwd, path) = cwd
        .canonicalize()
        .and_then(|cwd| Ok((cwd.clone(), cwd.join(named).canonicalize()?)))
        .map_err(|error| fault(&error))?;
    let top = crate::config::top_of(&cwd);
    let from = |(up, folder): (usize, &Path)| {
        Some(PathBuf::from("../".repeat(up)).join(path.strip_prefix(folder).ok()?))
    };
    let relative = cwd.ancestors().take_while(|it| it.starts_with(top)).enumerate().find_map(from);
    Ok(relative.unwrap_or(path))
}

impl Connection {
    /// The thread's settings with the overrides. One that has a worktree stays in it.
    pub fn resolve_for(
        &self,
        info: &ThreadInfo,
        overrides: &Overrides,
    ) -> Result<Settings, String> {
        let Some(source) = &info.worktree_of else {
            return self.resolve(Some(&info.settings), overrides);
        };
        let named = overrides.cwd.as_ref().map(|cwd| self.folder().join(cwd));
        if named.is_some_and(|cwd| {
            cwd != info.settings.cwd && cwd.canonicalize().ok().as_ref() != Some(source)
        }) {
            return Err(format!(
                "the thread works in a worktree of {}, and cannot move; start another",
                source.display()
            ));
        }
        let mut settings =
            self.resolve(Some(&at_source(info)), &Overrides { cwd: None, ..overrides.clone() })?;
        settings.cwd = info.settings.cwd.clone();
        Ok(settings)
    }

    /// The client's `--config`.
    fn standing_config(&self) -> Map<String, Value> {
        self.context.get().and_then(|context| context.config.clone()).unwrap_or_default()
    }

    /// The overrides for a thread that the client takes up. It brings its MCP servers along, and
    /// a stdio server all its `--config`, as Codex's does.
    pub fn adopting(&self, overrides: Overrides) -> Overrides {
        let adopts = self.context.get().is_some_and(|context| context.adopts == Some(true));
        let mut config = self.standing_config();
        config.retain(|key, _| adopts || is_of_servers(key));
        config.extend(overrides.config.into_iter().flatten());
        Overrides { config: Some(config), ..overrides }
    }

    /// `current`, or else the settings of a new thread, with the request's overrides.
    pub fn resolve(
        &self,
        current: Option<&Settings>,
        overrides: &Overrides,
    ) -> Result<Settings, String> {
        let base = self.server.config();
        let named = overrides.cwd.as_ref().map(|cwd| self.folder().join(cwd));
        let cwd = named.or(current.map(|it| it.cwd.clone())).unwrap_or_else(|| self.folder());
        let has_keys = overrides.config.as_ref().is_some_and(|keys| !keys.is_empty());
        let is_moved = current.is_none_or(|it| it.cwd != cwd);
        let survey = (is_moved || has_keys).then(|| self.survey(&cwd));
        let layered = survey.as_ref().map(|it| it.over(&base)).transpose()?.flatten();
        let mut settings =
            self.configured(layered.as_ref().unwrap_or(&base), current, overrides)?;
        settings.cwd = cwd;
        if let Some(survey) = survey.filter(|_| is_moved) {
            self.take_powers(&survey, &mut settings)?;
        }
        settings.model = chosen_model(&base, &settings, overrides)?;
        settings.thread_budget.cost = overrides.max_cost.or(settings.thread_budget.cost);
        for host in overrides.allow_hosts.iter().flatten() {
            if !settings.hosts.allow.contains(host) {
                settings.hosts.allow.push(host.clone());
            }
        }
        for named in overrides.protect.iter().flatten() {
            let path = to_protect(&settings.cwd, named)?;
            if !settings.protected.contains(&path) {
                settings.protected.push(path);
            }
        }
        for named in overrides.hide.iter().flatten() {
            let path = settings.cwd.join(named);
            let path = path
                .canonicalize()
                .map_err(|error| format!("{} cannot be hidden: {error}", path.display()))?;
            if !settings.hidden.contains(&path) {
                settings.hidden.push(path);
            }
        }
        let mode = overrides.collaboration_mode.as_ref();
        let effort = mode.and_then(|mode| mode.settings.as_ref()?.reasoning_effort.clone());
        settings.effort = effort.or(overrides.effort.clone()).or(settings.effort);
        settings.planning = mode.map_or(settings.planning, |it| it.mode == Mode::Plan);
        settings.approval = overrides.approval_policy.unwrap_or(settings.approval);
        let profile = overrides.permissions.as_deref().map(profile).transpose()?;
        settings.sandbox = profile.or(overrides.sandbox).unwrap_or(settings.sandbox);
        settings.instructions = overrides.base_instructions.clone().or(settings.instructions);
        settings.extra_instructions =
            overrides.developer_instructions.clone().or(settings.extra_instructions);
        if let Some(tools) = &overrides.dynamic_tools {
            settings.client_tools = client_tools::specs(None, tools);
        }
        if let Some(policy) = &overrides.sandbox_policy {
            apply_policy(policy, &mut settings)?;
        }
        Ok(settings)
    }

    /// The same, with only the request's `config`.
    fn configured(
        &self,
        base: &Config,
        current: Option<&Settings>,
        overrides: &Overrides,
    ) -> Result<Settings, String> {
        let mut keys = if current.is_none() { self.standing_config() } else { Map::new() };
        keys.extend(overrides.config.clone().unwrap_or_default());
        let switched_off = take_switches(&mut keys);
        let config = if keys.is_empty() { base } else { &base.with(&keys)? };
        let mut settings = match current {
            Some(current) if keys.is_empty() => current.clone(),
            Some(current) => overlay(current, &config.settings(".".into()), &keys)?,
            None => config.settings(".".into()),
        };
        if current.is_none() {
            let own = self.environment();
            settings.path =
                self.context.get().and_then(|it| it.path.clone()).filter(|_| own.is_none());
            settings.environment = own.or_else(|| Some(self.server.setup.environment.clone()));
        }
        for exclusion in switched_off.iter().map(|tool| format!("!{tool}")) {
            let tools = settings.tools.get_or_insert_with(|| vec!["*".into()]);
            if !tools.contains(&exclusion) {
                tools.push(exclusion);
            }
        }
        if keys.keys().any(|key| is_of_servers(key)) {
            let kept = self.server.setup.mcp.attach(&config.mcp_servers);
            settings.mcp_servers = Some(kept.map_err(|error| error.to_string())?);
        }
        Ok(settings)
    }
}

fn chosen_model(
    config: &Config,
    settings: &Settings,
    overrides: &Overrides,
) -> Result<ModelName, String> {
    let of_mode = overrides
        .collaboration_mode
        .as_ref()
        .and_then(|mode| mode.settings.as_ref()?.model.as_ref());
    let named = of_mode.or(overrides.model.as_ref()).filter(|name| **name != settings.model.name);
    match (&overrides.model_provider, named) {
        (Some(provider), _) => {
            let name = named.unwrap_or(&settings.model.name);
            config.model_named(&format!("{provider}/{name}"), None)
        }
        // `model/list` names the default without its provider, beside the fallbacks.
        (None, Some(name)) => match config.default_model() {
            Ok(default)
                if default.name == *name && settings.fallbacks.contains(&settings.model) =>
            {
                Ok(default)
            }
            _ => config.model_named(name, Some(&settings.model.provider)),
        },
        (None, None) => Ok(settings.model.clone()),
    }
}

fn profile(name: &str) -> Result<SandboxMode, String> {
    match name {
        ":read-only" => Ok(SandboxMode::ReadOnly),
        ":workspace" => Ok(SandboxMode::WorkspaceWrite),
        ":danger-full-access" => Ok(SandboxMode::DangerFullAccess),
        _ => Err(format!(
            "there is no permission profile {name:?}; use :read-only, :workspace or :danger-full-access"
        )),
    }
}

fn apply_policy(policy: &SandboxPolicy, settings: &mut Settings) -> Result<(), String> {
    settings.sandbox = match policy.r#type.as_str() {
        "readOnly" => SandboxMode::ReadOnly,
        "workspaceWrite" => SandboxMode::WorkspaceWrite,
        "dangerFullAccess" | "externalSandbox" => SandboxMode::DangerFullAccess,
        other => {
            return Err(format!(
                "there is no sandbox policy {other:?}; use readOnly, workspaceWrite or dangerFullAccess"
            ));
        }
    };
    settings.network = policy.network_access == Some(Value::Bool(true));
    settings.writable_roots = policy.writable_roots.clone().unwrap_or_default();
    settings.writable_tmp = policy.exclude_slash_tmp != Some(true);
    Ok(())
}
