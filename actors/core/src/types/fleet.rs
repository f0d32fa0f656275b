//! What a thread here and a worker elsewhere tell each other. These are stored and sent as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::*;

const MAX_LABEL_BYTES: usize = 64;

/// Where a thread's work is done, if not on this machine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remote {
    /// Any worker with this label may take it.
    pub label: String,
    /// As the worker's config names it. By default, the worker's own.
    pub model: Option<String>,
    /// Whether a task whose worker is lost ends as unknown, and is not tried again.
    pub is_once: bool,
    /// Into how many shares the dollars that its tree has left are cut.
    pub shares: u32,
}

impl Remote {
    /// What stands for the model in lists and in the ledger, since only the worker knows it.
    pub fn shown_model(&self) -> ModelName {
        ModelName::new("fleet", self.model.as_ref().unwrap_or(&self.label))
    }
}

/// `typed` as a label, which is a part of the engine's names.
pub fn label(typed: &str) -> Result<String, String> {
    let label = typed.trim().to_lowercase();
    let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_plain || !(1..=MAX_LABEL_BYTES).contains(&label.len()) {
        return Err(format!(
            "{typed:.80?} is no label; use 1 to {MAX_LABEL_BYTES} letters, digits, - and _"
        ));
    }
    Ok(label)
}

/// One turn's work for a worker. It holds no key, no token and no variable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of a turn")]
pub struct Task {
    pub remote: Remote,
    pub message: String,
    /// Where in the workspace it works.
    pub subfolder: PathBuf,
    pub goal: Option<Goal>,
    pub output_schema: Option<Value>,
    pub turn_budget: Budget,
    /// The calls and tokens that its thread has left.
    #[serde(default)]
    pub thread_budget: Budget,
    /// The most that all its attempts may cost together.
    pub share: Option<Usd>,
    pub extra_instructions: Option<String>,
    pub authority: Authority,
}

/// The most that a parent allows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    sandbox: SandboxMode,
    approval: ApprovalPolicy,
    network: bool,
    /// Without its credentials.
    hosts: Hosts,
    writable_tmp: bool,
    protected: Vec<PathBuf>,
    tools: Option<Vec<String>>,
    /// Only those that ask or deny.
    rules: Vec<Rule>,
}

impl Authority {
    pub(crate) fn of(settings: &Settings, rules: &[Rule]) -> Self {
        let mut hosts = settings.all_hosts();
        hosts.credentials.clear();
        let rules = rules
            .iter()
            .chain(&settings.project.rules)
            .filter(|rule| rule.decision >= Decision::Ask);
        let relative = settings.protected.iter().filter(|path| path.is_relative());
        let of_project = settings
            .project
            .protected
            .iter()
            .filter_map(|path| path.strip_prefix(&settings.cwd).ok());
        Self {
            sandbox: settings.sandbox,
            approval: settings.approval,
            network: settings.has_open_network()
                || settings.sandbox == SandboxMode::DangerFullAccess,
            hosts,
            writable_tmp: settings.writable_tmp,
            protected: relative.cloned().chain(of_project.map(Into::into)).collect(),
            tools: settings.tools.clone(),
            rules: rules.cloned().collect(),
        }
    }

    /// Whether both sides let a person be asked.
    pub fn may_ask(&self, worker: &Settings) -> bool {
        ![self.approval, worker.approval].contains(&ApprovalPolicy::Never)
    }

    /// A worker's own settings, with nothing that the parent does not allow too.
    pub fn narrow(&self, worker: &Settings) -> Settings {
        let approval = match (self.approval, worker.approval) {
            (ApprovalPolicy::Untrusted, _) | (_, ApprovalPolicy::Untrusted) => {
                ApprovalPolicy::Untrusted
            }
            (ApprovalPolicy::OnRequest, own) => own,
            (ApprovalPolicy::Never, _) => ApprovalPolicy::Never,
        };
        let is_open = worker.network || worker.sandbox == SandboxMode::DangerFullAccess;
        let mut hosts = worker.hosts.clone();
        hosts.allow.retain(|host| self.network || self.hosts.allow.contains(host));
        hosts.allow.extend(self.hosts.allow.iter().filter(|_| is_open).cloned());
        hosts.deny.extend_from_slice(&self.hosts.deny);
        hosts.ask = (hosts.is_in_use() || is_open || worker.hosts.is_in_use())
            && (self.hosts.is_in_use() || self.network);
        let mut both = Settings {
            sandbox: self.sandbox,
            approval,
            hosts,
            writable_tmp: self.writable_tmp,
            writable_roots: Vec::new(),
            protected: self.protected.clone(),
            tools: self.tools.clone(),
            ..worker.clone()
        };
        both.project.rules.extend_from_slice(&self.rules);
        Settings { network: is_open && self.network, ..worker.clone().within(&both) }
    }
}

/// What a parent tells a task that is under way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Control {
    /// Here is more input.
    Say { text: String },
    /// Someone has answered.
    Answer { ask: AskId, answer: Answer },
    /// This is what is allowed now.
    Narrow { authority: Box<Authority> },
    /// Stop, and send what there is.
    Interrupt,
}

/// How an attempt at a task stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct News {
    /// 1 for the first.
    pub attempt: u32,
    /// The worker's name.
    pub worker: String,
    /// Those that have ended since the last news.
    pub items: Vec<Item>,
    /// All that waits for a person.
    pub asks: Vec<Ask>,
    /// All that the attempt has used.
    pub usage: Usage,
}

/// How far a task's records have been read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The engine's position of the last one.
    pub position: u64,
    /// How many there were, which shows a gap.
    pub count: u64,
}

/// How a task has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskEnd {
    /// How its last turn did. `None` if its worker was lost.
    pub end: Option<TurnEnd>,
    /// The model's last message.
    pub answer: String,
    /// Its goal, as that stands.
    pub goal: Option<Goal>,
    /// How many of the parent's controls it had taken in.
    pub controls_taken: usize,
}

impl From<TurnEnd> for TaskEnd {
    fn from(end: TurnEnd) -> Self {
        Self { end: Some(end), answer: String::new(), goal: None, controls_taken: 0 }
    }
}
