//! From a request's overrides to a thread's settings.

use std::path::{Path, PathBuf};

use selvedge_core::types::Patch;
use serde_json::{Map, Value};

use super::{client_tools, config_keys::take_switches, connection::Connection};
use crate::{
    ModelName, SandboxMode, Settings,
    config::Config,
    history::ThreadInfo,
    protocol::{
        editing::Mode,
        params::{Overrides, SandboxPolicy},
    },
};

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
    let relative =
        cwd.ancestors().take_while(|above| above.starts_with(top)).enumerate().find_map(from);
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
        let named = overrides.cwd.as_ref().map(|cwd| self.path_of(cwd));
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
        let named = overrides.cwd.as_ref().map(|cwd| self.path_of(cwd));
        let cwd =
            named.or(current.map(|settings| settings.cwd.clone())).unwrap_or_else(|| self.folder());
        let has_keys = overrides.config.as_ref().is_some_and(|keys| !keys.is_empty());
        let is_moved = current.is_none_or(|settings| settings.cwd != cwd);
        let project_files = (is_moved || has_keys).then(|| self.project_files(&cwd));
        let layered = project_files.as_ref().map(|files| files.over(&base)).transpose()?.flatten();
        let config = layered.as_ref().unwrap_or(&base);
        let mut settings =
            current.cloned().unwrap_or_else(|| self.for_new_thread(config, cwd.clone()));
        let mut keys = if current.is_none() { self.standing_config() } else { Map::new() };
        keys.extend(overrides.config.clone().unwrap_or_default());
        settings =
            Patch { cwd: Some(cwd), ..self.patch_of_keys(config, keys)? }.applied_to(&settings);
        if let Some(project_files) = project_files.filter(|_| is_moved) {
            self.take_project_config(&project_files, &mut settings)?;
        }
        Ok(patch_of_fields(overrides, &base, &settings)?.applied_to(&settings))
    }

    fn for_new_thread(&self, config: &Config, cwd: PathBuf) -> Settings {
        let mut environment = self.server.setup.environment.clone();
        if let Some(path) = self.context.get().and_then(|context| context.path.as_ref()) {
            environment = environment.with("PATH", path);
        }
        let environment = self.environment().unwrap_or(environment);
        Patch { environment: Some(Some(environment)), ..Patch::default() }
            .applied_to(&config.settings(cwd))
    }

    /// What a request's `config` asks for.
    fn patch_of_keys(&self, base: &Config, mut keys: Map<String, Value>) -> Result<Patch, String> {
        let without_tools = take_switches(&mut keys).into_iter().map(Into::into).collect();
        if keys.is_empty() {
            return Ok(Patch { without_tools, ..Patch::default() });
        }
        let config = base.with(&keys)?;
        let mut patch = Patch { without_tools, ..config.patch_of(&keys) };
        if keys.keys().any(|key| is_of_servers(key)) {
            let kept = self.server.setup.mcp.attach(&config.mcp_servers);
            patch.mcp_servers = Some(Some(kept.map_err(|error| error.to_string())?));
        }
        Ok(patch)
    }
}

/// What a request's other fields ask of a thread that has `settings`.
fn patch_of_fields(
    overrides: &Overrides,
    base: &Config,
    settings: &Settings,
) -> Result<Patch, String> {
    let mode = overrides.collaboration_mode.as_ref();
    let effort = mode.and_then(|mode| mode.settings.as_ref()?.reasoning_effort.clone());
    let to_hide = |named: &PathBuf| {
        let path = settings.cwd.join(named);
        path.canonicalize().map_err(|error| format!("{} cannot be hidden: {error}", path.display()))
    };
    let mut patch = Patch {
        model: Some(chosen_model(base, settings, overrides)?),
        effort: effort.or(overrides.effort.clone()).map(Some),
        planning: mode.map(|mode| mode.mode == Mode::Plan),
        approval: overrides.approval_policy,
        sandbox: overrides.permissions.as_deref().map(profile).transpose()?.or(overrides.sandbox),
        instructions: overrides.base_instructions.clone().map(Some),
        extra_instructions: overrides.developer_instructions.clone().map(Some),
        client_tools: overrides
            .dynamic_tools
            .as_ref()
            .map(|tools| client_tools::specs(None, tools)),
        thread_cost: overrides.max_cost.map(Some),
        more_hosts: overrides.allow_hosts.clone().unwrap_or_default(),
        more_protected: overrides
            .protect
            .iter()
            .flatten()
            .map(|named| to_protect(&settings.cwd, named))
            .collect::<Result<_, _>>()?,
        more_hidden: overrides.hide.iter().flatten().map(to_hide).collect::<Result<_, _>>()?,
        ..Patch::default()
    };
    if let Some(policy) = &overrides.sandbox_policy {
        add_policy(policy, &mut patch)?;
    }
    Ok(patch)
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

/// Codex's clients send a whole policy, in which a missing field has its default.
fn add_policy(policy: &SandboxPolicy, patch: &mut Patch) -> Result<(), String> {
    patch.sandbox = Some(match policy.r#type.as_str() {
        "readOnly" => SandboxMode::ReadOnly,
        "workspaceWrite" => SandboxMode::WorkspaceWrite,
        "dangerFullAccess" | "externalSandbox" => SandboxMode::DangerFullAccess,
        other => {
            return Err(format!(
                "there is no sandbox policy {other:?}; use readOnly, workspaceWrite or dangerFullAccess"
            ));
        }
    });
    patch.network = Some(policy.network_access == Some(Value::Bool(true)));
    patch.writable_roots = Some(policy.writable_roots.clone().unwrap_or_default());
    patch.writable_tmp = policy.exclude_slash_tmp.map(|is_excluded| !is_excluded);
    Ok(())
}
