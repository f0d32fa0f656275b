use selvedge_core::{
    Result,
    owner::{CallResult, Intent},
    tools::Undo,
    types::Outcome,
};

use super::edit;
use crate::{
    services::operation::{OperationOutput, RunningOperation},
    workspace::EmptyFolders,
};

/// The plan holds each file as it is and as it is to be, and is synced with the intent.
pub(super) async fn plan(
    running: &RunningOperation,
    intent: &Intent,
    undo: &Undo,
) -> Result<OperationOutput> {
    match running.workspace().plan_undo(intent.sandbox, undo.diffs.clone()).await {
        Ok(plan) => edit::inspected_beside_log(running, plan).await,
        Err(error) => Ok(CallResult::saying(Outcome::Failed, error.to_string()).into()),
    }
}

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    undo: &Undo,
) -> Result<CallResult> {
    let workspace = running.workspace();
    let call = intent.caller.idempotency_key;
    // After a crash some files may be back already, and they must not stay so alone.
    if let Err(error) = workspace.keep_copies(call, intent.changes().to_vec()).await
        && running.is_first_attempt
    {
        let words = format!("Nothing was changed. No copy of the files could be kept: {error}.");
        return Ok(CallResult::saying(Outcome::Failed, words));
    }
    if let Err(error) = workspace.restore_history(workspace.lost_history_in(&undo.diffs)).await {
        let words =
            format!("No file was changed, since git's history could not be put back: {error}.");
        return Ok(CallResult::saying(Outcome::Failed, words));
    }
    let empty_folders = if undo.folder.is_some() { EmptyFolders::Go } else { EmptyFolders::Stay };
    let heading = "The user has undone earlier changes to these files:";
    Ok(edit::write(running, intent, intent.sandbox, empty_folders, heading).await?.result)
}
