//! `fleet` and `worker`.

mod init;

use std::path::PathBuf;

use anyhow::{Result};
use selvedge::fleet::{self, Engine, Membership, Worker, presence};

use super::{
    args::Format,
    names, note, say, say_json,
    text::{brief, count},
};
use crate::home::Home;

#[derive(clap::Subcommand)]
pub enum FleetCommand {
    /// Write the configs of a new cluster's nodes, and the file that machines join with
    Init {
        folder: PathBuf,
        /// The addresses of one, three or five machines; the usual port is 4222
        #[arg(long, required = true, value_delimiter = ',', value_name = "HOST[:PORT]")]
        nodes: Vec<String>,
    },
    /// Let this machine send work to the fleet, and take work from it
    Join { file: PathBuf },
    /// Show the nodes, the workers and the tasks
    Status(Format),
    /// Have a worker finish its tasks, take no more, and end
    Drain {
        /// Its name or its id
        worker: String,
    },
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// Take the tasks that ask for this; may be repeated
    #[arg(long, required = true, value_delimiter = ',', value_parser = selvedge_core::types::label)]
    label: Vec<String>,
    /// How many at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1024))]
    slots: u16,
    /// By default, the machine's
    #[arg(long)]
    name: Option<String>,
}

pub async fn run(home: &Home, command: FleetCommand) -> Result<()> {
    let engine = async || Engine::connect(&Membership::of(home)?).await;
    match command {
        FleetCommand::Init { folder, nodes } => init::run(&folder, &nodes),
        FleetCommand::Join { file } => {
            note("Waiting for the cluster…");
            fleet::join(home, &file).await?;
            note(
                "Joined. Send work with `selvedge run --on LABEL`, or take it with `selvedge worker --label LABEL`.",
            );
            Ok(())
        }
        FleetCommand::Status(format) => status(&engine().await?, format).await,
        FleetCommand::Drain { worker } => {
            let engine = engine().await?;
            let mut found = presence::workers(&engine).await?;
            found.retain(|it| {
                [&it.name, &it.member].iter().any(|name| name.eq_ignore_ascii_case(worker.trim()))
            });
            let found = names::only(found, &worker, "worker", "selvedge fleet status", |it| {
                it.member.clone()
            })?;
            presence::drain(&engine, &found.member).await?;
            note(format_args!(
                "It takes no more, and ends after its {}.",
                count(found.busy, "task")
            ));
            Ok(())
        }
    }
}

async fn status(engine: &Engine, format: Format) -> Result<()> {
    let nodes = engine.nodes().await.map_err(|error| anyhow::Error::msg(fleet::explain(&error)))?;
    let (workers, (tasks, chunk_bytes)) =
        tokio::try_join!(presence::workers(engine), fleet::open_tasks(engine))?;
    if format.json {
        let nodes = Vec::from_iter(
            nodes.iter().map(|(name, state)| serde_json::json!({ "name": name, "state": state })),
        );
        return say_json(
            &serde_json::json!({ "nodes": nodes, "workers": workers, "tasks": tasks, "chunkBytes": chunk_bytes }),
        );
    }
    say(count(nodes.len(), "node"))?;
    nodes
        .iter()
        .try_for_each(|(name, state)| say(format_args!("  {}  {state}", brief(name, 60))))?;
    say(count(workers.len(), "worker"))?;
    for it in &workers {
        let (labels, draining) =
            (it.labels.join(","), if it.is_draining { "  draining" } else { "" });
        say(format_args!(
            "  {}  {}  {}  {} of {} slots busy{draining}",
            brief(&it.member, 12),
            brief(&it.name, 60),
            brief(&labels, 200),
            it.busy,
            it.slots
        ))?;
        if let Some(trouble) = &it.trouble {
            say(format_args!("    takes no tasks: {}", brief(trouble, 200)))?;
        }
    }
    say(format_args!(
        "{}, and {} MB of files",
        count(tasks.len(), "task"),
        chunk_bytes / 1_000_000
    ))?;
    for it in &tasks {
        let place = it.worker.as_ref().map(|worker| format!("on {worker}, attempt {}", it.attempt));
        let place =
            place.or(it.label.as_ref().map(|label| format!("for {label}"))).unwrap_or_default();
        let thread = it.thread_id.map(|id| id.short()).unwrap_or_default();
        say(format_args!(
            "  {thread}  {}  {}{}",
            brief(&it.state, 200),
            brief(&place, 100),
            if it.is_own { "" } else { "  (another machine's)" }
        ))?;
    }
    Ok(())
}

/// It is the home's daemon too, so the usual commands show its threads.
pub async fn work(home: &Home, args: WorkerArgs) -> Result<()> {
    Membership::of(home)?;
    let machine = || {
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_string()
    };
    let name = args.name.unwrap_or_else(machine);
    crate::daemon::run_with(home, &[], None, async |server| {
        let (runtime, setup) = (server.runtime.clone(), server.setup().clone());
        let worker =
            Worker::new(runtime, setup, name.clone(), args.label.clone(), args.slots.into())
                .await?;
        note(format_args!(
            "{} takes up to {} labelled {}.",
            brief(&name, 60),
            count(args.slots.into(), "task"),
            args.label.join(" or ")
        ));
        worker.run().await
    })
    .await
}
