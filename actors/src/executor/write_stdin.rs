use std::{future::pending, io::ErrorKind, time::Duration};

use selvedge_core::{
    Result,
    owner::{CallResult, Intent, OperationResult},
    tools::WriteStdin,
    types::Outcome,
};
use selvedge_sandbox::Found;

use super::{exec_command::so_far, program::spool_of};
use crate::services::operation::RunningOperation;

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    typing: &WriteStdin,
) -> Result<OperationResult> {
    let spool = spool_of(running, intent);
    let typed =
        if typing.chars.is_empty() { Ok(()) } else { spool.type_in(typing.chars.as_bytes()) };
    match typed.map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound) if typing.is_interrupt() => spool.stop(),
        Err(kind) if matches!(spool.inspect()?, Found::Running) => {
            let cause = match kind {
                ErrorKind::NotFound => "has no terminal; start it with tty",
                _ => "is not reading, so some of the input was dropped",
            };
            return Ok(CallResult::saying(Outcome::Failed, format!("The session {cause}.")).into());
        }
        Ok(()) | Err(_) => {}
    }
    running
        .stop
        .run_until_cancelled(tokio::time::sleep(Duration::from_millis(typing.yield_ms)))
        .await;
    if !matches!(spool.inspect()?, Found::Running) {
        // Whoever follows the session is about to report its end, which settles this call too.
        pending::<()>().await;
    }
    let read_to = if let selvedge_core::owner::Means::Typing { read_to, .. } = intent.means {
        read_to
    } else {
        0
    };
    so_far(&spool, read_to, typing.max_output_bytes)
}
