//! The launcher's lines to the runners that wait for another command.
//!
//! Making and removing a user and a network namespace is the largest part of a short command. A runner
//! keeps them, and takes only commands with the policy of its first.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
};

use crate::{Policy, sys};

/// Past this, the one that was used longest ago ends when its command has.
const MAX_KEPT: usize = 64;

#[derive(Default)]
pub(crate) struct KeptRunners(VecDeque<KeptRunner>);

struct KeptRunner {
    /// The runner sends a byte when it is free, and ends once this is closed.
    line: UnixStream,
    policy: Policy,
    /// That of its latest command.
    spool: PathBuf,
}

impl KeptRunners {
    /// Gives a command's input and output to a free runner of `policy`. Returns whether there was one.
    pub fn hand_over(&mut self, policy: &Policy, spool: &Path, stdio: &[BorrowedFd<'_>]) -> bool {
        let mut at = 0;
        while let Some(runner) = self.0.get_mut(at) {
            if runner.policy != *policy {
                at += 1;
                continue;
            }
            let is_free = match runner.line.read(&mut [0]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    at += 1;
                    continue;
                }
                heard => heard.is_ok_and(|bytes| bytes > 0),
            };
            if let Some(runner) = self.0.remove(at)
                && is_free
                && sys::send_descriptors(runner.line.as_fd(), stdio).is_ok()
            {
                self.0.push_front(KeptRunner { spool: spool.into(), ..runner });
                return true;
            }
        }
        false
    }

    /// Returns the other end of a new line, for the runner that is about to get `spool`.
    pub fn add(&mut self, policy: &Policy, spool: &Path) -> io::Result<UnixStream> {
        let (line, theirs) = UnixStream::pair()?;
        line.set_nonblocking(true)?;
        self.0.push_front(KeptRunner { line, policy: policy.clone(), spool: spool.into() });
        self.0.truncate(MAX_KEPT);
        Ok(theirs)
    }

    /// Has the runner of `spool` end with that command.
    pub fn retire(&mut self, spool: &Path) {
        self.0.retain(|runner| runner.spool != spool);
    }
}
