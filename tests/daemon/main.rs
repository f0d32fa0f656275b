//! The real binary, store and sandbox, from outside. Only the model is scripted.

#![cfg(feature = "cli")]

mod cli;
mod crashes;
mod delegation;
mod diffs;
mod examples;
mod fixture;
mod lifecycle;
mod mcp;
mod models;
mod prompts;
mod protocol;
mod rig;
mod sandbox;
mod store;
mod threads;
mod tools;
