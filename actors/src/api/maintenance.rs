//! Looking after the data: checking, salvaging and pruning.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_core::{
    Error, Result,
    owner::{self, CallFact, Fact, State, TurnFact, job::DISCARD_GRACE_MS},
    types::ThreadId,
};
use selvedge_storage::Log;

use super::{Runtime, backup::last_replaced};
use crate::{
    clock,
    home::Home,
    observer::{Paging, Query},
    store::{Store, failed, threads_of},
    sync::blocking,
    workspace::{Contents, has_baseline, remove_checkouts, remove_tree},
};

/// A ticket is issued just before its intent is committed, so a young spool may yet be named.
const YOUNG_SPOOL: Duration = Duration::from_secs(600);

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

pub(super) fn size_of_tree(path: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(path).standard_filters(false).build().flatten();
    entries
        .filter_map(|entry| entry.metadata().ok())
        .filter(|metadata| metadata.is_file())
        .map(|metadata| metadata.len())
        .sum()
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Runtime {
    /// Takes back an "always allow". Returns whether there was one for these words.
    pub async fn forget_grant(&self, words: &[String]) -> Result<bool> {
        let before = self.grants().len();
        self.services().store.forget_grants(words).await?;
        self.services().reload_grants().map(|()| self.grants().len() < before)
    }

    /// Accepts the loss in the damaged store at `home`. Returns the threads that lost records and
    /// where the evidence is, or `None` if the store is sound.
    pub fn salvage(home: &Path) -> Result<Option<(Vec<ThreadId>, PathBuf)>> {
        let damage = Log::salvage(&Home(home.into()).store()).map_err(failed)?;
        Ok(damage.map(|damage| (threads_of(&damage.streams), damage.evidence)))
    }

    /// Replays every thread, and hashes every blob.
    pub async fn verify(&self) -> Result<Verified> {
        let store = self.services().store.clone();
        let home = self.services().home.clone();
        blocking(move || verify(&store, &home)).await
    }

    /// Frees stray spools, what undos have replaced, the worktrees of deleted threads, and the snapshots
    /// and caches that no turn is using. With `archived_for`, also deletes the archived threads that
    /// have been idle that long. A dry run only reports.
    pub async fn prune(&self, archived_for: Option<Duration>, dry_run: bool) -> Result<Pruned> {
        let mut folders = [self.abandoned_folders()?, self.idle_caches()?].concat();
        folders.extend(entries(&self.services().home.undone()));
        // Folders first: removing them takes no room, and makes some.
        let mut pruned = self.free(folders, dry_run).await?;
        if let Some(age) = archived_for {
            pruned.threads = self.archived_and_idle_for(age).await?;
        }
        if !dry_run {
            for id in &pruned.threads {
                self.thread(*id).delete().await?;
            }
            self.compact_log().await?;
        }
        Ok(pruned)
    }

    pub(super) async fn free(&self, folders: Vec<PathBuf>, dry_run: bool) -> Result<Pruned> {
        let services = self.services();
        let mut pruned = Pruned::default();
        for folder in folders {
            let _alone = services.workspaces.lock_snapshots(&folder).await?;
            if has_baseline(&folder) && !services.store.unfinished()?.is_empty() {
                continue;
            }
            pruned.folders.push(folder.clone());
            let is_worktree = folder.starts_with(services.home.worktrees());
            let freeing = move || {
                let bytes = size_of_tree(&folder);
                if !dry_run && let Err(error) = remove(&folder, is_worktree) {
                    tracing::warn!(%error, folder = %folder.display(), "not pruned");
                }
                Ok(bytes)
            };
            pruned.bytes += blocking(freeing).await?;
        }
        Ok(pruned)
    }

    /// Rewriting takes room. Without any, the next prune frees what deleted threads held.
    pub(super) async fn compact_log(&self) -> Result<()> {
        let log = self.services().store.log.clone();
        if log.check_room().is_err() {
            return Ok(());
        }
        blocking(move || log.compact().map_err(failed)).await
    }

    async fn archived_and_idle_for(&self, age: Duration) -> Result<Vec<ThreadId>> {
        let query = Query { archived: true, ..Query::default() };
        let mut idle = Vec::new();
        for info in Paging::default().all(|paging| self.list(&query, paging))? {
            let is_old = Duration::from_millis(clock::now().saturating_sub(info.updated_at)) >= age;
            if is_old && self.thread(info.id).is_at_rest().await? {
                idle.push(info.id);
            }
        }
        Ok(idle)
    }

    /// What deleted threads, and jobs that were discarded long ago, have left.
    pub(super) fn abandoned_folders(&self) -> Result<Vec<PathBuf>> {
        let home = &self.services().home;
        let store = &self.services().store;
        // A store that was set aside may still have the thread, and its work is nowhere else.
        let replaced_at = last_replaced(home);
        let is_of_earlier_store = |folder: &PathBuf| {
            let made_at = folder.metadata().and_then(|metadata| metadata.created()).ok();
            replaced_at.is_some() && made_at <= replaced_at
        };
        let is_abandoned = |folder: &PathBuf| {
            let owner = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
            owner.is_some_and(|id| matches!(store.row(id), Ok(None)))
                && !is_of_earlier_store(folder)
        };
        let mut folders = self.stray_spools(YOUNG_SPOOL)?;

        let is_given_up = |folder: &PathBuf| {
            let owner = folder.file_name().and_then(|name| name.to_str()?.parse().ok());
            let state = owner.and_then(|id| store.state_at(id, u64::MAX).ok());
            let discarded_at = state.and_then(|state| state.job().discarded_at());
            discarded_at.is_some_and(|at| clock::now() > at + DISCARD_GRACE_MS)
        };
        folders
            .extend(entries(&home.worktrees()).chain(entries(&home.agents())).filter(is_abandoned));
        for folder in entries(&home.contents()) {
            if is_abandoned(&folder) {
                folders.push(folder);
            } else if is_given_up(&folder) {
                folders.extend(Some(folder.join("work")).filter(|work| work.exists()));
            }
        }
        Ok(folders)
    }

    /// What only saves time. A thread that only waits runs no command, and so uses no cache.
    pub(super) fn idle_caches(&self) -> Result<Vec<PathBuf>> {
        let home = &self.services().home;
        let unfinished = self.services().store.unfinished()?;
        let is_of_unfinished =
            |folder: &PathBuf| unfinished.iter().any(|(id, _)| folder.ends_with(id.to_string()));
        let mut folders: Vec<_> = entries(&home.snapshots()).collect();
        folders.extend(entries(&home.temporary()).filter(|folder| !is_of_unfinished(folder)));
        if unfinished.iter().all(|(_, row)| !row.needs_actor && row.spools.is_empty()) {
            folders.extend(entries(&home.cache()).chain(entries(&home.certificates())));
        }
        Ok(folders)
    }
}

fn remove(path: &Path, is_worktree: bool) -> std::io::Result<()> {
    match path.symlink_metadata()?.is_dir() {
        true if is_worktree => remove_checkouts(path),
        true => remove_tree(path),
        false => fs::remove_file(path),
    }
}

fn verify(store: &Store, home: &Home) -> Result<Verified> {
    let (streams, spoiled) = store.log.audit().map_err(failed)?;
    let threads = threads_of(&Vec::from_iter(streams));
    let problems = spoiled.iter().map(|digest| format!("blob {digest} does not match its digest"));
    let mut found = Verified { threads: threads.len(), records: 0, problems: problems.collect() };
    let was_deleted_meanwhile = |thread| {
        matches!(
            (store.fact(thread, 1), store.row(thread)),
            (Err(Error::NoSuchThread(_)), Ok(None))
        )
    };
    for thread in threads {
        match replay_checked(store, home, thread) {
            Ok(records) => found.records += records,
            Err(_) if was_deleted_meanwhile(thread) => found.threads -= 1,
            Err(error) => found.problems.push(format!("thread {thread}: {error}")),
        }
    }
    Ok(found)
}

fn replay_checked(store: &Store, home: &Home, thread: ThreadId) -> Result<u64> {
    let mut state = State::default();
    let mut blobs = HashSet::new();
    let mut of_files = HashSet::new();
    let indexed = store.row(thread)?.map_or(0, |row| row.seq);
    for record in store.records(thread, 0) {
        let (_, record) = record?;
        blobs.extend(record.fact.blobs());
        if matches!(
            record.fact,
            Fact::Call(_, CallFact::Inspected { .. }) | Fact::Turn(TurnFact::Diffed { .. })
        ) {
            of_files.extend(record.fact.blobs());
        }
        owner::apply(&mut state, &record);
    }
    let beside_log = Contents::of_plans(home, thread);
    blobs.retain(|digest| !beside_log.has(*digest));
    // A backup has only the log. Without the rest, merges and undos are still on record.
    if !home.contents_of(thread).exists() {
        blobs.retain(|digest| !of_files.contains(digest));
    }
    blobs.into_iter().try_for_each(|digest| store.blob(digest).map(drop))?;
    if state.seq < indexed {
        return Err(Error::Storage(format!("it has {} records, and had {indexed}", state.seq)));
    }
    Ok(state.seq)
}
