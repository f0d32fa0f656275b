//! A thread whose work is done on another machine. It has a worktree here, and each of its turns is
//! one call, which hands a task to the fleet. What the worker does enters its log as data.
//!
//! | From | On | To |
//! |---|---|---|
//! | no task | the turn would ask the model: `Reserved` its share, and the call opens | a task |
//! | a task | input, an answer, new settings, an interrupt: `Ordered` | the same; its operation is handed out again |
//! | a task | news: `Imported`, with its items, asks and cost | the same |
//! | a task | the call's receipt | no task, and the turn ends |

mod apply;
mod decide;
mod facts;
mod import;
mod state;

pub(super) use self::{
    apply::apply,
    decide::{answer, obstacle, proceed},
    import::{conclude, import, note_attempts},
    state::Tasks,
};
pub use self::{facts::RemoteFact, state::Delegated};
