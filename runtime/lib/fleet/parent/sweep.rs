//! Each member removes its own ended tasks, and the chunks that none of its tasks needs.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use selvedge_actors::fleet::TaskId;
use selvedge_core::types::Cursor;
use serde::Serialize;

use super::name_of;
use crate::{
    ThreadId,
    fleet::{
        Delegator, Nats, chunks::Chunks, log::Log, nats::StreamKind, presence, records::Record,
    },
};

const PERIOD: Duration = Duration::from_secs(60);
/// A task's receipt comes a moment after its end, once its changes are in.
const SOON: Duration = Duration::from_secs(1);
const SWEEPS_AFTER_AN_END: u32 = 5;

pub(super) async fn run(delegator: &Delegator, is_open: &(dyn Fn(TaskId) -> bool + Sync)) {
    let began = Instant::now();
    let mut quick_sweeps = 1;
    loop {
        if quick_sweeps == 0
            && tokio::time::timeout(PERIOD, delegator.has_ended.notified()).await.is_ok()
        {
            quick_sweeps = SWEEPS_AFTER_AN_END;
        }
        quick_sweeps = quick_sweeps.saturating_sub(1);
        tokio::time::sleep(SOON).await;
        if delegator.home.fleet().exists()
            && let Err(error) = sweep(delegator, began, is_open).await
        {
            tracing::debug!(%error, "the fleet was not swept");
            quick_sweeps = quick_sweeps.max(u32::from(began.elapsed() < PERIOD));
        }
    }
}

fn task_in(name: &str) -> Option<TaskId> {
    let mut parts = name.split('.').skip(1);
    Some(TaskId(parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

async fn sweep(
    delegator: &Delegator,
    began: Instant,
    is_open: &(dyn Fn(TaskId) -> bool + Sync),
) -> Result<()> {
    let nats = delegator.nats().await?;
    let member = &nats.member;
    for (stream_kind, rest) in
        [(StreamKind::Tasks, ""), (StreamKind::Controls, ""), (StreamKind::Chunks, ".*")]
    {
        let names = nats.names(stream_kind, &format!("{member}.*.*{rest}")).await?;
        for task in HashSet::<TaskId>::from_iter(names.iter().filter_map(|name| task_in(name))) {
            if !is_open(task) {
                nats.purge(stream_kind, &(name_of(member, task) + rest)).await?;
            }
        }
    }
    sweep_queue(&nats, is_open).await?;
    // A workspace is being sent, which may take long, and ended tasks must not wait for that.
    let Ok(mut last_used) = delegator.last_used.try_lock() else { return Ok(()) };
    let shared = Chunks::shared(&nats, member);
    let keep = delegator.keep();
    let mut unused = HashSet::<String>::from_iter(shared.digests().await?);
    unused.retain(|digest| last_used.get(digest).unwrap_or(&began).elapsed() >= keep);
    if unused.is_empty() {
        return Ok(());
    }
    for name in nats.names(StreamKind::Tasks, &format!("{member}.*.*")).await? {
        if let Some((_, Record::Submitted(task))) =
            Log::new(&nats, StreamKind::Tasks, &name).next(Cursor::default()).await?
        {
            for digest in task.chunks.iter() {
                unused.remove(digest);
            }
        }
    }
    for digest in unused {
        shared.remove(&digest).await?;
        last_used.remove(&digest);
    }
    Ok(())
}

/// Workers remove the entries of their labels, which leaves those of labels that nobody has.
async fn sweep_queue(nats: &Nats, is_open: &(dyn Fn(TaskId) -> bool + Sync)) -> Result<()> {
    for label in nats.names(StreamKind::Queue, "*").await? {
        if presence::any_with(nats, &label).await.is_some() {
            continue;
        }
        let mut after = 0;
        while let Some(entry) = nats.read(StreamKind::Queue, &label, Some(after)).await? {
            after = entry.sequence;
            let name = String::from_utf8_lossy(&entry.payload);
            if name.starts_with(&nats.member) && task_in(&name).is_some_and(|task| !is_open(task)) {
                nats.stream(StreamKind::Queue).await?.delete_message(entry.sequence).await?;
            }
        }
    }
    Ok(())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenTask {
    pub thread_id: Option<ThreadId>,
    /// Whether it is of this machine.
    pub is_own: bool,
    pub label: Option<String>,
    pub worker: Option<String>,
    pub attempt: u32,
    pub state: String,
}

/// The tasks of all members, and the bytes of their chunks.
pub async fn open_tasks(nats: &Nats) -> Result<(Vec<OpenTask>, u64)> {
    let mut tasks = Vec::new();
    for name in nats.names(StreamKind::Tasks, ">").await? {
        let (label, worker, attempt, state) =
            match Log::new(nats, StreamKind::Tasks, &name).last().await {
                Ok(Some((_, Record::Submitted(submitted)))) => {
                    (Some(submitted.task.remote.label), None, 0, "queued".into())
                }
                Ok(Some((_, Record::Heartbeat(heartbeat)))) => {
                    let state = if heartbeat.end.is_some() {
                        "ended".into()
                    } else {
                        heartbeat.activity.state.to_string()
                    };
                    (None, Some(heartbeat.news.worker), heartbeat.news.attempt, state)
                }
                Ok(None) => continue,
                Err(error) => (None, None, 0, error.to_string()),
            };
        let thread_id = task_in(&name).map(|id| id.0);
        let is_own = name.starts_with(&nats.member);
        tasks.push(OpenTask { thread_id, is_own, label, worker, attempt, state });
    }
    Ok((tasks, nats.stream(StreamKind::Chunks).await?.get_info().await?.state.bytes))
}
