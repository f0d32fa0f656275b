//! Starting a daemon in the background, and ending one that does not listen.

use std::{
    fs::File,
    io::{Read, Seek},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{io::Interest, net::UnixStream, process::Command};

use super::Address;
use crate::home::{self, Home};

/// Whoever supervises a crashed daemon has this long to start it before a client does.
const GRACE: Duration = Duration::from_secs(2);
const STARTUP: Duration = Duration::from_secs(120);

/// Connects to the home's daemon, and starts one if there is none. Of racing starts, one wins and the rest end.
pub async fn dial_or_start(home: &Home) -> Result<UnixStream> {
    start(home, None).await
}

/// With `addresses`, even none, the user has asked for it.
pub async fn start(home: &Home, addresses: Option<&[Address]>) -> Result<UnixStream> {
    if let Ok(stream) = home.dial().await {
        return Ok(stream);
    }
    // A daemon would go on with the host's threads, without its tools, its model or its workflows.
    ensure!(
        !home.host_mark().exists(),
        "{} belongs to a program that is not running; start that, or remove {} to let a daemon have it",
        home.0.display(),
        home.host_mark().display()
    );
    home.create()?;
    let mut complaints = tempfile::tempfile_in(home.logs()).or_else(|_| tempfile::tempfile())?;
    let mut command = Command::new(program()?);
    command
        .args(["daemon", "run"])
        .args(addresses.into_iter().flatten().map(|address| format!("--listen={address}")));
    command
        .env(home::VARIABLE, &home.0)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(complaints.try_clone()?);
    match addresses {
        None => command.env(home::ON_DEMAND, "1"),
        Some(_) => command.env_remove(home::ON_DEMAND),
    };
    // It would hold them for days: a lock from `flock`, or a pipe whose end someone waits for.
    selvedge_sandbox::close_on_exec_beyond_stdio()?;
    let mut child = command.spawn().context("the daemon cannot be started")?;
    let waiting = async {
        loop {
            let ended = child.try_wait()?;
            match (home.dial().await, ended) {
                (Ok(stream), _) => return Ok(stream),
                (Err(_), Some(status)) => {
                    bail!("the daemon did not start ({status}):\n{}", read_back(&mut complaints)?)
                }
                (Err(_), None) => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    tokio::time::timeout(STARTUP, waiting)
        .await
        .context("the daemon is still starting; see `selvedge daemon logs`")?
}

/// Connects again. After a stop this waits for the user to start the daemon; after a crash, which
/// leaves the socket's file, it starts one.
pub async fn redial(home: &Home, timeout: Duration) -> Result<UnixStream> {
    let began = Instant::now();
    while began.elapsed() < GRACE || !home.socket().exists() {
        if let Ok(stream) = home.dial().await {
            return Ok(stream);
        }
        ensure!(
            began.elapsed() < timeout.max(2 * GRACE),
            "the daemon has been stopped; try again to start it"
        );
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    dial_or_start(home).await
}

/// Ends the daemon by signals. That loses nothing, since all that it acknowledged is on disk.
pub async fn force_stop(home: &Home) -> Result<()> {
    let Ok(stream) = home.dial().await else { return Ok(()) };
    let pid = stream.peer_cred()?.pid().filter(|pid| *pid > 0).map(Pid::from_raw);
    let pid =
        pid.context("the daemon does not answer, and runs in another container; end it there")?;
    for signals in [&[Signal::SIGTERM, Signal::SIGCONT][..], &[Signal::SIGKILL]] {
        for signal in signals {
            let _gone_already = kill(pid, *signal);
        }
        if tokio::time::timeout(GRACE, hung_up(&stream)).await.is_ok() {
            if home.dial().await.is_err() {
                // The file would tell clients of a crash, after which they start a daemon.
                drop(std::fs::remove_file(home.socket()));
            }
            return Ok(());
        }
    }
    bail!("the daemon (pid {pid}) cannot be ended; its disk may hang")
}

async fn hung_up(stream: &UnixStream) {
    while stream.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
        drop(stream.try_read(&mut [0; 256]));
    }
}

/// This program's path. After an upgrade in place, that is the new program.
pub fn program() -> Result<std::path::PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
        .map_or(path.clone(), Into::into))
}

fn read_back(file: &mut File) -> Result<String> {
    let mut text = String::new();
    file.rewind()?;
    file.read_to_string(&mut text)?;
    Ok(text.trim().trim_start_matches("error: ").into())
}
