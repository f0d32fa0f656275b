use std::{
    fs::File,
    io::{self, PipeReader, PipeWriter, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{fs::FileExt, net::UnixStream, process::CommandExt},
    },
    process,
};

use nix::{
    sys::{
        memfd::{MFdFlags, memfd_create},
        resource::{Resource, getrlimit, setrlimit},
        signal::SigSet,
    },
    unistd::{chdir, dup2_stderr, dup2_stdin, dup2_stdout, setsid},
};

use super::{Report, broker, seccomp};
use crate::{
    Enforced, Result, Tier, error::Step, job::Job, layout::Layout, restrict::restrict, sys,
};

/// The leader's ends of what connects it.
pub(super) struct Wiring {
    /// Its pipe or terminal. With none, it keeps the runner's output.
    pub stdio: Option<OwnedFd>,
    /// Where it sends the listener for its system calls, if it has a broker.
    pub to_broker: Option<UnixStream>,
}

/// Confines itself while the claim is being synced, and then becomes the command.
pub(super) fn lead(
    job: &Job,
    layout: &Layout,
    wiring: &Wiring,
    mut leash: &PipeReader,
    reports: &PipeWriter,
) -> ! {
    let started = prepare(job, layout, wiring).and_then(|enforced| {
        leash.read_exact(&mut [0]).step("wait for the claim to be synced")?;
        Report::Confined(enforced).send(reports);
        let [program, arguments @ ..] = &job.command.argv[..] else { return Ok(()) };
        let error = process::Command::new(program)
            .args(arguments)
            .env_clear()
            .envs(&job.command.env)
            .exec();
        Err(error).step(format_args!("run {program}"))
    });
    if let Err(error) = started {
        Report::Failed(error.0).send(reports);
    }
    sys::exit(0)
}

fn prepare(job: &Job, layout: &Layout, wiring: &Wiring) -> Result<Enforced> {
    let command = &job.command;
    setsid().step("start a session")?;
    if job.is_conversation {
        dup2_stdin(io::stdout()).step("connect the input")?;
    }
    if let Some(stdio) = &wiring.stdio {
        dup2_stdout(stdio).and(dup2_stderr(stdio)).step("connect the output")?;
        if command.tty {
            dup2_stdin(stdio)
                .and(sys::take_terminal(stdio.as_fd()))
                .step("connect the terminal")?;
        }
    }
    if let Some(input) = &command.input {
        feed(input).step("give it its input")?;
    }
    sys::close_on_exec_beyond_stdio().step("close inherited descriptors")?;
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    chdir(&command.cwd).step(format_args!("enter {}", command.cwd.display()))?;
    let (Some(policy), Tier::Landlock | Tier::Namespaces) = (&command.policy, job.tier) else {
        return Ok(Enforced::UNCONFINED);
    };
    if job.tier == Tier::Namespaces {
        // Init counts only now and then; this stops a fork bomb between two counts.
        let (_, hard) = getrlimit(Resource::RLIMIT_NPROC).step("read the process limit")?;
        let most = command.limits.tasks.saturating_mul(2).min(hard);
        setrlimit(Resource::RLIMIT_NPROC, most, most).step("limit processes")?;
    }
    let enforced = restrict(layout, job.tier)?;
    seccomp::apply(policy, &enforced)?;
    // Last, since init stands still, and answers no call, until this process has become the command.
    if let Some(line) = &wiring.to_broker {
        let listener = broker::intercept(job, layout)?;
        sys::send_descriptors(line.as_fd(), &[listener.as_fd()])
            .step("hand the broker its listener")?;
    }
    Ok(enforced)
}

fn feed(input: &str) -> io::Result<()> {
    let file = File::from(memfd_create("input", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(input.as_bytes(), 0)?;
    Ok(dup2_stdin(file)?)
}
