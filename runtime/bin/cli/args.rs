use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use selvedge::ModelName;
use selvedge::protocol::params::Overrides;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{config::override_pair, daemon::Address};

const EXAMPLES: &str = "Examples:
  selvedge run \"fix the failing test\"      work in this folder, and watch
  selvedge run --detach \"update the docs\"  leave it working
  selvedge ls                              see what is going on
  selvedge attach 3fa9                     watch a thread, by its name or a piece of its id
  selvedge demo                            see a job survive kill -9 and a cheat caught, with no API key";

const RUN_EXAMPLES: &str = "Examples:
  selvedge run --model ollama/qwen3 \"what does this project do?\"
  git diff | selvedge run --sandbox read-only \"review this\" -
  selvedge run -d --worktree --until \"cargo test\" --max-cost 5 \"make the tests pass\"
  selvedge run --continue \"now add a test\"
  selvedge run --idempotency-key \"report-$(date +%F)\" \"write today's report\"

Exit status: 0 completed, 3 failed, 4 budget spent, 5 blocked, 6 unproven, 124 timed out, 130 interrupted; 1 and 2 if it could not be run.";

/// An agent runtime whose threads survive any crash and never run a command twice
#[derive(Parser)]
#[command(name = "selvedge", version, after_help = EXAMPLES)]
pub struct Cli {
    /// Set a key of config.toml for this command's threads
    #[arg(short, long, global = true, value_name = "KEY=VALUE", value_parser = override_pair)]
    pub config: Vec<(String, Value)>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Give an agent a task
    #[command(after_help = RUN_EXAMPLES)]
    Run(Run),
    /// Wait until nothing more will wake a thread or its tree, and exit as `run` would
    Wait(super::wait::Wait),
    /// Say how a job went, from its receipts
    Report(super::report::ReportArgs),
    /// Bring the work of finished jobs into your files, or make commits of it
    #[command(after_help = super::merge::EXAMPLES)]
    Merge(super::merge::Merge),
    /// Throw a job's checkout and work away; for a week, --undo brings them back
    Discard(super::discard::Discard),
    /// Have agents work at set times
    #[command(subcommand)]
    Schedule(super::schedule::ScheduleCommand),
    /// Set up other machines to send work to, and look at them
    #[cfg(feature = "fleet")]
    #[command(subcommand)]
    Fleet(super::fleet::FleetCommand),
    /// Take work from the fleet, in the foreground
    #[cfg(feature = "fleet")]
    Worker(super::fleet::WorkerArgs),
    /// Talk with an agent; on a terminal, `selvedge` alone does this
    Chat(Choice),
    /// List threads, the latest first
    Ls(super::ls::Ls),
    /// Have an agent review changes, without writing
    Review(super::review::Review),
    /// Open Codex's terminal UI on this folder, as a client of the daemon
    Codex {
        /// For codex itself, such as `resume`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Print a thread's history
    Show(Named),
    /// Watch a thread's turn until it ends; Ctrl-C interrupts it, and closing the terminal only detaches
    Attach {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        format: Format,
    },
    /// Send a thread a message, without waiting; it joins the running turn
    Send {
        /// A name or a piece of an id; . is the latest thread of this folder
        thread: String,
        #[command(flatten)]
        message: Message,
        /// Let the running turn end first
        #[arg(long)]
        queue: bool,
    },
    /// End a thread's turn
    Interrupt {
        #[command(flatten)]
        named: Named,
        /// Also stop all its sub-agents and background terminals
        #[arg(long)]
        tree: bool,
    },
    /// Go on now with a turn that failed, or that waits for its provider
    Retry {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        spending: Spending,
        /// Leave it working
        #[arg(short, long)]
        detach: bool,
    },
    /// List the known models, with their limits and prices
    Models(Format),
    /// Sum up tokens and dollars by day, project, model and thread
    Usage {
        /// Only this thread and its sub-agents
        thread: Option<String>,
        /// How many days, today included
        #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
        days: u16,
        #[command(flatten)]
        format: Format,
    },
    /// List the approvals and questions that wait
    Approvals(Format),
    /// Allow what waits, or answer a question
    Approve {
        #[command(flatten)]
        which: Waiting,
        /// Also allow the same again in this thread
        #[arg(long, conflicts_with = "always")]
        session: bool,
        /// Allow commands that start like this one, or this host, for good in this project
        #[arg(long)]
        always: bool,
        /// The answer to a question; once for each question
        #[arg(long, conflicts_with_all = ["session", "always"])]
        answer: Vec<String>,
    },
    /// Decline what waits
    Deny {
        #[command(flatten)]
        which: Waiting,
        /// Also end the turn
        #[arg(long)]
        cancel: bool,
        /// Tell the model why, or what to do instead
        #[arg(long, conflicts_with = "cancel")]
        reason: Option<String>,
    },
    /// Show who allowed each call of a thread, and what came of it
    Receipts {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        format: Format,
    },
    /// Draw a thread's tree of agents
    Agents(Named),
    /// Show what a turn changed in the workspace
    Diff(super::diff::Diff),
    /// Put back the files that a turn or a merge changed
    Undo(super::undo::Undo),
    /// Find threads by what was said or run in them
    Search {
        /// All of these must occur in one turn
        #[arg(required = true)]
        words: Vec<String>,
        /// Search archived threads instead
        #[arg(long)]
        archived: bool,
    },
    /// Write a whole thread to stdout
    Export {
        #[command(flatten)]
        named: Named,
        #[arg(long, default_value = "markdown", ignore_case = true)]
        format: ExportFormat,
    },
    /// Name, archive or delete a thread
    #[command(subcommand)]
    Thread(ThreadCommand),
    /// Open a port of a thread's sandbox on your own loopback, as for its dev server
    Forward {
        /// A name or a piece of an id; . is the latest thread of this folder
        thread: String,
        port: u16,
        /// By default the same; 0 takes any free one
        #[arg(long, value_name = "PORT")]
        local_port: Option<u16>,
    },
    /// Serve the web page on loopback
    Web {
        /// 0 takes any free port
        #[arg(long, default_value_t = 7358)]
        port: u16,
    },
    /// Be an Agent Client Protocol agent, for an editor
    Acp,
    /// Speak the Codex app-server protocol
    AppServer {
        /// stdio:// is a client of the daemon; unix://PATH or ws://IP:PORT is the daemon, in the foreground
        #[arg(long, default_value = "stdio://")]
        listen: Vec<Address>,
    },
    /// Show this project's hooks, servers and settings, and let its threads use exactly those
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Add, list, log in to and remove MCP servers
    #[command(subcommand)]
    Mcp(super::mcp::McpCommand),
    /// Explain and change what may run
    #[command(subcommand)]
    Policy(super::policy::PolicyCommand),
    /// Say what this machine enforces, and what a thread in this folder gets
    Doctor {
        /// Also try this model, with two short requests
        #[arg(short, long)]
        model: Option<String>,
        /// Also try this agent, with one tool call
        #[arg(long, value_parser = ModelName::AGENTS, ignore_case = true)]
        agent: Option<String>,
    },
    /// Start, stop and look at the daemon
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Verify, back up, restore and prune the store
    #[command(subcommand)]
    Store(super::store::StoreCommand),
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Print the protocol's JSON Schema
    Schema,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// See a failing test brought to pass, through a caught cheat and a kill -9 of the daemon
    Demo {
        #[arg(long, hide = true)]
        daemon: bool,
    },
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub message: Message,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub job: super::job::Job,
    /// Go on watching until nothing more will wake the thread or its tree
    #[arg(long, conflicts_with = "detach")]
    pub wait: bool,
    /// Print the thread's id and leave it working
    #[arg(short, long)]
    pub detach: bool,
    /// Do the whole job in this process, and leave none behind; with the same --idempotency-key it goes on where it was
    #[arg(long, conflicts_with = "detach")]
    pub no_daemon: bool,
    /// Stop the work after this long, such as 90s or 2h, with the exit status 124
    #[arg(long, value_name = "TIME", value_parser = super::time::duration, conflicts_with = "detach")]
    pub timeout: Option<std::time::Duration>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Message {
    /// What to say; - or nothing reads stdin
    pub prompt: Vec<String>,
    /// Attach a picture
    #[arg(short, long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// With the same key again, nothing new starts, and the first result is given
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
}

// Which thread, and how it is set up. As a doc comment this would replace the help of `run` and `chat`.
#[derive(Args)]
pub struct Choice {
    /// Go on with the latest thread of this folder
    #[arg(long = "continue", conflicts_with = "thread")]
    pub latest: bool,
    /// Go on with this thread
    #[arg(short, long)]
    pub thread: Option<String>,
    /// Give the thread a name
    #[arg(long)]
    pub name: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', long, value_name = "FOLDER")]
    pub cd: Option<PathBuf>,
    #[command(flatten)]
    pub spending: Spending,
    #[command(flatten)]
    pub authority: Authority,
}

#[derive(Args)]
pub struct Spending {
    /// As provider/name; with --agent, as that agent names it
    #[arg(short, long)]
    model: Option<String>,
    /// Have your own Claude Code or Codex do the thinking
    #[arg(long, value_parser = ModelName::AGENTS, ignore_case = true)]
    agent: Option<String>,
    /// The most that the thread and its sub-agents may cost, in all
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<selvedge::Usd>,
}

impl Spending {
    /// As the protocol names it.
    pub fn model(&self) -> Option<String> {
        match &self.agent {
            Some(agent) => ModelName::of_agent(agent, self.model.as_deref())
                .ok()
                .map(|model| model.to_string()),
            None => self.model.clone(),
        }
    }
}

#[derive(Args)]
pub struct Authority {
    /// How far commands may reach
    #[arg(short, long, value_parser = ["read-only", "workspace-write", "danger-full-access"], ignore_case = true)]
    pub sandbox: Option<String>,
    /// When to ask you
    #[arg(short, long, value_name = "POLICY", value_parser = ["untrusted", "on-request", "never"], ignore_case = true)]
    pub ask_for_approval: Option<String>,
    /// Let commands reach this host, *.DOMAIN, or a preset such as @npm, @pypi, @crates, @go or @github
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Make this path of the workspace read-only for the thread and its sub-agents; may be repeated
    #[arg(long, value_name = "PATH")]
    pub protect: Vec<PathBuf>,
    /// Keep this path from the thread, its sub-agents and its checks, but not from --verify; may be repeated
    #[arg(long, value_name = "PATH")]
    pub hide: Vec<PathBuf>,
}

impl Authority {
    pub fn overrides(&self) -> serde_json::Result<Overrides> {
        fn parsed<T: DeserializeOwned>(word: Option<&str>) -> serde_json::Result<Option<T>> {
            serde_json::from_value(word.map(str::to_lowercase).into())
        }
        Ok(Overrides {
            sandbox: parsed(self.sandbox.as_deref())?,
            allow_hosts: Some(self.allow_host.clone()).filter(|hosts| !hosts.is_empty()),
            protect: Some(self.protect.clone()).filter(|paths| !paths.is_empty()),
            hide: Some(self.hide.clone()).filter(|paths| !paths.is_empty()),
            approval_policy: parsed(self.ask_for_approval.as_deref())?,
            ..Overrides::default()
        })
    }
}

#[derive(Args, Clone, Copy, Default)]
pub struct Format {
    /// Print JSON Lines
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Named {
    /// A name or a piece of an id; . is the latest thread of this folder
    #[arg(default_value = ".")]
    pub thread: String,
}

#[derive(Args)]
pub struct Waiting {
    /// A piece of its id or of its thread's; not needed if only one waits
    pub id: Option<String>,
}

#[derive(Args)]
pub struct OfTurn {
    #[command(flatten)]
    pub named: Named,
    /// A piece of the turn's id; by default the latest turn that changed files
    #[arg(long)]
    pub turn: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExportFormat {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

#[derive(Subcommand)]
pub enum ThreadCommand {
    /// Give it a name
    Name { thread: String, name: String },
    /// Move it out of the usual list
    Archive { thread: String },
    /// Move it back
    Unarchive { thread: String },
    /// Remove it and its sub-agents for good
    Delete {
        thread: String,
        /// Do not ask before stopping its work
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Listen {
    /// Also listen on unix://PATH or ws://IP:PORT
    #[arg(long)]
    pub listen: Vec<Address>,
}

#[derive(Subcommand)]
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
