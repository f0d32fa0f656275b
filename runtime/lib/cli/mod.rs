//! The `selvedge` program: the daemon's life, and the commands, which are clients of the daemon.

mod commands;
mod connect;
mod daemon;
mod ui;

use std::{io, process::ExitCode, time::Duration};

use anyhow::Result;
use console::style;
use serde_json::{Map, Value};

use self::{
    commands::Command,
    ui::{terminal::note, text},
};
use crate::home::Home;

/// Runs the `selvedge` program on this process's arguments, and returns its exit status.
///
/// Call it on the main thread before any other starts, since it changes the environment.
pub fn run_command_line() -> ExitCode {
    let Some((command, config)) = commands::parse() else { return ExitCode::from(2) };
    run(command, config).unwrap_or_else(|error| {
        let io_error = error.downcast_ref::<io::Error>();
        // A reader that has gone, as `head` does, is not worth a message.
        if io_error.is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            let label = style("error:").red().bold().for_stderr();
            note(format_args!("{label} {}", text::safe(&format!("{error:#}"))));
        }
        ExitCode::FAILURE
    })
}

fn run(command: Command, config: Map<String, Value>) -> Result<ExitCode> {
    let mut builder = if command.runs_threads() {
        selvedge_sandbox::pad_heap();
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let home = Home::find()?;
    home.load_environment()?;
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(command.run(home, config));
    // A read of stdin cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_timeout(Duration::ZERO);
    outcome
}
