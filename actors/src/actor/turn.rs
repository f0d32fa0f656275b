use ractor::{Actor, ActorRef, SupervisionEvent};
use selvedge_core::{
    Result,
    owner::OperationKind,
    types::{Activity, ActivityState},
};
use selvedge_sandbox::failpoint;
use tokio::sync::OwnedSemaphorePermit;
use tracing::Span;

use super::{
    Handled,
    executor::{self, ExecutorActor},
};
use crate::{prompt::Sampler, services::operation::RunningOperation};

/// Asks the model, and starts an executor for each of the turn's other operations.
pub(super) struct TurnActor;

pub(super) enum ToTurn {
    Do(Box<RunningOperation>),
    /// The turn waits, and needs no slot meanwhile.
    Rest,
}

pub(super) struct Working {
    span: Span,
    sampler: Sampler,
    slot: Option<OwnedSemaphorePermit>,
}

impl Actor for TurnActor {
    type Msg = ToTurn;
    type State = Working;
    type Arguments = Span;

    async fn pre_start(&self, _: ActorRef<ToTurn>, span: Span) -> Handled<Working> {
        Ok(Working { span, sampler: Sampler::default(), slot: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<ToTurn>,
        message: ToTurn,
        turn: &mut Working,
    ) -> Handled {
        let ToTurn::Do(mut running) = message else {
            turn.slot = None;
            turn.sampler.rest();
            return Ok(());
        };
        turn.sampler.wake();
        failpoint("turn.handle");
        running.span = turn.span.clone();
        match running.superseded.run_until_cancelled(turn.take_slot(&running)).await {
            Some(taken) => taken?,
            None => return Ok(()),
        }
        if matches!(
            running.operation.kind,
            OperationKind::Sample(_) | OperationKind::Summarise { .. }
        ) {
            executor::run(&running, &mut turn.sampler).await?;
        } else {
            Actor::spawn_linked(None, ExecutorActor, running, myself.get_cell()).await?;
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<ToTurn>, turn: &mut Working) -> Handled {
        turn.slot = None;
        turn.sampler = Sampler::default();
        Ok(())
    }

    /// An executor's death is the turn's, so that one restart policy covers both.
    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<ToTurn>,
        event: SupervisionEvent,
        _: &mut Working,
    ) -> Handled {
        match event {
            SupervisionEvent::ActorFailed(_, cause) => return Err(cause),
            SupervisionEvent::ActorTerminated(_, None, _) => myself.kill(),
            _ => {}
        }
        Ok(())
    }
}

impl Working {
    /// An operation that is being stopped goes without one.
    async fn take_slot(&mut self, running: &RunningOperation) -> Result<()> {
        let origin = &running.operation.origin;
        // Work on another machine takes a slot there.
        let (Some(lineage), None, None) = (&origin.lineage, &origin.remote, &self.slot) else {
            return Ok(());
        };
        let slots = running.services.tree(lineage.root)?.slots.clone();
        self.slot = slots.clone().try_acquire_owned().ok();
        if self.slot.is_none() {
            let _queued =
                running.feed.show(Activity::new(ActivityState::Queued, "for a slot in its tree"));
            self.slot = running
                .stop
                .run_until_cancelled(slots.acquire_owned())
                .await
                .and_then(|acquired| acquired.ok());
        }
        Ok(())
    }
}
