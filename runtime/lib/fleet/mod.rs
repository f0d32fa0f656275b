//! Delegation across machines, on NATS JetStream.
//!
//! Each task has two numbered logs in the engine: one of what its parent says, and one of the task
//! and all that workers say of it. Every append names the record before it, so a worker that has
//! been overtaken can add nothing. The queue only tells workers where to look.
#![allow(missing_docs, reason = "not part of the stable API")]

mod join;

mod chunks;
mod log;
mod membership;
mod nats;
mod parent;
pub mod presence;
mod records;

mod worker;
mod workspace;

pub use self::nats::explain;
pub use self::{
    chunks::refusal_to_store, join::join, membership::Membership, nats::Nats, parent::Delegator,
    parent::sweep::open_tasks, records::VERSION, worker::Worker,
};
