use ractor::{Actor, ActorRef};
use selvedge_core::{
    Result,
    owner::Work,
    tools::{Action, ExecutorAction},
};
use selvedge_core::{owner::CallResult, types::Outcome};
use selvedge_sandbox::failpoint;
use tracing::Instrument;

use super::Handled;
use crate::{
    executor,
    job::{JobOutput, RunningJob},
    prompting::{self, Sampler},
};
use selvedge_core::owner::JobResult;

/// Does one job, reports its result, and stops.
pub(super) struct ExecutorActor;

impl Actor for ExecutorActor {
    type Msg = ();
    type State = Box<RunningJob>;
    type Arguments = Box<RunningJob>;

    async fn pre_start(&self, _: ActorRef<()>, job: Box<RunningJob>) -> Handled<Box<RunningJob>> {
        Ok(job)
    }

    async fn post_start(&self, myself: ActorRef<()>, running: &mut Box<RunningJob>) -> Handled {
        run(running, &mut Sampler::default()).await?;
        myself.stop(None);
        Ok(())
    }
}

/// Does the job and reports its result, unless it is superseded first.
pub(super) async fn run(running: &RunningJob, sampler: &mut Sampler) -> Result<()> {
    let span = match &running.job.work {
        Work::Perform(intent) | Work::Follow(intent) => {
            let (name, call) = (&intent.request.name, intent.caller.idempotency_key);
            tracing::info_span!(parent: &running.span, "tool", name, %call)
        }
        _ => running.span.clone(),
    };
    let working = Box::pin(async {
        let output = work(running, sampler).instrument(span).await;
        if leads_to_more_work(&running.job.work) {
            running.stop.run_until_cancelled(running.services.store.room()).await;
        }
        output
    });
    if let Some(output) = running.superseded.run_until_cancelled(working).await {
        if matches!(running.job.work, Work::Perform(_)) {
            failpoint("executor.before_receipt");
        }
        drop((running.report)(output?));
    }
    Ok(())
}

/// On a full disk such a result is held here. So the thread's actor stays free to take an
/// interrupt, and the store's reserve is left for that.
fn leads_to_more_work(work: &Work) -> bool {
    match work {
        Work::Gather { .. } | Work::Sample(_) | Work::Summarise { .. } => true,
        Work::Diff { .. } => false,
        Work::Inspect(intent) | Work::Perform(intent) | Work::Follow(intent) => !matches!(
            *intent.action,
            Action::Executor(
                ExecutorAction::CollectWorktree(_) | ExecutorAction::RemoveWorktree(_)
            )
        ),
    }
}

/// Each is boxed, so that a job holds the memory of its own kind alone.
async fn work(running: &RunningJob, sampler: &mut Sampler) -> Result<JobOutput> {
    if let Some(lease) = &running.job.settings.lease
        && running.stop.run_until_cancelled(running.services.leases.hold(lease)).await.is_none()
        && let Work::Perform(intent) = &running.job.work
        && running.is_first_attempt
        && intent.spool.is_none()
    {
        return Ok(CallResult::not_run(
            Outcome::Interrupted,
            "it was interrupted before it started",
        )
        .into());
    }
    Ok(match &running.job.work {
        Work::Gather { situation } => {
            Box::pin(prompting::gather(running, situation.as_deref())).await?
        }
        Work::Sample(sampling) => Box::pin(sampler.sample(running, sampling)).await?.into(),
        Work::Summarise { model, transcript } => {
            Box::pin(prompting::summarise(running, model, transcript)).await.into()
        }
        Work::Diff { turn, writes } => Box::pin(executor::diff(running, *turn, writes)).await?,
        Work::Inspect(intent) => Box::pin(executor::inspect(running, intent)).await?,
        Work::Perform(intent) => {
            let mut output = Box::pin(executor::perform(running, intent)).await?;
            if let JobResult::Finished(result) = &mut output.result {
                Box::pin(prompting::add_guides(running, intent, result)).await;
            }
            output
        }
        Work::Follow(intent) => Box::pin(executor::follow(running, intent)).await?,
    })
}
