use std::{
    fs::{self, File},
    path::Path,
};

use nix::{
    sched::{CloneFlags, setns, unshare},
    unistd::Pid,
};

use super::claim::Claim;
use crate::{
    Command, Found, Result, Spool, error::Step, spool::CLAIM, sys, view::new_user_namespace,
};

/// Makes a user namespace and, if the network is to be `closed`, one with only loopback.
pub(super) fn make(closed: bool) -> Result<()> {
    new_user_namespace()?;
    if closed {
        unshare(CloneFlags::CLONE_NEWNET).step("make a network namespace")?;
        sys::raise_loopback().step("bring loopback up")?;
    }
    Ok(())
}

/// Puts the runner into the sandbox's user and network namespaces.
pub(super) fn enter(
    command: &Command,
    claim: Option<&Claim>,
    made: Option<Result<()>>,
) -> Result<()> {
    let closed = command.closes_network();
    let mut neighbours = command.neighbours.iter().filter(|_| closed).map(|spool| join(spool));
    if !neighbours.find(|joined| !matches!(joined, Ok(false))).transpose()?.unwrap_or(false) {
        made.unwrap_or_else(|| make(closed))?;
    }
    claim.filter(|_| closed).map_or(Ok(()), Claim::anchor)
}

/// Returns `None` in init. Its namespaces are never kept, so no process or shared memory outlasts a command.
pub(super) fn fork_init() -> Result<Option<Pid>> {
    sys::fork_into(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC)
        .step("make PID and IPC namespaces")
}

/// Enters the network of the command that has `spool`. Returns whether that runs, and has one.
pub(super) fn join(spool: &Path) -> Result<bool> {
    let Some((user, network)) = namespaces_of(spool) else { return Ok(false) };
    setns(user, CloneFlags::CLONE_NEWUSER).step("join a neighbour's user namespace")?;
    setns(network, CloneFlags::CLONE_NEWNET).step("join a neighbour's network")?;
    Ok(true)
}

fn namespaces_of(spool: &Path) -> Option<(File, File)> {
    let runner: u32 = fs::read_to_string(spool.join(CLAIM)).ok()?.parse().ok()?;
    let open = |kind| File::open(format!("/proc/{runner}/ns/{kind}")).ok();
    let namespaces = open("user").zip(open("net"))?;
    // Checked after opening: while the lock is held, the id cannot have passed to another process.
    matches!(Spool(spool.into()).inspect(), Ok(Found::Running)).then_some(namespaces)
}
