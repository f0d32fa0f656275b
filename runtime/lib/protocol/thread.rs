use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Approval, CODEX_VERSION, Item};
use crate::{
    SandboxMode, Settings, ThreadId, TurnEnd, TurnId,
    history::{Activity, ThreadInfo},
    job::JobStatus,
    model::FaultKind,
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub id: ThreadId,
    /// The root of its tree.
    pub session_id: ThreadId,
    pub name: Option<String>,
    pub preview: String,
    pub cwd: PathBuf,
    pub model: String,
    pub model_provider: String,
    pub created_at: u64,
    pub updated_at: u64,
    pub status: Status,
    pub ephemeral: bool,
    pub forked_from_id: Option<ThreadId>,
    pub parent_thread_id: Option<ThreadId>,
    pub agent_role: Option<String>,
    pub source: Source,
    pub cli_version: String,
    pub history_mode: String,
    pub project_id: Option<String>,
    pub turns: Vec<Turn>,
    /// Extension: what it is doing, for people.
    pub activity: Activity,
    /// Extension: how its job has ended, and what has become of its work.
    pub job: JobStatus,
    /// Extension: how soon it wants a person.
    pub attention: crate::job::Attention,
    /// Extension: what a person can do about it, the likeliest first.
    pub next_steps: Vec<crate::job::NextStep>,
    /// Extension: the schedule that it is a run of.
    pub run_of: Option<ThreadId>,
    /// Extension.
    pub total_tokens: u64,
    /// Extension: without its sub-agents. `null` unless all of it is known.
    pub cost_usd: Option<crate::Usd>,
    /// Extension: what waits, in this thread or beneath it.
    pub pending_approvals: Vec<Approval>,
    /// Extension: a sub-agent that its parent has closed.
    pub closed: bool,
    /// Extension: how its latest finished turn ended.
    pub last_turn_status: Option<TurnStatus>,
    /// Extension: when it last took in a message that was not a schedule's.
    pub last_message_at_ms: Option<u64>,
    /// Extension: the folder that its worktree is made from.
    pub worktree_of: Option<PathBuf>,
    /// Extension: the label of the workers that do its work.
    pub on: Option<String>,
    /// Extension: the most that its tree may cost.
    pub max_cost: Option<crate::Usd>,
    /// Extension.
    pub sandbox_mode: Option<SandboxMode>,
    /// Extension.
    pub approval_policy: Option<crate::ApprovalPolicy>,
    /// Extension: whether it is in plan mode.
    #[serde(default)]
    pub planning: bool,
    /// Extension.
    #[serde(default)]
    pub archived: bool,
    /// Extension: no list of threads has such a one.
    #[serde(default)]
    pub is_schedule: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    AppServer,
    SubAgent(SubAgent),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubAgent {
    ThreadSpawn { parent_thread_id: ThreadId, depth: u32, agent_role: Option<String> },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[schemars(rename = "SandboxInForce")]
pub enum SandboxPolicy {
    ReadOnly {
        network_access: bool,
    },
    WorkspaceWrite {
        writable_roots: Vec<PathBuf>,
        network_access: bool,
        exclude_slash_tmp: bool,
        exclude_tmpdir_env_var: bool,
    },
    DangerFullAccess,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Status {
    NotLoaded,
    Idle,
    /// `message` is an extension.
    SystemError {
        message: String,
    },
    Active {
        active_flags: Vec<String>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    pub status: TurnStatus,
    pub error: Option<TurnError>,
    pub items: Vec<Item>,
    pub items_view: String,
    pub started_at: Option<u64>,
    pub completed_at: Option<u64>,
    pub duration_ms: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    InProgress,
    Completed,
    Interrupted,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub codex_error_info: String,
}

impl TurnError {
    pub fn of_fault(kind: FaultKind, message: String) -> Self {
        let info = match kind {
            FaultKind::ContextLength => "contextWindowExceeded",
            FaultKind::RateLimited => "rateLimitExceeded",
            FaultKind::Unauthorized => "unauthorized",
            FaultKind::Rejected => "badRequest",
            _ => "other",
        };
        Self { message, codex_error_info: info.into() }
    }

    pub fn is_budget(&self) -> bool {
        self.codex_error_info == "sessionBudgetExceeded"
    }
}

impl From<crate::history::Status> for Status {
    fn from(status: crate::history::Status) -> Self {
        let active = |flag: Option<&str>| Self::Active {
            active_flags: flag.into_iter().map(Into::into).collect(),
        };
        match status {
            crate::history::Status::Idle => Self::Idle,
            crate::history::Status::AwaitingApproval => active(Some("waitingOnApproval")),
            crate::history::Status::AwaitingAnswer => active(Some("waitingOnUserInput")),
            crate::history::Status::Unavailable(message) => Self::SystemError { message },
            _ => active(None),
        }
    }
}

impl Thread {
    pub fn of(info: ThreadInfo, loaded: bool) -> Self {
        let lineage = info.lineage;
        let status = Status::from(info.status);
        let spawn = |lineage: &crate::history::Lineage| {
            Source::SubAgent(SubAgent::ThreadSpawn {
                parent_thread_id: lineage.parent,
                depth: lineage.depth,
                agent_role: lineage.role.clone(),
            })
        };
        Self {
            id: info.id,
            session_id: lineage.as_ref().map_or(info.id, |lineage| lineage.root),
            name: info.name,
            preview: info.preview,
            cwd: info.settings.cwd.clone(),
            model: info.settings.model.name.clone(),
            model_provider: info.settings.model.provider.clone(),
            created_at: info.created_at / 1000,
            updated_at: info.updated_at / 1000,
            last_message_at_ms: info.last_message_at,
            status: if status == Status::Idle && !loaded { Status::NotLoaded } else { status },
            ephemeral: info.ephemeral,
            forked_from_id: info.forked_from,
            parent_thread_id: lineage.as_ref().map(|lineage| lineage.parent),
            source: lineage.as_ref().map_or(Source::AppServer, spawn),
            agent_role: lineage.and_then(|lineage| lineage.role),
            cli_version: CODEX_VERSION.into(),
            history_mode: "paginated".into(),
            project_id: None,
            turns: Vec::new(),
            activity: info.activity,
            attention: info.job.attention(),
            next_steps: info.job.next_steps(info.worktree_of.is_some()),
            run_of: info.run_of,
            job: info.job,
            total_tokens: info.usage.total(),
            cost_usd: info.usage.cost(),
            pending_approvals: info
                .asks
                .into_iter()
                .map(|ask| Approval::of(ask, info.id))
                .collect(),
            closed: info.closed,
            on: info.on,
            max_cost: info.settings.thread_budget.cost,
            sandbox_mode: Some(info.settings.sandbox),
            approval_policy: Some(info.settings.approval),
            planning: info.settings.planning,
            archived: info.archived,
            is_schedule: info.is_schedule,
            worktree_of: info.worktree_of,
            last_turn_status: info
                .last_end
                .map(|end| Turn::new(TurnId::default(), Some(end), None, None).status),
        }
    }
}

impl Turn {
    /// Without its items. Times are in milliseconds.
    pub fn new(id: TurnId, end: Option<TurnEnd>, started: Option<u64>, ended: Option<u64>) -> Self {
        let failed = |message, info: &str| {
            (TurnStatus::Failed, Some(TurnError { message, codex_error_info: info.into() }))
        };
        let (status, error) = match end {
            None => (TurnStatus::InProgress, None),
            Some(TurnEnd::Completed) => (TurnStatus::Completed, None),
            Some(TurnEnd::Interrupted) => (TurnStatus::Interrupted, None),
            Some(TurnEnd::ModelFailed(kind, message)) => {
                (TurnStatus::Failed, Some(TurnError::of_fault(kind, message)))
            }
            Some(end @ TurnEnd::BudgetSpent(_)) => failed(end.to_string(), "sessionBudgetExceeded"),
            Some(end) => failed(end.to_string(), "other"),
        };
        let duration_ms = ended.zip(started).map(|(ended, started)| ended.saturating_sub(started));
        let [started_at, completed_at] = [started, ended].map(|time| time.map(|ms| ms / 1000));
        Self {
            id,
            status,
            error,
            items: Vec::new(),
            items_view: "notLoaded".into(),
            started_at,
            completed_at,
            duration_ms,
        }
    }
}

impl From<&crate::history::TurnInfo> for Turn {
    fn from(turn: &crate::history::TurnInfo) -> Self {
        Self::new(turn.id, turn.end.clone(), Some(turn.started_at), turn.ended_at)
    }
}

impl From<&Settings> for SandboxPolicy {
    fn from(settings: &Settings) -> Self {
        match settings.sandbox {
            SandboxMode::DangerFullAccess => Self::DangerFullAccess,
            SandboxMode::WorkspaceWrite => Self::WorkspaceWrite {
                writable_roots: settings.writable_roots.clone(),
                network_access: settings.network,
                exclude_slash_tmp: !settings.writable_tmp,
                exclude_tmpdir_env_var: !settings.writable_tmp,
            },
            _ => Self::ReadOnly { network_access: settings.network },
        }
    }
}

impl Turn {
    /// Its items without the drafts that were given up. The answer that an interrupt has cut stays.
    pub fn items_to_read(&self) -> impl Iterator<Item = &Item> {
        let cut = self
            .items
            .last()
            .filter(|_| self.status == TurnStatus::Interrupted)
            .map(|item| item.id);
        self.items.iter().filter(move |item| !item.abandoned || Some(item.id) == cut)
    }
}
