use ractor::{Actor, ActorProcessingErr, ActorRef};
use selvedge_sandbox::failpoint;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::thread;
use crate::{
    executor::{Assignment, Product, execute},
    owner::{Input, Work},
};

/// An assignment, with the way back to the owner.
pub(super) struct Order {
    pub job: Assignment,
    /// Fires when the owner no longer wants the result.
    pub superseded: CancellationToken,
    pub owner: ActorRef<thread::Message>,
    pub span: Span,
}

impl Order {
    /// The receiver hears when the result has been committed.
    pub fn report(
        &self,
        Product(done, blobs): Product,
    ) -> oneshot::Receiver<crate::Result<thread::Ack>> {
        let (reply, committed) = oneshot::channel();
        drop(self.owner.cast(thread::Message::Tell(
            Box::new(Input::Done(self.job.owed.step, done)),
            blobs,
            Some(reply),
        )));
        committed
    }
}

/// Does one piece of work, reports it, and stops.
pub(super) struct Executor;

impl Actor for Executor {
    type Msg = ();
    type State = Box<Order>;
    type Arguments = Box<Order>;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        order: Box<Order>,
    ) -> Result<Box<Order>, ActorProcessingErr> {
        Ok(order)
    }

    async fn post_start(
        &self,
        myself: ActorRef<()>,
        order: &mut Box<Order>,
    ) -> Result<(), ActorProcessingErr> {
        let span = match &order.job.owed.work {
            Work::Perform(it) | Work::Watch(it) => {
                tracing::info_span!(parent: &order.span, "tool", name = it.request.name, call = %it.caller.idempotency_key)
            }
            _ => order.span.clone(),
        };
        if let Some(product) = order
            .superseded
            .run_until_cancelled(Box::pin(execute(&order.job)).instrument(span))
            .await
        {
            if matches!(order.job.owed.work, Work::Perform(_)) {
                failpoint("executor.before_receipt");
            }
            order.report(product?);
        }
        myself.stop(None);
        Ok(())
    }
}
