//! What passes between the launcher and a runner. A runner may be of another release than the
//! program that collects it, so the exit record carries a format.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Enforced, Policy, Tier, View};

pub(crate) const EXIT_FORMAT: u32 = 1;

/// A program to run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// The working folder.
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    /// `None` runs it unconfined.
    pub policy: Option<Policy>,
    /// The checkout that it sees in place of its project. It needs namespaces.
    #[serde(default)]
    pub view: Option<View>,
    /// When to kill it.
    pub limits: Limits,
    /// Whether it gets a terminal.
    pub tty: bool,
    /// What it reads, if it has no terminal.
    #[serde(default)]
    pub input: Option<String>,
    /// Its way through a closed network. It needs a spool.
    #[serde(default)]
    pub proxy: Option<selvedge_proxy::Plan>,
    /// The spools of running commands whose loopback it shares.
    pub neighbours: Vec<PathBuf>,
}

/// What a command and its descendants may use.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    /// Time from the start.
    pub deadline: Duration,
    /// Processes and threads.
    pub tasks: u64,
    /// Resident memory that no file backs.
    pub memory_bytes: u64,
}

impl Command {
    pub(crate) fn closes_network(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| !policy.network)
    }
}

impl Default for Limits {
    fn default() -> Self {
        let ram = nix::sys::sysinfo::sysinfo().map_or(u64::MAX, |system| system.ram_total());
        Self { deadline: Duration::from_secs(3600), tasks: 4096, memory_bytes: ram / 4 * 3 }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RunSpec {
    /// With no program named, the runner only proves that it can set the sandbox up.
    pub command: Command,
    pub tier: Tier,
    /// Without one, the command writes to the runner's own output and ends with its launcher.
    pub spool: Option<PathBuf>,
    /// Whether the runner's output is a socket, which is the command's input too.
    #[serde(default)]
    pub is_conversation: bool,
    /// The ports of the machine's loopback that the broker lets it reach. The runner fills these in.
    #[serde(skip)]
    pub open_ports: Vec<u16>,
}

impl RunSpec {
    pub fn new(command: Command, tier: Tier, spool: Option<PathBuf>) -> Self {
        Self { command, tier, spool, is_conversation: false, open_ports: Vec::new() }
    }
}

/// How a command ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// Its leader exited with this status.
    Exited(i32),
    /// Its leader was killed by this signal.
    Signalled(i32),
    /// It passed its deadline.
    TimedOut,
    /// The runner was asked to stop it.
    Stopped,
    /// It passed the limit that is described.
    OverLimit(String),
    /// It never ran, for this reason.
    SetupFailed(String),
}

/// The runner's last word.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exit {
    pub(crate) format: u32,
    /// How the command ended.
    pub ending: Ending,
    /// What confined it, if it started.
    pub enforced: Option<Enforced>,
    /// Whether processes were left when its leader exited, and were killed.
    pub killed_leftovers: bool,
    /// The new names of files that appeared where they could make git run programs.
    pub set_aside: Vec<String>,
    /// How much it wrote, without what was dropped.
    pub output_bytes: u64,
    /// How much of what it wrote could not be stored.
    #[serde(default)]
    pub dropped_bytes: u64,
    /// The BLAKE3 hash of the output that was kept.
    pub output_digest: String,
    /// How long it ran.
    pub duration_ms: u64,
}
