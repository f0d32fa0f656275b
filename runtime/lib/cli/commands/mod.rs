//! A file for each command, with its arguments and its body. To add one, give it a variant of
//! [`Command`], an arm in [`Command::run`], and a group in `help.rs`.

mod acp;
mod agents;
mod app_server;
mod approvals;
mod approve;
mod attach;
mod chat;
mod codex;
mod completions;
mod daemon;
mod demo;
mod deny;
mod diff;
mod discard;
mod doctor;
mod export;
#[cfg(feature = "fleet")]
mod fleet;
mod forward;
mod help;
mod interrupt;
mod ls;
mod manual;
mod mcp;
mod merge;
mod models;
mod policy;
mod receipts;
mod report;
mod retry;
mod review;
mod run;
mod schedule;
mod search;
mod send;
mod show;
mod store;
mod thread;
mod trust;
mod undo;
mod usage;
mod wait;
mod web;
#[cfg(feature = "fleet")]
mod worker;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::{Map, Value};

use super::{
    connect,
    ui::{
        flags::{Choice, Format, Named},
        terminal::{note, say},
    },
};
use crate::{config::override_pair, home::Home};

const EXAMPLES: &str = "Examples:
  selvedge run \"fix the failing test\"      work in this folder, and watch
  selvedge run --detach \"update the docs\"  leave it working
  selvedge ls                              see what is going on
  selvedge attach 3fa9                     watch a thread, by its name or a piece of its id
  selvedge demo                            see a job survive kill -9 and a cheat caught, with no API key";

/// An agent runtime whose threads survive any crash and never run a command twice
#[derive(Parser)]
#[command(name = "selvedge", version, after_help = EXAMPLES)]
struct Cli {
    /// Set a key of config.toml for this command's threads
    #[arg(short, long, global = true, value_name = "KEY=VALUE", value_parser = override_pair)]
    config: Vec<(String, Value)>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
#[command(defer = true)]
#[expect(clippy::large_enum_variant, reason = "a process has only one")]
pub enum Command {
    /// Give an agent a task
    #[command(after_help = run::EXAMPLES)]
    Run(run::Run),
    /// Talk with an agent; on a terminal, `selvedge` alone does this
    Chat(Choice),
    /// Send a thread a message, without waiting; it joins the running turn
    Send(send::Args),
    /// Have an agent review changes, without writing
    Review(review::Review),
    /// Have agents work at set times
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    /// List threads, the latest first
    Ls(ls::Ls),
    /// Watch a thread's turn until it ends; Ctrl-C interrupts it, and closing the terminal only detaches
    Attach(attach::Args),
    /// Wait until nothing more will wake a thread or its tree, and exit as `run` would
    Wait(wait::Wait),
    /// List the approvals and questions that wait
    Approvals(Format),
    /// Allow what waits, or answer a question
    Approve(approve::Args),
    /// Decline what waits
    Deny(deny::Args),
    /// End a thread's turn
    Interrupt(interrupt::Args),
    /// Go on now with a turn that failed, or that waits for its provider
    Retry(retry::Args),
    /// Draw a thread's tree of agents
    Agents(Named),
    /// Open a port of a thread's sandbox on your own loopback, as for its dev server
    Forward(forward::Args),
    /// Say how a job went, from its receipts
    Report(report::ReportArgs),
    /// Show what a turn changed in the workspace
    Diff(diff::Diff),
    /// Bring the work of finished jobs into your files, or make commits of it
    #[command(after_help = merge::EXAMPLES)]
    Merge(merge::Merge),
    /// Throw a job's checkout and work away; for a week, --undo brings them back
    Discard(discard::Discard),
    /// Put back the files that a turn or a merge changed
    Undo(undo::Undo),
    /// Print a thread's history
    Show(Named),
    /// Show who allowed each call of a thread, and what came of it
    Receipts(receipts::Args),
    /// Find threads by what was said or run in them
    Search(search::Args),
    /// Sum up tokens and dollars by day, project, model and thread
    Usage(usage::Args),
    /// Write a whole thread to stdout
    Export(export::Args),
    /// Name, archive or delete a thread
    #[command(subcommand)]
    Thread(thread::ThreadCommand),
    /// Serve the web page on loopback
    Web(web::Args),
    /// Open Codex's terminal UI on this folder, as a client of the daemon
    Codex(codex::Args),
    /// Be an Agent Client Protocol agent, for an editor
    Acp,
    /// Speak the Codex app-server protocol
    AppServer(app_server::Args),
    /// Print the protocol's JSON Schema
    Schema,
    /// See a failing test brought to pass, through a caught cheat and a kill -9 of the daemon
    Demo(demo::Args),
    /// Say what this machine enforces, and what a thread in this folder gets
    Doctor(doctor::Args),
    /// Show this project's hooks, servers and settings, and let its threads use exactly those
    Trust(trust::Args),
    /// List the known models, with their limits and prices
    Models(Format),
    /// Add, list, log in to and remove MCP servers
    #[command(subcommand)]
    Mcp(mcp::McpCommand),
    /// Explain and change what may run
    #[command(subcommand)]
    Policy(policy::PolicyCommand),
    /// Print completions for a shell
    Completions(completions::Args),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual(manual::Args),
    /// Start, stop and look at the daemon
    #[command(subcommand)]
    Daemon(daemon::DaemonCommand),
    /// Verify, back up, restore and prune the store
    #[command(subcommand)]
    Store(store::StoreCommand),
    /// Set up other machines to send work to, and look at them
    #[cfg(feature = "fleet")]
    #[command(subcommand)]
    Fleet(fleet::FleetCommand),
    /// Take work from the fleet, in the foreground
    #[cfg(feature = "fleet")]
    Worker(worker::WorkerArgs),
}

fn program() -> clap::Command {
    help::grouped(Cli::command())
}

/// The command of this process, and its `--config`. With no command and no terminal, it prints the help.
pub fn parse() -> Option<(Command, Map<String, Value>)> {
    let cli = Cli::from_arg_matches(&program().get_matches()).unwrap_or_else(|error| error.exit());
    let command = match cli.command {
        None if chat::has_terminal() => Cli::parse_from(["selvedge", "chat"]).command,
        given => given,
    };
    if command.is_none() {
        note(program().render_help());
    }
    Some((command?, Map::from_iter(cli.config)))
}

impl Command {
    fn is_daemon(&self) -> bool {
        match self {
            Self::AppServer(args) => args.is_daemon(),
            Self::Daemon(command) => matches!(command, daemon::DaemonCommand::Run(_)),
            Self::Demo(args) => args.daemon,
            #[cfg(feature = "fleet")]
            Self::Worker(_) => true,
            _ => false,
        }
    }

    /// Whether its own process holds the runtime, and is not only a client.
    pub fn runs_threads(&self) -> bool {
        self.is_daemon() || matches!(self, Self::Run(args) if args.no_daemon)
    }

    pub async fn run(self, home: Home, config: Map<String, Value>) -> Result<ExitCode> {
        let is_about_daemon = self.is_daemon() || matches!(self, Self::Daemon(_) | Self::Store(_));
        ensure!(
            config.is_empty() || !is_about_daemon,
            "--config is for one client's threads; the daemon's settings go in {}",
            home.config().display()
        );
        let mut client = connect::client(&home, config.clone());
        match self {
            Self::Run(args) if args.no_daemon => {
                return run::run_without_daemon(&home, config, args).await;
            }
            Self::Run(args) => return run::run(&home, client, args).await,
            Self::Chat(args) => chat::run(&home, client, args).await?,
            Self::Send(args) => send::run(&mut client, args).await?,
            Self::Review(args) => return review::run(&home, client, args).await,
            Self::Schedule(args) => schedule::run(&home, &mut client, args).await?,
            Self::Ls(args) => ls::run(&mut client, args).await?,
            Self::Attach(args) => return attach::run(client, args).await,
            Self::Wait(args) => return wait::run(client, args).await,
            Self::Approvals(args) => approvals::run(&mut client, args).await?,
            Self::Approve(args) => approve::run(&mut client, args).await?,
            Self::Deny(args) => deny::run(&mut client, args).await?,
            Self::Interrupt(args) => interrupt::run(&mut client, args).await?,
            Self::Retry(args) => return retry::run(client, args).await,
            Self::Agents(args) => agents::run(&mut client, &args.thread).await?,
            Self::Forward(args) => forward::run(client, args).await?,
            Self::Report(args) => report::run(&mut client, args).await?,
            Self::Diff(args) => diff::run(&mut client, args).await?,
            Self::Merge(args) => return merge::run(client, args).await,
            Self::Discard(args) => discard::run(&mut client, args).await?,
            Self::Undo(args) => undo::run(&mut client, args).await?,
            Self::Show(args) => show::run(&mut client, &args.thread).await?,
            Self::Receipts(args) => receipts::run(&mut client, args).await?,
            Self::Search(args) => search::run(&mut client, args).await?,
            Self::Usage(args) => usage::run(&mut client, args).await?,
            Self::Export(args) => export::run(&mut client, args).await?,
            Self::Thread(args) => thread::run(&mut client, args).await?,
            Self::Web(args) => web::run(&home, config, args).await?,
            Self::Codex(args) => codex::run(&home, &mut client, args).await?,
            Self::Acp => acp::serve(home, config).await?,
            Self::AppServer(args) => app_server::run(&home, config, args).await?,
            Self::Schema => say(format_args!("{:#}", crate::protocol::method::schema()))?,
            Self::Demo(args) => demo::run(&home, args).await?,
            Self::Doctor(args) => return doctor::run(&home, &mut client, args).await,
            Self::Trust(args) => trust::run(&home, args).await?,
            Self::Models(args) => models::run(&mut client, args).await?,
            Self::Mcp(args) => mcp::run(&home, &mut client, args).await?,
            Self::Policy(args) => policy::run(&mut client, args).await?,
            Self::Completions(args) => completions::run(program(), args)?,
            Self::Manual(args) => manual::run(program(), args)?,
            Self::Daemon(args) => return daemon::run(&home, &mut client, args).await,
            Self::Store(args) => store::run(&home, &mut client, args).await?,
            #[cfg(feature = "fleet")]
            Self::Fleet(args) => fleet::run(&home, args).await?,
            #[cfg(feature = "fleet")]
            Self::Worker(args) => worker::run(&home, args).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
