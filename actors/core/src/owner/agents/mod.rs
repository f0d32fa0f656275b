//! A thread's place in a tree of agents: its children, and what it owes its parent.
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

mod apply;
mod child;
mod facts;
mod inbox;
mod parent;
mod state;

pub(super) use self::{
    apply::apply,
    child::{halt, proceed, receive, tell_ancestors},
    inbox::deliver_as_turn,
    parent::{close, conclude, list, origin_of_child, send, spawn, tell_of_merge, wait},
    state::{Agents, Child},
};
pub use self::{
    facts::{AgentFact, AgentMessage, Report, ReportingAgent},
    inbox::MAX_REPORT_BYTES,
};
