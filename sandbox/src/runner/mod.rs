//! The processes behind a command, all of them this program, executed again.
//!
//! ```text
//! runner   holds the spool's lock, records output, keeps the deadline
//! ├ proxy    only with allowed hosts: stays in the machine's network, and is the proxy
//! └ init     PID 1 of the sandbox: builds its mounts or is its broker, and kills whatever is left
//!   └ leader   gives up its rights, and becomes the command
//! ```

mod broker;
mod claim;
mod helper_tasks;
mod init;
mod keeper;
mod leader;
mod mounts;
mod namespaces;
mod prefork;
mod processes;
mod proxy_process;
mod pump;
mod seccomp;
mod standby;

use std::{
    env,
    fs::File,
    io::{self, BufRead, PipeWriter, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use serde::{Deserialize, Serialize};

use self::{claim::Claim, proxy_process::ProxyProcess, pump::CommandPipes};
use crate::{
    Ending, Enforced, Result, Tier,
    error::Step,
    failpoint,
    layout::{Access, Layout, git},
    run_spec::RunSpec,
    sys,
    view::{self, ViewMember},
};

pub(crate) use self::helper_tasks::HelperTask;

pub(crate) const FLAG: &str = "--selvedge-runner";
/// The helper may be of an earlier release, which knows this role and the next by these words.
pub(crate) const PREFORK: &str = "nursery";
pub(crate) const WITH_PROXY: &str = "door";
pub(crate) const WITHOUT_NAMESPACES: &str = "bare";
pub(crate) const REACH_IN: &str = "reach-in";
pub(crate) const IN_VIEW: &str = "in-view";
pub(crate) const KEEP: &str = "keep";
const FETCH: &str = "fetch";
pub(crate) const SETUP_FAILED: i32 = 125;
const TIMED_OUT: i32 = 124;

static HOOKED: AtomicBool = AtomicBool::new(false);

/// If this process was started as a runner, does that job and exits. Call it before any thread starts.
pub fn hook() {
    if env::args_os().nth(1).is_some_and(|argument| argument == FLAG) {
        sys::exit(run().unwrap_or_else(|error| {
            eprintln!("{error}");
            1
        }));
    }
    HOOKED.store(true, Ordering::Relaxed);
}

/// The program and arguments that print the page at `url` as text.
pub fn fetcher(url: &str) -> Vec<String> {
    ["/proc/self/exe", FLAG, FETCH, url].map(String::from).into()
}

pub(crate) fn is_hooked() -> bool {
    HOOKED.load(Ordering::Relaxed)
}

/// What init and the leader tell the runner, a line each.
#[derive(Serialize, Deserialize)]
enum Report {
    Confined(Enforced),
    Failed(String),
    Ended { ending: Ending, killed_leftovers: bool },
}

impl Report {
    fn send(&self, mut pipe: &PipeWriter) {
        let line = serde_json::to_string(self).unwrap_or_default() + "\n";
        drop(pipe.write_all(line.as_bytes()));
    }
}

#[derive(Default)]
struct Outcome {
    /// `None` if init died, and so nobody saw the end.
    ending: Option<Ending>,
    enforced: Option<Enforced>,
    killed_leftovers: bool,
    set_aside: Vec<String>,
}

/// What the runner does before it has a job.
#[derive(Default)]
struct Preparation {
    /// Opened outside the sandbox's network namespace, so it lists the machine's sockets.
    sockets: Option<File>,
    /// What came of making the user namespace and a closed network, if that was tried.
    namespaces: Option<Result<()>>,
    proxy: Option<ProxyProcess>,
    /// What came of entering the command's view, if it has one.
    view: Option<Result<ViewMember>>,
    /// Where the launcher sends further jobs, if it will.
    line: Option<UnixStream>,
}

impl Preparation {
    fn new() -> Self {
        let sockets =
            (sys::landlock_abi() < 9).then(|| File::open("/proc/self/net/unix").ok()).flatten();
        Self { sockets, ..Self::default() }
    }

    /// `options` are the words that the prefork process was started with.
    fn ahead(options: &[String]) -> Result<Self> {
        let has = |word: &str| options.iter().any(|option| option == word);
        let proxy = has(WITH_PROXY).then(ProxyProcess::fork).transpose()?;
        let sockets = Self::new().sockets;
        let namespaces = (!has(WITHOUT_NAMESPACES)).then(|| namespaces::make(true));
        Ok(Self { sockets, proxy, namespaces, ..Self::default() })
    }
}

fn run() -> Result<i32> {
    let arguments: Vec<String> = env::args().skip(2).collect();
    let mut ahead = match &arguments[..] {
        [role, url] if role == FETCH => return Ok(selvedge_proxy::fetch(url)),
        [role, spool, port] if role == REACH_IN => {
            return proxy_process::reach_in(spool.as_ref(), port.parse().step("read the port")?)
                .map(|()| 0);
        }
        [role, view, task, more @ ..] if role == IN_VIEW => {
            return helper_tasks::run(view, task, more);
        }
        [role, program, more @ ..] if role == KEEP => return keeper::run(program, more),
        [role, more @ ..] if role == PREFORK => prefork::run(more)?,
        _ => Preparation::new(),
    };
    nix::unistd::setsid().step("leave the launcher's session")?;
    loop {
        let mut spec = read_job()?;
        let _launchers_end =
            spec.is_conversation.then(|| sys::receive_descriptors(io::stdout().as_fd()));
        // Before the claim, so that the helpers that these fork never hold the spool's lock.
        if spec.spool.is_some() && spec.command.proxy.is_some() && ahead.proxy.is_none() {
            ahead.proxy = Some(ProxyProcess::fork()?);
        }
        ahead.view = spec.command.view.as_ref().map(|view| view.enter_for_programs());
        let Some(spool) = spec.spool.clone() else {
            return Ok(run_tethered(&mut spec, &mut ahead));
        };
        let has_run = run_spooled(&mut spec, &mut ahead, &spool)?;
        let Some(line) = ahead.line.as_ref().filter(|_| has_run) else { return Ok(0) };
        if let Some(own_tmp) = spec.command.policy.and_then(|policy| policy.own_tmp) {
            view::prepare_own_tmp(&own_tmp);
        }
        if !standby::await_next_job(line) {
            return Ok(0);
        }
    }
}

fn read_job() -> Result<RunSpec> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line).step("read the job")?;
    serde_json::from_str(&line).step("read the job")
}

/// Returns whether the command started, and was seen to end.
fn run_spooled(spec: &mut RunSpec, ahead: &mut Preparation, spool: &Path) -> Result<bool> {
    failpoint("runner.before_claim");
    let Some(mut claim) = Claim::take(spool, spec.command.tty)? else { return Ok(false) };
    let outcome = supervise(spec, ahead, Some(&mut claim)).unwrap_or_else(failed);
    let has_run = outcome.enforced.is_some() && outcome.ending.is_some();
    failpoint("runner.before_exit_record");
    claim.finish(outcome)?;
    processes::reap_all();
    Ok(has_run)
}

fn failed(error: crate::Error) -> Outcome {
    Outcome { ending: Some(Ending::SetupFailed(error.0)), ..Outcome::default() }
}

fn run_tethered(spec: &mut RunSpec, ahead: &mut Preparation) -> i32 {
    let outcome = supervise(spec, ahead, None).unwrap_or_else(failed);
    processes::reap_all();
    if let (Some(enforced), []) = (outcome.enforced, &spec.command.argv[..]) {
        println!("{}", serde_json::json!(enforced));
    }
    match outcome.ending {
        Some(Ending::Exited(status)) => status,
        Some(Ending::Signalled(signal)) => 128 + signal,
        Some(Ending::TimedOut) => TIMED_OUT,
        Some(Ending::SetupFailed(reason)) => {
            eprintln!("{reason}");
            SETUP_FAILED
        }
        Some(Ending::Stopped | Ending::OverLimit(_)) | None => 128 + libc::SIGKILL,
    }
}

fn supervise(
    spec: &mut RunSpec,
    ahead: &mut Preparation,
    claim: Option<&mut Claim>,
) -> Result<Outcome> {
    // Taken out, so that their helper processes end when this returns.
    let proxy = ahead.proxy.take();
    let holder = ahead.view.take().transpose()?;
    let mut layout = spec.command.policy.as_ref().map(Layout::of).unwrap_or_default();
    if spec.tier == Tier::Namespaces {
        if let Some(table) = &ahead.sockets {
            layout.hide_open_sockets(table);
        }
        namespaces::enter(&spec.command, claim.as_deref(), ahead.namespaces.clone())?;
    }
    if spec.tier == Tier::Landlock {
        // It holds the user's terminals. The harmless devices are granted one by one.
        layout.layers.insert("/dev".into(), Access::Hidden);
    }
    if let Some(proxy) = &proxy {
        proxy.open(spec)?;
    }
    nix::sys::prctl::set_child_subreaper(true).step("adopt orphans")?;
    let (wires, stdio) = CommandPipes::new(spec)?;
    let (leash_end, mut leash) = io::pipe().step("make a pipe")?;
    let (reports, reports_end) = io::pipe().step("make a pipe")?;
    let init = match spec.tier {
        Tier::Namespaces => namespaces::fork_init()?,
        _ => sys::fork().step("start init")?,
    };
    if init.is_none() {
        drop((leash, reports, wires, proxy, holder, std::mem::take(ahead)));
        if let Some(claim) = claim {
            claim.disown();
        }
        init::run(spec, &layout, stdio, &leash_end, &reports_end);
    }
    drop((leash_end, reports_end, stdio));
    // Synced before exec: a ticket that is still there must prove that nothing ran.
    claim.as_deref().map_or(Ok(()), |claim| claim.sync(&layout))?;
    failpoint("runner.after_claim");
    // If init has already given up, its report says why.
    drop(leash.write_all(b"."));
    let tether = io::stdin();
    let mut outcome = wires.pump(spec, claim, tether.as_fd(), leash, reports);
    if let Some(proxy) = proxy {
        proxy.close();
    }
    if outcome.ending.is_none() {
        processes::kill_descendants(false);
    }
    outcome.set_aside = git::disarm(&layout);
    Ok(outcome)
}
