//! The parameters of requests. Fields that we do not know are ignored, as newer clients send some.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Map, Value};

use super::{ApprovalReply, Input};
use crate::{
    ApprovalPolicy, Budget, ItemId, Paging, SandboxMode, ThreadId, TurnId, Usd, history::AskId,
    job::MergeOptions,
};

macro_rules! params {
    ($($(#[$doc:meta])* $name:ident $fields:tt)*) => {
        messages! { $($(#[$doc])* #[derive(Default)] $name $fields)* }
    };
}

params! {
    Nothing {}
    OfThread { thread_id: ThreadId }
    Initialize { capabilities: Option<Capabilities> }
    Capabilities {
        opt_out_notification_methods: Option<Vec<String>>,
        /// Extension: `false` for a client that must never be sent `item/tool/call`.
        dynamic_tools: Option<bool>,
    }
    /// Extension: what a connection's new threads start from.
    /// With `adopts`, `config` also holds for those that it resumes or forks.
    ClientContext {
        cwd: Option<PathBuf>,
        path: Option<String>,
        /// The environment of the turns that it starts.
        env: Option<BTreeMap<String, String>>,
        config: Option<Map<String, Value>>,
        adopts: Option<bool>,
    }
    #[derive(PartialEq)]
    Overrides {
        cwd: Option<PathBuf>,
        model: Option<String>,
        model_provider: Option<String>,
        effort: Option<String>,
        approval_policy: Option<ApprovalPolicy>,
        sandbox: Option<SandboxMode>,
        sandbox_policy: Option<SandboxPolicy>,
        permissions: Option<String>,
        collaboration_mode: Option<super::editing::CollaborationMode>,
        base_instructions: Option<String>,
        developer_instructions: Option<String>,
        dynamic_tools: Option<Vec<DynamicTool>>,
        config: Option<Map<String, Value>>,
        /// Extension: the most dollars that the thread and its sub-agents may cost.
        max_cost: Option<Usd>,
        /// Extension: more hosts that its commands may reach.
        allow_hosts: Option<Vec<String>>,
        /// Extension: more paths that its whole tree cannot write or move.
        protect: Option<Vec<PathBuf>>,
        /// Extension: more paths that its whole tree cannot read.
        hide: Option<Vec<PathBuf>>,
    }
    #[derive(PartialEq)]
    SandboxPolicy {
        r#type: String,
        network_access: Option<Value>,
        writable_roots: Option<Vec<PathBuf>>,
        exclude_slash_tmp: Option<bool>,
    }
    /// A tool, or with `tools` a namespace of them.
    #[derive(PartialEq)]
    DynamicTool {
        name: String,
        description: String,
        input_schema: Option<Value>,
        tools: Option<Vec<DynamicTool>>,
        /// Extension: a call that a disconnect cut may be sent again.
        idempotent: Option<bool>,
    }
    Page { cursor: Option<String>, limit: Option<usize>, sort_direction: Option<String> }
    ThreadStart {
        #[serde(flatten)] overrides: Overrides,
        ephemeral: Option<bool>,
        /// Extension: it gets a checkout of its own.
        worktree: Option<bool>,
        /// Extension: that checkout is of this commit, without uncommitted changes.
        from: Option<String>,
        /// Extension: a worker with this label does its work, and `model` is one of that worker's.
        on: Option<String>,
        /// Extension: with `on`, a task whose worker is lost is not tried again.
        once: Option<bool>,
        idempotency_key: Option<String>,
        budget: Option<Budget>,
    }
    ThreadResume {
        thread_id: ThreadId,
        #[serde(flatten)] overrides: Overrides,
        exclude_turns: Option<bool>,
        initial_turns_page: Option<TurnsPage>,
        after_seq: Option<u64>,
        budget: Option<Budget>,
    }
    ThreadFork {
        thread_id: ThreadId,
        #[serde(flatten)] start: ThreadStart,
        exclude_turns: Option<bool>,
        before_turn_id: Option<TurnId>,
        last_turn_id: Option<TurnId>,
    }
    ThreadSettings { thread_id: ThreadId, #[serde(flatten)] overrides: Overrides }
    ThreadRead { thread_id: ThreadId, include_turns: Option<bool> }
    ThreadList {
        #[serde(flatten)] page: Page,
        archived: Option<bool>,
        sort_key: Option<String>,
        source_kinds: Option<Vec<String>>,
        cwd: Option<Folders>,
        /// Extension: only those in this folder or beneath it.
        under: Option<PathBuf>,
        search_term: Option<String>,
        parent_thread_id: Option<ThreadId>,
        ancestor_thread_id: Option<ThreadId>,
    }
    ThreadSearch { search_term: String, archived: Option<bool>, #[serde(flatten)] page: Page }
    ThreadName { thread_id: ThreadId, name: String }
    ThreadRevert { thread_id: ThreadId, before_turn_id: TurnId, restore_files: Option<bool> }
    TurnsPage { #[serde(flatten)] page: Page, items_view: Option<String> }
    /// `asOf` is an extension: the turns as they were at that `seq`.
    TurnsList { thread_id: ThreadId, as_of: Option<u64>, #[serde(flatten)] turns: TurnsPage }
    /// `asOf` is an extension: the items as they were at that `seq`.
    ItemsList {
        thread_id: ThreadId,
        turn_id: Option<TurnId>,
        as_of: Option<u64>,
        #[serde(flatten)] page: Page,
    }
    PagedOfThread { thread_id: ThreadId, #[serde(flatten)] page: Page }
    /// With no turn named, the latest that changed files.
    OfTurn { thread_id: ThreadId, turn_id: Option<TurnId> }
    /// With `redo`, the latest undo is taken back.
    ThreadUndo { #[serde(flatten)] turn: OfTurn, dry_run: Option<bool>, redo: Option<bool> }
    /// `all` is the whole thread, with its sub-agents.
    DiffRead { #[serde(flatten)] turn: OfTurn, all: Option<bool> }
    GoalSet {
        thread_id: ThreadId,
        objective: Option<String>,
        #[schemars(with = "Option<String>")]
        status: Option<crate::job::GoalStatus>,
        #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
        token_budget: Option<Option<u64>>,
        /// Extension: scripts that must all exit with 0.
        checks: Option<Vec<String>>,
        /// Extension: scripts that must pass too, and that no model sees.
        verify: Option<Vec<String>>,
        /// Extension: files of the check whose change is part of the task.
        may_change: Option<Vec<PathBuf>>,
    }
    /// It waits for up to `timeoutMs`, and for 30 seconds at most.
    ThreadWait { thread_id: ThreadId, timeout_ms: Option<u64> }
    /// The key names the request, so that it merges nothing twice.
    MergeStart { thread_ids: Vec<ThreadId>, idempotency_key: String, #[serde(flatten)] options: MergeOptions }
    MergeWait { idempotency_key: String, #[serde(flatten)] wait: ThreadWait }
    /// With `threadId`, each run is a turn of that thread. `clientUserMessageId` is its idempotency key.
    ScheduleAdd {
        #[serde(flatten)] times: super::job::Times,
        #[serde(flatten)] request: Request,
        thread_id: Option<ThreadId>,
        name: Option<String>,
        worktree: Option<bool>,
        from: Option<String>,
    }
    OfSchedule { schedule_id: ThreadId }
    OutputRead { thread_id: ThreadId, output_id: String }
    Said { input: Vec<Input>, client_user_message_id: Option<String> }
    /// A message, and all that takes effect with it.
    Request {
        #[serde(flatten)] said: Said,
        #[serde(flatten)] overrides: Overrides,
        output_schema: Option<Value>,
        /// Extension: the message is a goal, with these checks.
        until: Option<Vec<String>>,
        /// Extension: the same, with the project's usual check.
        usual_check: Option<bool>,
        /// Extension: checks of that goal which no model sees.
        verify: Option<Vec<String>>,
        /// Extension: files of the check whose change is part of the task.
        may_change: Option<Vec<PathBuf>>,
        budget: Option<Budget>,
    }
    TurnStart { thread_id: ThreadId, #[serde(flatten)] request: Request }
    TurnSteer { thread_id: ThreadId, expected_turn_id: TurnId, #[serde(flatten)] request: Request }
    TurnInterrupt { thread_id: ThreadId, turn_id: Option<String> }
    QueueAdd { thread_id: ThreadId, #[serde(flatten)] request: Request }
    QueueUpdate { thread_id: ThreadId, queued_submission_id: ItemId, #[serde(flatten)] said: Said }
    QueueDelete { thread_id: ThreadId, queued_submission_id: ItemId }
    QueueStart { thread_id: ThreadId, queued_submission_id: Option<ItemId> }
    QueueReorder { thread_id: ThreadId, queued_submission_ids: Vec<ItemId> }
    Forward { thread_id: ThreadId, port: u16, local_port: Option<u16> }
    TerminalStop { thread_id: ThreadId, process_id: String }
    ApprovalAnswer {
        thread_id: ThreadId,
        approval_id: AskId,
        #[serde(flatten)] verdict: ApprovalReply,
    }
    ModelList { include_hidden: Option<bool> }
    /// With a thread, only its tree.
    UsageRead { since_ms: Option<u64>, thread_id: Option<ThreadId> }
    OfFolders { cwds: Option<Vec<PathBuf>>, thread_id: Option<ThreadId> }
    Folder { cwd: Option<PathBuf> }
    CommandExec {
        command: Vec<String>,
        #[serde(flatten)] overrides: Overrides,
        env: Option<BTreeMap<String, Option<String>>>,
        timeout_ms: Option<u64>,
        tty: Option<bool>,
        stream_stdin: Option<bool>,
        stream_stdout_stderr: Option<bool>,
    }
    PolicyCheck { command: String, escalated: Option<bool>, #[serde(flatten)] overrides: Overrides }
    PolicyForget { prefix: Vec<String> }
    Backup { path: PathBuf }
    Prune { archived_days: Option<u64>, dry_run: Option<bool> }
    Release { interrupt: Option<bool> }
}

/// `null` lifts a budget, and no field leaves it as it is.
fn even_if_null<'de, D: serde::Deserializer<'de>>(
    field: D,
) -> Result<Option<Option<u64>>, D::Error> {
    serde::Deserialize::deserialize(field).map(Some)
}

impl From<Overrides> for ThreadStart {
    fn from(overrides: Overrides) -> Self {
        Self { overrides, ..Self::default() }
    }
}

impl Page {
    pub fn paging(&self, newest_first: bool) -> Paging {
        let mut paging = Paging::default();
        paging.cursor = self.cursor.clone();
        paging.limit = self.limit.unwrap_or(paging.limit);
        paging.newest_first =
            self.sort_direction.as_ref().map_or(newest_first, |direction| direction == "desc");
        paging
    }
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "a folder, or a list of folders")]
pub enum Folders {
    One(PathBuf),
    Several(Vec<PathBuf>),
}

impl Overrides {
    /// Whether they name no setting.
    pub fn is_empty(&self) -> bool {
        let config = self.config.clone().filter(Map::is_empty);
        *self == Self { config, ..Self::default() }
    }
}

impl ClientContext {
    pub const METHOD: &str = "client/context";
}

impl From<ThreadId> for OfThread {
    fn from(thread_id: ThreadId) -> Self {
        Self { thread_id }
    }
}

impl TurnsList {
    pub fn without_items(thread_id: ThreadId) -> Self {
        let turns = TurnsPage { items_view: Some("notLoaded".into()), ..TurnsPage::default() };
        Self { thread_id, as_of: None, turns }
    }
}

impl Request {
    pub fn new(input: Vec<Input>, key: String) -> Self {
        Self { said: Said { input, client_user_message_id: Some(key) }, ..Self::default() }
    }
}

/// The parameters of a list that comes in pages.
pub trait Paged {
    fn page(&mut self) -> &mut Page;
}

macro_rules! paged {
    ($($name:ident: $($field:ident).+),*) => {$(
        impl Paged for $name {
            fn page(&mut self) -> &mut Page {
                &mut self.$($field).+
            }
        }
    )*};
}

paged!(ThreadList: page, ThreadSearch: page, TurnsList: turns.page, ItemsList: page, PagedOfThread: page);
