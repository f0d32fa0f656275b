//! The command line.

mod approvals;
mod args;
mod chat;
mod codex;
mod converse;
mod daemon;
mod demo;
mod diff;
mod discard;
mod doctor;
mod export;
#[cfg(feature = "fleet")]
mod fleet;
mod forward;
mod job;
mod ls;
mod mcp;
mod merge;
mod names;
mod policy;
mod prompt;
mod receipts;
mod render;
mod report;
mod review;
mod schedule;
mod screen;
mod setup;
mod stdio;
mod store;
mod text;
mod threads;
mod time;
mod trial;
mod trust;
mod undo;
mod usage;
mod wait;
mod watch;

use std::{io, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser};
use console::style;
use serde_json::{Map, Value};

use self::args::{Cli, Command, DaemonCommand};
use crate::{
    connect,
    daemon::Address,
    home::Home,
    terminal::{note, print, say},
};

pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let chat =
        || chat::has_terminal().then(|| Cli::parse_from(["selvedge", "chat"]).command).flatten();
    let Some(command) = command.or_else(chat) else {
        note(Cli::command().render_help());
        return ExitCode::from(2);
    };
    let serves = match &command {
        Command::AppServer { listen } => *listen != [Address::Stdio],
        #[cfg(feature = "fleet")]
        Command::Worker(_) => true,
        command => matches!(
            command,
            Command::Daemon(DaemonCommand::Run(_)) | Command::Demo { daemon: true }
        ),
    };
    let mut builder = if serves || matches!(&command, Command::Run(run) if run.no_daemon) {
        selvedge_sandbox::pad_heap();
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    // Before any thread starts, since it changes the environment.
    let keys = Home::find().map_or(Ok(()), |home| home.load_environment());
    let outcome = keys.and_then(|()| Ok(builder.enable_all().build()?)).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command, Map::from_iter(config), serves));
        // A read of stdin cannot be cancelled, and must not hold up the exit.
        runtime.shutdown_timeout(Duration::ZERO);
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            note(format_args!(
                "{} {}",
                style("error:").red().bold().for_stderr(),
                text::safe(&format!("{error:#}"))
            ));
        }
        ExitCode::FAILURE
    })
}

async fn dispatch(command: Command, config: Map<String, Value>, serves: bool) -> Result<ExitCode> {
    let home = Home::find()?;
    let of_daemon = serves || matches!(command, Command::Daemon(_) | Command::Store(_));
    ensure!(
        config.is_empty() || !of_daemon,
        "--config is for one client's threads; the daemon's settings go in {}",
        home.config().display()
    );
    let mut client = connect::client(&home, config.clone());
    match command {
        Command::Run(run) if run.no_daemon => {
            return converse::run_without_daemon(&home, config, run).await;
        }
        Command::Run(run) => return converse::run(&home, client, run).await,
        Command::Attach { named, format } => {
            return converse::attach(client, &named.thread, format).await;
        }
        Command::Doctor { model, agent } => {
            let of_agent = agent
                .and_then(|agent| selvedge::ModelName::of_agent(&agent, model.as_deref()).ok());
            return doctor::run(
                &home,
                &mut client,
                of_agent.map(|name| name.to_string()).or(model),
            )
            .await;
        }
        Command::Retry { named, spending, detach } => {
            return converse::retry(client, &named.thread, spending, detach).await;
        }
        Command::Models(format) => usage::models(&mut client, format).await,
        Command::Usage { thread, days, format } => {
            usage::report(&mut client, thread, days, format).await
        }
        Command::Daemon(command) => return daemon::run(&home, &mut client, command).await,
        Command::Chat(choice) => chat::chat(&home, client, choice).await,
        Command::Send { thread, message, queue } => {
            converse::send(&mut client, &thread, message, queue).await
        }
        #[cfg(feature = "fleet")]
        Command::Fleet(command) => fleet::run(&home, command).await,
        #[cfg(feature = "fleet")]
        Command::Worker(args) => fleet::work(&home, args).await,
        Command::Ls(ls) => ls::run(&mut client, ls).await,
        Command::Review(review) => return review::run(&home, client, review).await,
        Command::Codex { arguments } => codex::run(&home, &mut client, arguments).await,
        Command::Show(named) => threads::show(&mut client, &named.thread).await,
        Command::Interrupt { named, tree } => {
            threads::interrupt(&mut client, &named.thread, tree).await
        }
        Command::Agents(named) => threads::agents(&mut client, &named.thread).await,
        Command::Diff(args) => diff::run(&mut client, args).await,
        Command::Wait(args) => return wait::run(client, args).await,
        Command::Report(args) => report::run(&mut client, args).await,
        Command::Merge(args) => return merge::run(client, args).await,
        Command::Discard(args) => discard::run(&mut client, args).await,
        Command::Schedule(command) => schedule::run(&home, &mut client, command).await,
        Command::Undo(args) => undo::run(&mut client, args).await,
        Command::Search { words, archived } => {
            threads::search(&mut client, &words.join(" "), archived).await
        }
        Command::Thread(command) => threads::manage(&mut client, command).await,
        Command::Export { named, format } => export::run(&mut client, &named.thread, format).await,
        Command::Receipts { named, format } => {
            receipts::list(&mut client, &named.thread, format).await
        }
        Command::Approvals(format) => approvals::list(&mut client, format).await,
        Command::Approve { which, session, always, answer } => {
            approvals::settle(&mut client, which, |it| {
                approvals::consent(it, session, always, &answer)
            })
            .await
        }
        Command::Deny { which, cancel, reason } => {
            let answer = match reason {
                Some(reason) => selvedge::Answer::DeclineBecause(reason),
                None if cancel => selvedge::Answer::Cancel,
                None => selvedge::Answer::Decline,
            };
            approvals::settle(&mut client, which, |_| Ok(answer)).await
        }
        Command::Trust { revoke, yes } => trust::run(&home, revoke, yes).await,
        Command::Mcp(command) => mcp::run(&home, &mut client, command).await,
        Command::Forward { thread, port, local_port } => {
            forward::run(client, &thread, port, local_port).await
        }
        Command::Policy(command) => policy::run(&mut client, command).await,
        Command::Store(command) => store::run(&home, &mut client, command).await,
        Command::Web { port } => crate::web::serve(&home, config, port).await,
        Command::Acp => crate::acp::serve(home, config).await,
        Command::AppServer { listen } if serves => crate::daemon::run(&home, &listen, None).await,
        Command::AppServer { .. } => stdio::relay(&home, config).await,
        Command::Demo { daemon: true } => crate::daemon::run(&home, &[], Some(demo::model())).await,
        Command::Demo { .. } => demo::run().await,
        Command::Manual { folder } => Ok(clap_mangen::generate_to(Cli::command(), folder)?),
        Command::Schema => say(format_args!("{:#}", selvedge::protocol::method::schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "selvedge", &mut script);
            say(String::from_utf8(script)?)
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

fn say_json(value: &impl serde::Serialize) -> Result<()> {
    say(text::safe_json(&serde_json::to_string(value)?))
}

/// A value as the protocol spells it, and safe to show.
fn shown(value: &impl serde::Serialize) -> String {
    match serde_json::json!(value) {
        Value::String(text) => text::safe(&text),
        other => text::safe(&other.to_string()),
    }
}
