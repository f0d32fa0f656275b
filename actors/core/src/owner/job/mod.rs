//! A job: a thread's checkout, its work, the verdict on that work, and its merge.
//!
//! Whatever the runtime does for a job is a [`Step`], and each step is one call. One step is `Due` at
//! a time. The end of its call says which comes next.
//!
//! | Of | From | On | To |
//! |---|---|---|---|
//! | its checkout | none, `Removed` | a turn starts: it is made, and set up | `CheckedOut` |
//! | | `Collected`, `Kept` | a turn starts | `CheckedOut` |
//! | | `CheckedOut` | nothing is left to do: its work is collected, and published | `Collected`, or else `Kept` |
//! | | `Collected` | it is merged, discarded or untouched | `Removed` |
//! | its verdict | none | the model is about to begin: the checks run, and it is told | none |
//! | | any | a turn ends, and a check fails | none; the model is told |
//! | | any | the checks pass, as they stood at the start too, and so do the hidden ones | done |
//! | | any | they pass only as it changed them, for the second time; a hidden one fails | unproven |
//! | | done | its files change | none |
//! | its merge | | `MergeRequested` | it is tried, checked, committed and written |
//! | | any of those | a conflict or a failure, with `resolve` | it is moved onto the user's files, and works |
//! | | any | `MergeEnded` | the next job of the queue is asked |
//!
//! `outcome.rs` is the one place that says how a job has ended.

mod apply;
mod calls;
mod checkout;
mod facts;
mod judging;
mod merging;
mod outcome;
mod state;
mod step;

pub(super) use self::{
    apply::apply,
    calls::due,
    checkout::{discard, lacks_checkout, restore},
    judging::{before_sampling, begin_round},
    merging::{abandon_merges, request_merge},
    step::{conclude, proceed},
};
pub use self::{
    checkout::DISCARD_GRACE_MS,
    facts::{JobFact, MergeRequest, Moment, Step},
    state::{Evidence, Job},
};
