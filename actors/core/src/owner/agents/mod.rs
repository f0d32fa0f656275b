//! A thread's place in a tree of agents: its children, what it owes its parent, and its worktree.
//!
//! | Of | From | On | To |
//! |---|---|---|---|
//! | a child | | `Posted` a spawn | idle |
//! | | idle, busy | `Posted` a task | busy |
//! | | busy | `Received` its result | idle, and the result is in the inbox until `Delivered` |
//! | | any | `Posted` a close | gone |
//! | its duty | none | `Tasked` | owed |
//! | | owed | nothing is left to do: `Posted` a result | none |
//! | | any | `Closed` | none, for good |
//! | its worktree | none, `Removed`, `Kept` | a turn starts: a call checks it out | `CheckedOut` |
//! | | `CheckedOut` | nothing is left to do: a call collects it | `Collected`, or else `Kept` |
//! | | `Collected` | a call removes it | `Removed` |

mod apply;
mod child;
mod facts;
mod inbox;
mod parent;
mod state;
mod worktree;

pub(super) use self::{
    apply::apply,
    child::{halt, proceed, receive, tell_ancestors},
    inbox::deliver_as_turn,
    parent::{close, conclude, list, origin_of_child, send, spawn, wait},
    state::{Agents, Child},
    worktree::move_in,
};
pub use self::{
    facts::{AgentFact, AgentMessage, Answering, Report},
    inbox::MAX_REPORT_BYTES,
};
