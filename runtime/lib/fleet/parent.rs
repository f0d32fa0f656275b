//! The side that sends work away.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use futures::{TryStreamExt, future::BoxFuture};
use selvedge_actors::fleet::{Assignment, Fleet, TaskId};
use selvedge_core::types::{Control, Cursor, Json, News, TaskEnd, private::activity};
use tokio::sync::Notify;

use super::{
    Engine, Membership, VERSION,
    chunks::Chunks,
    engine::{PAUSE, Refused, Shelf, persist},
    log::Log,
    membership::NOT_JOINED,
    presence,
    records::{Beat, Record, Submitted},
    sweep, workspace,
};
use crate::{ActivityState, TurnEnd, config::Watched, home::Home, sync::lock};

const LOST: &str = "the fleet's engine has lost the task";

pub struct Delegator {
    pub(super) home: Home,
    pub(super) config: Arc<Mutex<Watched>>,
    connection: tokio::sync::Mutex<Option<(Membership, Engine)>>,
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
                        Some(trouble) => activity(ActivityState::Retrying, trouble),
                        None => activity(ActivityState::Working, "the fleet answers again"),
                    };
                    (assignment.show)(shown);
                }
                std::future::pending().await
            };
            tokio::select! {
                ended = super::engine::TROUBLE.scope(listener, self.see_through(&assignment)) => ended.map_err(|error| format!("{error:#}")),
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
        let (connection, last_used, has_ended) = Default::default();
        Self { home, config, connection, last_used, has_ended }
    }

    pub(super) async fn engine(&self) -> Result<Engine> {
        let membership =
            Membership::of(&self.home).map_err(|error| Refused(format!("{error:#}")))?;
        let mut connection = self.connection.lock().await;
        if let Some((_, engine)) = connection.as_ref().filter(|(known, _)| *known == membership) {
            return Ok(engine.clone());
        }
        let engine = Engine::connect(&membership).await?;
        Ok(connection.insert((membership, engine)).1.clone())
    }

    pub(super) fn keep(&self) -> Duration {
        lock(&self.config).config.fleet.keep_workspace()
    }

    async fn see_through(&self, it: &Assignment<'_>) -> Result<(TaskEnd, Vec<u8>)> {
        let label = &it.task.remote.label;
        let queued = |words: String| (it.show)(activity(ActivityState::Queued, words));
        let is_interrupted =
            it.controls.last().is_some_and(|control| **control == Control::Interrupt);
        let withdrawn = || Ok((TurnEnd::Interrupted.into(), Vec::new()));
        queued("reaching the fleet".into());
        let engine = persist(|| self.engine()).await?;
        let name = name_of(&engine.member, it.id);
        let log = Log::<Record>::new(&engine, Shelf::Tasks, &name);
        // First, so that a worker which claims the task from now on starts nothing that was interrupted.
        send_controls(&Log::new(&engine, Shelf::Controls, &name), it.controls).await?;
        let last = persist(|| log.last()).await?;
        let is_claimed = last.as_ref().is_some_and(|(_, record)| record.beat().is_some());
        match &last {
            last if last.as_ref().map_or(0, |(cursor, _)| cursor.count) < it.cursor.count => {
                bail!(LOST)
            }
            _ if is_interrupted && !is_claimed => return withdrawn(),
            Some((_, Record::Beat(beat))) => show(it, beat),
            Some(_) => {}
            None => {
                queued("sending its workspace".into());
                if let Err(error) = self.submit(&engine, &log, it).await {
                    return Ok((TurnEnd::Failed(format!("{error:#}")).into(), Vec::new()));
                }
            }
        }
        if !is_claimed {
            // A second entry in the queue does no harm.
            persist(|| engine.publish(Shelf::Queue, label, None, name.clone().into())).await?;
        }
        // The end is in the record that was imported last, if the runtime stopped before its receipt.
        if let Some((_, Record::Beat(beat))) = last.filter(|(cursor, _)| *cursor == it.cursor)
            && let Some(end) = beat.end
        {
            return Ok((end, Chunks::of_task(&engine, &name).get_all(&beat.patch).await?));
        }
        let (mut records, mut imported) = (pin!(log.follow(it.cursor)), None::<News>);
        while let Some(found) = records.try_next().await? {
            match found {
                Some((cursor, Record::Beat(beat))) => {
                    show(it, &beat);
                    let Beat { mut news, end, patch, .. } = *beat;
                    if imported.as_ref() != Some(&news) {
                        (it.import)(cursor, news.clone()).await;
                        news.items.clear();
                        imported = Some(news);
                    }
                    if let Some(end) = end {
                        return Ok((end, Chunks::of_task(&engine, &name).get_all(&patch).await?));
                    }
                }
                None if persist(|| log.last()).await?.is_none() => bail!(LOST),
                None if !is_claimed && imported.is_none() => {
                    queued(why_it_waits(&engine, label).await)
                }
                Some(_) | None => {}
            }
        }
        bail!("the task's records have ended")
    }

    async fn submit(&self, engine: &Engine, log: &Log<Record>, it: &Assignment<'_>) -> Result<()> {
        let mut last_used = self.last_used.lock().await;
        let chunks =
            workspace::send(&Chunks::shared(engine, &engine.member), it.folder.clone()).await?;
        last_used.extend(chunks.iter().map(|digest| (digest.clone(), Instant::now())));
        let submitted = Record::Submitted(Box::new(Submitted { task: it.task.clone(), chunks }));
        // If it is not the first, an earlier sending of ours has landed.
        log.append(Cursor::default(), &submitted).await.map(drop)
    }
}

fn show(it: &Assignment<'_>, beat: &Beat) {
    let mut shown = beat.activity.clone();
    if !shown.is_under_way() || shown.state == ActivityState::NeedsPerson {
        shown.state = ActivityState::Working;
    }
    shown.detail = format!("on {:.100}: {:.200}", beat.news.worker, shown.detail);
    (it.show)(shown);
}

async fn send_controls(log: &Log<Control>, controls: &[Json<Control>]) -> Result<()> {
    if controls.is_empty() {
        return Ok(());
    }
    loop {
        let cursor = persist(|| log.last()).await?.map(|(cursor, _)| cursor).unwrap_or_default();
        let Some(next) = controls.get(cursor.count as usize) else { return Ok(()) };
        if log.append(cursor, next).await?.is_none() {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

async fn why_it_waits(engine: &Engine, label: &str) -> String {
    match presence::any_with(engine, label).await {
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
