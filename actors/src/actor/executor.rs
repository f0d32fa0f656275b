use ractor::{Actor, ActorRef};
use selvedge_core::{
    Result,
    owner::{CallResult, OperationKind, OperationResult},
    tools::{Action, ExecutorAction},
    types::Outcome,
};
use selvedge_sandbox::failpoint;
use tracing::Instrument;

use super::Handled;
use crate::{
    executor,
    prompt::{self, Sampler},
    services::operation::{OperationOutput, RunningOperation},
};

/// Does one operation, reports its result, and stops.
pub(super) struct ExecutorActor;

impl Actor for ExecutorActor {
    type Msg = ();
    type State = Box<RunningOperation>;
    type Arguments = Box<RunningOperation>;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        operation: Box<RunningOperation>,
    ) -> Handled<Box<RunningOperation>> {
        Ok(operation)
    }

    async fn post_start(
        &self,
        myself: ActorRef<()>,
        running: &mut Box<RunningOperation>,
    ) -> Handled {
        run(running, &mut Sampler::default()).await?;
        myself.stop(None);
        Ok(())
    }
}

/// Does the operation and reports its result, unless it is superseded first.
pub(super) async fn run(running: &RunningOperation, sampler: &mut Sampler) -> Result<()> {
    let span = match &running.operation.kind {
        OperationKind::Perform(intent) | OperationKind::Follow(intent) => {
            let name = &intent.request.name;
            let call = intent.caller.idempotency_key;
            tracing::info_span!(parent: &running.span, "tool", name, %call)
        }
        _ => running.span.clone(),
    };
    let working = Box::pin(async {
        let output = work(running, sampler).instrument(span).await;
        if leads_to_more_work(&running.operation.kind) {
            running.stop.run_until_cancelled(running.services.store.room()).await;
        }
        output
    });
    if let Some(output) = running.superseded.run_until_cancelled(working).await {
        if matches!(running.operation.kind, OperationKind::Perform(_)) {
            failpoint("executor.before_receipt");
        }
        drop((running.report)(output?));
    }
    Ok(())
}

/// On a full disk such a result is held here. So the thread's actor stays free to take an
/// interrupt, and the store's reserve is left for that.
fn leads_to_more_work(work: &OperationKind) -> bool {
    match work {
        OperationKind::Gather { .. }
        | OperationKind::Sample(_)
        | OperationKind::Summarise { .. } => true,
        OperationKind::Diff { .. } => false,
        OperationKind::Inspect(intent)
        | OperationKind::Perform(intent)
        | OperationKind::Follow(intent) => !matches!(
            *intent.action,
            Action::Executor(
                ExecutorAction::CollectWorktree(_)
                    | ExecutorAction::PublishWork(_)
                    | ExecutorAction::RemoveWorktree(_)
                    | ExecutorAction::RemoveScratch(_)
            )
        ),
    }
}

/// Each is boxed, so that an operation holds the memory of its own kind alone.
async fn work(running: &RunningOperation, sampler: &mut Sampler) -> Result<OperationOutput> {
    if let Some(lease) = &running.operation.settings.lease
        && running.stop.run_until_cancelled(running.services.leases.hold(lease)).await.is_none()
        && let OperationKind::Perform(intent) = &running.operation.kind
        && running.is_first_attempt
        && intent.spool().is_none()
    {
        return Ok(CallResult::not_run(
            Outcome::Interrupted,
            "it was interrupted before it started",
        )
        .into());
    }
    Ok(match &running.operation.kind {
        OperationKind::Gather { environment_context } => {
            Box::pin(prompt::gather(running, environment_context.as_deref())).await?
        }
        OperationKind::Sample(sampling) => {
            Box::pin(sampler.sample(running, sampling)).await?.into()
        }
        OperationKind::Summarise { model, transcript } => {
            Box::pin(prompt::summarise(running, model, transcript)).await.into()
        }
        OperationKind::Diff { turn, writes } => {
            Box::pin(executor::diff(running, *turn, writes)).await?
        }
        OperationKind::Inspect(intent) => Box::pin(executor::inspect(running, intent)).await?,
        OperationKind::Perform(intent) => {
            let mut output = Box::pin(executor::perform(running, intent)).await?;
            if let OperationResult::Finished(result) = &mut output.result {
                Box::pin(prompt::add_instruction_files(running, intent, result)).await;
            }
            output
        }
        OperationKind::Follow(intent) => Box::pin(executor::follow(running, intent)).await?,
    })
}
