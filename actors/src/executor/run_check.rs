//! The calls around a job's checks: collecting its work, and making the scratch copy for a round.

use selvedge_core::{
    owner::{CallResult, Fact, Product},
    tools::{CheckTerms, CollectWork, MakeScratch, Round},
    types::{Body, Item, MergeEnd, Outcome},
};

use crate::{
    services::operation::{OperationOutput, RunningOperation},
    workspace::CheckRules,
};

fn terms_of(running: &RunningOperation, terms: &CheckTerms) -> CheckRules {
    let run_before =
        terms.run_before.and_then(|seq| running.services.store.fact(running.thread, seq).ok());
    let said_before = match run_before {
        Some(Fact::ItemEnded(Item { body: Body::Command { output, .. }, .. })) => output,
        _ => String::new(),
    };
    CheckRules { checks: terms.checks.clone(), may_change: terms.may_change.clone(), said_before }
}

pub(super) async fn collect(running: &RunningOperation, wanted: &CollectWork) -> OperationOutput {
    let workspace = running.workspace();
    let collecting = async {
        let mut collected = workspace
            .collect(wanted.earlier.clone(), wanted.author, wanted.terms.is_some())
            .await?;
        if let Some(terms) = wanted.terms.as_ref().filter(|terms| !terms.checks.is_empty()) {
            let restored =
                workspace.restore_check(collected.job_work, terms_of(running, terms)).await?;
            collected.collection.check_changes =
                restored.iter().map(|file| file.path.display().to_string()).collect();
        }
        let result = CallResult::of(Product::Collection(collected.collection)).into();
        Ok::<_, String>(OperationOutput { result, blobs: vec![collected.blob] })
    };
    collecting.await.unwrap_or_else(|cause| {
        CallResult::saying(Outcome::Failed, format!("its files cannot be listed: {cause}")).into()
    })
}

pub(super) async fn make_scratch(running: &RunningOperation, wanted: &MakeScratch) -> CallResult {
    let workspace = running.workspace();
    let making = async {
        let work = workspace.load_work(wanted.worktree.as_ref(), wanted.work.as_ref()).await?;
        match wanted.round {
            Round::Merged => {
                return match workspace.make_merged_scratch(work, wanted).await? {
                    (digest, conflicts) if conflicts.is_empty() => {
                        Ok(Product::UsersFiles { digest, notes: Vec::new() })
                    }
                    (_, files) if wanted.is_from_head => Err(format!(
                        "its work builds on changes to {} that you have not committed; commit those first",
                        files.join(", ")
                    )),
                    (_, files) => Ok(Product::MergeEnd(MergeEnd::Conflict { files })),
                };
            }
            Round::Original => {
                let restored =
                    workspace.restore_check(work, terms_of(running, &wanted.terms)).await?;
                workspace.make_scratch(restored).await?;
            }
            Round::Before | Round::Work | Round::Hidden => {
                workspace.make_scratch(Vec::new()).await?
            }
        }
        Ok::<_, String>(Product::Nothing)
    };
    match making.await {
        Ok(product) => CallResult::of(product),
        Err(cause) => {
            CallResult::saying(Outcome::Failed, format!("no scratch copy could be made: {cause}"))
        }
    }
}

pub(super) async fn remove_scratch(running: &RunningOperation) -> CallResult {
    match running.workspace().remove_scratch().await {
        Ok(()) => CallResult::of(Product::Nothing),
        Err(error) => CallResult::saying(
            Outcome::Failed,
            format!("its scratch copy could not be removed: {error}"),
        ),
    }
}
