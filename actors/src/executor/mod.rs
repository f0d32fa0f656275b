//! Carries out calls, and says what happened. Nothing here knows of approvals or writes a prompt.

mod edit;
mod exec_command;
mod external_tool;
mod hosts;
mod merge;
mod program;
mod read_output;
mod read_skill;
mod run_check;
mod run_hook;
mod run_task;
mod script;
mod search_tools;
mod transcript;
mod undo;
mod view_image;
mod web_fetch;
mod workflow;
mod worktree;
mod write_stdin;

use std::time::Duration;

use selvedge_core::{
    Error, Result,
    owner::{CallResult, Intent, OperationResult, turn::WriteLog},
    tools::{Action, ExecutorAction, Recover},
    types::{Outcome, TurnId},
};

use crate::services::operation::{OperationOutput, RunningOperation};

fn action(intent: &Intent) -> Result<&ExecutorAction> {
    match &*intent.action {
        Action::Executor(action) => Ok(action),
        Action::Owner(_) | Action::Invalid(_) => {
            Err(Error::Unavailable("an executor was given one of the owner's own calls".into()))
        }
    }
}

fn refusal_without_checkout(
    running: &RunningOperation,
    action: &ExecutorAction,
) -> Option<CallResult> {
    let needs_none = matches!(
        action,
        ExecutorAction::CollectWorktree(_)
            | ExecutorAction::RemoveWorktree(_)
            | ExecutorAction::RemoveScratch(_)
    );
    (!needs_none && running.lacks_checkout()).then(|| {
        CallResult::not_run(Outcome::Failed, "the checkout that it works in has been removed")
    })
}

/// For the tools that need an inspection.
pub(crate) async fn inspect(
    running: &RunningOperation,
    intent: &Intent,
) -> Result<OperationOutput> {
    if let Some(refusal) = refusal_without_checkout(running, action(intent)?) {
        return Ok(refusal.into());
    }
    Ok(match action(intent)? {
        ExecutorAction::ApplyPatch(patch) => edit::plan(running, intent, patch.clone()).await?,
        ExecutorAction::EditFile(edit) => edit::plan(running, intent, edit.clone()).await?,
        ExecutorAction::ExternalTool(tool) => external_tool::ready(running, intent, tool).await,
        ExecutorAction::Merge(merge) => merge::plan(running, intent, merge).await?,
        ExecutorAction::Undo(undo) => undo::plan(running, intent, undo).await?,
        _ => OperationResult::Inspected { changes: Vec::new(), diffs: Vec::new() }.into(),
    })
}

pub(crate) async fn perform(
    running: &RunningOperation,
    intent: &Intent,
) -> Result<OperationOutput> {
    let action = action(intent)?;
    if !running.is_first_attempt && action.tool().recover() == Recover::Unknown {
        return Ok(CallResult::unknown("the runtime stopped during the call").into());
    }
    if let Some(refusal) = refusal_without_checkout(running, action) {
        return Ok(refusal.into());
    }
    if intent.needs_baseline {
        running.workspace().take_baseline(intent.caller.turn).await;
    }
    Ok(match action {
        ExecutorAction::ExecCommand(command) => {
            exec_command::run(running, intent, command, Duration::from_millis(command.yield_ms))
                .await?
        }
        ExecutorAction::WriteStdin(typing) => {
            write_stdin::run(running, intent, typing).await?.into()
        }
        ExecutorAction::ReadOutput(page) => read_output::run(running, page).into(),
        ExecutorAction::ApplyPatch(_) | ExecutorAction::EditFile(_) => {
            edit::run(running, intent).await?.into()
        }
        ExecutorAction::ViewImage(view) => view_image::run(running, intent, view).await,
        ExecutorAction::ExternalTool(tool) => external_tool::run(running, intent, tool).await,
        ExecutorAction::WebFetch(fetch) => web_fetch::run(running, intent, fetch).await?,
        ExecutorAction::SearchTools(search) => search_tools::run(running, intent, search)?.into(),
        ExecutorAction::RunHook(hook) => run_hook::run(running, intent, hook).await?.into(),
        ExecutorAction::ReadSkill(skill) => read_skill::run(running, skill).await.into(),
        ExecutorAction::Merge(wanted) => merge::write(running, intent, wanted).await?.into(),
        ExecutorAction::TryMerge(trial) => merge::try_out(running, intent, trial).await.into(),
        ExecutorAction::DescribeWork(wanted) => merge::describe(running, wanted).await.into(),
        ExecutorAction::MakeCommit(wanted) => merge::commit(running, wanted).await.into(),
        ExecutorAction::CollectWork(wanted) => run_check::collect(running, wanted).await,
        ExecutorAction::MakeScratch(wanted) => {
            run_check::make_scratch(running, wanted).await.into()
        }
        ExecutorAction::RemoveScratch(_) => run_check::remove_scratch(running).await.into(),
        ExecutorAction::PublishWork(wanted) => worktree::publish(running, wanted).await.into(),
        ExecutorAction::RunCheck(check) => script::check(running, intent, check).await?,
        ExecutorAction::SetUp(setup) => script::set_up(running, intent, setup).await?,
        ExecutorAction::RunWorkflow(wanted) => workflow::run(running, wanted).await?.into(),
        ExecutorAction::RunTask(task) => run_task::run(running, intent, task).await.into(),
        ExecutorAction::UserCommand(typed) => script::typed(running, intent, typed).await?,
        ExecutorAction::Undo(wanted) => undo::run(running, intent, wanted).await?.into(),
        ExecutorAction::CheckOut(check_out) => {
            worktree::check_out(running, intent, check_out).await
        }
        ExecutorAction::CollectWorktree(collect) => worktree::collect(running, collect).await,
        ExecutorAction::RemoveWorktree(remove) => worktree::remove(running, remove).await.into(),
    })
}

/// Follows a session to its end.
pub(crate) async fn follow(running: &RunningOperation, intent: &Intent) -> Result<OperationOutput> {
    match intent.action.command() {
        Some(command) => exec_command::run(running, intent, command, Duration::MAX).await,
        None => Ok(CallResult::unknown("the session has no command").into()),
    }
}

pub(crate) async fn diff(
    running: &RunningOperation,
    turn: TurnId,
    writes: &WriteLog,
) -> Result<OperationOutput> {
    let changed = running.workspace().diff(turn, writes.clone()).await?;
    let result = OperationResult::Diffed { diff: changed.diff, uncertain: changed.uncertain };
    Ok(OperationOutput { result, blobs: running.workspace().stow(changed.originals).await? })
}
