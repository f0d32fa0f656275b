//! The runner's side of a spool.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    process, thread,
    time::{Duration, Instant},
};

use nix::{
    fcntl::{FallocateFlags, fallocate},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::stat::Mode,
    unistd::{dup2_stdout, mkfifo},
};

use super::Outcome;
use crate::{
    Exit, Output, Result,
    error::Step,
    failpoint,
    layout::Layout,
    output::Recorder,
    run_spec::EXIT_FORMAT,
    spool::{CLAIM, EXIT, GUARDS, INPUT, OUTPUT, STOP, TICKET},
};

const UNFINISHED_EXIT: &str = "exit.new";
const EXIT_BYTES: i64 = 4096;
const FULL_DISK_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Claim {
    path: PathBuf,
    began: Instant,
    pub open: Option<Open>,
}

pub(super) struct Open {
    folder: File,
    pub output: Recorder,
    pub stop: File,
    pub input: Option<File>,
}

fn fifo(path: &Path) -> io::Result<File> {
    drop(fs::remove_file(path));
    mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
    // Opened for writing too, so that it never reads as ended.
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

impl Claim {
    /// `None` if the ticket has gone, to another runner or to an interrupt.
    pub fn take(path: &Path, tty: bool) -> Result<Option<Self>> {
        let take = || {
            let folder = File::open(path)?;
            folder.lock()?;
            fs::metadata(path.join(TICKET))?;
            let output = Recorder::create(&path.join(OUTPUT))?;
            let stop = fifo(&path.join(STOP))?;
            let input = tty.then(|| fifo(&path.join(INPUT))).transpose()?;
            let exit = File::create(path.join(UNFINISHED_EXIT))?;
            // The command may fill the disk, and must still be seen to end.
            let _best_effort = fallocate(exit, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, EXIT_BYTES);
            fs::rename(path.join(TICKET), path.join(CLAIM))?;
            io::Result::Ok(Open { folder, output, stop, input })
        };
        match take() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            open => Ok(Some(Self {
                path: path.into(),
                began: Instant::now(),
                open: Some(open.step("claim the spool")?),
            })),
        }
    }

    /// Also leaves the guards for whoever has to [disarm](crate::Sandbox::disarm) in the runner's place.
    pub fn sync(&self, layout: &Layout) -> Result<()> {
        let Some(open) = &self.open else { return Ok(()) };
        if !layout.projects.is_empty() {
            let write = || {
                let mut file = File::create(self.path.join(GUARDS))?;
                // An empty file needs no sync of its own.
                let guards = layout.guards_as_bytes();
                if !guards.is_empty() {
                    file.write_all(&guards)?;
                    file.sync_data()?;
                }
                io::Result::Ok(())
            };
            write().step("note what is guarded")?;
        }
        open.folder.sync_all().step("sync the claim")
    }

    /// Says that this runner's network namespace may be joined.
    pub fn anchor(&self) -> Result<()> {
        let claim = File::options().write(true).open(self.path.join(CLAIM));
        claim
            .and_then(|mut claim| claim.write_all(process::id().to_string().as_bytes()))
            .step("note the runner's id")
    }

    /// Closes a forked child's copies of the descriptors.
    pub fn disown(&mut self) {
        self.open = None;
    }

    pub fn finish(self, outcome: Outcome) -> Result<()> {
        let (Some(open), Some(ending)) = (&self.open, outcome.ending) else { return Ok(()) };
        let output = Output::read(&self.path.join(OUTPUT), 0).step("read the output back")?;
        let exit = Exit {
            format: EXIT_FORMAT,
            ending,
            enforced: outcome.enforced,
            killed_leftovers: outcome.killed_leftovers,
            set_aside: outcome.set_aside,
            output_bytes: output.end,
            dropped_bytes: open.output.dropped,
            output_digest: output.digest(),
            duration_ms: self.began.elapsed().as_millis() as u64,
        };
        while let Err(error) = self.write_exit(&exit) {
            if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
                return Err(error).step("write the exit record");
            }
            thread::sleep(FULL_DISK_PAUSE);
        }
        failpoint("runner.after_exit_record");
        // A launcher that is still there is about to sync the receipt, which makes this needless.
        if launcher_is_gone() {
            let files = [
                &open.output.file,
                &File::open(self.path.join(EXIT)).step("open the exit record")?,
                &open.folder,
            ];
            files.into_iter().try_for_each(File::sync_all).step("sync the exit record")?;
        }
        open.folder.unlock().step("release the spool")?;
        dup2_stdout(io::stderr()).step("close the exit signal")
    }

    fn write_exit(&self, exit: &Exit) -> io::Result<()> {
        let aside = self.path.join(UNFINISHED_EXIT);
        File::options().write(true).open(&aside)?.write_all(&serde_json::to_vec(exit)?)?;
        fs::rename(aside, self.path.join(EXIT))
    }
}

fn launcher_is_gone() -> bool {
    let exit_signal = io::stdout();
    poll(&mut [PollFd::new(exit_signal.as_fd(), PollFlags::empty())], PollTimeout::ZERO) != Ok(0)
}
