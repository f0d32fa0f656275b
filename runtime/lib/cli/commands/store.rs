//! `selvedge store`.

use crate::{
    Runtime,
    client::Client,
    protocol::{
        method,
        params::{Backup, Nothing, Prune, Release},
    },
};
use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use crate::{
    cli::ui::{
        terminal::say,
        text::{count, safe},
    },
    home::Home,
};

#[derive(clap::Subcommand)]
pub enum StoreCommand {
    /// Replay every thread and hash every blob
    Verify {
        /// Accept the loss in a damaged store, and go on with the rest
        #[arg(long)]
        salvage: bool,
    },
    /// Copy the store to a new folder, while turns run
    Backup {
        /// A folder that does not exist yet, or is empty
        folder: std::path::PathBuf,
    },
    /// Replace the store with a backup; the old one is kept
    Restore {
        /// The folder that `store backup` has made
        folder: std::path::PathBuf,
    },
    /// Free spools, snapshots, caches and the space of deleted threads
    Prune {
        /// Also delete archived threads that have been idle this long
        #[arg(long, value_name = "DAYS")]
        archived_days: Option<u64>,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Let the work go on that a restore or a salvage holds back
    Resume {
        /// End that work instead
        #[arg(long)]
        interrupt: bool,
    },
}

const HELD: &str = "The world may be ahead of the log, so unfinished turns are held. Check, then \
    run `selvedge store resume`.";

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
            let found = client.call(method::StoreVerify, &Nothing {}).await?;
            found.problems.iter().try_for_each(|problem| say(safe(problem)))?;
            ensure!(
                found.problems.is_empty(),
                "the store has faults; delete the threads named, or go back by `selvedge store restore`"
            );
            say(format_args!(
                "The store is sound. Threads: {}; records: {}",
                found.threads, found.records
            ))
        }
        StoreCommand::Backup { folder } => {
            client
                .call(method::StoreBackup, &Backup { path: std::path::absolute(&folder)? })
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
                .call(method::StorePrune, &Prune { archived_days, dry_run: Some(dry_run) })
                .await?;
            let threads = pruned.threads;
            let folders = pruned.folders;
            threads.iter().try_for_each(|thread| say(format_args!("thread {thread}")))?;
            folders.iter().try_for_each(|folder| say(safe(&folder.to_string_lossy())))?;
            let verb = if dry_run { "Would remove" } else { "Removed" };
            let bytes = HumanBytes(pruned.bytes);
            say(format_args!(
                "{verb} {}, and {} of {bytes}.",
                count(threads.len(), "thread"),
                count(folders.len(), "folder")
            ))
        }
        StoreCommand::Resume { interrupt } => {
            let released =
                client.call(method::StoreResume, &Release { interrupt: Some(interrupt) }).await?;
            say(format_args!(
                "{} {}.",
                if interrupt { "Interrupted" } else { "Resumed" },
                count(released.threads.len(), "thread")
            ))
        }
    }
}
