//! `selvedge fleet`.

mod init;

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    cli::ui::{
        flags::Format,
        names,
        terminal::{note, say, say_json},
        text::{brief, count},
    },
    fleet::{self, Membership, Nats, presence},
    home::Home,
};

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

pub async fn run(home: &Home, command: FleetCommand) -> Result<()> {
    let nats = async || Nats::connect(&Membership::of(home)?).await;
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
        FleetCommand::Status(format) => status(&nats().await?, format).await,
        FleetCommand::Drain { worker } => {
            let nats = nats().await?;
            let mut found = presence::workers(&nats).await?;
            found.retain(|known| {
                [&known.name, &known.member]
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(worker.trim()))
            });
            let found = names::only(found, &worker, "worker", "selvedge fleet status", |known| {
                known.member.clone()
            })?;
            presence::drain(&nats, &found.member).await?;
            note(format_args!(
                "It takes no more, and ends after its {}.",
                count(found.busy, "task")
            ));
            Ok(())
        }
    }
}

async fn status(nats: &Nats, format: Format) -> Result<()> {
    let nodes = nats.nodes().await.map_err(|error| anyhow::Error::msg(fleet::explain(&error)))?;
    let (workers, (tasks, chunk_bytes)) =
        tokio::try_join!(presence::workers(nats), fleet::open_tasks(nats))?;
    let trouble = fleet::refusal_to_store(nats).await;
    if format.json {
        let nodes = Vec::from_iter(
            nodes.iter().map(|(name, state)| serde_json::json!({ "name": name, "state": state })),
        );
        return say_json(&serde_json::json!({
            "nodes": nodes,
            "trouble": trouble,
            "workers": workers,
            "tasks": tasks,
            "chunkBytes": chunk_bytes,
        }));
    }
    say(count(nodes.len(), "node"))?;
    nodes
        .iter()
        .try_for_each(|(name, state)| say(format_args!("  {}  {state}", brief(name, 60))))?;
    if let Some(trouble) = trouble {
        say(format_args!("  {}", brief(&trouble, 200)))?;
    }
    say(count(workers.len(), "worker"))?;
    for worker in &workers {
        let labels = worker.labels.join(",");
        let draining = if worker.is_draining { "  draining" } else { "" };
        say(format_args!(
            "  {}  {}  {}  {} of {} slots busy{draining}",
            brief(&worker.member, 12),
            brief(&worker.name, 60),
            brief(&labels, 200),
            worker.busy,
            worker.slots
        ))?;
        if let Some(trouble) = &worker.trouble {
            say(format_args!("    takes no tasks: {}", brief(trouble, 200)))?;
        }
    }
    say(format_args!(
        "{}, and {} MB of files",
        count(tasks.len(), "task"),
        chunk_bytes / 1_000_000
    ))?;
    for task in &tasks {
        let place =
            task.worker.as_ref().map(|worker| format!("on {worker}, attempt {}", task.attempt));
        let place =
            place.or(task.label.as_ref().map(|label| format!("for {label}"))).unwrap_or_default();
        let thread = task.thread_id.map(|id| id.short()).unwrap_or_default();
        say(format_args!(
            "  {thread}  {}  {}{}",
            brief(&task.state, 200),
            brief(&place, 100),
            if task.is_own { "" } else { "  (another machine's)" }
        ))?;
    }
    Ok(())
}
