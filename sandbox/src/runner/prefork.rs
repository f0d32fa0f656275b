//! Executing this program and making a network namespace take half of a short command's time. So
//! one process stays, and keeps one forked runner that has done both and waits for a job.

use std::{
    io::{self, PipeWriter, Read, Write},
    os::fd::AsFd,
};

use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::getpid,
};

use super::{Preparation, processes, standby};
use crate::{Result, error::Step, sys};

/// Returns in each runner, once it has its input and output. The prefork process ends with its launcher.
pub(super) fn run(options: &[String]) -> Result<Preparation> {
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block().step("block SIGCHLD")?;
    let children =
        SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
            .step("watch children")?;
    loop {
        let (mut taken, taking) = io::pipe().step("make a pipe")?;
        if sys::fork().step("start a runner")?.is_none() {
            return await_job(taking, options);
        }
        drop(taking);
        let mut ready =
            [taken.as_fd(), children.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        while ready[0].any() != Some(true) {
            let _interrupted = poll(&mut ready, PollTimeout::NONE);
            let _cleared = children.read_signal();
            processes::reap_until(getpid());
        }
        taken.read_exact(&mut [0]).step("hear that the runner has a job")?;
    }
}

fn await_job(mut taking: PipeWriter, options: &[String]) -> Result<Preparation> {
    let mut ahead = Preparation::ahead(options)?;
    let descriptors = sys::receive_descriptors(io::stdin().as_fd()).step("wait for a job")?;
    standby::take_job(&descriptors)?;
    ahead.line = descriptors.into_iter().nth(2).map(Into::into);
    drop(taking.write_all(b"."));
    Ok(ahead)
}
