//! From a request's parameters to settings and messages.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use selvedge::{McpServer, Message, Recovery, SandboxMode, Settings, ToolSource, ToolSpec};
use serde_json::{Map, Value, json};

use super::{
    connection::Connection,
    wire::{
        Input,
        params::{DynamicTool, Overrides, Said, SandboxPolicy},
    },
};

/// More than a picture may have, so that the runtime refuses one that is too large.
const MAX_READ_BYTES: u64 = 8 << 20;

pub struct Resolved {
    pub settings: Settings,
    /// The thread's own MCP servers, if the client named any.
    pub servers: Option<BTreeMap<String, McpServer>>,
}

impl Connection {
    /// As [`resolve`](Self::resolve), for a thread that the client takes up. The `--config` of a
    /// stdio server holds for such a thread too, as Codex's does.
    pub fn resolve_adopted(
        &self,
        current: &Settings,
        overrides: &mut Overrides,
    ) -> Result<Resolved, String> {
        let standing = self
            .context
            .get()
            .filter(|it| it.adopts == Some(true))
            .and_then(|it| it.config.clone());
        overrides.config =
            Some(standing.into_iter().chain(overrides.config.take()).flatten().collect());
        self.resolve(Some(current), overrides)
    }

    /// `current`, or else the settings of a new thread, with the request's overrides.
    pub fn resolve(
        &self,
        current: Option<&Settings>,
        overrides: &Overrides,
    ) -> Result<Resolved, String> {
        let (context, base) = (self.context.get(), self.server.config());
        let here = context
            .and_then(|it| it.cwd.clone())
            .or_else(|| std::env::current_dir().ok())
            .unwrap_or_default();
        // Servers are not stored, so a client brings them to every thread that it opens.
        let standing = context.and_then(|it| it.config.clone()).into_iter().flatten();
        let standing =
            standing.filter(|(key, _)| current.is_none() || key.starts_with("mcp_servers"));
        let mut own: Map<_, _> =
            standing.chain(overrides.config.clone().unwrap_or_default()).collect();
        let left_out = take_switches(&mut own);
        let config = if own.is_empty() { base.clone() } else { base.with(&own)?.into() };
        let mut settings = match current {
            Some(current) if own.is_empty() => current.clone(),
            Some(current) => overlay(current, &config.settings(here.clone()), &own)?,
            None => config.settings(here.clone()),
        };
        for exclusion in left_out.iter().map(|tool| format!("!{tool}")) {
            let tools = settings.tools.get_or_insert_with(|| vec!["*".into()]);
            tools.extend((!tools.contains(&exclusion)).then_some(exclusion));
        }
        if current.is_none() {
            settings.path = context.and_then(|context| context.path.clone());
        }
        settings.cwd = overrides.cwd.as_ref().map_or(settings.cwd, |cwd| here.join(cwd));
        let named = overrides.model.as_ref().filter(|name| **name != settings.model.name);
        settings.model = match (&overrides.model_provider, named) {
            (Some(provider), _) => base.model_named(
                &format!("{provider}/{}", named.unwrap_or(&settings.model.name)),
                None,
            )?,
            // `model/list` names the default without its provider, beside the fallbacks.
            (None, Some(name)) => match base.default_model() {
                Ok(default)
                    if default.name == *name && settings.fallbacks.contains(&settings.model) =>
                {
                    default
                }
                _ => base.model_named(name, Some(&settings.model.provider))?,
            },
            (None, None) => settings.model,
        };
        settings.effort = overrides.effort.clone().or(settings.effort);
        settings.approval = overrides.approval_policy.unwrap_or(settings.approval);
        settings.sandbox = overrides
            .permissions
            .as_deref()
            .map(profile)
            .transpose()?
            .or(overrides.sandbox)
            .unwrap_or(settings.sandbox);
        settings.instructions = overrides.base_instructions.clone().or(settings.instructions);
        settings.extra_instructions =
            overrides.developer_instructions.clone().or(settings.extra_instructions);
        settings.client_tools = overrides
            .dynamic_tools
            .as_ref()
            .map_or(settings.client_tools, |tools| client_tools(None, tools));
        overrides
            .sandbox_policy
            .iter()
            .try_for_each(|policy| apply_policy(policy, &mut settings))?;
        Ok(Resolved {
            settings,
            servers: own
                .keys()
                .any(|key| key.starts_with("mcp_servers"))
                .then(|| config.mcp_servers.clone()),
        })
    }
}

/// Takes out the keys by which Codex's clients switch its features off, and returns our tools that they name.
/// What we do not have is off already. A switch that turns one on stays, and is refused.
fn take_switches(config: &mut Map<String, Value>) -> Vec<&'static str> {
    const TOOLS: [(&str, &[&str]); 5] = [
        ("features.shell_tool", &["exec_command", "write_stdin"]),
        ("features.view_image", &["view_image"]),
        (
            "features.multi_agent",
            &["spawn_agent", "send_input", "wait_agent", "close_agent", "list_agents"],
        ),
        ("tools.update_plan.enabled", &["update_plan"]),
        ("tools.experimental_request_user_input.enabled", &["request_user_input"]),
    ];
    let mut tools = Vec::new();
    config.retain(|key, value| {
        let is_theirs = ["features", "tools", "skills", "cloud", "web_search"]
            .iter()
            .any(|group| key.split('.').next() == Some(group));
        let is_off = is_theirs && (*value == false || *value == "disabled");
        tools.extend(
            TOOLS.iter().filter(|switch| is_off && switch.0 == key).flat_map(|switch| switch.1),
        );
        !is_off
    });
    tools
}

/// `current`, with those fields of `configured` that the keys of `own` speak of.
fn overlay(
    current: &Settings,
    configured: &Settings,
    own: &Map<String, Value>,
) -> Result<Settings, String> {
    const FIELDS: [(&str, &[&str]); 13] = [
        ("model", &["model"]),
        ("model_provider", &["model"]),
        ("model_fallbacks", &["fallbacks"]),
        ("model_reasoning_effort", &["effort"]),
        ("model_context_window", &["context_window"]),
        ("model_max_retries", &["max_retries"]),
        ("approval_policy", &["approval"]),
        ("sandbox_mode", &["sandbox"]),
        ("sandbox_workspace_write", &["network", "writable_roots", "writable_tmp"]),
        ("instructions", &["instructions"]),
        ("developer_instructions", &["extra_instructions"]),
        ("tools", &["tools"]),
        ("budget", &["turn_budget", "thread_budget"]),
    ];
    let (mut settings, configured) = (json!(current), json!(configured));
    let touched =
        FIELDS.iter().filter(|(key, _)| own.keys().any(|it| it.split('.').next() == Some(key)));
    touched
        .flat_map(|(_, fields)| *fields)
        .for_each(|field| settings[field] = configured[field].clone());
    serde_json::from_value(settings).map_err(|error| error.to_string())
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

fn client_tools(namespace: Option<&str>, tools: &[DynamicTool]) -> Vec<ToolSpec> {
    let specs = |tool: &DynamicTool| {
        let Some(schema) = &tool.input_schema else {
            return client_tools(Some(&tool.name), tool.tools.as_deref().unwrap_or_default());
        };
        let name =
            namespace.map_or(tool.name.clone(), |namespace| format!("{namespace}__{}", tool.name));
        let mut spec =
            ToolSpec::new(ToolSpec::plain_name(&name), &tool.description, schema.clone());
        spec.source = ToolSource::Client(namespace.map(Into::into), tool.name.clone());
        spec.recovery =
            if tool.idempotent == Some(true) { Recovery::Retry } else { Recovery::Unknown };
        vec![spec]
    };
    tools.iter().flat_map(specs).collect()
}

pub fn picture_in(url: &str) -> Result<Vec<u8>, String> {
    let data = url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"))
        .ok_or("a picture's URL must be a base64 data: URL")?;
    BASE64_STANDARD.decode(data.1).map_err(|error| format!("a picture's base64 is broken: {error}"))
}

fn picture_at(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let file = if path.is_file() {
        File::open(path)
    } else {
        Err(std::io::Error::other("it is not a file"))
    };
    file.and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut bytes))
        .map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    Ok(bytes)
}

impl Said {
    pub fn message(self, cwd: &Path) -> Result<Message, String> {
        let message =
            Message::default().idempotency_key(self.client_user_message_id.unwrap_or_default());
        self.input.into_iter().try_fold(message, |message, input| match input {
            Input::Text { text } => Ok(message.text(text)),
            Input::Mention { name, path } => Ok(message.text(format!("[{name}]({path})"))),
            Input::Image { url } => Ok(message.image(picture_in(&url)?)),
            Input::LocalImage { path } => Ok(message.image(picture_at(&cwd.join(path))?)),
        })
    }
}
