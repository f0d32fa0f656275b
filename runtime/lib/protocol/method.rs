//! The methods: each one's name, parameters and reply.

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{
    Approval, Receipt, Thread, Turn, editing, job, params as p,
    project::{HooksOfFolder, McpStatus, ProjectInstructions, SkillsOfFolder},
    replies::*,
};
use crate::ThreadId;

pub trait Method {
    const NAME: &str;
    type Params: Serialize + DeserializeOwned + JsonSchema + Send;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send;
}

macro_rules! methods {
    ($($method:ident $name:literal: $params:ty => $reply:ty,)*) => {
        $(
            #[derive(Clone, Copy)]
            pub struct $method;

            impl Method for $method {
                const NAME: &str = $name;
                type Params = $params;
                type Reply = $reply;
            }
        )*

        /// The JSON Schema of each method's parameters and reply.
        pub fn schema() -> Value {
            let mut generator = SchemaGenerator::default();
            let mut methods = Map::new();
            let mut replies = Map::new();
            $(methods.insert($name.into(), generator.subschema_for::<$params>().into());)*
            $(replies.insert($name.into(), generator.subschema_for::<$reply>().into());)*
            generator.subschema_for::<(Thread, p::ClientContext)>();
            let place = generator.subschema_for::<super::notification::Place>();
            let notifications = generator.subschema_for::<super::Update>();
            json!({
                "$schema": generator.settings().meta_schema,
                "title": "Selvedge app-server",
                "methods": methods,
                "replies": replies,
                "notifications": { "allOf": [notifications, { "type": "object", "properties": { "params": place }, "required": ["params"] }] },
                "$defs": generator.take_definitions(true),
            })
        }
    };
}

methods! {
    Initialize "initialize": p::Initialize => Initialized,
    ThreadStart "thread/start": p::ThreadStart => Opened,
    ThreadResume "thread/resume": p::ThreadResume => Resumed,
    ThreadFork "thread/fork": p::ThreadFork => Opened,
    ThreadUnsubscribe "thread/unsubscribe": p::OfThread => Unsubscribed,
    SettingsUpdate "thread/settings/update": p::ThreadSettings => Empty,
    NameSet "thread/name/set": p::ThreadName => Empty,
    ThreadArchive "thread/archive": p::OfThread => Empty,
    ThreadUnarchive "thread/unarchive": p::OfThread => OneThread,
    ThreadDelete "thread/delete": p::OfThread => Empty,
    ThreadRevert "thread/revert": p::ThreadRevert => Reverted,
    ThreadUndo "thread/undo": p::ThreadUndo => Undone,
    ThreadStop "thread/stop": p::OfThread => Empty,
    ThreadRead "thread/read": p::ThreadRead => ThreadAsRead,
    ThreadList "thread/list": p::ThreadList => Listed<Thread>,
    LoadedList "thread/loaded/list": p::Page => Listed<ThreadId>,
    ThreadSearch "thread/search": p::ThreadSearch => Listed<Hit>,
    TurnsList "thread/turns/list": p::TurnsList => Listed<Turn>,
    ItemsList "thread/items/list": p::ItemsList => Listed<ItemInTurn>,
    ReceiptsList "thread/receipts/list": p::PagedOfThread => Listed<Receipt>,
    OutputRead "thread/output/read": p::OutputRead => Text,
    DiffRead "thread/diff/read": p::DiffRead => TurnDiff,
    ChangesList "thread/changes/list": p::OfThread => Listed<TurnChanges>,
    ThreadWatch "thread/watch": p::Nothing => Empty,
    ThreadReport "thread/report": p::OfThread => job::Report,
    ThreadWait "thread/wait": p::ThreadWait => job::Waited,
    ThreadMerge "thread/merge": p::OfThread => job::Merged,
    ThreadDiscard "thread/discard": p::OfThread => Empty,
    ThreadRestore "thread/restore": p::OfThread => Empty,
    PatchRead "thread/patch/read": p::OfThread => job::Patch,
    JobList "job/list": p::Folder => Listed<Thread>,
    JobBoard "job/board": p::Nothing => Listed<Thread>,
    ProjectRead "project/read": p::Folder => super::project::ProjectFacts,
    MergeStart "merge/start": p::MergeStart => Empty,
    MergeWait "merge/wait": p::MergeWait => job::MergeProgress,
    GoalSet "thread/goal/set": p::GoalSet => job::OneGoal,
    GoalGet "thread/goal/get": p::OfThread => job::OneGoal,
    GoalClear "thread/goal/clear": p::OfThread => job::Cleared,
    ScheduleAdd "schedule/add": p::ScheduleAdd => job::OneSchedule,
    ScheduleList "schedule/list": p::Nothing => Listed<job::Schedule>,
    SchedulePause "schedule/pause": p::OfSchedule => job::OneSchedule,
    ScheduleResume "schedule/resume": p::OfSchedule => job::OneSchedule,
    ScheduleRun "schedule/run": p::OfSchedule => job::OneSchedule,
    ScheduleRemove "schedule/remove": p::OfSchedule => Empty,
    TurnStart "turn/start": p::TurnStart => OneTurn,
    TurnSteer "turn/steer": p::TurnSteer => TurnNamed,
    TurnInterrupt "turn/interrupt": p::TurnInterrupt => Empty,
    TurnRetry "turn/retry": p::ThreadSettings => OneTurn,
    SteersList "turn/steers/list": p::OfThread => Listed<Queued>,
    ReviewStart "review/start": editing::ReviewStart => editing::ReviewStarted,
    ShellCommand "thread/shellCommand": editing::ShellCommand => Empty,
    ModeList "collaborationMode/list": p::Nothing => Listed<editing::NamedMode>,
    FileSearch "fuzzyFileSearch": editing::FileSearch => editing::FoundFiles,
    CompactStart "thread/compact/start": p::OfThread => TurnNamed,
    QueueAdd "thread/queue/add": p::QueueAdd => OneQueued,
    QueueList "thread/queue/list": p::OfThread => Listed<Queued>,
    QueueUpdate "thread/queue/update": p::QueueUpdate => OneQueued,
    QueueDelete "thread/queue/delete": p::QueueDelete => Deleted,
    QueueReorder "thread/queue/reorder": p::QueueReorder => Empty,
    QueueStart "thread/queue/start": p::QueueStart => OneTurn,
    TerminalsList "thread/backgroundTerminals/list": p::OfThread => Listed<Terminal>,
    TerminalStop "thread/backgroundTerminals/terminate": p::TerminalStop => Terminated,
    TerminalsClean "thread/backgroundTerminals/clean": p::OfThread => Empty,
    ThreadForward "thread/forward": p::Forward => Forwarded,
    ApprovalList "approval/list": p::Nothing => Listed<Approval>,
    ApprovalAnswer "approval/answer": p::ApprovalAnswer => Taken,
    AccountRead "account/read": p::Nothing => Account,
    ModelList "model/list": p::ModelList => Listed<Model>,
    UsageRead "usage/read": p::UsageRead => Spending,
    ConfigRead "config/read": p::Overrides => ConfigAsRead,
    ConfigWrite "config/batchWrite": editing::ConfigWrite => editing::ConfigWritten,
    RequirementsRead "configRequirements/read": p::Nothing => Requirements,
    SkillsList "skills/list": p::OfFolders => Listed<SkillsOfFolder>,
    HooksList "hooks/list": p::OfFolders => Listed<HooksOfFolder>,
    McpStatusList "mcpServerStatus/list": p::OfFolders => Listed<McpStatus>,
    InstructionsRead "project/words/read": p::Folder => ProjectInstructions,
    CommandExec "command/exec": p::CommandExec => Executed,
    PolicyCheck "policy/check": p::PolicyCheck => Ruling,
    GrantsList "policy/grants/list": p::Nothing => Listed<String>,
    GrantForget "policy/grants/forget": p::PolicyForget => Forgotten,
    ServerStatus "server/status": p::Nothing => DaemonStatus,
    ServerSandbox "server/sandbox": p::Nothing => SandboxProbe,
    ServerMetrics "server/metrics": p::Nothing => Text,
    ServerStop "server/stop": p::Nothing => Empty,
    StoreVerify "store/verify": p::Nothing => Verified,
    StoreBackup "store/backup": p::Backup => Empty,
    StorePrune "store/prune": p::Prune => Pruned,
    StoreResume "store/resume": p::Release => Released,
}
