//! The calls of a merge: trying it, making its commit, and writing it.

use selvedge_core::{
    Result,
    owner::{CallResult, Intent, Product},
    text::{abridge, clean},
    tools::{DescribeWork, MakeCommit, Merge, TryMerge},
    types::{
        Content, MergeEnd, MergeTarget, Outcome, PreparedCommit, SandboxMode, ThreadId, Work,
        WorktreeStage,
    },
};

use super::edit::{self, Written};
use crate::{
    prompt,
    services::operation::{OperationOutput, RunningOperation},
    workspace::{EmptyFolders, GitError, JobWork, Markers, Planned, Workspace},
};

const MAX_NOTE_BYTES: usize = 2000;
const MAX_HOOK_OUTPUT_BYTES: usize = 8 << 10;

type Tried<T> = std::result::Result<T, String>;

fn ending(end: MergeEnd) -> CallResult {
    let words = format!("Nothing was changed: {end}");
    CallResult { product: Product::MergeEnd(end), ..CallResult::saying(Outcome::Failed, words) }
}

fn refusal(why: impl Into<String>) -> CallResult {
    ending(MergeEnd::Refused { why: why.into() })
}

fn overtaken() -> CallResult {
    let words = "Nothing was changed: the files changed meanwhile. Try again.";
    CallResult { product: Product::UsersFilesMoved, ..CallResult::saying(Outcome::Failed, words) }
}

fn of_git(error: GitError) -> CallResult {
    match error {
        GitError::HookRefused(output) => {
            ending(MergeEnd::HookRefused { output: abridge(&output, MAX_HOOK_OUTPUT_BYTES).into() })
        }
        GitError::Moved => overtaken(),
        GitError::Other(why) => refusal(why),
    }
}

fn markers_for(target: &MergeTarget) -> Markers {
    if *target == MergeTarget::FilesWithMarkers { Markers::Yes } else { Markers::No }
}

fn branch_of(target: &MergeTarget) -> &str {
    if let MergeTarget::Branch(name) = target { name } else { "" }
}

pub(super) async fn try_out(
    running: &RunningOperation,
    intent: &Intent,
    trial: &TryMerge,
) -> CallResult {
    let workspace = running.workspace();
    let trying = async {
        let work = workspace.load_work(trial.worktree.as_ref(), trial.work.as_ref()).await?;
        let markers = markers_for(&trial.target);
        let is_branch = matches!(trial.target, MergeTarget::Branch(_));
        let left_out = if is_branch { work.ignored_files() } else { Vec::new() };
        let planned = workspace.plan_merge(intent.sandbox, work, markers).await?;
        if !planned.conflicts.is_empty() && markers == Markers::No {
            return Ok(ending(MergeEnd::Conflict { files: planned.conflicts }));
        }
        if trial.target.is_commit() {
            workspace.git().may_commit(branch_of(&trial.target)).await?;
        }
        let digest = workspace.digest_of_files().await?;
        Tried::Ok(CallResult::of(Product::UsersFiles {
            digest,
            notes: notes(planned, left_out, trial.work.as_ref()),
        }))
    };
    trying.await.unwrap_or_else(refusal)
}

pub(super) async fn describe(running: &RunningOperation, wanted: &DescribeWork) -> CallResult {
    let workspace = running.workspace();
    let describing = async {
        let work = workspace.load_work(wanted.worktree.as_ref(), wanted.work.as_ref()).await?;
        let diff = work.show().await.map_err(|error| error.to_string())?.unified;
        let examples = workspace.git().recent_messages().await?;
        let (message, usage) = prompt::commit_message(running, wanted, &diff, &examples).await;
        Tried::Ok(CallResult::of(Product::Description {
            message: clean(message.as_bytes()),
            usage,
        }))
    };
    describing.await.unwrap_or_else(refusal)
}

pub(super) async fn commit(running: &RunningOperation, wanted: &MakeCommit) -> CallResult {
    let workspace = running.workspace();
    let Some(scratch) = workspace.in_scratch() else { return overtaken() };
    let work = match workspace.load_work(wanted.worktree.as_ref(), wanted.work.as_ref()).await {
        Ok(work) => work,
        Err(cause) => return refusal(cause),
    };
    let committing = async {
        let git = scratch.git();
        work.lay_out(&git).await?;
        let (tree, message) = git.run_hooks(&wanted.message).await?;
        let git = workspace.git();
        work.lay_out(&git).await?;
        git.commit(&tree, &message, branch_of(&wanted.target)).await
    };
    match committing.await {
        Ok(commit) => CallResult::of(Product::Commit(commit)),
        Err(error) => of_git(error),
    }
}

/// The thread that `merge` names, and its work. The error is for whoever asked.
async fn work_of(running: &RunningOperation, merge: &Merge) -> Tried<(ThreadId, Option<JobWork>)> {
    let store = &running.services.store;
    let own = running.thread;
    let failed = |error| selvedge_core::Error::from(error).to_string();
    let is_named = |id: &ThreadId| {
        [id.to_string(), id.short()].iter().any(|name| name.eq_ignore_ascii_case(merge.from.trim()))
    };
    let members = store.members(running.operation.origin.root(own)).map_err(failed)?;
    let id = members.into_iter().map(|(id, _)| id).chain([own]).find(is_named);
    let id = id.ok_or_else(|| format!("there is no sub-agent {:?}", merge.from))?;
    let state = store.state_at(id, u64::MAX).map_err(failed)?;
    let is_child = state.origin().lineage.as_ref().is_some_and(|lineage| lineage.parent == own);
    let job = state.job();
    let worktree = match job.worktree() {
        _ if !is_child && merge.into.is_none() => {
            return Err("that is no sub-agent of yours".into());
        }
        None => {
            return Err("it has had no checkout, so its changes are in your files already".into());
        }
        Some(worktree) => worktree,
    };
    match worktree.stage {
        WorktreeStage::CheckedOut => Err("it is still at work; wait for it".into()),
        WorktreeStage::Kept => Err(worktree.diff),
        _ if job.discarded_at().is_some() => Err("the user has discarded its work".into()),
        _ if job.is_in_users_files() => Ok((id, None)),
        WorktreeStage::Collected | WorktreeStage::Removed => {
            let theirs = Workspace { thread: id, ..running.workspace() };
            Ok((id, Some(theirs.load_work(Some(&worktree), job.work()).await?)))
        }
    }
}

/// A commit needs no sandbox, and the files are written under the thread's own all the same.
fn sandbox_for_files(running: &RunningOperation, intent: &Intent) -> SandboxMode {
    intent.sandbox.min(running.operation.settings.sandbox.max(SandboxMode::WorkspaceWrite))
}

/// `None` if there is nothing to bring.
async fn planned(
    running: &RunningOperation,
    intent: &Intent,
    merge: &Merge,
) -> Tried<Option<Planned>> {
    let Some(work) = work_of(running, merge).await?.1 else { return Ok(None) };
    let sandbox = sandbox_for_files(running, intent);
    running.workspace().plan_merge(sandbox, work, markers_for(&merge.target)).await.map(Some)
}

pub(super) async fn plan(
    running: &RunningOperation,
    intent: &Intent,
    merge: &Merge,
) -> Result<OperationOutput> {
    let planned = match merge.target {
        MergeTarget::Branch(_) => Ok(None),
        _ => planned(running, intent, merge).await,
    };
    let plan = match planned {
        Err(cause) => return Ok(refusal(cause).into()),
        Ok(None) => return edit::inspected(running, Default::default()).await,
        Ok(Some(Planned { conflicts, .. }))
            if !conflicts.is_empty() && markers_for(&merge.target) == Markers::No =>
        {
            let mut result = ending(MergeEnd::Conflict { files: conflicts });
            if merge.into.is_none() {
                let offer = "\nTo have it resolve them, call merge_agent with resolve.";
                result.content = vec![Content::Text(result.words() + offer)];
            }
            return Ok(result.into());
        }
        Ok(Some(planned)) => planned.plan,
    };
    // After the plan, so that whatever has changed before that is seen here, and whatever changes
    // later when the files are written.
    if has_changed_since_check(&running.workspace(), merge).await {
        return Ok(overtaken().into());
    }
    edit::inspected_beside_log(running, plan).await
}

async fn has_changed_since_check(workspace: &Workspace, merge: &Merge) -> bool {
    let Some(checked) = merge.users_files else { return false };
    workspace.digest_of_files().await != Ok(checked)
}

pub(super) async fn write(
    running: &RunningOperation,
    intent: &Intent,
    merge: &Merge,
) -> Result<CallResult> {
    let workspace = running.workspace();
    let git = workspace.git();
    let commit = merge.commit.as_ref();
    if let MergeTarget::Branch(name) = &merge.target {
        let Some(commit) = commit else {
            return Ok(refusal("it has changed no file that a commit could hold"));
        };
        return Ok(match git.make_branch(name, commit).await {
            Ok(()) => CallResult::of(merged(Vec::new(), Some(commit))),
            Err(error) => of_git(error),
        });
    }
    let alone = workspace.lock_for_merge().await;
    // Another merge may have landed since the plan. After a crash, the change may be this one's own.
    if running.is_first_attempt && has_changed_since_check(&workspace, merge).await {
        return Ok(overtaken());
    }
    if let Some(commit) = commit
        && let Err(error) = git.advance_branch(commit, !running.is_first_attempt).await
    {
        return Ok(of_git(error));
    }
    let sandbox = sandbox_for_files(running, intent);
    let Written { mut result, is_overtaken } =
        edit::write(running, intent, sandbox, EmptyFolders::Go, "The work is merged. Changed:")
            .await?;
    if !result.has_succeeded() {
        if let Some(commit) = commit
            && let Err(error) = git.take_back(commit).await
        {
            let cause = String::from(error);
            return Ok(refusal(format!(
                "{} The commit {} stays on your branch: {cause}",
                result.words(),
                commit.id
            )));
        }
        result.product = if is_overtaken { Product::UsersFilesMoved } else { Product::Nothing };
        return Ok(result);
    }
    drop(alone);
    // After a crash it may have run already. As for git, its failure changes nothing.
    if commit.is_some() && running.is_first_attempt {
        drop(git.run_post_commit_hook().await);
    }
    result.product = match merge.into {
        Some(_) => merged(result.effect.files.clone(), commit),
        None => work_of(running, merge)
            .await
            .map_or(Product::Nothing, |(child, _)| Product::MergedAgent(child)),
    };
    Ok(result)
}

fn merged(files: Vec<std::path::PathBuf>, commit: Option<&PreparedCommit>) -> Product {
    let commit = commit.map(|commit| commit.id.clone());
    Product::MergeEnd(MergeEnd::Merged { files, commit, notes: Vec::new() })
}

/// What a merge leaves for the user to do.
fn notes(planned: Planned, left_out: Vec<String>, work: Option<&Work>) -> Vec<String> {
    let dependencies = work.map(|work| work.changed_dependencies.clone()).unwrap_or_default();
    let groups = [
        (
            planned.conflicts,
            "Resolve these. Text has conflict markers; of other files yours stay, and `diff --binary` has the job's",
        ),
        (left_out, "git ignores these, so they are not on the branch"),
        (planned.left_alone, "You have built these yourself, and yours stay"),
        (dependencies, "It changed these dependency folders, which are not merged; install again"),
    ];
    let named = groups.into_iter().filter(|(names, _)| !names.is_empty());
    named
        .map(|(names, words)| format!("{words}: {}", abridge(&names.join(", "), MAX_NOTE_BYTES)))
        .collect()
}
