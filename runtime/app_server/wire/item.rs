use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use selvedge::{
    ChangeKind, Content, Decider, FileDiff, ItemId, Outcome, SandboxMode, ThreadId, ToolSource,
    TurnId,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: ItemId,
    #[serde(flatten)]
    pub body: Body,
    /// Of a call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// Extension: exactly how a call ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Extension.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Box<Receipt>>,
    /// Extension: it was cut short, and never entered the prompt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Body {
    UserMessage {
        content: Vec<Input>,
        client_id: Option<String>,
        /// Extension: `subAgent` or `terminal`, for a background result.
        #[serde(skip_serializing_if = "Option::is_none")]
        origin: Option<String>,
    },
    AgentMessage {
        text: String,
    },
    Reasoning {
        summary: Vec<String>,
        content: Vec<String>,
    },
    CommandExecution {
        command: String,
        command_actions: Vec<Value>,
        cwd: PathBuf,
        process_id: Option<String>,
        aggregated_output: Option<String>,
        exit_code: Option<i32>,
        duration_ms: Option<u64>,
        /// Extension: names the uncut output for `thread/output/read`.
        #[serde(skip_serializing_if = "Option::is_none")]
        output_id: Option<String>,
    },
    FileChange {
        changes: Vec<Change>,
    },
    ImageView {
        path: PathBuf,
    },
    CollabAgentToolCall {
        tool: String,
        sender_thread_id: ThreadId,
        receiver_thread_ids: Vec<ThreadId>,
        prompt: Option<String>,
        agents_states: Value,
    },
    McpToolCall {
        server: String,
        tool: String,
        arguments: Value,
        result: Option<Value>,
        error: Option<Value>,
    },
    DynamicToolCall {
        namespace: Option<String>,
        tool: String,
        arguments: Value,
        content_items: Option<Vec<Value>>,
        success: Option<bool>,
    },
    ContextCompaction,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Input {
    Text {
        text: String,
    },
    /// A `data:` URL.
    Image {
        url: String,
    },
    LocalImage {
        path: PathBuf,
    },
    #[serde(alias = "skill")]
    Mention {
        name: String,
        path: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub path: PathBuf,
    pub kind: Value,
    /// Unified hunks for an update; the content for a file that is added or deleted.
    pub diff: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub thread_id: ThreadId,
    pub turn_id: TurnId,
    /// Also the call's idempotency key.
    pub item_id: ItemId,
    pub tool: String,
    pub summary: String,
    pub started_at_ms: u64,
    pub ended_at_ms: u64,
    pub permission: Option<SandboxMode>,
    pub allowed: Option<bool>,
    pub decided_by: Option<Decider>,
    pub reason: Option<String>,
    /// `tier`, `landlockAbi` and `gaps`.
    pub enforced: Value,
    pub outcome: Outcome,
    pub detail: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub duration_ms: Option<u64>,
    pub output_bytes: u64,
    pub output_digest: Option<String>,
    pub files: Vec<PathBuf>,
}

impl From<selvedge::Receipt> for Receipt {
    fn from(receipt: selvedge::Receipt) -> Self {
        let (effect, verdict) = (receipt.effect, receipt.verdict);
        Self {
            thread_id: receipt.thread,
            turn_id: receipt.turn,
            item_id: receipt.call,
            tool: receipt.tool,
            summary: receipt.summary,
            started_at_ms: receipt.started_at,
            ended_at_ms: receipt.ended_at,
            permission: receipt.permission,
            allowed: verdict.as_ref().map(|verdict| verdict.allowed),
            decided_by: verdict.as_ref().map(|verdict| verdict.by),
            reason: verdict.map(|verdict| verdict.reason),
            enforced: json!(effect.enforced),
            outcome: effect.outcome,
            detail: effect.detail,
            exit_code: effect.exit_code,
            signal: effect.signal,
            duration_ms: effect.duration_ms,
            output_bytes: effect.output_bytes,
            output_digest: effect.output_digest,
            files: effect.files,
        }
    }
}

impl From<FileDiff> for Change {
    fn from(file: FileDiff) -> Self {
        let content = |sign| {
            // Anything but hunks says why there are none.
            if !file.hunks.starts_with('@') {
                return file.hunks.clone();
            }
            file.hunks.split_inclusive('\n').filter_map(|line| line.strip_prefix(sign)).collect()
        };
        let (kind, diff) = match &file.kind {
            ChangeKind::Add => (json!({ "type": "add" }), content('+')),
            ChangeKind::Delete => (json!({ "type": "delete" }), content('-')),
            ChangeKind::Move(to) => (json!({ "type": "update", "move_path": to }), file.hunks),
            _ => (json!({ "type": "update", "move_path": null }), file.hunks),
        };
        Self { path: file.path, kind, diff }
    }
}

impl Input {
    pub fn all(content: Vec<Content>, thread: &selvedge::Thread) -> Vec<Self> {
        let input = |piece| match piece {
            Content::Text(text) => Some(Self::Text { text }),
            Content::Image(image) => Some(Self::Image {
                url: format!(
                    "data:{};base64,{}",
                    image.mime,
                    BASE64_STANDARD.encode(thread.image(&image).ok()?)
                ),
            }),
            _ => None,
        };
        content.into_iter().filter_map(input).collect()
    }

    pub fn text_of(content: &[Self]) -> String {
        content
            .iter()
            .map(|piece| if let Self::Text { text } = piece { text } else { "[image]" })
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl Item {
    pub fn of(item: selvedge::Item, thread: &selvedge::Thread) -> Self {
        let receipt = item.receipt.map(|receipt| Box::new(Receipt::from(*receipt)));
        let (body, outcome) = (
            Body::of(item.body, receipt.as_deref(), thread),
            receipt.as_ref().map(|receipt| receipt.outcome),
        );
        let status = match (&body, outcome) {
            (
                Body::UserMessage { .. }
                | Body::AgentMessage { .. }
                | Body::Reasoning { .. }
                | Body::ContextCompaction,
                _,
            ) => None,
            (_, None) => Some("inProgress"),
            (_, Some(Outcome::Succeeded)) => Some("completed"),
            (
                Body::CommandExecution { .. } | Body::FileChange { .. },
                Some(Outcome::Declined | Outcome::Refused),
            ) => Some("declined"),
            _ => Some("failed"),
        };
        Self {
            id: item.id,
            body,
            status: status.map(Into::into),
            outcome,
            receipt,
            abandoned: item.abandoned,
        }
    }
}

impl Body {
    fn of(body: selvedge::Body, receipt: Option<&Receipt>, thread: &selvedge::Thread) -> Self {
        use selvedge::Body as Ours;
        match body {
            Ours::UserMessage { content, key, .. } => Self::UserMessage {
                content: Input::all(content, thread),
                client_id: key,
                origin: None,
            },
            Ours::Report { agent, text, .. } => Self::UserMessage {
                content: vec![Input::Text { text }],
                client_id: None,
                origin: Some(agent.map_or("terminal", |_| "subAgent").into()),
            },
            Ours::AgentMessage(text) => Self::AgentMessage { text },
            Ours::Reasoning(text) => Self::Reasoning {
                summary: Some(text).filter(|text| !text.is_empty()).into_iter().collect(),
                content: Vec::new(),
            },
            Ours::Command { command, cwd, session, output, full_output, .. } => {
                Self::CommandExecution {
                    command_actions: vec![json!({ "type": "unknown", "command": command })],
                    command: as_shell_line(&command),
                    cwd,
                    process_id: session.map(|session| session.to_string()),
                    aggregated_output: receipt.map(|_| output),
                    exit_code: receipt.and_then(|receipt| {
                        receipt.exit_code.or(receipt.signal.map(|signal| 128 + signal))
                    }),
                    duration_ms: receipt.and_then(|receipt| receipt.duration_ms),
                    output_id: full_output.map(|id| id.to_string()),
                }
            }
            Ours::FileChange(files) => {
                Self::FileChange { changes: files.into_iter().map(Change::from).collect() }
            }
            Ours::ImageView(path) => Self::ImageView { path },
            Ours::Delegation { tool, agents, message, .. } => {
                let names = [
                    ("spawn_agent", "spawnAgent"),
                    ("send_input", "sendInput"),
                    ("wait_agent", "wait"),
                    ("close_agent", "closeAgent"),
                ];
                let tool = names
                    .iter()
                    .find(|name| name.0 == tool)
                    .map_or("listAgents", |name| name.1)
                    .into();
                Self::CollabAgentToolCall {
                    tool,
                    sender_thread_id: thread.id(),
                    receiver_thread_ids: agents,
                    prompt: message,
                    agents_states: json!({}),
                }
            }
            Ours::Tool { source, name, arguments, result, .. } => Self::of_tool(
                source,
                name,
                &arguments,
                receipt.map(|it| (it.outcome, Content::text_of(&result))),
            ),
            Ours::Compaction => Self::ContextCompaction,
            other => Self::AgentMessage { text: format!("{other:?}") },
        }
    }

    fn of_tool(
        source: ToolSource,
        name: String,
        arguments: &str,
        end: Option<(Outcome, String)>,
    ) -> Self {
        let arguments = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
        let (success, text) =
            end.map(|(outcome, text)| (outcome == Outcome::Succeeded, text)).unzip();
        let (namespace, tool) = match source {
            ToolSource::Mcp(server, tool) => {
                let result = (success == Some(true))
                    .then(|| json!({ "content": [{ "type": "text", "text": text }] }));
                return Self::McpToolCall {
                    server,
                    tool,
                    arguments,
                    result,
                    error: (success == Some(false)).then(|| json!({ "message": text })),
                };
            }
            ToolSource::Client(namespace, tool) => (namespace, tool),
            _ => (None, name),
        };
        Self::DynamicToolCall {
            namespace,
            tool,
            arguments,
            content_items: text.map(|text| vec![json!({ "type": "inputText", "text": text })]),
            success,
        }
    }
}

/// Codex's clients split `command` into words and quote them again, which would garble a bare
/// script. The script itself is in `commandActions`.
pub(super) fn as_shell_line(script: &str) -> String {
    shlex::try_join(["bash", "-c", script]).unwrap_or_else(|_| script.into())
}
