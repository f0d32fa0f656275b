//! The calls of a job's checkout: making it, collecting and publishing its work, and removing it.

use selvedge_core::{
    owner::{CallResult, Intent, Product},
    text::abridge,
    tools::{CheckOut, CollectWorktree, PublishWork, RemoveWorktree},
    types::{Outcome, Work, Worktree, WorktreeStage},
};

use crate::services::operation::{OperationOutput, RunningOperation};

const MAX_DIFF_BYTES: usize = 1 << 20;

fn leaving(worktree: Worktree, work: Option<Work>) -> Product {
    Product::Checkout { worktree, work, conflicts: Vec::new() }
}

pub(super) async fn check_out(
    running: &RunningOperation,
    intent: &Intent,
    wanted: &CheckOut,
) -> OperationOutput {
    let is_for_worker = running.operation.origin.remote.is_some();
    match running.workspace().check_out(wanted, intent.caller.idempotency_key, is_for_worker).await
    {
        Ok(made) => {
            let (work, blob) = made.collected.map(|new| (new.collection.work, new.blob)).unzip();
            let product =
                Product::Checkout { worktree: made.worktree, work, conflicts: made.conflicts };
            OperationOutput { result: CallResult::of(product).into(), blobs: Vec::from_iter(blob) }
        }
        Err(cause) => {
            let words =
                format!("no checkout could be made of {}: {cause}", wanted.source.display());
            CallResult::saying(Outcome::Failed, words).into()
        }
    }
}

pub(super) async fn collect(
    running: &RunningOperation,
    wanted: &CollectWorktree,
) -> OperationOutput {
    let workspace = running.workspace();
    let mut worktree = Worktree { diff: String::new(), ..wanted.worktree.clone() };
    let (work, job_work, blob) =
        match workspace.collect_checkout(&worktree, wanted.work.clone()).await {
            Ok(collected) => collected,
            Err(cause) => {
                let folder = workspace.confinement.real(&worktree.folder);
                let words = format!(
                    "its changes could not be collected ({cause}), and stay in {}",
                    folder.display()
                );
                let kept = Worktree { diff: words.clone(), stage: WorktreeStage::Kept, ..worktree };
                let product = leaving(kept, None);
                return CallResult { product, ..CallResult::saying(Outcome::Failed, words) }.into();
            }
        };
    // Only a parent is sent the diff. People read it from the work.
    if running.operation.origin.lineage.is_some()
        && let Ok(shown) = job_work.show().await
    {
        let skipped: String = shown.skipped.iter().map(|words| format!("[{words}]\n")).collect();
        worktree.diff = format!("{skipped}{}", abridge(&shown.unified, MAX_DIFF_BYTES));
    }
    worktree.stage = WorktreeStage::Collected;
    worktree.is_untouched =
        job_work.is_empty() && workspace.is_untouched_since(work.began_at).await;
    OperationOutput {
        result: CallResult::of(leaving(worktree, Some(work))).into(),
        blobs: vec![blob],
    }
}

pub(super) async fn publish(running: &RunningOperation, wanted: &PublishWork) -> CallResult {
    let workspace = running.workspace();
    let git = workspace.git();
    let mut worktree = wanted.worktree.clone();
    let publishing = async {
        match (wanted.wanted, &wanted.work) {
            (None, _) => git.set_ref(None).await?,
            (Some(_), None) => git.set_ref(Some(&worktree.tip)).await?,
            (Some(_), Some(work)) => {
                worktree.base = worktree.tip.clone();
                workspace
                    .stored_work(work)?
                    .lay_out(&git)
                    .await
                    .map_err(|error| error.to_string())?;
                (worktree.base, worktree.tip) = git.publish().await?;
            }
        }
        Ok::<_, String>(())
    };
    let result = match publishing.await {
        Ok(()) => CallResult::of(Product::Nothing),
        Err(cause) => {
            let words = format!("its work is kept, but is not under refs/selvedge: {cause}");
            CallResult::saying(Outcome::Failed, words)
        }
    };
    match worktree == wanted.worktree {
        true => result,
        false => CallResult { product: leaving(worktree, None), ..result },
    }
}

pub(super) async fn remove(running: &RunningOperation, wanted: &RemoveWorktree) -> CallResult {
    let product =
        leaving(Worktree { stage: WorktreeStage::Removed, ..wanted.worktree.clone() }, None);
    match running.workspace().remove_checkout().await {
        Ok(()) => CallResult::of(product),
        Err(error) => {
            let words = format!("its checkout could not be removed: {error}");
            CallResult { product, ..CallResult::saying(Outcome::Failed, words) }
        }
    }
}
