//! An agent runtime whose threads survive any crash and never run a command twice.
//!
#![doc = include_str!("../../docs/embedding.md")]
#![cfg_attr(
    not(all(feature = "cli", feature = "fleet")),
    allow(
        dead_code,
        unused_imports,
        reason = "the parts are shared, and each set of features uses some"
    )
)]

mod agents;
#[cfg(feature = "server")]
mod app_server;
#[cfg(feature = "server")]
mod auth;
mod builder;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "config")]
mod config;
#[cfg(feature = "fleet")]
mod fleet;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(any(feature = "client", feature = "config"))]
mod home;
#[cfg(feature = "server")]
mod listen;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(any(feature = "client", feature = "server", fuzzing))]
mod protocol;
mod providers;
mod scripted;
mod secrets;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "config")]
mod setup;
pub mod testing;
mod tool;
#[cfg(feature = "server")]
mod web;

pub use builder::Builder;
#[cfg(feature = "cli")]
pub use cli::run_command_line;
#[cfg(feature = "client")]
pub use client::{Daemon, ListedThread};
#[cfg(feature = "mcp")]
pub use mcp::{McpServer, McpServers, OAuth};
pub use providers::{Provider, Providers, WireApi};
pub use scripted::ScriptedModel;
pub use selvedge_actors::{
    Event, Fork, Happening, Message, Model, NewThread, NewWorkflow, Paging, Report, Request,
    Runtime, Thread, Workflow, workflow::WorkflowContext,
};
pub use selvedge_core::{
    Error, Result,
    governor::Decision,
    types::{
        Answer, ApprovalPolicy, Ask, Body, Budget, Caller, Content, Entry, Goal, ItemId, ModelName,
        Recovery, Response, Retry, Run, Said, SandboxMode, Settings, Subject, ThreadId, TurnEnd,
        TurnId, Usage, Usd, Verdict,
    },
};
#[cfg(feature = "server")]
pub use server::Server;
#[cfg(feature = "config")]
pub use setup::Setup;
pub use tool::{Json, Tool};

/// What has happened in a thread: its turns, items, receipts and events.
pub mod history {
    pub use selvedge_actors::{
        Delta, DeltaKind, Notice, NoticeKind, Placement, Status, Subscription, Terminal,
        ThreadInfo, TurnInfo,
    };
    pub use selvedge_core::types::{
        Activity, ActivityState, AskId, CallOrigin, ChangeKind, Choice, Diff, Effect, FileDiff,
        Image, Item, Lineage, Outcome, OutputId, Plan, Progress, Question, Receipt, Step,
        Submission, TokenUsage, Traffic,
    };
}

/// How a job has ended, what it has changed, and how it is merged or scheduled.
pub mod job {
    pub use selvedge_actors::{
        ChangedFile, CheckRun, Checks, MergeId, NewSchedule, Sample, Schedule, ScheduleInfo,
        TurnChanges, Undone,
    };
    pub use selvedge_core::types::{
        Attention, GoalStatus, JobOutcome, JobStatus, MergeEnd, MergeOptions, MergeTarget,
        NextStep, Runs, SpentLimit, Standing, When,
    };
}

/// What a [`Model`](crate::Model) is asked, and how it answers.
pub mod model {
    pub use selvedge_actors::{AgentHost, ModelCache};
    pub use selvedge_core::types::{
        Cause, Chunk, Ending, Fault, FaultKind, ModelInfo, Part, Surcharge, ToolCall,
    };
}

/// What a thread may do, who decides, and what the machine enforces.
pub mod policy {
    pub use selvedge_actors::{Guardrails, ProjectInstructions, Skill};
    pub use selvedge_core::{
        governor::{Proposal, Rule, Ruling},
        types::{Credential, Decider, Environment, Hook, HookEvent, Hosts, Project, Role},
    };
    pub use selvedge_sandbox::{Captured, Enforced, Error as SandboxError, Probe, Tier};
}

/// Lists, pages and the upkeep of the runtime's store.
pub mod store {
    pub use selvedge_actors::{Charge, Held, Page, Pruned, Query, Verified};
}

/// What a toolbox offers, and how its calls are made.
pub mod tools {
    pub use selvedge_actors::{Invocation, Reply, ToolContext, Toolbox, Variables};
    pub use selvedge_core::types::{ToolSource, ToolSpec};
}

/// Call this first in `main`, before any thread or async runtime starts.
///
/// Commands run through a second copy of the host's own program. In that copy this function does
/// the job and never returns; otherwise it returns at once.
pub fn sandbox_hook() {
    selvedge_sandbox::hook();
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
