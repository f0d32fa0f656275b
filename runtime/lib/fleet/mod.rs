//! Delegation across machines, on NATS JetStream.
//!
//! Each task has two numbered logs in the engine: one of what its parent says, and one of the task
//! and all that workers say of it. Every append names the record before it, so a worker that has
//! been overtaken can add nothing. The queue only tells workers where to look.
#![allow(missing_docs, reason = "not part of the stable API")]

mod attempt;
mod chunks;
mod engine;
mod log;
mod membership;
mod parent;
pub mod presence;
mod records;
mod sweep;
mod worker;
mod workspace;

pub use self::engine::explain;
pub use self::{
    engine::{Engine, Shelf},
    membership::{Membership, join},
    parent::Delegator,
    records::VERSION,
    sweep::open_tasks,
    worker::Worker,
};
