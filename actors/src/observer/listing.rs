//! Threads, as lists show them.

use std::{path::PathBuf, sync::Arc};

use selvedge_storage::Scan;

use super::{
    Page, Paging, Status,
    history::History,
    index::{self, BY_CREATION, BY_UPDATE},
};
use crate::{Error, Result, event::*, world::World};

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
    /// The position of its last record.
    pub last_seq: u64,
    /// What it is doing.
    pub status: Status,
    /// How its latest finished turn ended.
    pub last_end: Option<TurnEnd>,
    /// The approvals and questions that wait, with those of its descendants if it is a root.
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
    /// Only those in one of these workspaces, unless it is empty.
    pub cwds: Vec<PathBuf>,
    /// Only those with this in their name, preview or id, in any letter case.
    pub containing: Option<String>,
}

pub(crate) fn info(world: &World, id: ThreadId) -> Result<ThreadInfo> {
    let row = index::row(&world.log, id)?.ok_or(Error::NoSuchThread(id))?;
    let Fact::Configured(settings) =
        History { log: &world.log, thread: id }.fact(row.summary.settings_seq)?
    else {
        return Err(Error::Storage(format!("the settings of thread {id} are missing")));
    };
    let live = world.feeds.get(id).map(|feed| feed.0.borrow().status.clone());
    let status =
        world.hold_on(id).map(Status::Unavailable).or(live).unwrap_or_else(|| row.status());
    let summary = row.summary;
    Ok(ThreadInfo {
        id,
        name: summary.name,
        preview: summary.preview,
        created_at: summary.created_at,
        updated_at: summary.updated_at,
        last_seq: row.seq,
        status,
        last_end: summary.last_end,
        asks: summary.asks,
        usage: summary.usage,
        settings: settings.0,
        archived: summary.archived,
        ephemeral: row.origin.ephemeral,
        forked_from: row.origin.forked_from,
        lineage: row.origin.lineage.clone(),
        closed: summary.closed,
    })
}

/// The threads of `ids` that still exist.
pub(crate) fn infos(
    world: &World,
    ids: impl IntoIterator<Item = ThreadId>,
) -> Result<Vec<ThreadInfo>> {
    ids.into_iter()
        .map(|id| info(world, id))
        .filter(|info| !matches!(info, Err(Error::NoSuchThread(_))))
        .collect()
}

fn thread_in(key: &[u8]) -> Option<ThreadId> {
    ThreadId::starting(key.get(size_of::<Millis>()..)?)
}

pub(crate) fn ephemeral(world: &World) -> Result<Vec<ThreadId>> {
    Ok(world
        .log
        .keys(BY_UPDATE, Scan::all(&[index::EPHEMERAL]))?
        .iter()
        .filter_map(|key| thread_in(key))
        .collect())
}

pub(crate) fn list(world: &World, query: &Query, paging: &Paging) -> Result<Page<ThreadInfo>> {
    let key_of = |cursor: &String| {
        let (time, id) = cursor.split_once('.')?;
        Some(
            [&time.parse::<Millis>().ok()?.to_be_bytes()[..], id.parse::<ThreadId>().ok()?.bytes()]
                .concat(),
        )
    };
    let mut from = paging
        .cursor
        .as_ref()
        .map(|cursor| key_of(cursor).map_or_else(|| paging.bad_cursor(), Ok))
        .transpose()?;
    let (table, prefix) = (
        if query.by_creation { BY_CREATION } else { BY_UPDATE },
        &[index::shelf(query.archived, query.agents)],
    );
    let piece = query.containing.as_deref().unwrap_or_default().to_lowercase();
    let wanted = |info: &ThreadInfo| {
        let has_piece = |text: &String| text.to_lowercase().contains(&piece);
        let named = piece.is_empty()
            || info.name.iter().chain([&info.preview, &info.id.to_string()]).any(has_piece);
        named && (query.cwds.is_empty() || query.cwds.contains(&info.settings.cwd))
    };
    let (mut found, mut stride) = (Vec::new(), paging.size() + 1);
    loop {
        let mut keys = world.log.keys(
            table,
            Scan { prefix, from: from.as_deref(), order: paging.order(), limit: stride + 1 },
        )?;
        from = if keys.len() > stride { keys.pop() } else { None };
        for info in
            infos(world, keys.iter().filter_map(|key| thread_in(key)))?.into_iter().filter(wanted)
        {
            found.push((
                format!(
                    "{}.{}",
                    if query.by_creation { info.created_at } else { info.updated_at },
                    info.id
                ),
                info,
            ));
        }
        if from.is_none() || found.len() > paging.size() {
            return Ok(Page::of(found, paging));
        }
        stride = STRIDE;
    }
}
