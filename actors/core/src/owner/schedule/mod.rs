//! A schedule is a thread that has no turns. A firing and the message that starts its run are one
//! commit, so each time fires exactly once.
//!
//! | From | On | To |
//! |---|---|---|
//! | | `Added` | waiting |
//! | waiting | its time has come, however long ago; the user asks: `Fired` | running |
//! | running | the run's thread has nothing more to do: `Ended` | waiting |
//! | any | the user asks; the third failure in a row: `Paused` | paused |
//! | paused | `Resumed` | waiting |

mod apply;
mod decide;
mod facts;
mod state;

pub(super) use self::{
    apply::apply,
    decide::{obey, proceed, run_ended, serve},
};
pub use self::{decide::Order, facts::ScheduleFact, state::Schedule};
