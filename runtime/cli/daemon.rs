//! `selvedge daemon`.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    args::{DaemonCommand, Format},
    note, say, say_json, shown,
    text::safe,
};
use crate::{
    client::Client,
    daemon::{self, Address, control, systemd, telemetry::LOG_PREFIX},
    home::Home,
};

const NOT_RUNNING: u8 = 3;

pub async fn run(home: &Home, client: &mut Client, command: DaemonCommand) -> Result<ExitCode> {
    let running = home.dial().await.is_ok();
    match command {
        DaemonCommand::Run(it) => {
            // It fails for a shell's job, which then keeps its terminal and its Ctrl-C.
            let _own_session = nix::unistd::setsid();
            daemon::run(home, &it.listen, None).await?;
        }
        DaemonCommand::Start(it) => {
            ensure!(
                !running || it.listen.is_empty(),
                "the daemon is running already; give --listen to `selvedge daemon restart`"
            );
            start(home, client, &it.listen).await?;
        }
        DaemonCommand::Restart(it) => {
            // A daemon that runs must not be given up for one that cannot start.
            crate::config::load(&home.config()).map_err(anyhow::Error::msg)?;
            if running {
                stop(client).await?;
            }
            start(home, client, &it.listen).await?;
        }
        DaemonCommand::Stop if running => stop(client)
            .await
            .map(|()| note("Stopped. Running commands go on, for the next daemon to collect."))?,
        DaemonCommand::Stop => note("The daemon is not running."),
        DaemonCommand::Status(format) if running => status(client, format).await?,
        DaemonCommand::Metrics if running => {
            say(shown(&client.call("server/metrics", json!({})).await?["text"]))?
        }
        DaemonCommand::Status(_) | DaemonCommand::Metrics => {
            note("The daemon is not running.");
            return Ok(NOT_RUNNING.into());
        }
        DaemonCommand::Logs { lines } => logs(home, lines)?,
        DaemonCommand::Install(it) => say(format_args!(
            "Wrote {}\nPut API keys, as NAME=value lines, in {}\nThen: selvedge daemon stop; \
                systemctl --user enable --now selvedge; loginctl enable-linger",
            systemd::install(home, &it.listen)?.display(),
            home.environment().display(),
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn start(home: &Home, client: &mut Client, addresses: &[Address]) -> Result<()> {
    control::dial_or_start(home, addresses).await?;
    status(client, Format::default()).await
}

/// Returns when the daemon has let go of the store.
pub async fn stop(client: &mut Client) -> Result<()> {
    client.call("server/status", json!({})).await?;
    client.last_word("server/stop").await;
    Ok(())
}

async fn status(client: &mut Client, format: Format) -> Result<()> {
    let status = client.call("server/status", json!({})).await?;
    if format.json {
        return say_json(&status);
    }
    let [pid, version, home, loaded, unfinished] =
        ["pid", "version", "home", "loadedThreads", "unfinishedThreads"]
            .map(|key| shown(&status[key]));
    let uptime = indicatif::HumanDuration(Duration::from_secs(
        status["uptimeSeconds"].as_u64().unwrap_or_default(),
    ));
    say(format_args!(
        "Running for {uptime} as pid {pid}, version {version}, in {home}\nThreads: {loaded} \
            loaded, {unfinished} with work to do"
    ))?;
    let troubles = [
        ("trouble", "Nothing can be committed"),
        ("stuck", "A thread is stuck"),
        ("configError", "The last good configuration is in force"),
    ];
    troubles
        .iter()
        .filter(|(key, _)| status[key].is_string())
        .try_for_each(|(key, words)| say(format_args!("{words}: {}", shown(&status[key]))))
}

fn logs(home: &Home, most: usize) -> Result<()> {
    let entries = fs::read_dir(home.logs()).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(LOG_PREFIX))
        .map(|entry| entry.path())
        .collect();
    ensure!(!files.is_empty(), "there is no log in {} yet", home.logs().display());
    files.sort();
    let mut last = VecDeque::new();
    for file in files {
        for line in BufReader::new(File::open(file)?).split(b'\n') {
            last.push_back(line?);
            if last.len() > most {
                last.pop_front();
            }
        }
    }
    last.iter().try_for_each(|line| say(safe(&String::from_utf8_lossy(line))))
}
