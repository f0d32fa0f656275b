//! The one path to the world. A thread may have several calls open, inside a turn or outside any.
//!
//! | From | On | To |
//! |---|---|---|
//! | | `Opened` | `Inspecting` |
//! | `Inspecting` | `Inspected` | `Judging` |
//! | `Judging`, or `Permitted` for a question | `Asked` | `Asking` |
//! | `Judging`, `Asking` | `Permitted` | `Permitted` |
//! | `Permitted` | `Intended` | `Intended`: only now may it touch the world |
//! | `Intended` | `Detached` | `Session`: the model has its result, and the command goes on |
//! | `Intended`, `Session` | `HostAsked`, then `HostAnswered` | the same; its operation is handed out again, with the answer |
//! | any | its item ends, with its receipt | `Settled`, or gone if no model waits for it |
//! | `Settled` | `Returned` | gone |
//! | `Session` | `SessionEnded` | gone |

mod apply;
mod approval;
mod asking;
mod decide;
mod facts;
mod hosts;
mod operation;
mod receipt;
mod session;
mod state;

pub(super) use self::{
    apply::{apply, apply_receipt, renew},
    approval::{answer, ask},
    decide::{open, open_next, proceed, take_result},
    receipt::settle,
    session::stop_sessions,
};
pub use self::{
    facts::{CallFact, HostGrant},
    state::{Call, Calls},
};
