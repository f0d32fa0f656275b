//! The real binary, store and sandbox, from outside. Only the model is scripted.

#![cfg(feature = "cli")]

mod board;
mod calls;
mod checkouts;
mod cli;
mod costs;
mod crashes;
mod delegation;
mod diffs;
mod disks;
mod endings;
mod examples;
mod fetchers;
mod fixture;
#[cfg(feature = "fleet")]
mod fleet;
mod git;
mod goals;
mod guards;
mod hooks;
mod hosts;
mod landing;
mod leaks;
mod lifecycle;
mod mcp;
mod mcp_http;
mod merging;
mod models;
mod network;
mod no_namespaces;
mod outages;
mod pressure;
mod projects;
mod prompts;
mod protocol;
mod requests;
mod reviews;
mod rig;
mod runners;
mod sandbox;
mod schedules;
mod scripts;
mod setups;
mod store;
mod threads;
mod tokens;
mod tools;
mod upgrade;
mod upkeep;
mod verdicts;
