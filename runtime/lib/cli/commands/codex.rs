//! `selvedge codex`: Codex's terminal UI, as a client of the daemon.

use std::{os::unix::process::CommandExt, process::Command};

use crate::{
    client::Client,
    protocol::{method, params::Overrides},
};
use anyhow::{Context, Result};

use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    /// For codex itself, such as `resume`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// What `-C` or `--cd` names.
fn folder_in(arguments: &[String]) -> Option<&str> {
    arguments.iter().enumerate().find_map(|(at, argument)| {
        match argument.strip_prefix("--cd").or(argument.strip_prefix("-C"))? {
            "" => arguments.get(at + 1).map(String::as_str),
            attached => Some(attached.strip_prefix('=').unwrap_or(attached)),
        }
    })
}

pub async fn run(home: &Home, client: &mut Client, Args { arguments }: Args) -> Result<()> {
    let cwd = folder_in(&arguments).map(std::path::absolute).transpose()?;
    let config =
        client.call(method::ConfigRead, &Overrides { cwd, ..Overrides::default() }).await?.config;
    let mut command = Command::new("codex");
    command.args(&arguments).arg("--remote").arg(format!("unix://{}", home.socket().display()));
    // Left to itself the UI sends no folder, and a read-only sandbox.
    // It refuses either for a thread that exists.
    let is_new = !arguments.iter().any(|argument| argument == "resume" || argument == "fork");
    if is_new && folder_in(&arguments).is_none() {
        command.arg("--cd").arg(std::env::current_dir()?);
    }
    if is_new
        && !arguments
            .iter()
            .any(|argument| argument.starts_with("-s") || argument.starts_with("--sandbox"))
    {
        command.arg("--sandbox").arg(config.sandbox_mode.to_string());
    }
    let remedy = format!(
        "codex cannot be started; install it with `npm install -g @openai/codex@{}`",
        crate::protocol::CODEX_VERSION
    );
    Err(command.exec()).context(remedy)
}
