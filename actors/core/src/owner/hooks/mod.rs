//! The user's hooks. Each run is a call, and all those of one occasion make a round.
//!
//! | From | On | To |
//! |---|---|---|
//! | no round | the turn comes to the occasion: a call is `Opened` for each hook that matches | running |
//! | running | a hook objects: `Objected` | running, with the objection |
//! | running | the last of its calls ends | over: the turn passes, or is held back |
//! | any | the model responds, or a turn starts | no round |

mod apply;
mod decide;
mod facts;
mod input;
mod reply;
mod state;

pub use facts::HookFact;

pub(super) use self::{
    apply::apply,
    decide::{
        HooksOutcome, after_call, at_start, at_stop, before_call, before_compaction, for_message,
    },
    reply::conclude,
    state::Hooks,
};
