//! Append-only streams, blobs and indexes on fjall, committed in groups.
//!
//! This crate is a part of `selvedge`, which holds the stable API. It knows nothing of threads.

mod batch;
pub mod codec;
mod engine;
mod error;
mod keys;
mod lock;
mod log;
mod maintenance;
mod mark;
mod reserve;
mod shared;
mod writer;

pub use batch::{Batch, Committed};
pub use error::{Damage, Error, Result};
pub use keys::{Digest, StreamId, Table};
pub use log::{Lease, Log, Order, Scan};
