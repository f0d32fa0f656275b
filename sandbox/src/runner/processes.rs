//! Counting, reaping and killing the descendants of a subreaper.

use std::{
    collections::HashMap,
    fs, thread,
    time::{Duration, Instant},
};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, wait, waitpid},
    },
    unistd::{Pid, SysconfVar, getpid, sysconf},
};

use crate::{Ending, Limits};

/// Long enough for git and its like to remove their lock files.
const GRACE: Duration = Duration::from_millis(300);
/// A process that has become another user, through sudo, cannot be killed.
const GIVE_UP: Duration = Duration::from_secs(5);

struct Process {
    pid: Pid,
    threads: u64,
}

fn descendants() -> Vec<Process> {
    let mut children: HashMap<Pid, Vec<Process>> = HashMap::new();
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for (parent, process) in pids.filter_map(describe) {
        children.entry(parent).or_default().push(process);
    }
    let mut found = children.remove(&getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    found
}

fn describe(pid: i32) -> Option<(Pid, Process)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let process = Process { pid: Pid::from_raw(pid), threads: fields.get(17)?.parse().ok()? };
    Some((Pid::from_raw(fields.get(1)?.parse().ok()?), process))
}

fn private_pages(process: &Process) -> Option<u64> {
    let statm = fs::read_to_string(format!("/proc/{}/statm", process.pid)).ok()?;
    let mut pages = statm.split(' ').skip(1).map(str::parse::<u64>);
    pages.next()?.ok()?.checked_sub(pages.next()?.ok()?)
}

/// Its share of the memory that is no file's.
fn share_in_bytes(process: &Process) -> Option<u64> {
    let sums = fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).ok()?;
    let kilobytes = sums.lines().find_map(|line| line.strip_prefix("Pss_Anon:"))?;
    Some(kilobytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// The limit that the descendants are over, if any.
pub(super) fn excess(limits: Limits) -> Option<String> {
    let processes = descendants();
    if processes.iter().map(|process| process.threads).sum::<u64>() > limits.tasks {
        return Some(format!("{} processes and threads", limits.tasks));
    }
    let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64;
    let bytes = processes.iter().filter_map(private_pages).sum::<u64>() * page_bytes;
    // That counts a forked page once for each process. The true sum is slow to find.
    let is_over = bytes > limits.memory_bytes
        && processes
            .iter()
            .filter_map(|process| {
                share_in_bytes(process).or(Some(private_pages(process)? * page_bytes))
            })
            .sum::<u64>()
            > limits.memory_bytes;
    is_over.then(|| format!("{} MiB of memory", limits.memory_bytes >> 20))
}

/// Reaps the children that have ended, and tells if `leader` is among them.
pub(super) fn reap_until(leader: Pid) -> Option<Ending> {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, status)) if pid == leader => {
                return Some(Ending::Exited(status));
            }
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == leader => {
                return Some(Ending::Signalled(signal as i32));
            }
            Ok(WaitStatus::StillAlive) => return None,
            // nix has no name for real-time signals, and reports a death by one as an error.
            Err(_) => {
                return kill(leader, None).is_err().then(|| Ending::Signalled(libc::SIGRTMIN()));
            }
            Ok(_) => {}
        }
    }
}

fn has_children() -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Err(nix::Error::ECHILD) => return false,
            _ => {}
        }
    }
}

pub(super) fn reap_all() {
    while wait().is_ok() {}
}

/// Returns whether there were any. `alone` says that the PID namespace holds nothing else.
pub(super) fn kill_descendants(alone: bool) -> bool {
    let signal_all = |signal| {
        let targets = if alone {
            vec![Pid::from_raw(-1)]
        } else {
            descendants().iter().map(|process| process.pid).collect()
        };
        for target in targets {
            let _already_gone = kill(target, signal);
        }
    };
    if !has_children() {
        return false;
    }
    let began = Instant::now();
    signal_all(Signal::SIGTERM);
    while has_children() && began.elapsed() < GIVE_UP {
        if began.elapsed() > GRACE {
            signal_all(Signal::SIGKILL);
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}
