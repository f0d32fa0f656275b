use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Change;
use crate::{
    Answer, Ask, ItemId, SandboxMode, Subject, ThreadId, TurnId,
    history::{AskId, Question},
};

/// Extension: an approval or a question. It has a command, changes or questions.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub approval_id: AskId,
    pub thread_id: ThreadId,
    /// The sub-agent that asks, if it is not the thread itself.
    pub agent_thread_id: Option<ThreadId>,
    /// The start of its task, if a sub-agent asks.
    pub agent_task: Option<String>,
    /// Where an answer for good would hold. `null` is everywhere.
    pub project: Option<PathBuf>,
    pub turn_id: TurnId,
    pub item_id: ItemId,
    pub started_at_ms: u64,
    pub reason: String,
    pub sandbox: SandboxMode,
    /// A script, or a tool's name and arguments.
    pub command: Option<String>,
    pub cwd: Option<PathBuf>,
    pub prefix: Option<Vec<String>>,
    /// The host and port that the command, which is running, wants to reach.
    #[serde(default)]
    pub host: Option<String>,
    /// What `acceptForSession` would allow from now on, in words.
    #[serde(default)]
    pub session_reach: String,
    pub changes: Vec<Change>,
    pub questions: Vec<Question>,
}

messages! {
    /// The reply to an approval or a question.
    #[derive(Default)]
    ApprovalReply {
        decision: Option<Choice>,
        /// Extension: with `decline`, what the model is told.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// By the id of each question.
        answers: Option<BTreeMap<String, Replies>>,
    }
    Replies { answers: Vec<String> }
    /// It holds for the host that was asked about, whichever it names.
    HostAmendment { action: String, host: String }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Choice {
    Accept,
    AcceptForSession,
    AcceptWithExecpolicyAmendment {
        execpolicy_amendment: Vec<String>,
    },
    ApplyNetworkPolicyAmendment {
        network_policy_amendment: HostAmendment,
    },
    Decline,
    Cancel,
    /// It is refused, with the remedy.
    #[serde(untagged)]
    Unknown(serde_json::Value),
}

impl Choice {
    pub fn for_host(host: &str) -> Self {
        let network_policy_amendment = HostAmendment { action: "allow".into(), host: host.into() };
        Self::ApplyNetworkPolicyAmendment { network_policy_amendment }
    }

    pub fn for_good(prefix: Vec<String>) -> Self {
        Self::AcceptWithExecpolicyAmendment { execpolicy_amendment: prefix }
    }
}

impl TryFrom<ApprovalReply> for Answer {
    type Error = String;

    fn try_from(verdict: ApprovalReply) -> Result<Self, String> {
        Ok(match (verdict.decision, verdict.answers) {
            (Some(Choice::Accept), _) => Self::Accept,
            (Some(Choice::AcceptForSession), _) => Self::AcceptForSession,
            (Some(Choice::AcceptWithExecpolicyAmendment { execpolicy_amendment }), _) => {
                Self::AcceptPrefix(execpolicy_amendment)
            }
            (
                Some(Choice::ApplyNetworkPolicyAmendment { network_policy_amendment: amendment }),
                _,
            ) => {
                if amendment.action == "allow" {
                    Self::AcceptHost
                } else {
                    Self::Decline
                }
            }
            (Some(Choice::Decline), _) => verdict
                .reason
                .filter(|reason| !reason.trim().is_empty())
                .map_or(Self::Decline, Self::DeclineBecause),
            (Some(Choice::Cancel), _) => Self::Cancel,
            (_, Some(all)) => {
                Self::Replies(all.into_iter().map(|(id, replies)| (id, replies.answers)).collect())
            }
            (unknown, None) => {
                let sent = serde_json::json!(unknown);
                return Err(format!(
                    "{sent} is no decision; send accept, acceptForSession, decline or cancel"
                ));
            }
        })
    }
}

impl From<Answer> for ApprovalReply {
    fn from(answer: Answer) -> Self {
        let decision = match answer {
            Answer::Accept => Choice::Accept,
            Answer::AcceptForSession => Choice::AcceptForSession,
            Answer::AcceptPrefix(prefix) => Choice::for_good(prefix),
            Answer::AcceptHost => Choice::for_host(""),
            Answer::Cancel => Choice::Cancel,
            Answer::Replies(all) => {
                let answers = all.into_iter().map(|(id, answers)| (id, Replies { answers }));
                return Self { answers: Some(answers.collect()), ..Self::default() };
            }
            Answer::DeclineBecause(reason) => {
                return Self {
                    decision: Some(Choice::Decline),
                    reason: Some(reason),
                    answers: None,
                };
            }
            _ => Choice::Decline,
        };
        Self { decision: Some(decision), ..Self::default() }
    }
}

fn session_reach(subject: &Subject) -> String {
    match subject {
        Subject::Command { .. } => "this very command, in this folder and this sandbox".into(),
        Subject::Tool { name, .. } => format!("every call of {name}, with any arguments"),
        Subject::Host { name, port, .. } => format!("{name}:{port}, for every command"),
        Subject::FileChange(_) => "every edit that needs no more access than this one".into(),
        _ => String::new(),
    }
}

impl Approval {
    /// Where an answer for good would hold.
    pub fn scope(&self) -> String {
        self.project.as_ref().map_or("every project".into(), |root| root.display().to_string())
    }

    /// The sub-agent that asks, with its task.
    pub fn agent(&self) -> Option<String> {
        let task = self.agent_task.as_ref()?.lines().next().unwrap_or_default();
        Some(format!("{} ({task:.80})", self.agent_thread_id.unwrap_or(self.thread_id).short()))
    }

    /// The answer that allows it for good, if there is one, with what that covers.
    pub fn for_good(&self) -> Option<(Answer, String)> {
        let of_prefix = self
            .prefix
            .clone()
            .map(|prefix| (Answer::AcceptPrefix(prefix.clone()), prefix.join(" ")));
        of_prefix.or(self.host.clone().map(|host| (Answer::AcceptHost, host)))
    }

    pub fn of(ask: Ask, seen_from: ThreadId) -> Self {
        let mut approval = Self {
            approval_id: ask.id,
            thread_id: seen_from,
            agent_thread_id: Some(ask.thread).filter(|asker| *asker != seen_from),
            agent_task: ask.task,
            project: ask.project,
            turn_id: ask.turn,
            item_id: ask.item,
            started_at_ms: ask.at,
            reason: ask.reason,
            sandbox: ask.sandbox,
            command: None,
            cwd: None,
            prefix: None,
            host: None,
            session_reach: session_reach(&ask.subject),
            changes: Vec::new(),
            questions: Vec::new(),
        };
        match ask.subject {
            Subject::Command { command, cwd, prefix, .. } => {
                approval.command = Some(command);
                approval.cwd = Some(cwd);
                approval.prefix = prefix;
            }
            Subject::Tool { name, arguments, .. } => {
                approval.command = Some(format!("{name} {arguments}"))
            }
            Subject::Host { name, port, command, .. } => {
                approval.command = Some(command);
                approval.host = Some(selvedge_core::types::Host { name, port }.to_string());
            }
            Subject::FileChange(files) => {
                approval.changes = files.into_iter().map(Change::from).collect()
            }
            Subject::Questions(questions) => approval.questions = questions,
            other => approval.command = Some(format!("{other:?}")),
        }
        approval
    }
}
