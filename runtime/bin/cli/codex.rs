//! `codex`: Codex's terminal UI, as a client of the daemon.

use std::{os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};
use selvedge::{
    client::Client,
    protocol::{method, params::Overrides},
};

use crate::home::Home;

pub async fn run(home: &Home, client: &mut Client, arguments: Vec<String>) -> Result<()> {
    let config = client.call(method::ConfigRead, &Overrides::default()).await?.config;
    let has = |short: &str, long: &str| {
        arguments.iter().any(|it| it.starts_with(short) || it.starts_with(long))
    };
    let mut command = Command::new("codex");
    command.args(&arguments).arg("--remote").arg(format!("unix://{}", home.socket().display()));
    // Left to itself the UI sends no folder, and a read-only sandbox.
    // It refuses either for a thread that exists.
    let is_new = !arguments.iter().any(|it| it == "resume" || it == "fork");
    if is_new && !has("-C", "--cd") {
        command.arg("--cd").arg(std::env::current_dir()?);
    }
    if is_new && !has("-s", "--sandbox") {
        command.arg("--sandbox").arg(config.sandbox_mode.to_string());
    }
    let remedy = format!(
        "codex cannot be started; install it with `npm install -g @openai/codex@{}`",
        selvedge::protocol::CODEX_VERSION
    );
    Err(command.exec()).context(remedy)
}
