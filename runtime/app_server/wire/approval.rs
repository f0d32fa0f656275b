use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use selvedge::{Answer, Ask, AskId, ItemId, Question, SandboxMode, Subject, ThreadId, TurnId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Change, item::as_shell_line};

/// Extension: an approval or a question. It has a command, changes or questions.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub approval_id: AskId,
    pub thread_id: ThreadId,
    /// The sub-agent that asks, if it is not the thread itself.
    pub agent_thread_id: Option<ThreadId>,
    pub turn_id: TurnId,
    pub item_id: ItemId,
    pub started_at_ms: u64,
    pub reason: String,
    pub sandbox: SandboxMode,
    /// A script, or a tool's name and arguments.
    pub command: Option<String>,
    pub cwd: Option<PathBuf>,
    pub prefix: Option<Vec<String>>,
    pub changes: Vec<Change>,
    pub questions: Vec<Question>,
}

/// The reply to an approval or a question.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// `accept`, `acceptForSession`, `decline`, `cancel`, or `{"acceptWithExecpolicyAmendment": {"execpolicy_amendment": [...]}}`.
    #[serde(default)]
    pub decision: Value,
    /// `{"answers": [...]}` by the id of each question.
    pub answers: Option<BTreeMap<String, Replies>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Replies {
    answers: Vec<String>,
}

const DECISIONS: [(&str, Answer); 4] = [
    ("accept", Answer::Accept),
    ("acceptForSession", Answer::AcceptForSession),
    ("decline", Answer::Decline),
    ("cancel", Answer::Cancel),
];

pub fn answer_of(verdict: Verdict) -> Result<Answer, String> {
    let replies = verdict.answers.map(|all| {
        Answer::Replies(all.into_iter().map(|(id, replies)| (id, replies.answers)).collect())
    });
    let prefix = Vec::deserialize(
        &verdict.decision["acceptWithExecpolicyAmendment"]["execpolicy_amendment"],
    )
    .ok()
    .map(Answer::AcceptPrefix);
    let plain =
        DECISIONS.into_iter().find(|(word, _)| verdict.decision == *word).map(|(_, answer)| answer);
    plain.or(prefix).or(replies).ok_or_else(|| {
        format!(
            "{} is no decision; send accept, acceptForSession, decline or cancel",
            verdict.decision
        )
    })
}

impl From<Answer> for Verdict {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Replies(all) => Self {
                answers: Some(
                    all.into_iter().map(|(id, answers)| (id, Replies { answers })).collect(),
                ),
                ..Self::default()
            },
            Answer::AcceptPrefix(words) => Self {
                decision: json!({ "acceptWithExecpolicyAmendment": { "execpolicy_amendment": words } }),
                answers: None,
            },
            plain => Self {
                decision: json!(
                    DECISIONS.iter().find(|known| known.1 == plain).map(|known| known.0)
                ),
                answers: None,
            },
        }
    }
}

impl Approval {
    pub fn of(ask: Ask, seen_from: ThreadId) -> Self {
        let mut approval = Self {
            approval_id: ask.id,
            thread_id: seen_from,
            agent_thread_id: Some(ask.thread).filter(|asker| *asker != seen_from),
            turn_id: ask.turn,
            item_id: ask.item,
            started_at_ms: ask.at,
            reason: ask.reason,
            sandbox: ask.sandbox,
            command: None,
            cwd: None,
            prefix: None,
            changes: Vec::new(),
            questions: Vec::new(),
        };
        match ask.subject {
            Subject::Command { command, cwd, prefix, .. } => {
                (approval.command, approval.cwd, approval.prefix) =
                    (Some(command), Some(cwd), prefix)
            }
            Subject::Tool { name, arguments, .. } => {
                approval.command = Some(format!("{name} {arguments}"))
            }
            Subject::FileChange(files) => {
                approval.changes = files.into_iter().map(Change::from).collect()
            }
            Subject::Questions(questions) => approval.questions = questions,
            other => approval.command = Some(format!("{other:?}")),
        }
        approval
    }

    /// The id says all that is needed to take the answer, so it holds on any connection and after a restart.
    pub fn request_id(thread: ThreadId, ask: AskId) -> String {
        format!("ask:{thread}:{ask}")
    }

    pub fn named_by(id: &Value) -> Option<(ThreadId, AskId)> {
        let (thread, ask) = id.as_str()?.strip_prefix("ask:")?.split_once(':')?;
        thread.parse().ok().zip(ask.parse().ok())
    }

    /// As a request in Codex's terms.
    pub fn request(&self) -> Value {
        let asker = self
            .agent_thread_id
            .map(|agent| format!("Sub-agent {} asks: ", agent.short()))
            .unwrap_or_default();
        let mut params = json!({
            "threadId": self.thread_id,
            "turnId": self.turn_id,
            "itemId": self.item_id,
            "startedAtMs": self.started_at_ms,
            "reason": format!("{asker}{}", self.reason), "agentThreadId": self.agent_thread_id,
        });
        let (method, more) = match &self.command {
            Some(command) => {
                let always = self.prefix.clone().map(Answer::AcceptPrefix);
                let answers = [Answer::Accept, Answer::AcceptForSession]
                    .into_iter()
                    .chain(always)
                    .chain([Answer::Decline, Answer::Cancel]);
                let more = json!({
                    "command": as_shell_line(command),
                    "commandActions": [{ "type": "unknown", "command": command }],
                    "cwd": self.cwd,
                    "proposedExecpolicyAmendment": self.prefix,
                    "availableDecisions": Value::from_iter(answers.map(|it| Verdict::from(it).decision)),
                });
                ("item/commandExecution/requestApproval", more)
            }
            None if self.questions.is_empty() => {
                ("item/fileChange/requestApproval", json!({ "changes": self.changes }))
            }
            None => {
                let question = |it: &Question| {
                    json!({
                        "id": it.id,
                        "header": it.header,
                        "question": format!("{asker}{}", it.question),
                        "options": it.options,
                        "isOther": true,
                    })
                };
                (
                    "item/tool/requestUserInput",
                    json!({
                        "isBlocking": true,
                        "questions": Value::from_iter(self.questions.iter().map(question)),
                    }),
                )
            }
        };
        more.as_object().into_iter().flatten().for_each(|(key, value)| params[key] = value.clone());
        json!({
            "id": Self::request_id(self.thread_id, self.approval_id),
            "method": method,
            "params": params,
        })
    }
}
