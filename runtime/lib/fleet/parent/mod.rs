//! The side that sends work away.

pub(super) mod sweep;

use std::{
    collections::HashMap,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use futures::{TryStreamExt, future::BoxFuture};
use parking_lot::Mutex;
use selvedge_actors::fleet::{Assignment, Fleet, TaskId};
use selvedge_core::types::{Control, Cursor, Json, News, TaskEnd};
use tokio::sync::Notify;

use super::{
    Membership, Nats, VERSION,
    chunks::Chunks,
    log::Log,
    membership::NOT_JOINED,
    nats::{PAUSE, Refused, StreamKind, retry_until_answered},
    presence,
    records::{Heartbeat, Record, Submitted},
    workspace,
};
use crate::{
    TurnEnd,
    config::Watched,
    history::{Activity, ActivityState},
    home::Home,
};

const LOST: &str = "the fleet's engine has lost the task";

pub struct Delegator {
    pub(super) home: Home,
    pub(super) config: Arc<Mutex<Watched>>,
    connection: tokio::sync::Mutex<Option<(Membership, Nats)>>,
    /// When each shared chunk was last part of a workspace. Sending and sweeping take turns under this lock.
    pub(super) last_used: tokio::sync::Mutex<HashMap<String, Instant>>,
    pub(super) has_ended: Notify,
}

/// However following ends, the task may be over.
struct Following<'a>(&'a Notify);

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

pub(super) fn name_of(member: &str, TaskId(thread, call): TaskId) -> String {
    format!("{member}.{thread}.{call}")
}

impl Fleet for Delegator {
    fn obstacle(&self) -> Option<String> {
        (!self.home.fleet().exists()).then(|| NOT_JOINED.into())
    }

    fn follow<'a>(
        &'a self,
        assignment: Assignment<'a>,
    ) -> BoxFuture<'a, Result<(TaskEnd, Vec<u8>), String>> {
        Box::pin(async move {
            let _following = Following(&self.has_ended);
            let (listener, mut troubles) = tokio::sync::watch::channel(None);
            let showing = async {
                while troubles.changed().await.is_ok() {
                    let shown = match troubles.borrow_and_update().clone() {
                        Some(trouble) => Activity::new(ActivityState::Retrying, trouble),
                        None => Activity::new(ActivityState::Working, "the fleet answers again"),
                    };
                    (assignment.show)(shown);
                }
                std::future::pending().await
            };
            tokio::select! {
                ended = super::nats::TROUBLE.scope(listener, self.see_through(&assignment)) => ended.map_err(|error| format!("{error:#}")),
                never = showing => never,
            }
        })
    }

    fn tidy<'a>(&'a self, is_open: &'a (dyn Fn(TaskId) -> bool + Sync)) -> BoxFuture<'a, ()> {
        Box::pin(sweep::run(self, is_open))
    }
}

impl Delegator {
    pub fn new(home: Home, config: Arc<Mutex<Watched>>) -> Self {
        Self {
            home,
            config,
            connection: Default::default(),
            last_used: Default::default(),
            has_ended: Default::default(),
        }
    }

    pub(super) async fn nats(&self) -> Result<Nats> {
        let membership =
            Membership::of(&self.home).map_err(|error| Refused(format!("{error:#}")))?;
        let mut connection = self.connection.lock().await;
        if let Some((_, nats)) = connection.as_ref().filter(|(known, _)| *known == membership) {
            return Ok(nats.clone());
        }
        let nats = Nats::connect(&membership).await?;
        Ok(connection.insert((membership, nats)).1.clone())
    }

    pub(super) fn keep(&self) -> Duration {
        self.config.lock().config.fleet.keep_workspace()
    }

    async fn see_through(&self, assignment: &Assignment<'_>) -> Result<(TaskEnd, Vec<u8>)> {
        let label = &assignment.task.remote.label;
        let queued = |words: String| (assignment.show)(Activity::new(ActivityState::Queued, words));
        let is_interrupted =
            assignment.controls.last().is_some_and(|control| **control == Control::Interrupt);
        let withdrawn = || Ok((TurnEnd::Interrupted.into(), Vec::new()));
        queued("reaching the fleet".into());
        let nats = retry_until_answered(|| self.nats()).await?;
        let name = name_of(&nats.member, assignment.id);
        let log = Log::<Record>::new(&nats, StreamKind::Tasks, &name);
        // First, so that a worker which claims the task from now on starts nothing that was interrupted.
        send_controls(&Log::new(&nats, StreamKind::Controls, &name), assignment.controls).await?;
        let last = retry_until_answered(|| log.last()).await?;
        let is_claimed = last.as_ref().is_some_and(|(_, record)| record.heartbeat().is_some());
        match &last {
            last if last.as_ref().map_or(0, |(cursor, _)| cursor.count)
                < assignment.cursor.count =>
            {
                bail!(LOST)
            }
            _ if is_interrupted && !is_claimed => return withdrawn(),
            Some((_, Record::Heartbeat(heartbeat))) => show(assignment, heartbeat),
            Some(_) => {}
            None => {
                queued("sending its workspace".into());
                if let Err(error) = self.submit(&nats, &log, assignment).await {
                    return Ok((TurnEnd::Failed(format!("{error:#}")).into(), Vec::new()));
                }
            }
        }
        if !is_claimed {
            // A second entry in the queue does no harm.
            retry_until_answered(|| {
                nats.publish(StreamKind::Queue, label, None, name.clone().into())
            })
            .await?;
        }
        // The end is in the record that was imported last, if the runtime stopped before its receipt.
        if let Some((_, Record::Heartbeat(heartbeat))) =
            last.filter(|(cursor, _)| *cursor == assignment.cursor)
            && let Some(end) = heartbeat.end
        {
            return Ok((end, Chunks::of_task(&nats, &name).get_all(&heartbeat.patch).await?));
        }
        let mut records = pin!(log.follow(assignment.cursor));
        let mut imported = None::<News>;
        while let Some(found) = records.try_next().await? {
            match found {
                Some((cursor, Record::Heartbeat(heartbeat))) => {
                    show(assignment, &heartbeat);
                    let Heartbeat { mut news, end, patch, .. } = *heartbeat;
                    if imported.as_ref() != Some(&news) {
                        (assignment.import)(cursor, news.clone()).await;
                        news.items.clear();
                        imported = Some(news);
                    }
                    if let Some(end) = end {
                        return Ok((end, Chunks::of_task(&nats, &name).get_all(&patch).await?));
                    }
                }
                None if retry_until_answered(|| log.last()).await?.is_none() => bail!(LOST),
                None if !is_claimed && imported.is_none() => {
                    queued(why_it_waits(&nats, label).await)
                }
                Some(_) | None => {}
            }
        }
        bail!("the task's records have ended")
    }

    async fn submit(
        &self,
        nats: &Nats,
        log: &Log<Record>,
        assignment: &Assignment<'_>,
    ) -> Result<()> {
        let mut last_used = self.last_used.lock().await;
        let chunks =
            workspace::send(&Chunks::shared(nats, &nats.member), assignment.folder.clone()).await?;
        last_used.extend(chunks.iter().map(|digest| (digest.clone(), Instant::now())));
        let submitted =
            Record::Submitted(Box::new(Submitted { task: assignment.task.clone(), chunks }));
        // If it is not the first, an earlier sending of ours has landed.
        log.append(Cursor::default(), &submitted).await.map(drop)
    }
}

fn show(assignment: &Assignment<'_>, heartbeat: &Heartbeat) {
    let mut shown = heartbeat.activity.clone();
    if !shown.is_under_way() || shown.state == ActivityState::NeedsPerson {
        shown.state = ActivityState::Working;
    }
    shown.detail = format!("on {:.100}: {:.200}", heartbeat.news.worker, shown.detail);
    (assignment.show)(shown);
}

async fn send_controls(log: &Log<Control>, controls: &[Json<Control>]) -> Result<()> {
    if controls.is_empty() {
        return Ok(());
    }
    loop {
        let cursor = retry_until_answered(|| log.last())
            .await?
            .map(|(cursor, _)| cursor)
            .unwrap_or_default();
        let Some(next) = controls.get(cursor.count as usize) else { return Ok(()) };
        if log.append(cursor, next).await?.is_none() {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

async fn why_it_waits(nats: &Nats, label: &str) -> String {
    match presence::any_with(nats, label).await {
        None => format!(
            "no worker has the label {label}; start one with `selvedge worker --label {label}`"
        ),
        Some(worker) if worker.version < VERSION => {
            format!("the worker {:.100} is too old for it; upgrade that", worker.name)
        }
        Some(presence::Presence { name, trouble: Some(trouble), .. }) => {
            format!("the worker {name:.100} cannot work: {trouble:.200}")
        }
        Some(_) => format!("for a slot on a worker labelled {label}"),
    }
}
