//! The folder in which one command is claimed, runs, and leaves its result.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use crate::{
    Exit, Output, Policy,
    layout::{Layout, git},
    run_spec::EXIT_FORMAT,
};

pub(crate) const TICKET: &str = "ticket";
pub(crate) const CLAIM: &str = "claim";
pub(crate) const OUTPUT: &str = "output";
pub(crate) const EXIT: &str = "exit";
pub(crate) const STOP: &str = "stop";
pub(crate) const INPUT: &str = "input";
pub(crate) const GUARDS: &str = "guards";
const WITHDRAWN: &str = "withdrawn";

/// One command's folder.
#[derive(Debug, Clone)]
pub struct Spool(pub(crate) PathBuf);

/// What a spool says about its command.
#[derive(Debug)]
pub enum Found {
    /// It never started.
    Ticket,
    /// It never started, and never will.
    Withdrawn,
    /// A runner holds the lock.
    Running,
    /// It ended, and this is all of its output that was kept.
    Exited(Box<Exit>, Output),
    /// It may have run, and nothing says how that ended.
    Lost,
}

impl Spool {
    /// The folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Where its proxy asks and reports.
    pub fn mailbox(&self) -> selvedge_proxy::ProxyMailbox {
        selvedge_proxy::ProxyMailbox(self.0.clone())
    }

    /// Makes the folder with its ticket. Fails if it exists, so no folder gets a second ticket.
    pub fn issue(&self) -> io::Result<()> {
        fs::create_dir(&self.0)?;
        File::create_new(self.0.join(TICKET)).map(drop)
    }

    /// Looks at the folder, holding its lock so that no runner changes it meanwhile.
    pub fn inspect(&self) -> io::Result<Found> {
        let folder = match File::open(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Lost),
            other => other?,
        };
        match folder.try_lock_shared() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(Found::Running),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let found = self.read_locked();
        // Closing is not enough: a child that is being started shares the descriptor for a moment.
        folder.unlock()?;
        found
    }

    fn read_locked(&self) -> io::Result<Found> {
        let record = match fs::read(self.0.join(EXIT)) {
            Ok(record) => record,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) if self.0.join(TICKET).try_exists()? => return Ok(Found::Ticket),
            Err(_) if self.0.join(WITHDRAWN).try_exists()? => return Ok(Found::Withdrawn),
            Err(_) => return Ok(Found::Lost),
        };
        let exit =
            serde_json::from_slice::<Exit>(&record).ok().filter(|exit| exit.format == EXIT_FORMAT);
        Ok(match (exit, self.output(0)) {
            (Some(exit), Ok(output)) if exit.output_digest == output.digest() => {
                Found::Exited(Box::new(exit), output)
            }
            (_, Err(error)) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => Found::Lost,
        })
    }

    pub(crate) fn disarm(&self, policy: &Policy) -> Vec<String> {
        match fs::read(self.0.join(GUARDS)) {
            Ok(guards) => git::disarm(&Layout::recalled(policy, &guards)),
            Err(_) => Vec::new(),
        }
    }

    /// The output from byte `from` on.
    pub fn output(&self, from: u64) -> io::Result<Output> {
        Output::read(&self.0.join(OUTPUT), from)
    }

    /// Takes the ticket, or else asks the runner to stop. [`inspect`](Self::inspect) tells what came of it.
    pub fn stop(&self) {
        if fs::rename(self.0.join(TICKET), self.0.join(WITHDRAWN)).is_err() {
            drop(self.write_to(STOP, b"."));
        }
    }

    /// Types `bytes` at the command's terminal. Fails with `WouldBlock` if it takes no more.
    pub fn type_in(&self, bytes: &[u8]) -> io::Result<()> {
        self.write_to(INPUT, bytes)
    }

    fn write_to(&self, fifo: &str, bytes: &[u8]) -> io::Result<()> {
        File::options()
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(self.0.join(fifo))?
            .write_all(bytes)
    }

    /// Removes the folder.
    pub fn remove(&self) {
        if let Err(error) = fs::remove_dir_all(&self.0)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(%error, spool = %self.0.display(), "the spool stays until the next sweep");
        }
    }
}
