use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

/// How to reach an MCP server: by `command` or by `url`. Other fields are ignored, as Codex and Claude Code have more.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct McpServer {
    /// The program of a stdio server. It runs unconfined.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set for it.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on to it although they look secret.
    pub env_vars: Vec<String>,
    /// Its working folder, if not the thread's.
    pub cwd: Option<PathBuf>,
    /// The address of a streamable HTTP server.
    pub url: Option<String>,
    /// The variable that holds its bearer token.
    pub bearer_token_env_var: Option<String>,
    /// More headers for it.
    #[serde(alias = "headers")]
    pub http_headers: BTreeMap<String, String>,
    /// How long it may take to start. 20 by default.
    #[serde(deserialize_with = "seconds")]
    pub startup_timeout_sec: Option<u64>,
    /// How long a call may take. 300 by default.
    #[serde(deserialize_with = "seconds")]
    pub tool_timeout_sec: Option<u64>,
    /// Whether to repeat a cut call of a tool that the server marks as read-only or idempotent.
    pub trust_hints: bool,
    /// `false` leaves it out.
    pub enabled: Option<bool>,
    /// The only tools to offer.
    pub enabled_tools: Option<Vec<String>>,
    /// Tools to leave out.
    pub disabled_tools: Vec<String>,
    /// Headers, each with the variable that holds its value.
    pub env_http_headers: BTreeMap<String, String>,
    /// `sse` for the HTTP transport of 2024. Any other follows from `command` or `url`.
    pub r#type: Option<String>,
    /// The scopes to ask for in a login.
    pub scopes: Vec<String>,
    /// Whether `${NAME}` and `${NAME:-default}` stand for variables, as in `.mcp.json`.
    pub expand_variables: bool,
    /// As in Codex: with `prompt` or `writes`, a person is asked about each call.
    pub default_tools_approval_mode: Option<String>,
    /// The same for single tools, each under the key `approval_mode`.
    #[serde(deserialize_with = "tables")]
    pub tools: BTreeMap<String, BTreeMap<String, String>>,
    /// How long it may take to start, as Codex also lets that be written.
    pub startup_timeout_ms: Option<u64>,
    /// How to log in to it.
    pub oauth: Option<OAuth>,
}

/// For a server whose clients have to be registered beforehand.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct OAuth {
    /// The id under which the client is registered.
    #[serde(alias = "clientId")]
    pub client_id: Option<String>,
    /// The port on loopback that the registration names.
    #[serde(alias = "callbackPort")]
    pub callback_port: Option<u16>,
}

/// Codex takes fractions.
fn seconds<'de, D: serde::Deserializer<'de>>(written: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<f64>::deserialize(written)?.map(|seconds| seconds.ceil() as u64))
}

/// Other programs have a list under that key, and values that are no text.
fn tables<'de, D: serde::Deserializer<'de>>(
    written: D,
) -> Result<BTreeMap<String, BTreeMap<String, String>>, D::Error> {
    let texts = |table: &serde_json::Value| {
        let entries = table.as_object().into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect()
    };
    let written = serde_json::Value::deserialize(written)?;
    Ok(written
        .as_object()
        .into_iter()
        .flatten()
        .map(|(tool, table)| (tool.clone(), texts(table)))
        .collect())
}

impl McpServer {
    /// The rules that its approval modes stand for, if it is called `name`.
    #[cfg(feature = "config")]
    pub(crate) fn rules(&self, name: &str) -> Vec<crate::policy::Rule> {
        let asks =
            |mode: Option<&String>| mode.is_some_and(|mode| mode != "auto" && mode != "approve");
        let ours = |tool: &str| crate::tools::ToolSpec::plain_name(&format!("mcp__{name}__{tool}"));
        let single = self.tools.iter().filter(|(_, keys)| asks(keys.get("approval_mode")));
        let all = asks(self.default_tools_approval_mode.as_ref()).then(|| ours("") + "*");
        single
            .map(|(tool, _)| ours(tool))
            .chain(all)
            .map(|tools| crate::policy::Rule::tool(crate::Decision::Ask, tools))
            .collect()
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        let has = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.enabled_tools.as_ref().is_none_or(has) && !has(&self.disabled_tools)
    }
}
