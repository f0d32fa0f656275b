//! The handler of each method. One that is not here is "method not found".

mod files;
mod forward;
mod history;
mod jobs;
mod merges;
mod models;
mod preferences;
mod project;
mod report;
mod review;
mod server;
mod threads;
mod turns;
mod watch;

use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::OwnedSemaphorePermit;

use super::connection::{Connection, HeldBack};
use crate::{
    Thread, ThreadId,
    history::ThreadInfo,
    job::Standing,
    protocol::{self, Method, Notification, RpcError, method, replies::Listed, response_frame},
};

type Outcome<T> = Result<T, RpcError>;

/// A result, and what has to wait until it is on its way.
struct Reply<T> {
    result: T,
    /// This and `room` are guards, which are released once the reply is queued.
    held_back: Option<HeldBack>,
    room: Option<OwnedSemaphorePermit>,
    then: Option<Notification>,
}

impl<T> From<T> for Reply<T> {
    fn from(result: T) -> Self {
        Self { result, held_back: None, room: None, then: None }
    }
}

impl<T: Serialize> Reply<T> {
    fn map<U>(self, convert: impl FnOnce(T) -> U) -> Reply<U> {
        Reply {
            result: convert(self.result),
            held_back: self.held_back,
            room: self.room,
            then: self.then,
        }
    }

    async fn send(self, id: &Value, client: &Connection) {
        client.outbox.send(response_frame(id, Ok(self.result))).await;
        if let Some(notification) = self.then {
            client.outbox.notify(notification).await;
        }
    }
}

/// A `bulky` method only reads, and its reply grows with what is stored.
macro_rules! handlers {
    ($($method:ident => $handler:path $([$bulky:ident])?,)*) => {
        fn handler<'a>(client: &'a Connection, id: &'a Value, name: &str, params: Value) -> Option<BoxFuture<'a, Outcome<()>>> {
            Some(match name {
                $(method::$method::NAME => async move {
                    let params: <method::$method as Method>::Params = serde_json::from_value(params)
                        .map_err(|error| RpcError::new(RpcError::BAD_PARAMS, error))?;
                    $(let _room = $bulky(client).await?;)?
                    let reply: Reply<<method::$method as Method>::Reply> = $handler(client, params).await?.into();
                    reply.send(id, client).await;
                    Ok(())
                }
                .boxed(),)*
                _ => return None,
            })
        }
    };
}

handlers! {
    Initialize => server::initialize,
    ThreadStart => threads::start,
    ThreadResume => threads::resume,
    ThreadFork => threads::fork,
    ThreadUnsubscribe => threads::unsubscribe,
    SettingsUpdate => threads::update_settings,
    NameSet => threads::rename,
    ThreadArchive => threads::archive,
    ThreadUnarchive => threads::unarchive,
    ThreadDelete => threads::delete,
    ThreadRevert => threads::revert,
    ThreadUndo => threads::undo,
    ThreadStop => threads::stop,
    ThreadRead => history::read [bulky],
    ThreadList => history::list [bulky],
    LoadedList => history::loaded,
    ThreadSearch => history::search [bulky],
    TurnsList => history::turns [bulky],
    ItemsList => history::items [bulky],
    ReceiptsList => history::receipts [bulky],
    OutputRead => history::output [bulky],
    DiffRead => history::diff [bulky],
    ChangesList => history::changes [bulky],
    ThreadWatch => watch::start,
    ThreadReport => report::read [bulky],
    ThreadWait => jobs::wait,
    JobList => jobs::list [bulky],
    JobBoard => jobs::board [bulky],
    ProjectRead => project::read,
    ThreadMerge => merges::merge_one,
    MergeStart => merges::start,
    MergeWait => merges::wait,
    ThreadDiscard => merges::discard,
    ThreadRestore => merges::restore,
    PatchRead => merges::patch [bulky],
    GoalSet => jobs::set_goal,
    GoalGet => jobs::goal,
    GoalClear => jobs::clear_goal,
    ScheduleAdd => jobs::add_schedule,
    ScheduleList => jobs::schedules [bulky],
    SchedulePause => jobs::pause_schedule,
    ScheduleResume => jobs::resume_schedule,
    ScheduleRun => jobs::run_schedule,
    ScheduleRemove => jobs::remove_schedule,
    TurnStart => turns::start,
    TurnSteer => turns::steer,
    TurnInterrupt => turns::interrupt,
    TurnRetry => turns::retry,
    SteersList => turns::steers [bulky],
    ReviewStart => review::start,
    ShellCommand => turns::shell,
    ModeList => server::modes,
    FileSearch => files::search [bulky],
    CompactStart => turns::compact,
    QueueAdd => turns::queue_add,
    QueueList => turns::queue_list [bulky],
    QueueUpdate => turns::queue_update,
    QueueDelete => turns::queue_delete,
    QueueReorder => turns::queue_reorder,
    QueueStart => turns::queue_start,
    TerminalsList => turns::terminals,
    TerminalStop => turns::stop_terminal,
    TerminalsClean => turns::stop_terminals,
    ThreadForward => forward::open,
    ApprovalList => turns::approvals [bulky],
    ApprovalAnswer => turns::answer,
    AccountRead => server::account,
    ModelList => models::list,
    UsageRead => models::usage [bulky],
    ConfigRead => server::config,
    ConfigWrite => preferences::write,
    RequirementsRead => server::requirements,
    SkillsList => project::skills,
    HooksList => project::hooks,
    McpStatusList => project::servers,
    InstructionsRead => project::instructions,
    CommandExec => server::exec,
    PolicyCheck => server::check_policy,
    GrantsList => server::grants,
    GrantForget => server::forget_grant,
    ServerStatus => server::status,
    ServerSandbox => server::sandbox,
    ServerMetrics => server::metrics,
    ServerStop => server::stop,
    StoreVerify => server::verify,
    StoreBackup => server::back_up,
    StorePrune => server::prune,
    StoreResume => server::release,
}

async fn bulky(client: &Connection) -> Outcome<OwnedSemaphorePermit> {
    client.room_for_bulk().await
}

/// Carries a request out and sends the result. An error is the caller's to send.
pub async fn call(client: &Connection, id: &Value, method: &str, params: Value) -> Outcome<()> {
    if method != method::Initialize::NAME && client.outbox.capabilities.get().is_none() {
        return Err(RpcError::refused("Not initialized"));
    }
    tracing::debug!(method, "a request");
    let params = if params.is_null() { Map::new().into() } else { params };
    let unknown = || RpcError::new(RpcError::NO_METHOD, format!("method not found: {method:.100}"));
    handler(client, id, method, params).ok_or_else(unknown)?.await
}

impl Connection {
    /// The thread, if it exists.
    fn thread(&self, id: ThreadId) -> Outcome<Thread> {
        let thread = self.server.runtime.thread(id);
        thread.info()?;
        Ok(thread)
    }

    fn describe(&self, info: ThreadInfo) -> protocol::Thread {
        let loaded = self.server.runtime.is_loaded(info.id);
        protocol::Thread::of(info, loaded)
    }
}

/// Work that no longer fits the user's files is not called ready.
async fn describe_as_of_now(runtime: &crate::Runtime, mut info: ThreadInfo) -> protocol::Thread {
    if info.job.standing == Standing::Ready
        && let Ok(status) = runtime.thread(info.id).status().await
    {
        info.job = status;
    }
    let is_loaded = runtime.is_loaded(info.id);
    protocol::Thread::of(info, is_loaded)
}

fn page_of<T, U>(
    page: crate::store::Page<T>,
    convert: impl FnMut(T) -> Outcome<U>,
) -> Outcome<Listed<U>> {
    let data = page.entries.into_iter().map(convert).collect::<Outcome<_>>()?;
    Ok(Listed { data, next_cursor: page.next, backwards_cursor: page.first })
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    tokio::task::spawn_blocking(work).await.map_err(RpcError::internal)?
}

/// Text that was deleted must not stay in the index.
async fn clear_search(client: &Connection) -> Outcome<()> {
    let search = client.server.search.clone();
    tokio::task::spawn_blocking(move || search.clear()).await.map_err(RpcError::internal)
}
