//! A goal: the thread goes on, a round at a time, until its checks pass. A round is a turn that
//! begins with the checks, and asks the model only if one fails.
//!
//! | From | On | To |
//! |---|---|---|
//! | any | the user sets it | `Active` |
//! | `Active` | a turn has completed, and nothing is awaited | `Active`, in a round, which `job` judges |
//! | `Active` | the verdict is done; with no check, the model says so | `Complete` |
//! | `Active` | a check fails: `Missed` | `Active`, and the model is told |
//! | `Active` | rounds change no file; the model says so; the verdict is unproven | `Blocked` |
//! | `Active` | a turn fails or is interrupted; a budget is spent | `Paused`; `BudgetLimited` |
//! | those three, and `Complete` with checks | a message | `Active` |

mod apply;
mod decide;
mod facts;
mod round;
mod state;

pub use facts::GoalFact;

pub(super) use self::{
    apply::apply,
    decide::{clear, exhausted, leave_unproven, moved, set, statement, stop_as, take_up, update},
    round::{miss, proceed},
    state::GoalState,
};
