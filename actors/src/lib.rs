//! Threads, turns and executors, as supervised actors around the rules of `selvedge-core`.
//!
//! This crate is a part of `selvedge`, which holds the stable API. It knows no HTTP and no wire
//! format.

mod actor;
mod agent_host;
mod api;
mod checking;
mod checkout;
mod clock;
mod confinement;
mod environment;
mod executor;
pub mod fleet;
mod guardrails;
mod home;
mod ledger;
mod memo;
mod message;
mod model;
mod network;
mod observer;
mod operation;
mod picture;
mod project;
mod prompting;
mod services;
mod store;
mod sync;
mod toolbox;
mod tree;
pub mod workflow;
mod workspace;

pub use self::{
    agent_host::{AgentHost, AgentProgram},
    api::{
        CheckRun, Checks, Fork, Held, MergeId, NewSchedule, NewThread, NewWorkflow, Parts, Pruned,
        Report, Runtime, Sample, Schedule, ScheduleInfo, Terminal, Thread, TurnChanges, Undone,
        Verified, Workflow,
    },
    clock::Skew,
    environment::{Entrance, Variables, variables},
    guardrails::Guardrails,
    ledger::Charge,
    message::Message,
    model::{Model, Request},
    observer::{
        Delta, DeltaKind, Event, Happening, Notice, NoticeKind, Page, Paging, Query, Status,
        Subscription, ThreadInfo, TurnInfo, event_of,
    },
    project::{Skill, Words},
    services::ApprovalHandler,
    store::Placement,
    toolbox::{Invocation, Reply, ToolContext, Toolbox},
    workspace::{ChangedFile, patch},
};

fn random() -> u128 {
    uuid::Uuid::new_v4().as_u128()
}
