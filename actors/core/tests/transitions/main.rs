//! Each of the owner's state machines, row by row of the table on top of its `mod.rs`.

mod agents;
mod call;
mod goal;
mod harness;
mod hooks;
mod job;
mod prompt;
mod remote;
mod schedule;
mod thread;
mod turn;
mod workflow;
