//! A goal: the thread goes on, a round at a time, until its checks pass. A round is a turn that
//! begins with the checks, and asks the model only if one fails.
//!
//! | From | On | To |
//! |---|---|---|
//! | any | the user sets it | `Active` |
//! | `Active` | a turn has completed, and nothing is awaited: `CheckDue` | `Active`, in a round |
//! | `Active` | every check passes; with none, the model says that it is done | `Complete` |
//! | `Active` | a check fails: `Missed` | `Active`, and the model is told |
//! | `Active` | the third such round with no change; the model says so | `Blocked` |
//! | `Active` | a turn fails or is interrupted; a budget is spent | `Paused`; `BudgetLimited` |
//! | those three | a message | `Active` |

mod decide;
mod facts;
mod round;
mod state;

pub use facts::GoalFact;

pub(super) use self::{
    decide::{clear, exhausted, moved, set, statement, take_up, update},
    round::{conclude, proceed},
    state::{Pursuit, apply},
};
