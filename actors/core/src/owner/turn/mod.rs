//! One push on a thread: ask the model, make its calls, and again, until it has no more.
//!
//! | From | On | To |
//! |---|---|---|
//! | no turn | `Started` | `Answered` |
//! | `Answered` | a message enters the prompt | `Unanswered` |
//! | `Unanswered`, `Calling` with no call left, `Backoff` once it is due | `Entered` | `Running` |
//! | `Running` | the prompt's `Gathered` or `Rewritten` | `Unanswered` |
//! | `Running` | the prompt's `Responded` | `Calling`, or with no calls `Answered` |
//! | `Running` | `Faulted` | `Backoff` |
//! | `Running`, `Answered` | `Voided`, `Cut` | `Unanswered` |
//! | `Backoff`, `Answered` | `Resumed` | `Unanswered` |
//! | any | `Ending` | `Ending` |
//! | `Ending`, once its calls have ended and its diff is taken | `Ended` | no turn |

mod apply;
mod bounds;
mod budget;
mod compaction;
mod decide;
mod facts;
mod operation;
mod prompt_repair;
mod repetition;
mod retrying;
mod sampling;
mod schema;
mod skills;
mod spending;
mod state;
mod writes;

pub(super) use self::{
    apply::{apply, count_time},
    bounds::*,
    budget::{discount_standstills, enforce_deadline, exhausted, left_to_thread},
    compaction::describe,
    decide::*,
    retrying::retry,
    sampling::sample_again,
    spending::{attend, may_spend},
    state::{Spent, Step},
};
pub use self::{
    facts::{Phase, TurnFact},
    schema::fault_in_schema,
    state::Turn,
    writes::{CLOCK_TICK_MS, Patched, WriteLog},
};
