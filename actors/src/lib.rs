//! Threads, turns and executors, as supervised actors around the rules of `selvedge-core`.
//!
//! This crate is a part of `selvedge`, which holds the stable API. It knows no HTTP and no wire
//! format.

mod accounting;
mod actor;
mod api;
mod clock;
mod confinement;
mod executor;
mod home;
mod host;
mod observer;
mod project;
mod prompt;
mod services;
mod store;
mod sync;
pub mod workflow;
mod workspace;

pub use self::{
    accounting::today::Charge,
    api::{
        CheckRun, Checks, Fork, Held, MergeId, NewSchedule, NewThread, NewWorkflow, Parts, Pruned,
        Report, Runtime, Sample, Schedule, ScheduleInfo, Terminal, Thread, TurnChanges, Undone,
        Verified, Workflow,
    },
    clock::Skew,
    confinement::{
        environment::{CheckoutLauncher, Variables},
        guardrails::Guardrails,
    },
    host::{
        agent::{AgentHost, AgentProgram},
        fleet,
        message::Message,
        model::{Model, Request},
        model_cache::ModelCache,
        toolbox::{Invocation, Reply, ToolContext, Toolbox},
    },
    observer::{
        Delta, DeltaKind, Event, Happening, Notice, NoticeKind, Page, Paging, Query, Status,
        Subscription, ThreadInfo, TurnInfo, event_of,
    },
    project::{ProjectInstructions, Skill},
    services::ApprovalHandler,
    store::Placement,
    sync::Registry,
    workspace::{ChangedFile, TaskScript, patch},
};

fn random() -> u128 {
    uuid::Uuid::new_v4().as_u128()
}
