use selvedge_core::{
    owner::{CallResult, Intent},
    tools::{CheckOut, CollectWorktree, RemoveWorktree},
    types::{Outcome, Worktree, WorktreeStage},
};

use crate::operation::RunningOperation;

fn leaving(worktree: Worktree, outcome: Outcome, words: String) -> CallResult {
    CallResult { worktree: Some(worktree), ..CallResult::saying(outcome, words) }
}

pub(super) async fn check_out(
    running: &RunningOperation,
    intent: &Intent,
    wanted: &CheckOut,
) -> CallResult {
    let workspace = running.workspace();
    let git = workspace.git(&running.services.sandbox, intent.sandbox);
    match git.check_out(&wanted.source, wanted.earlier.as_ref()).await {
        Ok(worktree) => leaving(worktree, Outcome::Succeeded, String::new()),
        Err(cause) => {
            let words =
                format!("no worktree could be made of {}: {cause}", wanted.source.display());
            CallResult::saying(Outcome::Failed, words)
        }
    }
}

pub(super) async fn collect(
    running: &RunningOperation,
    intent: &Intent,
    wanted: &CollectWorktree,
) -> CallResult {
    let (workspace, worktree) = (running.workspace(), &wanted.worktree);
    match workspace.git(&running.services.sandbox, intent.sandbox).collect(worktree).await {
        Ok(collected) => leaving(collected, Outcome::Succeeded, String::new()),
        Err(cause) => {
            let folder = worktree.folder.display();
            let words =
                format!("its changes could not be collected ({cause}), and stay in {folder}");
            let kept =
                Worktree { diff: words.clone(), stage: WorktreeStage::Kept, ..worktree.clone() };
            leaving(kept, Outcome::Failed, words)
        }
    }
}

pub(super) async fn remove(running: &RunningOperation, wanted: &RemoveWorktree) -> CallResult {
    let removed = Worktree { stage: WorktreeStage::Removed, ..wanted.worktree.clone() };
    match running.workspace().remove_worktree(removed.folder.clone()).await {
        Ok(()) => leaving(removed, Outcome::Succeeded, String::new()),
        Err(error) => {
            let words = format!("{} could not be removed: {error}", removed.folder.display());
            leaving(removed, Outcome::Failed, words)
        }
    }
}
