//! The daemon and its front ends. All of them are hosts of the public API, or clients of the daemon.

mod acp;
mod cli;
mod connect;
mod daemon;
mod slash;
mod terminal;
mod web;

use selvedge::{app_server, config, home, sync};

fn main() -> std::process::ExitCode {
    selvedge::sandbox_hook();
    cli::main()
}
