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
    Enforced, Result, Tier, error::Step, layout::Layout, restrict::restrict, run_spec::RunSpec, sys,
};

/// The leader's ends of what connects it.
pub(super) struct LeaderPipes {
    /// Its pipe or terminal. With none, it keeps the runner's output.
    pub stdio: Option<OwnedFd>,
    /// Where it sends the listener for its system calls, if it has a broker.
    pub to_broker: Option<UnixStream>,
}

/// Confines itself while the claim is being synced, and then becomes the command.
pub(super) fn lead(
    spec: &RunSpec,
    layout: &Layout,
    pipes: &LeaderPipes,
    mut leash: &PipeReader,
    reports: &PipeWriter,
) -> ! {
    let started = prepare(spec, layout, pipes).and_then(|enforced| {
        leash.read_exact(&mut [0]).step("wait for the claim to be synced")?;
        Report::Confined(enforced).send(reports);
        let [program, arguments @ ..] = &spec.command.argv[..] else { return Ok(()) };
        let error = process::Command::new(program)
            .args(arguments)
            .env_clear()
            .envs(&spec.command.env)
            .exec();
        Err(error).step(format_args!("run {program}"))
    });
    if let Err(error) = started {
        Report::Failed(error.0).send(reports);
    }
    sys::exit(0)
}

fn prepare(spec: &RunSpec, layout: &Layout, pipes: &LeaderPipes) -> Result<Enforced> {
    let command = &spec.command;
    setsid().step("start a session")?;
    if spec.is_conversation {
        dup2_stdin(io::stdout()).step("connect the input")?;
    }
    if let Some(stdio) = &pipes.stdio {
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
    let (Some(policy), Tier::Landlock | Tier::Namespaces) = (&command.policy, spec.tier) else {
        return Ok(Enforced::UNCONFINED);
    };
    if spec.tier == Tier::Namespaces {
        // Init counts only now and then; this stops a fork bomb between two counts.
        let (_, hard) = getrlimit(Resource::RLIMIT_NPROC).step("read the process limit")?;
        let most = command.limits.tasks.saturating_mul(2).min(hard);
        setrlimit(Resource::RLIMIT_NPROC, most, most).step("limit processes")?;
    }
    let enforced = restrict(layout, spec.tier)?;
    seccomp::apply(policy, &enforced)?;
    // Last, since init stands still, and answers no call, until this process has become the command.
    if let Some(line) = &pipes.to_broker {
        let listener = broker::intercept(spec, layout)?;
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
