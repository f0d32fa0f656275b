use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Receipt;
use crate::{
    Content, ItemId, ThreadId,
    history::{FileDiff, Outcome},
    tools::ToolSource,
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    pub id: ItemId,
    #[serde(flatten)]
    pub body: Body,
    /// Of a call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<ItemStatus>,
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
        command_actions: Vec<CommandAction>,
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
        agents_states: Map<String, Value>,
    },
    McpToolCall {
        server: String,
        tool: String,
        arguments: Value,
        result: Option<McpResult>,
        error: Option<McpError>,
    },
    DynamicToolCall {
        namespace: Option<String>,
        tool: String,
        arguments: Value,
        content_items: Option<Vec<ContentItem>>,
        success: Option<bool>,
        /// Extension: what a step of the runtime's own does, in plain words.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        title: Option<String>,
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
    pub kind: ChangeKind,
    /// Unified hunks for an update; the content for a file that is added or deleted.
    pub diff: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ChangeKind {
    Add,
    Delete,
    Update { move_path: Option<PathBuf> },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ItemStatus {
    InProgress,
    Completed,
    Declined,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum CommandAction {
    Unknown { command: String },
}

/// A piece of a client's result for one of its tools.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ContentItem {
    InputText {
        text: String,
    },
    InputImage {
        image_url: String,
    },
    /// One whose type is missing, or has another name.
    #[serde(untagged)]
    Other {
        text: Option<String>,
        image_url: Option<String>,
    },
}

messages! {
    McpResult { content: Vec<Input> }
    McpError { message: String }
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
            crate::history::ChangeKind::Add => (ChangeKind::Add, content('+')),
            crate::history::ChangeKind::Delete => (ChangeKind::Delete, content('-')),
            crate::history::ChangeKind::Move(to) => {
                (ChangeKind::Update { move_path: Some(to.clone()) }, file.hunks)
            }
            _ => (ChangeKind::Update { move_path: None }, file.hunks),
        };
        Self { path: file.path, kind, diff }
    }
}

impl Input {
    pub fn all(content: Vec<Content>, thread: &crate::Thread) -> Vec<Self> {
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
    pub fn of(item: crate::history::Item, thread: &crate::Thread) -> Self {
        let receipt = item.receipt.map(|receipt| Box::new(Receipt::from(*receipt)));
        let body = Body::of(item.body, receipt.as_deref(), thread);
        let outcome = receipt.as_ref().map(|receipt| receipt.outcome);
        let status = match (&body, outcome) {
            (
                Body::UserMessage { .. }
                | Body::AgentMessage { .. }
                | Body::Reasoning { .. }
                | Body::ContextCompaction,
                _,
            ) => None,
            (_, None) => Some(ItemStatus::InProgress),
            (_, Some(Outcome::Succeeded)) => Some(ItemStatus::Completed),
            (
                Body::CommandExecution { .. } | Body::FileChange { .. },
                Some(Outcome::Declined | Outcome::Refused),
            ) => Some(ItemStatus::Declined),
            _ => Some(ItemStatus::Failed),
        };
        Self { id: item.id, body, status, outcome, receipt, abandoned: item.abandoned }
    }
}

impl Body {
    fn of(body: crate::Body, receipt: Option<&Receipt>, thread: &crate::Thread) -> Self {
        use crate::Body as Ours;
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
                    command_actions: vec![CommandAction::Unknown { command: command.clone() }],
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
                let tool = match tool.as_str() {
                    "spawn_agent" => "spawnAgent",
                    "send_input" => "sendInput",
                    "wait_agent" => "wait",
                    "close_agent" => "closeAgent",
                    _ => "listAgents",
                };
                let tool = tool.into();
                Self::CollabAgentToolCall {
                    tool,
                    sender_thread_id: thread.id(),
                    receiver_thread_ids: agents,
                    prompt: message,
                    agents_states: Map::new(),
                }
            }
            Ours::Tool { source, name, arguments, result, .. } => Self::of_tool(
                source,
                name,
                &arguments,
                receipt.map(|receipt| (receipt.outcome, Content::text_of(&result))),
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
        let title = plain_title(&name).filter(|_| source == ToolSource::BuiltIn).map(Into::into);
        let (namespace, tool) = match source {
            ToolSource::Mcp(server, tool) => {
                let (result, error) = match (success, text) {
                    (Some(true), Some(text)) => {
                        (Some(McpResult { content: vec![Input::Text { text }] }), None)
                    }
                    (_, message) => (None, message.map(|message| McpError { message })),
                };
                return Self::McpToolCall { server, tool, arguments, result, error };
            }
            ToolSource::Client(namespace, tool) => (namespace, tool),
            _ => (None, name),
        };
        Self::DynamicToolCall {
            namespace,
            tool,
            arguments,
            content_items: text.map(|text| vec![ContentItem::InputText { text }]),
            success,
            title,
        }
    }
}

/// Codex's clients split `command` into words and quote them again, which would garble a bare
/// script. The script itself is in `commandActions`.
pub(super) fn as_shell_line(script: &str) -> String {
    shlex::try_join(["bash", "-c", script]).unwrap_or_else(|_| script.into())
}

/// For the calls that the runtime makes by itself. Formats 1 and 2 stored the `worktree_` names.
pub fn plain_title(tool: &str) -> Option<&'static str> {
    Some(match tool {
        "checkout" | "worktree_check_out" => "make its checkout",
        "collect" | "worktree_collect" => "find what changed",
        "publish" => "keep its work in a git ref",
        "remove_checkout" | "worktree_remove" => "remove its checkout",
        "scratch_copy" => "make a scratch copy",
        "remove_scratch_copy" => "remove the scratch copy",
        "worktree_set_up" => "run the project's setup",
        "try_merge" => "compare its work with your files",
        "commit_message" => "write the commit's message",
        _ => return None,
    })
}
