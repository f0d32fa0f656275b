use selvedge_core::{
    Result,
    owner::{CallResult, Intent},
    tools::Merge,
    types::{Outcome, ThreadId, Worktree, WorktreeStage},
};

use super::edit;
use crate::operation::{OperationOutput, RunningOperation};

/// The error is for whoever asked.
fn work_of(
    running: &RunningOperation,
    merge: &Merge,
) -> Result<std::result::Result<Worktree, String>> {
    let (store, own) = (&running.services.store, running.thread);
    let is_named = |id: &ThreadId| {
        [id.to_string(), id.short()].iter().any(|it| it.eq_ignore_ascii_case(merge.from.trim()))
    };
    let members = store.members(running.operation.origin.root(own))?.into_iter().map(|(id, _)| id);
    let Some(id) = members.chain([own]).find(is_named) else {
        return Ok(Err(format!("There is no sub-agent {:?}", merge.from)));
    };
    let state = store.state_at(id, u64::MAX)?;
    let is_child = state.origin().lineage.as_ref().is_some_and(|lineage| lineage.parent == own);
    Ok(match state.worktree() {
        _ if !is_child && merge.into.is_none() => Err("That is no sub-agent of yours".into()),
        None => Err("It has had no worktree, so its changes are in your files already".into()),
        Some(Worktree { stage: WorktreeStage::CheckedOut, .. }) => {
            Err("It is still at work; wait for it".into())
        }
        Some(Worktree { stage: WorktreeStage::Kept, diff: why, .. }) => {
            Err(format!("It cannot be merged: {why}"))
        }
        Some(worktree) => Ok(worktree.clone()),
    })
}

pub(super) async fn plan(
    running: &RunningOperation,
    intent: &Intent,
    merge: &Merge,
) -> Result<OperationOutput> {
    let refused = |cause: String| {
        CallResult::saying(Outcome::Failed, format!("Nothing was changed. {cause}")).into()
    };
    let work = match work_of(running, merge)? {
        Ok(work) => work,
        Err(cause) => return Ok(refused(cause + ".")),
    };
    let workspace = running.workspace();
    Ok(match workspace.git(&running.services.sandbox, intent.sandbox).plan_merge(&work).await {
        Ok(plan) => edit::inspected(plan),
        Err(cause) => refused(format!(
            "{cause}\nTo do it by hand, at the top of the repository: git diff --binary {} {} | git apply --3way",
            work.base, work.tip
        )),
    })
}
