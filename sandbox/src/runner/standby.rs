//! A runner between two commands. `crate::kept_runners` is the launcher's side.

use std::{
    fs,
    io::Write,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

use nix::unistd::{dup2_stdin, dup2_stdout};

use crate::{Result, error::Step, sys};

/// Longer than a model thinks between most steps.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Returns whether there is another job, whose input and output are then this process's.
///
/// If the launcher sends one just as the wait ends, it finds the ticket untouched and launches again.
pub(super) fn await_next_job(mut line: &UnixStream) -> bool {
    if has_used_network() || line.set_read_timeout(Some(MAX_WAIT)).is_err() {
        return false;
    }
    line.write_all(b".").is_ok()
        && sys::receive_descriptors(line.as_fd()).is_ok_and(|stdio| take_job(&stdio).is_ok())
}

/// Makes the first two of `descriptors` this process's input and output.
pub(super) fn take_job(descriptors: &[OwnedFd]) -> Result<()> {
    let [input, output] =
        descriptors.first_chunk().ok_or("it has no input and output").step("take the job")?;
    dup2_stdin(input).and(dup2_stdout(output)).step("take the job")
}

/// A closed connection holds its port for a minute. A network that has carried nothing is as good as new.
fn has_used_network() -> bool {
    let devices = fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    let loopback = devices.lines().find_map(|line| line.trim_start().strip_prefix("lo:"));
    loopback.is_none_or(|counters| counters.split_whitespace().any(|counter| counter != "0"))
}
