//! Threads, as lists show them.

use std::{path::PathBuf, sync::Arc};

use selvedge_core::{
    Error, Result,
    owner::{Fact, ThreadFact},
    types::*,
};
use selvedge_storage::Scan;

use super::{Observer, Page, Paging, Status};
use crate::store::{
    failed,
    tables::{BY_CREATION, BY_UPDATE, EPHEMERAL, list_prefix, time_and_thread},
};

/// How many threads are read at a time while filtering.
const STRIDE: usize = 256;

/// A thread, without its turns.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// Its id.
    pub id: ThreadId,
    /// Its name.
    pub name: Option<String>,
    /// The start of its first message.
    pub preview: String,
    /// When it was made.
    pub created_at: Millis,
    /// When a turn last began or ended.
    pub updated_at: Millis,
    /// When it last took in a message that was not a schedule's.
    pub last_message_at: Option<Millis>,
    /// The position of its last record.
    pub last_seq: u64,
    /// Whether a turn runs, and whether it waits for a person.
    pub status: Status,
    /// What it is doing, for people.
    pub activity: Activity,
    /// How its job has ended and where it stands, as far as its own log tells.
    pub job: JobStatus,
    /// How its latest finished turn ended.
    pub last_end: Option<TurnEnd>,
    /// The approvals and questions that wait, with those of its descendants.
    pub asks: Vec<Ask>,
    /// The tokens that it has used.
    pub usage: Usage,
    /// Its settings.
    pub settings: Arc<Settings>,
    /// Whether it is archived.
    pub archived: bool,
    /// Whether it is unlisted, and deleted when it is unloaded.
    pub ephemeral: bool,
    /// The thread that it is a fork of.
    pub forked_from: Option<ThreadId>,
    /// Its place in a tree, if it is a sub-agent.
    pub lineage: Option<Lineage>,
    /// Whether its parent has closed it.
    pub closed: bool,
    /// The folder that its worktree is made from, if it has one.
    pub worktree_of: Option<PathBuf>,
    /// Whether it is a schedule, which no list of threads shows.
    pub is_schedule: bool,
    /// The schedule that it is a run of.
    pub run_of: Option<ThreadId>,
    /// The label of the workers that do its work, if that is not done here.
    pub on: Option<String>,
    /// How often its work has been taken up again after a crash or a stop.
    pub restarts: u32,
}

/// Which threads to list.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Query {
    /// The archived ones, in place of the others.
    pub archived: bool,
    /// Sub-agents, in place of the threads that users started.
    pub agents: bool,
    /// In order of creation, in place of the last change.
    pub by_creation: bool,
    /// Only those in one of these workspaces or a worktree of one, unless it is empty.
    pub cwds: Vec<PathBuf>,
    /// Only those in this folder or beneath it, or in a worktree of such a one.
    pub under: Option<PathBuf>,
    /// Only those with this in their name, preview or id, in any letter case.
    pub containing: Option<String>,
}

impl Observer {
    pub fn info(&self, id: ThreadId) -> Result<ThreadInfo> {
        let row = self.store.row(id)?.ok_or(Error::NoSuchThread(id))?;
        let Fact::Thread(ThreadFact::Configured { settings }) =
            self.store.fact(id, row.summary.settings_seq)?
        else {
            return Err(Error::Storage(format!("the settings of thread {id} are missing")));
        };
        let live = self.feeds.get(&id).map(|feed| {
            let live = feed.live.borrow();
            (live.status.clone(), live.activity())
        });
        let (status, activity) =
            live.unwrap_or((Status::of(row.has_turn, &row.summary.asks), row.activity));
        let status = self.hold_on(id).map_or(status, Status::Unavailable);
        let job = match &status {
            Status::Unavailable(cause) => JobStatus::new(JobOutcome::Blocked, cause),
            // The log does not hold what a call shows of itself, such as why it waits.
            _ if row.job.outcome == JobOutcome::UnderWay && activity.is_under_way() => {
                let mut job = row.job;
                job.why = format!("{}: {}", activity.state, activity.detail);
                job
            }
            _ => row.job,
        };
        let summary = row.summary;
        Ok(ThreadInfo {
            id,
            name: summary.name,
            preview: summary.preview,
            created_at: summary.created_at,
            updated_at: summary.updated_at,
            last_message_at: Some(summary.last_message_at).filter(|at| *at > 0),
            last_seq: row.seq,
            activity: status.overrule(activity),
            status,
            job,
            last_end: summary.last_end,
            asks: summary.asks,
            usage: summary.usage,
            settings: settings.0,
            archived: summary.archived,
            ephemeral: row.origin.ephemeral,
            forked_from: row.origin.forked_from,
            lineage: row.origin.lineage.clone(),
            closed: summary.closed,
            worktree_of: row.origin.worktree_of().map(Into::into),
            is_schedule: row.origin.is_schedule,
            run_of: row.origin.run_of,
            on: row.origin.remote.as_ref().map(|remote| remote.label.clone()),
            restarts: summary.restarts,
        })
    }

    /// The threads of `ids` that still exist.
    pub fn infos(&self, ids: impl IntoIterator<Item = ThreadId>) -> Result<Vec<ThreadInfo>> {
        ids.into_iter()
            .map(|id| self.info(id))
            .filter(|info| !matches!(info, Err(Error::NoSuchThread(_))))
            .collect()
    }

    /// The rows of the threads that users started and have not archived, the latest first.
    pub fn rows_by_update(
        &self,
    ) -> Result<impl Iterator<Item = (ThreadId, crate::store::tables::ThreadRow)>> {
        let keys = self
            .store
            .log
            .keys(BY_UPDATE, Scan::all(&[list_prefix(false, false)]))
            .map_err(failed)?;
        let ids: Vec<_> = threads_in(&keys).collect();
        Ok(ids.into_iter().rev().filter_map(|id| Some((id, self.store.row(id).ok()??))))
    }

    pub fn ephemeral(&self) -> Result<Vec<ThreadId>> {
        let keys = self.store.log.keys(BY_UPDATE, Scan::all(&[EPHEMERAL])).map_err(failed)?;
        Ok(threads_in(&keys).collect())
    }

    pub fn schedules(&self) -> Result<Vec<ThreadId>> {
        let keys = self
            .store
            .log
            .keys(BY_CREATION, Scan::all(&[crate::store::tables::SCHEDULES]))
            .map_err(failed)?;
        Ok(threads_in(&keys).collect())
    }

    pub fn list(&self, query: &Query, paging: &Paging) -> Result<Page<ThreadInfo>> {
        let cursor = paging.cursor.as_deref();
        let mut from = cursor
            .map(|cursor| key_of(cursor).map_or_else(|| paging.bad_cursor(), Ok))
            .transpose()?;
        let table = if query.by_creation { BY_CREATION } else { BY_UPDATE };
        let prefix = &[list_prefix(query.archived, query.agents)];
        let mut found = Vec::new();
        let mut stride = paging.size() + 1;
        loop {
            let scan =
                Scan { prefix, from: from.as_deref(), order: paging.order(), limit: stride + 1 };
            let mut keys = self.store.log.keys(table, scan).map_err(failed)?;
            from = if keys.len() > stride { keys.pop() } else { None };
            for info in
                self.infos(threads_in(&keys))?.into_iter().filter(|info| query.selects(info))
            {
                let time = if query.by_creation { info.created_at } else { info.updated_at };
                found.push((format!("{time}.{}", info.id), info));
            }
            if from.is_none() || found.len() > paging.size() {
                return Ok(Page::of(found, paging));
            }
            stride = STRIDE;
        }
    }
}

impl Query {
    fn selects(&self, info: &ThreadInfo) -> bool {
        let is_named = self.containing.as_ref().is_none_or(|piece| {
            let piece = piece.to_lowercase();
            let id = info.id.to_string();
            info.name
                .iter()
                .chain([&info.preview, &id])
                .any(|text| text.to_lowercase().contains(&piece))
        });
        let folder = info.worktree_of.as_ref().unwrap_or(&info.settings.cwd);
        is_named
            && self.under.as_ref().is_none_or(|top| folder.starts_with(top))
            && (self.cwds.is_empty()
                || info
                    .worktree_of
                    .iter()
                    .chain([&info.settings.cwd])
                    .any(|folder| self.cwds.contains(folder)))
    }
}

fn threads_in(keys: &[Vec<u8>]) -> impl Iterator<Item = ThreadId> {
    keys.iter().filter_map(|key| time_and_thread(key)).map(|(_, thread)| thread)
}

fn key_of(cursor: &str) -> Option<Vec<u8>> {
    let (time, id) = cursor.split_once('.')?;
    let (time, id): (Millis, ThreadId) = (time.parse().ok()?, id.parse().ok()?);
    Some([&time.to_be_bytes()[..], id.as_bytes()].concat())
}
