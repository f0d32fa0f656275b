//! The actors: thin shells around the owner's rules. No rule lives here.
//!
//! ```text
//! Supervisor
//! └─ Thread          the only writer of its stream
//!    ├─ Turn         calls the model, and starts executors
//!    │  └─ Executor  one for each call
//!    └─ Executor     one for each session, and each call outside a turn
//! ```

mod context;
mod dispatcher;
mod executor;
mod messages;
mod post_commit;
mod restarts;
mod supervisor;
mod thread;
mod turn;
mod waker;
mod writer;

use std::time::Duration;

use ractor::{ActorProcessingErr, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use self::waker::Waker;
pub(crate) use self::{
    messages::{Ack, Reply, ToSupervisor, ToThread},
    supervisor::Supervisor,
};

type Handled<T = ()> = Result<T, ActorProcessingErr>;

/// Sends `message` after `delay`, unless the handle is dropped first.
fn send_later<M: ractor::Message>(
    actor: ActorRef<M>,
    delay: Duration,
    message: M,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        drop(actor.cast(message));
    }))
}
