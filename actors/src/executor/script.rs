//! The user's own scripts: a goal's check, the set-up of a worktree, and a command typed at a client.

use std::time::Duration;

use selvedge_core::{
    Result,
    owner::Intent,
    tools::{DEFAULT_OUTPUT_BYTES, RunCheck, SetUp, UserCommand},
};
use selvedge_sandbox::Command;

use super::{
    exec_command::conclude,
    program::{self, shell},
};
use crate::operation::{OperationOutput, RunningOperation};

/// A test that hangs must not take the whole night.
const DEADLINE: Duration = Duration::from_secs(2 * 3600);
const MAX_SETUP_OUTPUT_BYTES: usize = 2000;

fn describe(running: &RunningOperation, intent: &Intent, script: &str) -> Command {
    let mut command =
        program::command(running, intent, [shell(), "-c", "--", script].map(String::from).into());
    command.limits.deadline = command.limits.deadline.min(DEADLINE);
    command
}

pub(super) async fn check(
    running: &RunningOperation,
    intent: &Intent,
    check: &RunCheck,
) -> Result<OperationOutput> {
    let ended = program::run(running, intent, || describe(running, intent, &check.command)).await?;
    Ok(conclude(running, ended, DEFAULT_OUTPUT_BYTES))
}

pub(super) async fn set_up(
    running: &RunningOperation,
    intent: &Intent,
    setup: &SetUp,
) -> Result<OperationOutput> {
    let with_source = || {
        let mut command = describe(running, intent, &setup.command);
        command.env.insert("SELVEDGE_SOURCE".into(), setup.source.to_string_lossy().into());
        command
    };
    Ok(conclude(running, program::run(running, intent, with_source).await?, MAX_SETUP_OUTPUT_BYTES))
}

pub(super) async fn typed(
    running: &RunningOperation,
    intent: &Intent,
    typed: &UserCommand,
) -> Result<OperationOutput> {
    let with_deadline = || {
        let mut command = describe(running, intent, &typed.command);
        let timeout = typed.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        command.limits.deadline = command.limits.deadline.min(timeout);
        command
    };
    Ok(conclude(running, program::run(running, intent, with_deadline).await?, DEFAULT_OUTPUT_BYTES))
}
