//! The table of methods. One that is not here is "method not found".

mod history;
mod server;
mod threads;
mod turns;

use futures::{FutureExt, future::BoxFuture};
use schemars::SchemaGenerator;
use serde_json::{Map, Value, json};

use super::{
    connection::{Connection, Reply},
    wire::{self, RpcError, params::*},
};

type Outcome<T = Value> = Result<T, RpcError>;

macro_rules! methods {
    ($($name:literal => $handler:path: $params:ty,)*) => {
        fn dispatch<'a>(connection: &'a Connection, method: &str, params: Value) -> Option<BoxFuture<'a, Outcome<Reply>>> {
            Some(match method {
                $($name => async move {
                    let params: $params = serde_json::from_value(params).map_err(|error| RpcError::new(RpcError::BAD_PARAMS, error))?;
                    $handler(connection, params).await.map(Reply::from)
                }
                .boxed(),)*
                _ => return None,
            })
        }

        fn params_schemas(generator: &mut SchemaGenerator) -> Map<String, Value> {
            Map::from_iter([$(($name.into(), generator.subschema_for::<$params>().into()),)*])
        }
    };
}

methods! {
    "initialize" => server::initialize: Initialize,
    "thread/start" => threads::start: ThreadStart,
    "thread/resume" => threads::resume: ThreadResume,
    "thread/fork" => threads::fork: ThreadFork,
    "thread/unsubscribe" => threads::unsubscribe: OfThread,
    "thread/settings/update" => threads::update_settings: ThreadSettings,
    "thread/name/set" => threads::rename: ThreadName,
    "thread/archive" => threads::archive: OfThread,
    "thread/unarchive" => threads::unarchive: OfThread,
    "thread/delete" => threads::delete: OfThread,
    "thread/revert" => threads::revert: ThreadRevert,
    "thread/undo" => threads::undo: OfTurn,
    "thread/stop" => threads::stop: OfThread,
    "thread/read" => history::read: ThreadRead,
    "thread/list" => history::list: ThreadList,
    "thread/loaded/list" => history::loaded: Page,
    "thread/search" => history::search: ThreadSearch,
    "thread/turns/list" => history::turns: TurnsList,
    "thread/items/list" => history::items: ItemsList,
    "thread/receipts/list" => history::receipts: PagedOfThread,
    "thread/output/read" => history::output: OutputRead,
    "thread/diff/read" => history::diff: OfTurn,
    "turn/start" => turns::start: TurnStart,
    "turn/steer" => turns::steer: TurnSteer,
    "turn/interrupt" => turns::interrupt: TurnInterrupt,
    "thread/compact/start" => turns::compact: OfThread,
    "thread/queue/add" => turns::queue_add: QueueAdd,
    "thread/queue/list" => turns::queue_list: OfThread,
    "thread/queue/update" => turns::queue_update: QueueUpdate,
    "thread/queue/delete" => turns::queue_delete: QueueDelete,
    "thread/queue/reorder" => turns::queue_reorder: QueueReorder,
    "thread/queue/start" => turns::queue_start: QueueStart,
    "thread/backgroundTerminals/list" => turns::terminals: OfThread,
    "thread/backgroundTerminals/terminate" => turns::stop_terminal: TerminalStop,
    "thread/backgroundTerminals/clean" => turns::stop_terminals: OfThread,
    "approval/list" => turns::approvals: Nothing,
    "approval/answer" => turns::answer: ApprovalAnswer,
    "account/read" => server::account: Nothing,
    "model/list" => server::models: Nothing,
    "config/read" => server::config: Overrides,
    "configRequirements/read" => server::requirements: Nothing,
    "skills/list" => server::skills: Skills,
    "command/exec" => server::exec: CommandExec,
    "policy/check" => server::check_policy: PolicyCheck,
    "policy/grants/list" => server::grants: Nothing,
    "policy/grants/forget" => server::forget_grant: PolicyForget,
    "server/status" => server::status: Nothing,
    "server/sandbox" => server::sandbox: Nothing,
    "server/metrics" => server::metrics: Nothing,
    "server/stop" => server::stop: Nothing,
    "store/verify" => server::verify: Nothing,
    "store/backup" => server::back_up: Backup,
    "store/prune" => server::prune: Prune,
    "store/resume" => server::release: Release,
}

pub async fn call(connection: &Connection, method: &str, params: Value) -> Outcome<Reply> {
    if method != "initialize" && connection.outbox.capabilities.get().is_none() {
        return Err(RpcError::new(RpcError::REFUSED, "Not initialized"));
    }
    tracing::debug!(method, "a request");
    let handler = dispatch(connection, method, if params.is_null() { json!({}) } else { params });
    let outcome = handler
        .ok_or_else(|| {
            RpcError::new(RpcError::NO_METHOD, format!("method not found: {method:.100}"))
        })?
        .await;
    outcome.inspect_err(|error| tracing::debug!(method, %error, "a request was refused"))
}

/// The JSON Schema of each method's parameters, and of the objects in results and notifications.
pub fn schema() -> Value {
    let mut generator = SchemaGenerator::default();
    let methods = params_schemas(&mut generator);
    generator.subschema_for::<(wire::Thread, ClientContext)>();
    json!({
        "$schema": generator.settings().meta_schema,
        "title": "Selvedge app-server",
        "methods": methods,
        "$defs": generator.take_definitions(true),
    })
}

impl Connection {
    /// The thread, if it exists.
    fn thread(&self, id: selvedge::ThreadId) -> Outcome<(selvedge::Thread, selvedge::ThreadInfo)> {
        let thread = self.server.runtime.thread(id);
        let info = thread.info()?;
        Ok((thread, info))
    }

    fn describe(&self, info: selvedge::ThreadInfo) -> wire::Thread {
        let loaded = self.server.runtime.is_loaded(info.id);
        wire::Thread::of(info, loaded)
    }
}

fn page_of<T, U: serde::Serialize>(
    page: selvedge::Page<T>,
    convert: impl FnMut(T) -> Outcome<U>,
) -> Outcome {
    let data = page.entries.into_iter().map(convert).collect::<Outcome<Vec<_>>>()?;
    Ok(json!({ "data": data, "nextCursor": page.next, "backwardsCursor": page.first }))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> Outcome<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| RpcError::new(RpcError::INTERNAL, error))?
}

/// Text that was deleted must not stay in the index.
async fn clear_search(client: &Connection) -> Outcome<()> {
    let search = client.server.search.clone();
    tokio::task::spawn_blocking(move || search.clear())
        .await
        .map_err(|error| RpcError::new(RpcError::INTERNAL, error))
}
