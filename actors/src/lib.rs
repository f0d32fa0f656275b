//! Threads, turns and executors, as supervised actors around pure rules.
//!
//! This crate is a part of `selvedge`, which holds the stable API. It knows no HTTP and no wire
//! format.

mod actor;
pub mod catalog;
mod error;
pub mod event;
mod executor;
pub mod governor;
mod guardrails;
mod message;
mod model;
mod observer;
pub mod owner;
mod runtime;
mod text;
mod tool;
mod tree;
mod world;

pub use error::{Error, Result};
pub use executor::patch;
pub use guardrails::{Guardrails, Role};
pub use message::Message;
pub use model::{Chunk, Fault, Model, Request, Response};
pub use observer::{
    Delta, DeltaKind, Event, Happening, Notice, NoticeKind, Page, Paging, Query, Status,
    Subscription, ThreadInfo, TurnInfo, event_of,
};
pub use runtime::{
    Fork, Held, NewThread, Parts, Placement, Pruned, Runtime, Terminal, Thread, Verified,
};
pub use tool::{Caller, Invocation, Reply, ToolSpec, Toolbox};
pub use world::ApprovalHandler;

fn now() -> event::Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

fn random() -> u128 {
    uuid::Uuid::new_v4().as_u128()
}
