//! Keeps a server that speaks on its standard input, and ends all its processes once that closes.
//!
//! Servers often ignore the end of their input, and nothing else tells them that a daemon was killed.

use std::{
    io,
    os::fd::AsFd,
    process, thread,
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{Pid, setsid},
};

use super::processes;
use crate::{Result, error::Step, sys};

/// For a server that does end by itself, and has things to save.
const GRACE: Duration = Duration::from_secs(1);

pub(super) fn run(program: &str, arguments: &[String]) -> Result<i32> {
    // The launcher may kill the process that it has started, so the keeper is another.
    if sys::fork().step("start the keeper")?.is_some() {
        processes::reap_all();
        return Ok(0);
    }
    setsid().step("leave the launcher's session")?;
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block().step("block SIGCHLD")?;
    let children =
        SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
            .step("watch children")?;
    let started = process::Command::new(program).args(arguments).spawn();
    let server = Pid::from_raw(
        started.map_err(|error| crate::Error(format!("{program} cannot be run: {error}")))?.id()
            as i32,
    );

    let input = io::stdin();
    let mut closed_at = None::<Instant>;
    while processes::reap_until(server).is_none() && closed_at.is_none_or(|at| at.elapsed() < GRACE)
    {
        let mut ready = [
            PollFd::new(input.as_fd(), PollFlags::empty()),
            PollFd::new(children.as_fd(), PollFlags::POLLIN),
        ];
        let _interrupted = poll(&mut ready, None::<u16>);
        let _cleared = children.read_signal();
        if ready[0].any() == Some(true) {
            closed_at.get_or_insert_with(Instant::now);
            thread::sleep(Duration::from_millis(5));
        }
    }
    processes::kill_descendants(false);
    Ok(0)
}
