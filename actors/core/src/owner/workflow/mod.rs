//! A workflow is a thread with one turn, whose one long call runs the host's code. Each step of
//! that code is a call too, and their receipts are its journal.
//!
//! | From | On | To |
//! |---|---|---|
//! | | `Started`, with the turn and the call | running |
//! | running | the code only waits: `Suspended` | suspended: its call has no operation |
//! | suspended | a step's receipt | running: the code is replayed |
//! | running | the code does not match its journal, panics or is missing: `Stalled` | stalled |
//! | stalled | the thread is loaded, or retried: `Resumed` | running |
//! | any | an interrupt: `Cancelled` | the same; only clean-up steps are taken |
//! | any | the code returns; a second interrupt | the turn ends |

mod apply;
mod decide;
mod facts;
mod progress;
mod state;
mod step;

pub(super) use self::{
    apply::apply,
    decide::{activity, cancel, conclude, proceed, resume, signal, take_progress},
    state::Workflow,
    step::{after_step, carry_out, cut_short},
};
pub use self::{facts::WorkflowFact, progress::Progress};
