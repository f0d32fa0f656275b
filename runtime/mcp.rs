//! Tools from MCP servers.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::{BoxFuture, join_all};
use rmcp::{
    RoleClient, ServiceError, ServiceExt,
    model::{ClientRequest, ErrorCode},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    Invocation, Message, Recovery, Reply, Settings, ThreadId, ToolSource, ToolSpec, Toolbox,
};

const DEFAULT_STARTUP_SECONDS: u64 = 20;
const DEFAULT_CALL_SECONDS: u64 = 300;
const PING_PATIENCE: Duration = Duration::from_secs(5);
const IDLE_BEFORE_REAPING: Duration = Duration::from_secs(600);
/// So that a server which hangs costs its timeout once, not once for every waiting thread.
const FAILURE_MEMORY: Duration = Duration::from_secs(2);
const INHERITED_ENV: [&str; 8] =
    ["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];

/// How to reach an MCP server: by `command` or by `url`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpServer {
    /// The program of a stdio server. It runs unconfined.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Variables to set for it.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on to it, beside `PATH`, `HOME` and the like.
    pub env_vars: Vec<String>,
    /// Its working folder.
    pub cwd: Option<PathBuf>,
    /// The address of a streamable HTTP server.
    pub url: Option<String>,
    /// The variable that holds its bearer token.
    pub bearer_token_env_var: Option<String>,
    /// More headers for it.
    pub http_headers: BTreeMap<String, String>,
    /// How long it may take to start. 20 by default.
    pub startup_timeout_sec: Option<u64>,
    /// How long a call may take. 300 by default.
    pub tool_timeout_sec: Option<u64>,
    /// Whether to repeat a cut call of a tool that the server marks as read-only or idempotent.
    pub trust_hints: bool,
    /// `false` leaves it out.
    pub enabled: Option<bool>,
}

impl McpServer {
    /// Errors quote the URL, which often holds a key, and servers quote a bad header back.
    fn redacted(&self, error: &dyn std::fmt::Display) -> String {
        let url = self.url.as_deref().and_then(|url| reqwest::Url::parse(url).ok());
        let of_url =
            url.iter().flat_map(|url| [url.query(), url.password(), Some(url.path())]).flatten();
        let token = self.bearer_token_env_var.as_ref().and_then(|name| env::var(name).ok());
        let secrets = of_url.chain(self.http_headers.values().chain(&token).map(String::as_str));
        crate::providers::redact(error.to_string(), secrets)
    }
}

/// A [`Toolbox`] of MCP servers, which start when first needed, are shared between threads, stop
/// after ten idle minutes, and start again if they die. Clones share them.
#[derive(Clone, Default)]
pub struct McpServers(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    common: BTreeMap<String, McpServer>,
    by_thread: HashMap<ThreadId, BTreeMap<String, McpServer>>,
    links: HashMap<McpServer, Arc<Link>>,
}

type Session = Arc<RunningService<RoleClient, ()>>;
/// The last attempt to connect, and when it was last used or failed.
type Link = tokio::sync::Mutex<Option<(Result<Session, String>, Instant)>>;

impl McpServers {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets the servers of `thread` alone, or with `None` those of every thread. Nothing is stored.
    pub fn set(&self, thread: Option<ThreadId>, servers: BTreeMap<String, McpServer>) {
        let table = &mut *self.table();
        match thread {
            Some(thread) if servers.is_empty() => drop(table.by_thread.remove(&thread)),
            Some(thread) => drop(table.by_thread.insert(thread, servers)),
            None => table.common = servers,
        }
        let in_use = |server: &McpServer| {
            table
                .by_thread
                .values()
                .chain([&table.common])
                .flat_map(BTreeMap::values)
                .any(|it| it == server)
        };
        table.links.retain(|server, _| in_use(server));
    }

    fn servers(&self, thread: ThreadId) -> BTreeMap<String, McpServer> {
        let table = self.table();
        let all = table.common.iter().chain(table.by_thread.get(&thread).into_iter().flatten());
        all.filter(|(_, server)| server.enabled != Some(false))
            .map(|(name, server)| (name.clone(), server.clone()))
            .collect()
    }

    async fn session(&self, server: &McpServer) -> Result<Session, String> {
        let link = self.table().links.entry(server.clone()).or_default().clone();
        let mut state = link.lock().await;
        let session = match state.take() {
            Some((Ok(session), _)) if is_alive(server, &session).await => Ok(session),
            Some(failed @ (Err(_), at)) if at.elapsed() < FAILURE_MEMORY => {
                return state.insert(failed).0.clone();
            }
            earlier => {
                if earlier.is_none() {
                    tokio::spawn(reap(Arc::downgrade(&link)));
                }
                within_startup(server, connect(server)).await.map(Arc::new)
            }
        };
        state.insert((session, Instant::now())).0.clone()
    }

    async fn session_for(&self, call: &Invocation) -> Result<(McpServer, Session, String), String> {
        let ToolSource::Mcp(name, tool) = &call.source else {
            return Err("it is no MCP tool".into());
        };
        let server = self
            .servers(call.caller.thread)
            .remove(name)
            .ok_or_else(|| format!("the MCP server {name} is no longer configured"))?;
        let session = self
            .session(&server)
            .await
            .map_err(|cause| format!("the MCP server {name} is not available: {cause}"))?;
        Ok((server, session, tool.clone()))
    }

    async fn tools(&self, name: String, server: McpServer) -> Vec<Result<ToolSpec, String>> {
        let listed = async {
            let session = self.session(&server).await?;
            within_startup(&server, async { Ok(session.list_all_tools().await?) }).await
        };
        let spec = |tool: rmcp::model::Tool| {
            let hints = tool.annotations.unwrap_or_default();
            let mut spec = ToolSpec::new(
                ToolSpec::plain_name(&format!("mcp__{name}__{}", tool.name)),
                tool.description.unwrap_or_default(),
                (*tool.input_schema).clone().into(),
            );
            spec.source = ToolSource::Mcp(name.clone(), tool.name.into());
            if server.trust_hints
                && (hints.read_only_hint == Some(true) || hints.idempotent_hint == Some(true))
            {
                spec.recovery = Recovery::Retry;
            }
            Ok(spec)
        };
        match listed.await {
            Ok(tools) => tools.into_iter().map(spec).collect(),
            Err(cause) => vec![Err(format!(
                "the MCP server {name} is not available, so its tools are not offered: {cause}"
            ))],
        }
    }

    async fn attempt(&self, call: &Invocation) -> Result<Reply, String> {
        let (server, session, tool) = self.session_for(call).await?;
        let params = json!({
            "name": tool,
            "arguments": call.arguments,
            "_meta": { "selvedge/idempotencyKey": call.caller.idempotency_key },
        });
        let params = serde_json::from_value(params).map_err(|error| error.to_string())?;
        let seconds = server.tool_timeout_sec.unwrap_or(DEFAULT_CALL_SECONDS);
        match timeout(Duration::from_secs(seconds), session.call_tool(params)).await {
            Ok(Ok(result)) => Ok(reply(&json!(result))),
            Ok(Err(ServiceError::McpError(error))) => {
                Ok(Reply::Failed(error.message.as_ref().into()))
            }
            Ok(Err(error)) => {
                let link = self.table().links.get(&server).cloned();
                if let Some(link) = link {
                    link.lock().await.take_if(|(current, _)| {
                        current.as_ref().is_ok_and(|it| Arc::ptr_eq(it, &session))
                    });
                }
                Err(format!("contact with the MCP server was lost ({})", server.redacted(&error)))
            }
            Err(_) => Ok(Reply::Unknown(format!(
                "the MCP server did not answer within {seconds} seconds"
            ))),
        }
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

async fn within_startup<T>(
    server: &McpServer,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, String> {
    let seconds = server.startup_timeout_sec.unwrap_or(DEFAULT_STARTUP_SECONDS);
    let outcome = timeout(Duration::from_secs(seconds), work)
        .await
        .map_err(|_| format!("it did not answer within {seconds} seconds"))?;
    outcome.map_err(|error| server.redacted(&error))
}

/// Over HTTP nothing shows that a server has restarted, and a call into the dead session would end as unknown.
async fn is_alive(server: &McpServer, session: &Session) -> bool {
    let ping = async || match timeout(
        PING_PATIENCE,
        session.send_request(ClientRequest::PingRequest(Default::default())),
    )
    .await
    {
        Ok(Err(ServiceError::McpError(error))) => error.code == ErrorCode::METHOD_NOT_FOUND,
        reply => matches!(reply, Ok(Ok(_))),
    };
    !session.is_transport_closed() && (server.url.is_none() || ping().await)
}

async fn connect(server: &McpServer) -> Result<RunningService<RoleClient, ()>, Failure> {
    match (&server.command, &server.url) {
        (Some(program), None) => {
            let mut command = tokio::process::Command::new(program);
            let passed =
                INHERITED_ENV.into_iter().chain(server.env_vars.iter().map(String::as_str));
            command
                .args(&server.args)
                .env_clear()
                .envs(passed.filter_map(|name| Some((name, env::var_os(name)?))))
                .envs(&server.env)
                .kill_on_drop(true);
            if let Some(cwd) = &server.cwd {
                command.current_dir(cwd);
            }
            Ok(
                ().serve(TokioChildProcess::builder(command).stderr(Stdio::null()).spawn()?.0)
                    .await?,
            )
        }
        (None, Some(url)) => {
            crate::providers::prepare_tls();
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            for (name, value) in &server.http_headers {
                config.custom_headers.insert(name.parse()?, value.parse()?);
            }
            if let Some(name) = &server.bearer_token_env_var {
                config =
                    config.auth_header(env::var(name).map_err(|_| format!("{name} is not set"))?);
            }
            Ok(().serve(StreamableHttpClientTransport::from_config(config)).await?)
        }
        _ => Err("give it either a command or a url".into()),
    }
}

async fn reap(link: Weak<Link>) {
    loop {
        sleep(IDLE_BEFORE_REAPING / 10).await;
        let Some(link) = link.upgrade() else { return };
        let mut state = link.lock().await;
        state.take_if(|(session, used)| {
            used.elapsed() > IDLE_BEFORE_REAPING
                && session.as_ref().ok().is_none_or(|it| Arc::strong_count(it) == 1)
        });
        if state.is_none() {
            return;
        }
    }
}

fn reply(result: &Value) -> Reply {
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let mut message = blocks.iter().fold(Message::default(), |message, block| {
        let picture = block["data"]
            .as_str()
            .filter(|_| block["type"] == "image")
            .and_then(|data| BASE64_STANDARD.decode(data).ok());
        match (block["text"].as_str().or(block["resource"]["text"].as_str()), picture) {
            (Some(text), _) => message.text(text),
            (_, Some(bytes)) => message.image(bytes),
            _ => message.text(format!(
                "[{} {}]",
                block["type"].as_str().unwrap_or_default(),
                block["uri"].as_str().unwrap_or("that cannot be shown")
            )),
        }
    });
    if blocks.is_empty() && !result["structuredContent"].is_null() {
        message = message.text(result["structuredContent"].to_string());
    }
    if result["isError"] == true { Reply::Failed(message) } else { Reply::Succeeded(message) }
}

impl Toolbox for McpServers {
    fn serves(&self, source: &ToolSource, _: &str) -> bool {
        matches!(source, ToolSource::Mcp(..))
    }

    fn offers<'a>(
        &'a self,
        thread: ThreadId,
        _: &'a Settings,
    ) -> BoxFuture<'a, Vec<Result<ToolSpec, String>>> {
        Box::pin(async move {
            join_all(
                self.servers(thread).into_iter().map(|(name, server)| self.tools(name, server)),
            )
            .await
            .concat()
        })
    }

    fn ready<'a>(&'a self, call: &'a Invocation) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { self.session_for(call).await.map(drop) })
    }

    fn call(&self, call: Invocation) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            match self.attempt(&call).await {
                Err(_) if call.recovery == Recovery::Retry => self.attempt(&call).await,
                first => first,
            }
            .unwrap_or_else(Reply::Unknown)
        })
    }
}
