//! What the server asks of a client.

use std::path::PathBuf;

use serde_json::Value;

use super::{
    Approval, Change, Choice, ContentItem,
    approval::HostAmendment,
    item::{CommandAction, as_shell_line},
    request_frame,
};
use crate::{
    ItemId, ThreadId, TurnId,
    history::{AskId, Question},
};

pub const TOOL_CALL: &str = "item/tool/call";

messages! {
    ToolCall {
        thread_id: ThreadId,
        turn_id: TurnId,
        call_id: ItemId,
        namespace: Option<String>,
        tool: String,
        arguments: Value,
    }
    ToolResult { #[serde(default)] content_items: Vec<ContentItem>, success: Option<bool> }

    Asking<T> {
        thread_id: ThreadId,
        turn_id: TurnId,
        item_id: ItemId,
        started_at_ms: u64,
        reason: String,
        agent_thread_id: Option<ThreadId>,
        #[serde(flatten)] subject: T,
    }
    ForCommand {
        command: String,
        command_actions: Vec<CommandAction>,
        cwd: Option<PathBuf>,
        proposed_execpolicy_amendment: Option<Vec<String>>,
        available_decisions: Vec<Choice>,
        #[serde(skip_serializing_if = "Option::is_none")]
        network_approval_context: Option<ForHost>,
        #[serde(skip_serializing_if = "Option::is_none")]
        proposed_network_policy_amendments: Option<Vec<HostAmendment>>,
    }
    /// `port` is an extension.
    ForHost { host: String, protocol: String, port: u16 }
    ForChanges { changes: Vec<Change> }
    ForAnswers { is_blocking: bool, questions: Vec<OpenQuestion> }
    OpenQuestion { #[serde(flatten)] question: Question, is_other: bool }
}

impl Approval {
    /// The id says all that is needed to take the answer, so it holds on any connection and after a restart.
    pub fn request_id(thread: ThreadId, ask: AskId) -> String {
        format!("ask:{thread}:{ask}")
    }

    pub fn named_by(id: &Value) -> Option<(ThreadId, AskId)> {
        let (thread, ask) = id.as_str()?.strip_prefix("ask:")?.split_once(':')?;
        thread.parse().ok().zip(ask.parse().ok())
    }

    /// As a request in Codex's terms.
    pub fn request_frame(&self) -> serde_json::Result<String> {
        if let Some(command) = &self.command {
            return self.frame("item/commandExecution/requestApproval", self.for_command(command));
        }
        if self.questions.is_empty() {
            let changes = self.changes.clone();
            return self.frame("item/fileChange/requestApproval", ForChanges { changes });
        }
        let open = |mut question: Question| {
            question.question.insert_str(0, &self.asker());
            OpenQuestion { question, is_other: true }
        };
        let questions = self.questions.iter().cloned().map(open).collect();
        self.frame("item/tool/requestUserInput", ForAnswers { is_blocking: true, questions })
    }

    fn for_command(&self, command: &str) -> ForCommand {
        let mut choices = vec![Choice::Accept, Choice::AcceptForSession];
        choices.extend(self.prefix.clone().map(Choice::for_good));
        let place = self.host.as_ref().and_then(|host| host.rsplit_once(':'));
        let context = place.map(|(host, port)| ForHost {
            host: host.into(),
            protocol: if port == "80" { "http" } else { "https" }.into(),
            port: port.parse().unwrap_or_default(),
        });
        choices.extend(place.map(|(host, _)| Choice::for_host(host)));
        choices.extend([Choice::Decline, Choice::Cancel]);
        ForCommand {
            command: as_shell_line(command),
            command_actions: vec![CommandAction::Unknown { command: command.into() }],
            cwd: self.cwd.clone(),
            proposed_execpolicy_amendment: self.prefix.clone(),
            available_decisions: choices,
            network_approval_context: context,
            proposed_network_policy_amendments: place
                .map(|(host, _)| vec![HostAmendment { action: "allow".into(), host: host.into() }]),
        }
    }

    fn asker(&self) -> String {
        self.agent().map(|agent| format!("Sub-agent {agent} asks: ")).unwrap_or_default()
    }

    fn frame(&self, method: &str, subject: impl serde::Serialize) -> serde_json::Result<String> {
        let params = Asking {
            thread_id: self.thread_id,
            turn_id: self.turn_id,
            item_id: self.item_id,
            started_at_ms: self.started_at_ms,
            reason: format!("{}{}", self.asker(), self.reason),
            agent_thread_id: self.agent_thread_id,
            subject,
        };
        request_frame(&Self::request_id(self.thread_id, self.approval_id).into(), method, &params)
    }
}
