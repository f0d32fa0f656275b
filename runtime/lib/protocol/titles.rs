//! Wire objects in a few words, for the front ends.

use std::path::Path;

use super::{
    Approval, Body, Change, ChangeKind, ContentItem, Input, Item, Receipt, Thread,
    item::CommandAction,
};

impl Thread {
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.preview)
    }
}

impl Approval {
    pub fn title(&self) -> String {
        let parts = self
            .changes
            .iter()
            .map(Change::title)
            .chain(self.questions.iter().map(|question| question.question.clone()));
        let for_host = self
            .host
            .as_ref()
            .zip(self.command.as_ref())
            .map(|(host, command)| format!("{host}, for {command}"));
        for_host.or(self.command.clone()).unwrap_or_else(|| parts.collect::<Vec<_>>().join(", "))
    }
}

impl Change {
    pub fn title(&self) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        let near = |path: &Path| {
            path.strip_prefix(&here)
                .ok()
                .filter(|_| here.parent().is_some())
                .unwrap_or(path)
                .display()
                .to_string()
        };
        let path = near(&self.path);
        match &self.kind {
            ChangeKind::Add => format!("add {path}"),
            ChangeKind::Delete => format!("delete {path}"),
            ChangeKind::Update { move_path: None } => format!("update {path}"),
            ChangeKind::Update { move_path: Some(to) } => format!("move {path} to {}", near(to)),
        }
    }

    /// Its lines, each with its sign.
    pub fn hunks(&self) -> String {
        let signed =
            |sign| self.diff.split_inclusive('\n').map(|line| format!("{sign}{line}")).collect();
        match self.kind {
            ChangeKind::Add => signed('+'),
            ChangeKind::Delete => signed('-'),
            ChangeKind::Update { .. } => self.diff.clone(),
        }
    }
}

fn delegation_in_words(tool: &str) -> &'static str {
    match tool {
        "spawnAgent" => "start a sub-agent",
        "sendInput" => "write to the sub-agent",
        "wait" => "wait for sub-agents",
        "closeAgent" => "close the sub-agent",
        _ => "list the sub-agents",
    }
}

impl Item {
    /// What a call does; for a command, its script.
    pub fn title(&self) -> String {
        match &self.body {
            Body::CommandExecution { command, command_actions, .. } => command_actions
                .first()
                .map_or(command, |CommandAction::Unknown { command }| command)
                .clone(),
            Body::FileChange { changes } if changes.is_empty() => {
                "an edit that was not made".into()
            }
            Body::DynamicToolCall { title: Some(title), .. } => title.clone(),
            Body::FileChange { changes } => {
                changes.iter().map(Change::title).collect::<Vec<_>>().join(", ")
            }
            Body::ImageView { path } => format!("view {}", path.display()),
            Body::CollabAgentToolCall { tool, receiver_thread_ids, prompt, .. } => {
                [delegation_in_words(tool).to_string()]
                    .into_iter()
                    .chain(receiver_thread_ids.iter().map(|id| id.short()))
                    .chain(prompt.clone())
                    .collect::<Vec<_>>()
                    .join(" ")
            }
            Body::McpToolCall { server, tool, arguments, .. } => {
                format!("{server}: {tool} {arguments}")
            }
            Body::DynamicToolCall { tool, arguments: serde_json::Value::String(words), .. } => {
                format!("{tool} {words}")
            }
            Body::DynamicToolCall { tool, arguments, .. } => format!("{tool} {arguments}"),
            Body::ContextCompaction => "compacting the context".into(),
            Body::UserMessage { .. } | Body::AgentMessage { .. } | Body::Reasoning { .. } => {
                String::new()
            }
        }
    }

    /// What a call gave back.
    pub fn result(&self) -> Option<String> {
        match &self.body {
            Body::CommandExecution { aggregated_output, .. } => aggregated_output.clone(),
            Body::McpToolCall { result: Some(result), .. } => Some(Input::text_of(&result.content)),
            Body::McpToolCall { error, .. } => Some(error.as_ref()?.message.clone()),
            Body::DynamicToolCall { content_items, .. } => match content_items.as_ref()?.first()? {
                ContentItem::InputText { text } => Some(text.clone()),
                ContentItem::InputImage { .. } | ContentItem::Other { .. } => None,
            },
            _ => None,
        }
    }
}

impl Receipt {
    /// What there is to say beside the outcome.
    pub fn particulars(&self) -> String {
        let status = self
            .exit_code
            .filter(|code| *code != 0)
            .map(|code| format!("exit code {code}"))
            .or(self.signal.map(|signal| format!("signal {signal}")));
        let time = self.duration_ms.map(|ms| {
            if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1000.0) }
        });
        let why =
            self.detail.clone().or(self.reason.clone().filter(|_| self.allowed == Some(false)));
        let parts: Vec<_> = [status, time, why].into_iter().flatten().collect();
        if parts.is_empty() { String::new() } else { format!("({})", parts.join(", ")) }
    }
}
