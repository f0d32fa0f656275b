//! An edit is first planned, which changes nothing, and then carried out as planned.

use std::{path::PathBuf, time::Duration};

use selvedge_core::{
    Result,
    owner::{CallResult, Intent, OperationResult},
    types::{Outcome, SandboxMode, path_bytes},
};

use crate::{
    services::operation::{OperationOutput, RunningOperation},
    workspace::{Edit, EmptyFolders, Failure, Plan},
};

const FULL_DISK_PAUSE: Duration = Duration::from_millis(500);
/// The receipt has them all.
const MAX_FILES_NAMED: usize = 1000;

pub(super) struct Written {
    pub result: CallResult,
    /// Whether nothing was changed because someone else had changed a file.
    pub is_overtaken: bool,
}

pub(super) async fn plan(
    running: &RunningOperation,
    intent: &Intent,
    edit: impl Edit,
) -> Result<OperationOutput> {
    match running.workspace().plan_edit(intent.sandbox, edit).await {
        Ok(plan) => inspected(running, plan).await,
        Err(refusal) => {
            let words = format!("Nothing was changed. {}.", refusal.cause);
            Ok(CallResult::saying(refusal.outcome, words).into())
        }
    }
}

pub(super) async fn inspected(running: &RunningOperation, plan: Plan) -> Result<OperationOutput> {
    let Plan { changes, diffs, contents } = plan;
    Ok(match running.workspace().stow(contents).await {
        Ok(blobs) => {
            OperationOutput { result: OperationResult::Inspected { changes, diffs }, blobs }
        }
        Err(error) => {
            CallResult::saying(Outcome::Failed, format!("Nothing was changed. {error}.")).into()
        }
    })
}

/// The same for a merge or an undo. Those may cover an ignored file, whose keys must not reach the log.
pub(super) async fn inspected_beside_log(
    running: &RunningOperation,
    mut plan: Plan,
) -> Result<OperationOutput> {
    match running.workspace().keep_beside_log(std::mem::take(&mut plan.contents)).await {
        Ok(()) => inspected(running, plan).await,
        Err(error) => {
            Ok(CallResult::saying(Outcome::Failed, format!("Nothing was changed. {error}.")).into())
        }
    }
}

pub(super) async fn run(running: &RunningOperation, intent: &Intent) -> Result<CallResult> {
    Ok(write(running, intent, intent.sandbox, EmptyFolders::Stay, "Done. Changed:").await?.result)
}

/// Makes the planned changes, all or none. On success the model is told `heading` and the files.
pub(super) async fn write(
    running: &RunningOperation,
    intent: &Intent,
    sandbox: SandboxMode,
    empty_folders: EmptyFolders,
    heading: &str,
) -> Result<Written> {
    let workspace = running.workspace();
    let mut is_resumed = !running.is_first_attempt;
    let (written, enforced) = loop {
        let attempt =
            workspace.change_files(sandbox, intent.changes().to_vec(), empty_folders, is_resumed);
        match attempt.await? {
            Err(error) => {
                let result = CallResult::not_run(Outcome::SandboxFailed, error);
                return Ok(Written { result, is_overtaken: false });
            }
            // Where overwriting needs room too, a full disk can bar both the way on and the way back.
            Ok((Err(failure), _))
                if failure.is_stuck_for_room() && !running.stop.is_cancelled() =>
            {
                is_resumed = true;
                tokio::time::sleep(FULL_DISK_PAUSE).await;
            }
            Ok(ended) => break ended,
        }
    };
    let is_overtaken = written.as_ref().is_err_and(|failure| {
        failure.is_overtaken && failure.in_doubt.is_empty() && failure.left_changed.is_empty()
    });
    let (outcome, words, files) = match written {
        Ok(()) => {
            let all = intent.changes().iter().map(|change| change.path.clone());
            (Outcome::Succeeded, heading.into(), all.collect())
        }
        Err(failure) => describe(failure),
    };
    let names = files.iter().take(MAX_FILES_NAMED).map(|path| format!("\n{}", path.display()));
    let mut result = CallResult::saying(outcome, words + &names.collect::<String>());
    result.effect.files = files.iter().map(|path| path_bytes::displayable(path)).collect();
    result.effect.enforced = Some(enforced);
    Ok(Written { result, is_overtaken })
}

fn describe(failure: Failure) -> (Outcome, String, Vec<PathBuf>) {
    let Failure { cause, left_changed, in_doubt, .. } = failure;
    if !in_doubt.is_empty() {
        let words = format!(
            "The runtime stopped during the change, and {cause}. These may hold their part of it; \
            no others do:"
        );
        (Outcome::Unknown, words, [in_doubt, left_changed].concat())
    } else if left_changed.is_empty() {
        (Outcome::Failed, format!("Nothing was changed. {cause}."), Vec::new())
    } else {
        (Outcome::Failed, format!("{cause}. These could not be put back:"), left_changed)
    }
}
