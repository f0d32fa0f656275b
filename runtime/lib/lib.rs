//! An agent runtime whose threads survive any crash and never run a command twice.
//!
#![doc = include_str!("../../docs/embedding.md")]

mod agents;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod app_server;
mod builder;
#[cfg(feature = "client")]
#[doc(hidden)]
pub mod client;
#[cfg(feature = "config")]
#[doc(hidden)]
pub mod config;
#[cfg(feature = "fleet")]
#[doc(hidden)]
pub mod fleet;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod gate;
#[cfg(any(feature = "client", feature = "config"))]
#[doc(hidden)]
pub mod home;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod listen;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(any(feature = "client", feature = "server", fuzzing))]
#[doc(hidden)]
pub mod protocol;
mod providers;
mod scripted;
mod secrets;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "config")]
mod setup;
#[doc(hidden)]
pub mod sync;
pub mod testing;
mod tool;
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod web;

pub use builder::Builder;
#[cfg(feature = "client")]
pub use client::{Daemon, ListedThread};
#[cfg(feature = "mcp")]
pub use mcp::{McpServer, McpServers, ServerStatus};
#[cfg(fuzzing)]
pub use providers::decode_events;
pub use providers::{Provider, Providers, WireApi};
pub use scripted::ScriptedModel;
pub use selvedge_actors::{
    AgentHost, ChangedFile, Charge, CheckRun, Checks, Delta, DeltaKind, Event, Fork, Guardrails,
    Happening, Held, Invocation, MergeId, Message, Model, NewSchedule, NewThread, NewWorkflow,
    Notice, NoticeKind, Page, Paging, Placement, Pruned, Query, Reply, Report, Request, Runtime,
    Sample, Schedule, ScheduleInfo, Status, Subscription, Terminal, Thread, ThreadInfo,
    ToolContext, Toolbox, TurnChanges, TurnInfo, Undone, Verified, Workflow,
    workflow::WorkflowContext,
};
pub use selvedge_core::{
    Error, Result,
    governor::{Decision, Proposal, Rule, Ruling},
    types::{
        Activity, ActivityState, Answer, ApprovalPolicy, Ask, AskId, Body, Budget, CallOrigin,
        Caller, Cause, ChangeKind, Choice, Chunk, Content, Credential, Decider, Diff, Effect,
        Ending, Entry, Environment, Fault, FaultKind, FileDiff, Goal, GoalStatus, Hosts, Image,
        Item, ItemId, JobOutcome, JobStatus, Lineage, MergeEnd, MergeOptions, MergeTarget,
        ModelInfo, ModelName, Outcome, OutputId, Part, Plan, Progress, Question, Receipt, Recovery,
        Response, Retry, Role, Run, Runs, Said, SandboxMode, Settings, Standing, Step, Subject,
        Submission, Surcharge, ThreadId, TokenUsage, ToolCall, ToolSource, ToolSpec, Traffic,
        TurnEnd, TurnId, Usage, Usd, Verdict, When,
    },
};
pub use selvedge_sandbox::{Captured, Enforced, Error as SandboxError, Probe, Tier};
#[cfg(feature = "server")]
pub use server::Server;
#[cfg(feature = "config")]
pub use setup::Setup;
pub use tool::{Json, Tool};
#[doc(hidden)]
pub use {
    selvedge_actors::{Skill, Variables, Words},
    selvedge_core::types::{Hook, HookEvent, Project},
};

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
