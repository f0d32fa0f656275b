//! `selvedge store`.

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use selvedge::Runtime;
use serde_json::{Value, json};

use super::{args::StoreCommand, say, shown, text::count};
use crate::{client::Client, home::Home};

const HELD: &str = "The world may be ahead of the log, so unfinished turns are held. Check, then \
    run `selvedge store resume`.";

fn each(values: &Value) -> &[Value] {
    values.as_array().map(Vec::as_slice).unwrap_or_default()
}

pub async fn run(home: &Home, client: &mut Client, command: StoreCommand) -> Result<()> {
    match command {
        StoreCommand::Verify { salvage } => {
            if salvage
                && home.dial().await.is_err()
                && let Some((threads, evidence)) = Runtime::salvage(&home.0)?
            {
                threads
                    .iter()
                    .try_for_each(|thread| say(format_args!("thread {thread} lost records")))?;
                say(format_args!(
                    "Salvaged. The damaged files are kept in {}\n{HELD}",
                    evidence.display()
                ))?;
            }
            let found = client.call("store/verify", json!({})).await?;
            each(&found["problems"]).iter().try_for_each(|problem| say(shown(problem)))?;
            ensure!(
                each(&found["problems"]).is_empty(),
                "the store has faults; delete the threads named, or go back by `selvedge store restore`"
            );
            say(format_args!(
                "The store is sound. Threads: {}; records: {}",
                found["threads"], found["records"]
            ))
        }
        StoreCommand::Backup { folder } => {
            client
                .call(
                    "store/backup",
                    json!({ "path": std::path::absolute(&folder)?.to_string_lossy() }),
                )
                .await?;
            say(format_args!("Backed up to {}", folder.display()))
        }
        StoreCommand::Restore { folder } => {
            ensure!(
                home.dial().await.is_err(),
                "the daemon is running; first run `selvedge daemon stop`"
            );
            home.create()?;
            let old = Runtime::restore(&home.0, &folder)?;
            drop(std::fs::remove_dir_all(home.search_index()));
            say(format_args!(
                "Restored.{}\n{HELD}",
                if old.exists() {
                    format!(" The old store is kept in {}", old.display())
                } else {
                    String::new()
                }
            ))
        }
        StoreCommand::Prune { archived_days, dry_run } => {
            let pruned = client
                .call("store/prune", json!({ "archivedDays": archived_days, "dryRun": dry_run }))
                .await?;
            let (threads, folders) = (each(&pruned["threads"]), each(&pruned["folders"]));
            threads.iter().try_for_each(|thread| say(format_args!("thread {}", shown(thread))))?;
            folders.iter().try_for_each(|folder| say(shown(folder)))?;
            let (verb, bytes) = (
                if dry_run { "Would remove" } else { "Removed" },
                HumanBytes(pruned["bytes"].as_u64().unwrap_or_default()),
            );
            say(format_args!(
                "{verb} {}, and {} of {bytes}.",
                count(threads.len(), "thread"),
                count(folders.len(), "folder")
            ))
        }
        StoreCommand::Resume { interrupt } => {
            let released = client.call("store/resume", json!({ "interrupt": interrupt })).await?;
            say(format_args!(
                "{} {}.",
                if interrupt { "Interrupted" } else { "Resumed" },
                count(each(&released["threads"]).len(), "thread")
            ))
        }
    }
}
