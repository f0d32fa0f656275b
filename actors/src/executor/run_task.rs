//! Following a task on another machine, and bringing its changes in.

use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use selvedge_core::{
    owner::{CallResult, Intent, OperationResult, Product},
    tools::RunTask,
    types::{Outcome, TurnEnd},
};

use crate::{
    host::fleet::{Assignment, TaskId},
    services::operation::RunningOperation,
};

/// How long an interrupted task has to send what it has done.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn run(running: &RunningOperation, intent: &Intent, run: &RunTask) -> CallResult {
    let (Some(fleet), selvedge_core::owner::Means::Task(delegated)) =
        (&running.services.fleet, &intent.means)
    else {
        return CallResult::unknown("this program was built without the fleet");
    };
    let showing = Mutex::new(None);
    let import = |cursor, news| -> BoxFuture<'_, _> {
        Box::pin(async move {
            running.services.store.room().await;
            (running.report)(OperationResult::News { cursor, news: Box::new(news) }.into()).await
        })
    };
    let show = |activity| {
        let mut showing = showing.lock();
        drop(showing.take());
        *showing = Some(running.feed.show(activity));
    };
    let following = fleet.follow(Assignment {
        id: TaskId(running.thread, intent.caller.idempotency_key),
        task: &run.task,
        folder: running.confinement().real(&delegated.worktree.folder),
        controls: &delegated.controls,
        cursor: delegated.cursor,
        import: &import,
        show: &show,
    });
    let given_up = async {
        running.stop.cancelled().await;
        tokio::time::sleep(STOP_TIMEOUT).await;
    };
    let ended = tokio::select! {
        ended = following => ended,
        () = given_up => Err("its worker did not answer the interrupt, and is being fenced".into()),
    };
    let (end, patch) = match ended {
        Ok(ended) => ended,
        Err(cause) => return CallResult::unknown(&cause),
    };
    let result = match &end.end {
        None => CallResult::unknown("its worker was lost"),
        Some(TurnEnd::Completed) => CallResult::saying(Outcome::Succeeded, ""),
        Some(TurnEnd::Interrupted) => {
            CallResult::saying(Outcome::Interrupted, "It was interrupted.")
        }
        Some(failure) => CallResult::saying(Outcome::Failed, failure.to_string()),
    };
    if !patch.is_empty() {
        let workspace = running.workspace();
        let raw = running.services.home.contents_of(running.thread).join("patches");
        let raw = raw.join(intent.caller.idempotency_key.to_string());
        if let Err(error) = workspace.git().apply(&patch, raw).await {
            let words =
                format!("the changes that its worker sent were refused: {}", String::from(error));
            return CallResult::saying(Outcome::Failed, words);
        }
    }
    CallResult { product: Product::Task(end), ..result }
}
