use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use selvedge_sandbox::failpoint;
use tokio::sync::OwnedSemaphorePermit;
use tracing::{Instrument, Span};

use super::{
    executor::{Executor, Order},
    sampler::Sampler,
};
use crate::{
    Result,
    event::Ask,
    owner::{Done, Work},
};

pub(super) struct Turn;

pub(super) enum Message {
    Do(Box<Order>),
    /// The turn waits, and needs no slot meanwhile.
    Rest,
}

pub(super) struct Working {
    span: Span,
    sampler: Sampler,
    slot: Option<OwnedSemaphorePermit>,
}

type Handled = std::result::Result<(), ActorProcessingErr>;

impl Actor for Turn {
    type Msg = Message;
    type State = Working;
    type Arguments = Span;

    async fn pre_start(
        &self,
        _: ActorRef<Message>,
        span: Span,
    ) -> std::result::Result<Working, ActorProcessingErr> {
        Ok(Working { span, sampler: Sampler::default(), slot: None })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        working: &mut Working,
    ) -> Handled {
        let Message::Do(mut order) = message else {
            working.slot = None;
            return Ok(());
        };
        failpoint("turn.handle");
        order.span = working.span.clone();
        let (superseded, span) = (order.superseded.clone(), order.span.clone());
        superseded
            .run_until_cancelled(Box::pin(working.work(&myself, order)).instrument(span))
            .await
            .unwrap_or(Ok(()))
    }

    async fn post_stop(&self, _: ActorRef<Message>, working: &mut Working) -> Handled {
        working.slot = None;
        Ok(())
    }

    /// An executor's death is the turn's, so that one restart policy covers both.
    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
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
    async fn work(&mut self, myself: &ActorRef<Message>, order: Box<Order>) -> Handled {
        if let Work::Consult(ask) = &order.job.owed.work {
            self.slot = None;
            consult(&order, ask).await;
            return Ok(());
        }
        self.take_slot(&order).await?;
        match &order.job.owed.work {
            Work::Sample(sampling) => {
                drop(order.report(self.sampler.sample(&order, sampling).await?.into()))
            }
            Work::Summarise(model, transcript) => {
                drop(order.report(Sampler::summarise(&order, model, transcript).await.into()))
            }
            _ => drop(Actor::spawn_linked(None, Executor, order, myself.get_cell()).await?),
        }
        Ok(())
    }

    async fn take_slot(&mut self, order: &Order) -> Result<()> {
        if let (Some(lineage), None) = (&order.job.owed.origin.lineage, &self.slot) {
            let tree = order.job.world.tree(lineage.root)?;
            self.slot = order
                .job
                .stop
                .run_until_cancelled(tree.slots.clone().acquire_owned())
                .await
                .and_then(|slot| slot.ok());
        }
        Ok(())
    }
}

async fn consult(order: &Order, ask: &Ask) {
    let Some(approver) = &order.job.world.approver else { return };
    match AssertUnwindSafe(async { approver(ask.clone()).await }).catch_unwind().await {
        Ok(Some(answer)) => {
            if let Ok(Err(error)) = order.report(Done::Answered(answer).into()).await {
                tracing::error!(%error, "the approval handler's answer does not fit, so the call still waits");
            }
        }
        Ok(None) => {}
        Err(_) => tracing::error!("the approval handler panicked, so the call still waits"),
    }
}
