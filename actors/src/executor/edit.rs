//! An edit is first planned, which changes nothing, and then carried out as planned.

use std::{path::PathBuf, time::Duration};

use selvedge_core::{
    Result,
    owner::{CallResult, Intent, OperationResult},
    types::Outcome,
};

use crate::{
    operation::{OperationOutput, RunningOperation},
    workspace::{Edit, Failure, Plan},
};

const FULL_DISK_PAUSE: Duration = Duration::from_millis(500);
/// The receipt has them all.
const MAX_FILES_NAMED: usize = 1000;

pub(super) async fn plan(
    running: &RunningOperation,
    intent: &Intent,
    edit: impl Edit,
) -> OperationOutput {
    match running.workspace().plan_edit(intent.sandbox, edit).await {
        Ok(plan) => inspected(plan),
        Err(refusal) => {
            let words = format!("Nothing was changed. {}.", refusal.cause);
            CallResult::saying(refusal.outcome, words).into()
        }
    }
}

pub(super) fn inspected(Plan { changes, diffs, contents }: Plan) -> OperationOutput {
    OperationOutput { result: OperationResult::Inspected { changes, diffs }, blobs: contents }
}

/// Makes the planned changes, all or none. On success the model is told `heading` and the files.
pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    heading: &str,
) -> Result<CallResult> {
    let (workspace, mut is_resumed) = (running.workspace(), !running.is_first_attempt);
    let (written, enforced) = loop {
        let attempt = workspace.change_files(intent.sandbox, intent.changes.clone(), is_resumed);
        match attempt.await? {
            Err(error) => return Ok(CallResult::not_run(Outcome::SandboxFailed, error)),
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
    let (outcome, words, files) = match written {
        Ok(()) => {
            let all = intent.changes.iter().map(|change| change.path.clone());
            (Outcome::Succeeded, heading.into(), all.collect())
        }
        Err(failure) => describe(failure),
    };
    let names = files.iter().take(MAX_FILES_NAMED).map(|path| format!("\n{}", path.display()));
    let mut result = CallResult::saying(outcome, words + &names.collect::<String>());
    result.effect.files = files;
    result.effect.enforced = Some(enforced);
    Ok(result)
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
