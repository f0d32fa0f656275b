//! Moves a command's input and output until init reports its end.

use std::{
    fs::File,
    io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    pty::{Winsize, openpty},
};

use super::{Outcome, Report, claim::Claim};
use crate::{
    Ending, Result,
    error::Step,
    output::{CHUNK_BYTES, Recorder},
    run_spec::RunSpec,
};

const TERMINAL: Winsize = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
/// More than a pipe can hold, yet bounded, in case a writer could not be killed.
const MAX_FINAL_CHUNKS: usize = 256;

/// The runner's end of the command's pipe or terminal.
pub(super) struct CommandPipes {
    end: Option<File>,
    typed: Vec<u8>,
}

impl CommandPipes {
    /// Also returns the command's end. A job with no spool has neither.
    pub fn new(spec: &RunSpec) -> Result<(Self, Option<OwnedFd>)> {
        let (ours, theirs): (OwnedFd, OwnedFd) = match (&spec.spool, spec.command.tty) {
            (None, _) => return Ok((Self { end: None, typed: Vec::new() }, None)),
            (_, true) => openpty(&TERMINAL, None)
                .map(|pty| (pty.master, pty.slave))
                .step("open a terminal")?,
            (_, false) => {
                io::pipe().map(|ends| (ends.0.into(), ends.1.into())).step("make a pipe")?
            }
        };
        fcntl(&ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).step("configure the pipe")?;
        Ok((Self { end: Some(ours.into()), typed: Vec::new() }, Some(theirs)))
    }

    pub fn pump(
        mut self,
        spec: &RunSpec,
        claim: Option<&mut Claim>,
        tether: BorrowedFd<'_>,
        leash: PipeWriter,
        mut reports: PipeReader,
    ) -> Outcome {
        let began = Instant::now();
        let mut leash = Some(leash);
        let mut timed_out = false;
        let mut spool = claim.and_then(|claim| claim.open.as_mut());
        let mut reported = Vec::new();
        let mut outcome = None;
        let mut drained = false;
        let mut chunk = vec![0; CHUNK_BYTES];
        while outcome.is_none() {
            let left = spec.command.limits.deadline.saturating_sub(began.elapsed());
            let writable =
                if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
            let stop = spool.as_ref().map_or(tether, |spool| spool.stop.as_fd());
            let input = spool
                .as_ref()
                .and_then(|spool| spool.input.as_ref())
                .filter(|_| self.typed.is_empty());
            let [has_report, must_stop, has_input, has_output] = wait(
                [
                    Some((reports.as_fd(), PollFlags::POLLIN)),
                    leash.as_ref().map(|_| (stop, PollFlags::POLLIN)),
                    input.map(|input| (input.as_fd(), PollFlags::POLLIN)),
                    self.end
                        .as_ref()
                        .filter(|_| !drained)
                        .map(|end| (end.as_fd(), PollFlags::POLLIN | writable)),
                ],
                leash.as_ref().map(|_| left),
            );
            if must_stop || left.is_zero() {
                timed_out |= leash.take().is_some() && !must_stop;
            }
            if let Some(mut input) = input.filter(|_| has_input) {
                let length = input.read(&mut chunk).unwrap_or(0);
                self.typed.extend(&chunk[..length]);
            }
            if let Some(spool) = spool.as_mut().filter(|_| has_output) {
                drained = self.exchange(&mut spool.output, &mut chunk) == Some(0);
            }
            if has_report {
                let length = reports.read(&mut chunk).unwrap_or(0);
                reported.extend(&chunk[..length]);
                outcome = Some(conclude(&reported, timed_out))
                    .filter(|exit| exit.ending.is_some() || length == 0);
            }
        }
        if let Some(spool) = spool {
            (0..MAX_FINAL_CHUNKS).find(|_| {
                self.exchange(&mut spool.output, &mut chunk).is_none_or(|length| length == 0)
            });
        }
        outcome.unwrap_or_default()
    }

    /// How many bytes of output came: 0 at its end, `None` if there are none yet.
    fn exchange(&mut self, output: &mut Recorder, chunk: &mut [u8]) -> Option<usize> {
        let end = self.end.as_mut()?;
        if !self.typed.is_empty() {
            let written = end.write(&self.typed).unwrap_or(0);
            self.typed.drain(..written);
        }
        match end.read(chunk) {
            Ok(0) => Some(0),
            Ok(length) => {
                output.record(&chunk[..length]);
                Some(length)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                None
            }
            Err(_) => Some(0),
        }
    }
}

fn wait<const N: usize>(
    watched: [Option<(BorrowedFd<'_>, PollFlags)>; N],
    at_most: Option<Duration>,
) -> [bool; N] {
    let mut fds: Vec<_> =
        watched.iter().flatten().map(|(fd, flags)| PollFd::new(*fd, *flags)).collect();
    let rounded_up =
        |time: Duration| PollTimeout::try_from(time.as_millis() + 1).unwrap_or(PollTimeout::MAX);
    let _interrupted = poll(&mut fds, at_most.map_or(PollTimeout::NONE, rounded_up));
    let mut ready = fds.iter().map(|fd| fd.any() == Some(true));
    watched.map(|entry| entry.is_some() && ready.next() == Some(true))
}

fn conclude(reported: &[u8], timed_out: bool) -> Outcome {
    let mut outcome = Outcome::default();
    let mut failure = None;
    for report in
        reported.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
    {
        match report {
            Report::Confined(enforced) => outcome.enforced = Some(enforced),
            Report::Failed(reason) => failure = Some(Ending::SetupFailed(reason)),
            Report::Ended { ending, killed_leftovers } => {
                let ending =
                    if ending == Ending::Stopped && timed_out { Ending::TimedOut } else { ending };
                outcome.ending = failure.take().or(Some(ending));
                outcome.killed_leftovers = killed_leftovers;
            }
        }
    }
    outcome
}
