//! Starting a daemon in the background.

use std::{
    fs::File,
    io::{Read, Seek},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use tokio::{net::UnixStream, process::Command};

use super::Address;
use crate::home::{self, Home};

/// Whoever supervises a crashed daemon has this long to start it before a client does.
const GRACE: Duration = Duration::from_secs(2);
const STARTUP: Duration = Duration::from_secs(120);

/// Connects to the home's daemon, and starts one if there is none. Of racing starts, one wins and the rest end.
pub async fn dial_or_start(home: &Home, addresses: &[Address]) -> Result<UnixStream> {
    if let Ok(stream) = home.dial().await {
        return Ok(stream);
    }
    home.create()?;
    let mut complaints = tempfile::tempfile_in(home.logs()).or_else(|_| tempfile::tempfile())?;
    let mut command = Command::new(program()?);
    command
        .args(["daemon", "run"])
        .args(addresses.iter().map(|address| format!("--listen={address}")));
    command
        .env(home::VARIABLE, &home.0)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(complaints.try_clone()?);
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
pub async fn redial(home: &Home) -> Result<UnixStream> {
    let began = Instant::now();
    while began.elapsed() < GRACE || !home.socket().exists() {
        if let Ok(stream) = home.dial().await {
            return Ok(stream);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    dial_or_start(home, &[]).await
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
