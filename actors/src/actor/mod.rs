//! The actors: thin shells around the owner's rules.
//!
//! ```text
//! Supervisor
//! └─ Thread          the only writer of its stream
//!    ├─ Turn         calls the model, and starts executors
//!    │  └─ Executor  one for each call
//!    └─ Executor     one for each session and each chore on a worktree
//! ```

mod aftermath;
mod crew;
mod executor;
mod restarts;
mod sampler;
pub(crate) mod supervisor;
pub(crate) mod thread;
mod turn;

use std::time::Duration;

use ractor::ActorRef;
use tokio_util::task::AbortOnDropHandle;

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
