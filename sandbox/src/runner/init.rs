use std::{
    fs::File,
    io::{PipeReader, PipeWriter},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::{Duration, Instant},
};

use nix::{
    poll::{PollFd, PollFlags, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{Pid, dup2_stdin, dup2_stdout, ttyname},
};

use super::{
    Report, broker,
    leader::{self, LeaderPipes},
    mounts, processes,
};
use crate::{Ending, Limits, Result, Tier, error::Step, layout::Layout, run_spec::RunSpec, sys};

const CENSUS_MS: u16 = 250;

/// Runs the command once a byte comes down `leash`, and ends it when `leash` closes.
pub(super) fn run(
    spec: &RunSpec,
    layout: &Layout,
    stdio: Option<OwnedFd>,
    leash: &PipeReader,
    reports: &PipeWriter,
) -> ! {
    let ending = start_and_watch(spec, layout, stdio, leash, reports)
        .unwrap_or_else(|error| Ending::SetupFailed(error.0));
    let left = processes::kill_descendants(spec.tier == Tier::Namespaces);
    let killed_leftovers = left && matches!(ending, Ending::Exited(_) | Ending::Signalled(_));
    Report::Ended { ending, killed_leftovers }.send(reports);
    sys::exit(0)
}

fn start_and_watch(
    spec: &RunSpec,
    layout: &Layout,
    stdio: Option<OwnedFd>,
    leash: &PipeReader,
    reports: &PipeWriter,
) -> Result<Ending> {
    let null = File::options().read(true).write(true).open("/dev/null").step("open /dev/null")?;
    dup2_stdin(&null).step("close the input")?;
    if stdio.is_some() {
        dup2_stdout(&null).step("close init's copy of the exit signal")?;
    }
    if spec.tier == Tier::Namespaces {
        mounts::build(layout, stdio.as_ref().and_then(|stdio| ttyname(stdio).ok()))?;
    }
    prctl::set_child_subreaper(true).step("adopt orphans")?;
    sys::default_signals().step("reset signals")?;
    let child_signal = SigSet::from(Signal::SIGCHLD);
    child_signal.thread_block().step("block SIGCHLD")?;
    let children =
        SignalFd::with_flags(&child_signal, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
            .step("watch children")?;
    let broker_line =
        (spec.tier == Tier::Landlock).then(UnixStream::pair).transpose().step("make a socket")?;
    let (from_leader, to_broker) = broker_line.unzip();
    let pipes = LeaderPipes { stdio, to_broker };
    let lead = || leader::lead(spec, layout, &pipes, leash, reports);
    let leader = sys::vfork(lead).step("start the command")?;
    drop(pipes);
    // A leader that has failed sends no listener, and has reported why.
    if let Some(Ok(mut listener)) = from_leader.map(|line| sys::receive_descriptors(line.as_fd())) {
        broker::start(listener.remove(0), spec, layout)?;
    }
    Ok(watch(leader, &children, leash, spec.command.limits))
}

fn watch(leader: Pid, children: &SignalFd, leash: &PipeReader, limits: Limits) -> Ending {
    let mut counted = Instant::now();
    loop {
        let mut ready =
            [leash.as_fd(), children.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _interrupted = poll(&mut ready, CENSUS_MS);
        let _cleared = children.read_signal();
        if let Some(ending) = processes::reap_until(leader) {
            return ending;
        }
        if ready[0].any() == Some(true) {
            return Ending::Stopped;
        }
        if counted.elapsed() >= Duration::from_millis(CENSUS_MS.into()) {
            counted = Instant::now();
            if let Some(excess) = processes::excess(limits) {
                return Ending::OverLimit(excess);
            }
        }
    }
}
