//! The results of requests.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Input, Item, SandboxPolicy, Thread, Tokens, Turn};
use crate::{
    ApprovalPolicy, Decision, ItemId, SandboxMode, ThreadId, TurnId, Usd,
    policy::{Decider, Enforced},
};

messages! {
    Empty {}
    Text { text: String }
    Listed<T> { data: Vec<T>, next_cursor: Option<String>, backwards_cursor: Option<String> }
    Initialized {
        user_agent: String,
        codex_home: PathBuf,
        platform_family: String,
        platform_os: String,
        selvedge_version: String,
        extensions: Vec<String>,
        config_error: Option<String>,
    }

    Opened {
        thread: Thread,
        model: String,
        model_provider: String,
        reasoning_effort: Option<String>,
        cwd: PathBuf,
        approval_policy: ApprovalPolicy,
        approvals_reviewer: String,
        sandbox: SandboxPolicy,
        /// Extension: live events begin after this position.
        last_seq: u64,
    }
    Resumed {
        #[serde(flatten)] opened: Opened,
        #[serde(flatten)] cursors: BackwardsCursors,
        #[serde(skip_serializing_if = "Option::is_none")] initial_turns_page: Option<Listed<Turn>>,
    }
    BackwardsCursors { turns_backwards_cursor: Option<String>, items_backwards_cursor: Option<String> }
    Unsubscribed { status: String }
    OneThread { thread: Thread }
    ThreadAsRead { thread: Thread, last_seq: u64 }
    Hit {
        thread: Thread,
        snippet: String,
        /// Extension: where the words are.
        turn_id: Option<TurnId>,
    }
    TurnChanges {
        thread_id: ThreadId,
        turn_id: TurnId,
        /// The start of the message that the turn worked on.
        prompt: String,
        at_ms: u64,
        diff: String,
        skipped: Vec<String>,
        is_running: bool,
        is_undone: bool,
    }
    ItemInTurn { turn_id: TurnId, item: Item }
    Reverted { thread: Thread, restored_files: Vec<PathBuf>, #[serde(flatten)] cursors: BackwardsCursors }
    TurnDiff { turn_id: Option<TurnId>, diff: String, skipped: Vec<String> }
    Undone {
        /// The default id, for a merge.
        turn_id: TurnId,
        restored_files: Vec<PathBuf>,
        /// Those that changed while a command ran, and so may hold someone else's work.
        #[serde(default)] uncertain_files: Vec<PathBuf>,
        /// Those that stay as they are, since no copy was kept.
        #[serde(default)] not_restored_files: Vec<PathBuf>,
        /// Whether git's history, branches or stash are put back too.
        #[serde(default)] restores_history: bool,
        /// The folder that keeps the files as they were before the undo.
        copies: Option<PathBuf>,
        skipped: Vec<String>,
    }

    OneTurn { turn: Turn }
    TurnNamed { turn_id: TurnId }
    Queued { id: ItemId, client_user_message_id: String, input: Vec<Input> }
    OneQueued { queued_submission: Queued }
    Deleted { deleted: bool }
    Terminal { item_id: ItemId, process_id: String, command: String, cwd: PathBuf }
    Terminated { terminated: bool }
    Forwarded { local_port: u16, is_listening: bool }
    Taken { taken: bool }

    Account { account: Option<Value>, requires_openai_auth: bool }
    Requirements { requirements: Option<Value> }
    Model {
        id: String,
        model: String,
        display_name: String,
        description: String,
        hidden: bool,
        is_default: bool,
        default_reasoning_effort: String,
        supported_reasoning_efforts: Vec<Effort>,
        /// Extension, as is all that follows: `provider/name`. Prices are for a million tokens.
        qualified_name: String,
        context_window: Option<u64>,
        max_output_tokens: Option<u64>,
        input_price: Option<Usd>,
        cached_input_price: Option<Usd>,
        cache_write_price: Option<Usd>,
        output_price: Option<Usd>,
    }
    Spending {
        /// As far as it is known. `null` if none of it is.
        total_usd: Option<Usd>,
        total: Tokens,
        by_day: Vec<Spent>,
        by_project: Vec<Spent>,
        by_model: Vec<Spent>,
        /// By the root of each tree.
        by_thread: Vec<Spent>,
        /// The sums so far, at a few hundred times at most.
        #[serde(default)]
        over_time: Vec<SpentBy>,
    }
    SpentBy { at_ms: u64, cost_usd: Usd, total_tokens: u64 }
    /// A thread that still exists has a `title`.
    Spent { name: String, title: Option<String>, #[serde(flatten)] tokens: Tokens }
    Effort { reasoning_effort: String, description: String }
    ConfigAsRead { config: Config, origins: Map<String, Value> }
    Executed { exit_code: i32, stdout: String, stderr: String }
    Ruling {
        #[schemars(with = "String")] decision: Decision,
        decided_by: Decider,
        reason: String,
        sandbox: SandboxMode,
        approval_policy: ApprovalPolicy,
    }
    Forgotten { forgotten: bool }

    DaemonStatus {
        pid: u32,
        version: String,
        home: PathBuf,
        uptime_seconds: u64,
        loaded_threads: usize,
        unfinished_threads: usize,
        /// Why a thread cannot go on.
        stuck: Option<String>,
        /// Why nothing can be committed.
        trouble: Option<String>,
        config_error: Option<String>,
    }
    SandboxProbe {
        #[schemars(with = "Value")] enforced: Option<Enforced>,
        error: Option<String>,
        namespaces_refused: Option<String>,
    }
    Verified { threads: usize, records: u64, problems: Vec<String> }
    Pruned { threads: Vec<ThreadId>, folders: Vec<PathBuf>, bytes: u64 }
    Released { threads: Vec<ThreadId> }
}

/// With the names that `config.toml` has.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Config {
    pub model: String,
    pub model_provider: String,
    pub model_reasoning_effort: Option<String>,
    pub model_context_window: u64,
    pub approval_policy: ApprovalPolicy,
    pub sandbox_mode: SandboxMode,
    /// What Codex's UI has saved.
    #[serde(flatten)]
    pub preferences: Map<String, Value>,
}

/// A list that is one page.
impl<T> FromIterator<T> for Listed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        Self { data: entries.into_iter().collect(), next_cursor: None, backwards_cursor: None }
    }
}
