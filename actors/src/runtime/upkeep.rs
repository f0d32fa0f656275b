//! Start-up, and looking after the data.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_sandbox::Found;
use selvedge_storage::{Batch, Log, Scan};

use super::{Runtime, blocking, store_in};
use crate::{
    Error, Paging, Query, Result,
    actor::thread::Message,
    event::{Record, SpoolId, ThreadId},
    executor::snapshot::BASELINE,
    observer::{history::History, index, listing},
    owner::{Input, State},
    world::lock,
};

/// A ticket is issued just before its intent is committed, so a young spool may yet be named.
const YOUNG_SPOOL: Duration = Duration::from_secs(600);

/// What becomes of the work that a restored or salvaged store holds back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Held {
    /// It goes on. Calls that were under way are reported as unknown.
    Resume,
    /// It ends as interrupted.
    Interrupt,
}

/// What reading the whole store found.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Verified {
    /// How many threads there are.
    pub threads: usize,
    /// How many records they have.
    pub records: u64,
    /// What is wrong, in words. Empty for a sound store.
    pub problems: Vec<String>,
}

/// What pruning frees.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// Threads that were deleted, with their blobs.
    pub threads: Vec<ThreadId>,
    /// Spools, snapshots and caches.
    pub folders: Vec<PathBuf>,
    /// The size of those folders.
    pub bytes: u64,
}

fn size_of_tree(path: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    entries
        .filter_map(|entry| entry.metadata().ok())
        .filter(|it| it.is_file())
        .map(|it| it.len())
        .sum()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Runtime {
    pub(super) fn recover(&self) -> Result<()> {
        let (world, all) = (self.world(), Scan::all(b""));
        let keys =
            [world.log.keys(index::UNFINISHED, all)?, world.log.keys(index::MAIL, all)?].concat();
        let owing: BTreeSet<_> = keys.iter().filter_map(|key| ThreadId::starting(key)).collect();
        if world.log.in_doubt()? {
            lock(&world.held).extend(&owing);
        } else {
            self.stray_spools(Duration::ZERO)?
                .iter()
                .for_each(|spool| drop(fs::remove_dir_all(spool)));
        }
        // An ephemeral thread is loaded so that it is unloaded, and so deleted.
        owing
            .into_iter()
            .chain(listing::ephemeral(world)?)
            .try_for_each(|id| self.thread(id).post(Message::Mail))
    }

    fn stray_spools(&self, older_than: Duration) -> Result<Vec<PathBuf>> {
        let world = self.world();
        let names = world.sandbox.spool_names()?;
        let named = world.log.scan::<Vec<SpoolId>>(index::UNFINISHED, Scan::all(b""))?;
        let named: HashSet<_> =
            named.iter().flat_map(|(_, spools)| spools).map(SpoolId::to_string).collect();
        let unnamed = names
            .iter()
            .filter(|name| !named.contains(*name))
            .map(|name| world.sandbox.spool(name));
        let is_old = |path: &Path| {
            path.metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|at| at.elapsed().unwrap_or_default() >= older_than)
        };
        Ok(unnamed
            .filter(|spool| is_old(spool.path()) && !matches!(spool.inspect(), Ok(Found::Running)))
            .map(|it| it.path().into())
            .collect())
    }

    async fn commit_alone(&self, fill: impl FnOnce(&mut Batch)) -> Result<()> {
        let log = &self.world().log;
        let lease = log.lease(ThreadId::default().stream()).await?;
        let mut batch = Batch::new(&lease);
        fill(&mut batch);
        Ok(log.commit(batch, ()).await.map(drop)?)
    }

    /// Lets the threads go that a restored or salvaged store holds back, and returns them.
    pub async fn release(&self, how: Held) -> Result<Vec<ThreadId>> {
        let held: Vec<_> = lock(&self.world().held).iter().copied().collect();
        for id in &held {
            let input = if how == Held::Interrupt { Input::Halt } else { Input::Restarted };
            match self.thread(*id).ask(|reply| Message::Release(Box::new(input), reply)).await {
                Ok(_) | Err(Error::NoSuchThread(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.commit_alone(Batch::settle_doubt).await.map(|()| held)
    }

    /// Takes back an "always allow". Returns whether there was one for these words.
    pub async fn forget_grant(&self, words: &[String]) -> Result<bool> {
        let before = self.grants().len();
        self.commit_alone(|batch| batch.remove(index::GRANTS, index::grant_key(words).as_bytes()))
            .await?;
        self.world().reload_grants().map(|()| self.grants().len() < before)
    }

    /// Copies one instant of the store to the new folder `to`, while turns run.
    pub async fn back_up(&self, to: PathBuf) -> Result<()> {
        let log = self.world().log.clone();
        blocking(move || Ok(log.export(&to)?)).await
    }

    /// Replaces the store of the closed runtime at `home`. Returns where the old one went.
    pub fn restore(home: &Path, backup: &Path) -> Result<PathBuf> {
        Ok(Log::restore(backup, &store_in(home))?)
    }

    /// Accepts the loss in the damaged store at `home`. Returns the threads that lost records and
    /// where the evidence is, or `None` if the store is sound.
    pub fn salvage(home: &Path) -> Result<Option<(Vec<ThreadId>, PathBuf)>> {
        let threads = |streams: &[selvedge_storage::StreamId]| {
            streams.iter().filter_map(|it| ThreadId::starting(&it.0)).collect()
        };
        Ok(Log::salvage(&store_in(home))?.map(|damage| (threads(&damage.streams), damage.evidence)))
    }

    /// Replays every thread, and hashes every blob.
    pub async fn verify(&self) -> Result<Verified> {
        let log = self.world().log.clone();
        blocking(move || {
            let (streams, spoiled) = log.audit()?;
            let mut found = Verified { threads: streams.len(), ..Verified::default() };
            found.problems.extend(
                spoiled.iter().map(|digest| format!("blob {digest} does not match its digest")),
            );
            for thread in streams.iter().filter_map(|stream| ThreadId::starting(&stream.0)) {
                match replay_checked(&log, thread) {
                    Ok(records) => found.records += records,
                    // It was deleted while it was being read.
                    Err(_)
                        if matches!(log.record::<Record>(thread.stream(), 1), Ok(None))
                            && matches!(index::row(&log, thread), Ok(None)) =>
                    {
                        found.threads -= 1
                    }
                    Err(error) => found.problems.push(format!("thread {thread}: {error}")),
                }
            }
            Ok(found)
        })
        .await
    }

    /// Frees stray spools, what undos have replaced, the worktrees of deleted threads, and the snapshots
    /// and caches that no turn is using. With `archived_for`, also deletes the archived threads that
    /// have been idle that long. A dry run only reports.
    pub async fn prune(&self, archived_for: Option<Duration>, dry_run: bool) -> Result<Pruned> {
        let (world, mut pruned) = (self.world(), Pruned::default());
        if let Some(age) = archived_for {
            let archived = Paging::default()
                .all(|paging| self.list(&Query { archived: true, ..Query::default() }, paging))?;
            let old = archived.iter().filter(|it| {
                u128::from(crate::now().saturating_sub(it.updated_at)) >= age.as_millis()
            });
            for thread in old.map(|info| self.thread(info.id)) {
                if thread.is_at_rest().await? {
                    pruned.threads.push(thread.id);
                }
            }
        }
        for id in pruned.threads.iter().filter(|_| !dry_run) {
            self.thread(*id).delete().await?;
        }
        let is_abandoned = |folder: &PathBuf| {
            let owner = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
            owner.is_some_and(|id| matches!(index::row(&world.log, id), Ok(None)))
        };
        let quiet = self.unfinished()?.is_empty();
        let caches = entries(&world.cache()).filter(|_| quiet);
        for folder in self
            .stray_spools(YOUNG_SPOOL)?
            .into_iter()
            .chain(entries(&world.snapshots()))
            .chain(caches)
            .chain(entries(&world.undone()))
            .chain(entries(&world.worktrees()).filter(is_abandoned))
        {
            let _alone = world.snapshot_locks.hold(&folder).await;
            let is_baseline = |path: PathBuf| {
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(BASELINE))
            };
            if entries(&folder).any(is_baseline) && !self.unfinished()?.is_empty() {
                continue;
            }
            pruned.bytes += size_of_tree(&folder);
            if !dry_run
                && let Err(error) =
                    fs::remove_dir_all(&folder).or_else(|_| fs::remove_file(&folder))
            {
                tracing::warn!(%error, folder = %folder.display(), "not pruned");
            }
            pruned.folders.push(folder);
        }
        if !dry_run {
            world.log.compact().await?;
        }
        Ok(pruned)
    }
}

fn replay_checked(log: &Log, thread: ThreadId) -> Result<u64> {
    let (mut state, mut blobs) = (State::default(), HashSet::new());
    let indexed = index::row(log, thread)?.map_or(0, |row| row.seq);
    for record in (History { log, thread }).records(0) {
        let (_, record) = record?;
        blobs.extend(record.fact.blobs());
        crate::owner::apply(&mut state, &record);
    }
    blobs.into_iter().try_for_each(|digest| log.blob(digest).map(drop))?;
    if state.seq < indexed {
        return Err(Error::Storage(format!("it has {} records, and had {indexed}", state.seq)));
    }
    Ok(state.seq)
}
