//! `selvedge daemon`.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{BufRead, BufReader},
    process::ExitCode,
    time::Duration,
};

use crate::{
    client::{Client, Unresponsive},
    protocol::{method, params::Nothing},
};
use anyhow::{Result, ensure};

use crate::{
    cli::{
        connect,
        daemon::{self, Address, control, systemd, telemetry::LOG_PREFIX},
        ui::{
            flags::Format,
            terminal::{note, say, say_json},
            text::safe,
        },
    },
    home::Home,
};

#[derive(clap::Args)]
pub struct Listen {
    /// Also listen on unix://PATH or ws://IP:PORT
    #[arg(long)]
    pub listen: Vec<Address>,
}

#[derive(clap::Subcommand)]
pub enum DaemonCommand {
    /// Start it in the background
    Start(Listen),
    /// Stop it; running commands go on, for the next daemon to collect
    Stop,
    /// Stop it and start this program, with this environment
    Restart(Listen),
    /// Say how it is; the exit status is 3 if it is not running
    Status(Format),
    /// Print the end of its log
    Logs {
        /// How many lines
        #[arg(short = 'n', long, default_value_t = 100)]
        lines: usize,
    },
    /// Print its Prometheus metrics
    Metrics,
    /// Write a systemd user unit for it
    Install(Listen),
    /// Run it in the foreground
    Run(Listen),
}

const NOT_RUNNING: u8 = 3;

pub async fn run(home: &Home, client: &mut Client, command: DaemonCommand) -> Result<ExitCode> {
    let running = home.dial().await.is_ok();
    match command {
        DaemonCommand::Run(options) => {
            // It fails for a shell's job, which then keeps its terminal and its Ctrl-C.
            let _own_session = nix::unistd::setsid();
            daemon::run(home, &options.listen, None).await?;
        }
        DaemonCommand::Start(options) => {
            ensure!(
                !running || options.listen.is_empty(),
                "the daemon is running already; give --listen to `selvedge daemon restart`"
            );
            start(home, client, &options.listen).await?;
        }
        DaemonCommand::Restart(options) => {
            // A daemon that runs must not be given up for one that cannot start.
            crate::config::load(&home.config()).map_err(anyhow::Error::msg)?;
            if systemd::restart(home).await? {
                note(format_args!(
                    "Restarted by systemd, with its unit's addresses, and the keys in {}",
                    home.environment().display()
                ));
                return status(client, Format::default()).await.map(|()| ExitCode::SUCCESS);
            }
            if running {
                stop(home, client).await?;
            }
            start(home, &mut connect::client(home, Default::default()), &options.listen).await?;
        }
        DaemonCommand::Stop if running => stop(home, client)
            .await
            .map(|()| note("Stopped. Running commands go on, for the next daemon to collect."))?,
        DaemonCommand::Stop => note("The daemon is not running."),
        DaemonCommand::Status(format) if running => {
            status(&mut connect::client_of_running(home, Default::default()), format).await?
        }
        DaemonCommand::Metrics if running => {
            say(safe(&client.call(method::ServerMetrics, &Nothing {}).await?.text))?
        }
        DaemonCommand::Status(_) | DaemonCommand::Metrics => {
            note("The daemon is not running.");
            return Ok(NOT_RUNNING.into());
        }
        DaemonCommand::Logs { lines } => logs(home, lines)?,
        DaemonCommand::Install(options) => say(format_args!(
            "Wrote {}\nPut API keys, as NAME=value lines, in {}\nThen: selvedge daemon stop; \
                systemctl --user enable --now selvedge; loginctl enable-linger",
            systemd::install(home, &options.listen)?.display(),
            home.environment().display(),
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn start(home: &Home, client: &mut Client, addresses: &[Address]) -> Result<()> {
    control::start(home, Some(addresses)).await?;
    status(client, Format::default()).await
}

/// Returns when the daemon has let go of the store.
pub async fn stop(home: &Home, client: &mut Client) -> Result<()> {
    match client.stop_server().await {
        Err(error) if error.is::<Unresponsive>() => control::force_stop(home).await,
        outcome => outcome,
    }
}

async fn status(client: &mut Client, format: Format) -> Result<()> {
    let status = client.call(method::ServerStatus, &Nothing {}).await?;
    if format.json {
        return say_json(&status);
    }
    say(safe(&format!(
        "Running for {} as pid {}, version {}, in {}\nThreads: {} loaded, {} with work to do",
        indicatif::HumanDuration(Duration::from_secs(status.uptime_seconds)),
        status.pid,
        status.version,
        status.home.display(),
        status.loaded_threads,
        status.unfinished_threads,
    )))?;
    let troubles = [
        ("Nothing can be committed", status.trouble),
        ("A thread is stuck", status.stuck),
        ("The last good configuration is in force", status.config_error),
    ];
    for (words, cause) in troubles {
        if let Some(cause) = cause {
            say(format_args!("{words}: {}", safe(&cause)))?;
        }
    }
    Ok(())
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
