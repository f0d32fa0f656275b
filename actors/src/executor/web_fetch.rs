use std::time::Duration;

use selvedge_core::{
    Result,
    owner::Intent,
    tools::{DEFAULT_OUTPUT_BYTES, WebFetch},
};
use selvedge_sandbox::fetcher;

use super::{exec_command::conclude, program};
use crate::services::operation::{OperationOutput, RunningOperation};

/// It includes the wait for a person who is asked about the host.
const DEADLINE: Duration = Duration::from_secs(600);

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    fetch: &WebFetch,
) -> Result<OperationOutput> {
    let describe = || {
        let mut command = program::command(running, intent, fetcher(&fetch.url));
        command.limits.deadline = command.limits.deadline.min(DEADLINE);
        command
    };
    Ok(conclude(running, program::run(running, intent, describe).await?, DEFAULT_OUTPUT_BYTES))
}
