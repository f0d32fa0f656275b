//! Taking tasks from the queue, and from workers that have gone silent.

mod attempt;

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_nats::jetstream::{
    AckKind, Message,
    consumer::{PullConsumer, pull},
};
use futures::{StreamExt, future::try_join_all};
use parking_lot::Mutex;
use selvedge_core::types::{Cursor, News};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use self::attempt::Attempt;
use super::{
    Membership, Nats, VERSION,
    log::Log,
    nats::{PAUSE, StreamKind, retry_until_answered},
    presence::{self, Presence},
    records::{Heartbeat, Record, Submitted},
    workspace::Cache,
};
use crate::{
    Runtime, Setup,
    history::{Activity, ActivityState},
};

const PULL: Duration = Duration::from_secs(2);
/// A lease is watched in this many steps.
const LOOKS: u32 = 6;
const MAX_WAITING_PULLS: i64 = 100_000;
const PRUNE_PERIOD: Duration = Duration::from_secs(60);

pub struct Worker {
    pub(super) runtime: Runtime,
    pub(super) setup: Setup,
    pub(super) nats: Nats,
    pub(super) cache: Cache,
    name: String,
    labels: Vec<String>,
    lease: Duration,
    slots: usize,
    free: Arc<Semaphore>,
    /// The tasks that it is trying for, or working on.
    busy: Mutex<HashSet<String>>,
    draining: CancellationToken,
}

/// What is to become of an entry of the queue.
enum Entry {
    Spent,
    StillNeeded,
}

impl Worker {
    /// Waits until the fleet can be reached.
    pub async fn new(
        runtime: Runtime,
        setup: Setup,
        name: String,
        labels: Vec<String>,
        slots: usize,
    ) -> Result<Arc<Self>> {
        let membership = Membership::of(&setup.home)?;
        let config = setup.config();
        config.default_model().map_err(anyhow::Error::msg)?;
        Ok(Arc::new(Self {
            nats: retry_until_answered(|| Nats::connect(&membership)).await?,
            cache: Cache {
                folder: setup.home.0.join("chunks"),
                keep: config.fleet.keep_workspace(),
            },
            lease: config.fleet.lease(),
            free: Arc::new(Semaphore::new(slots)),
            busy: Mutex::default(),
            draining: CancellationToken::new(),
            runtime,
            setup,
            name,
            labels,
            slots,
        }))
    }

    /// It ends once it has been drained.
    pub async fn run(self: Arc<Self>) -> Result<()> {
        for task in Attempt::left_in(&self.runtime) {
            // With fewer slots than before, the rest go on all the same.
            let worker = self.clone();
            let slot = self.free.clone().try_acquire_owned().ok();
            self.busy.lock().insert(task.clone());
            tokio::spawn(async move { worker.see_to(&task, slot, true).await });
        }
        let pulling = try_join_all(self.labels.iter().map(|label| self.pull(label)));
        let working = async {
            self.draining.run_until_cancelled(pulling).await.transpose()?;
            while !self.busy.lock().is_empty() {
                sleep(PAUSE).await;
            }
            Ok(())
        };
        let pruning = async {
            loop {
                self.cache.prune();
                sleep(PRUNE_PERIOD).await;
            }
        };
        tokio::select! {
            ended = working => ended,
            ended = presence::answer(&self.nats, &self.labels, |drains| self.present(drains)) => ended,
            never = pruning => never,
        }
    }

    fn present(&self, drains: bool) -> Presence {
        if drains {
            self.draining.cancel();
        }
        Presence {
            member: self.nats.member.clone(),
            name: self.name.clone(),
            version: VERSION,
            labels: self.labels.clone(),
            slots: self.slots,
            busy: Attempt::left_in(&self.runtime).len(),
            is_draining: self.draining.is_cancelled(),
            trouble: self.runtime.trouble(),
        }
    }

    async fn consumer(&self, label: &str) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(label.into()),
            filter_subject: StreamKind::Queue.subject(label),
            ack_wait: self.lease,
            max_ack_pending: -1,
            max_waiting: MAX_WAITING_PULLS,
            ..Default::default()
        };
        Ok(self.nats.stream(StreamKind::Queue).await?.create_consumer(config).await?)
    }

    /// One entry for each free slot, so that none waits here while another worker is idle.
    async fn pull(self: &Arc<Self>, label: &str) -> Result<()> {
        let mut consumer = retry_until_answered(|| self.consumer(label)).await?;
        loop {
            while self.runtime.trouble().is_some() {
                sleep(PAUSE).await;
            }
            let slot = self.free.clone().acquire_owned().await?;
            let pulled = async {
                consumer
                    .batch()
                    .max_messages(1)
                    .expires(PULL)
                    .messages()
                    .await
                    .ok()?
                    .next()
                    .await?
                    .ok()
            };
            let Ok(Some(entry)) = tokio::time::timeout(2 * PULL, pulled).await else {
                drop(slot);
                sleep(PAUSE / 10).await;
                // An engine that was wiped has lost it, and a pull then only stays unanswered.
                if consumer.info().await.is_err() {
                    consumer = retry_until_answered(|| self.consumer(label)).await?;
                }
                continue;
            };
            // The disk may have filled up during the pull.
            if self.runtime.trouble().is_some() {
                drop(entry.ack_with(AckKind::Nak(None)).await);
                continue;
            }
            let task = String::from_utf8_lossy(&entry.payload).into_owned();
            if self.busy.lock().insert(task.clone()) {
                tokio::spawn(self.clone().take_entry(entry, task, slot));
            }
        }
    }

    async fn take_entry(self: Arc<Self>, entry: Message, task: String, slot: OwnedSemaphorePermit) {
        let holding = async {
            loop {
                sleep(self.lease / 3).await;
                drop(entry.ack_with(AckKind::Progress).await);
            }
        };
        let outcome = tokio::select! { outcome = self.see_to(&task, Some(slot), false) => outcome, never = holding => never };
        drop(
            entry
                .ack_with(match outcome {
                    Entry::Spent => AckKind::Ack,
                    Entry::StillNeeded => AckKind::Nak(Some(self.lease)),
                })
                .await,
        );
    }

    async fn see_to(
        &self,
        task: &str,
        slot: Option<OwnedSemaphorePermit>,
        is_left_over: bool,
    ) -> Entry {
        let outcome = self.try_for(task, slot, is_left_over).await;
        if let Err(error) = Attempt::discard_all(self, task).await {
            tracing::warn!(task, %error, "an attempt was not removed");
        }
        self.busy.lock().remove(task);
        outcome.unwrap_or_else(|error| {
            tracing::error!(task, "a task is left to other workers: {error:#}");
            eprintln!("A task is left to other workers: {:?}", format!("{error:#}"));
            Entry::StillNeeded
        })
    }

    async fn try_for(
        &self,
        task: &str,
        mut slot: Option<OwnedSemaphorePermit>,
        is_left_over: bool,
    ) -> Result<Entry> {
        let is_name = task.split('.').count() == 3
            && task.bytes().all(|byte| byte.is_ascii_hexdigit() || b".-".contains(&byte));
        ensure!(is_name, "the queue holds {task:.100}, which names no task");
        let log = Log::<Record>::new(&self.nats, StreamKind::Tasks, task);
        let Some((_, Record::Submitted(submitted))) = log.next(Cursor::default()).await? else {
            return Ok(Entry::Spent);
        };
        loop {
            let Some((cursor, last)) = retry_until_answered(|| log.last()).await? else {
                return Ok(Entry::Spent);
            };
            let heartbeat = match last.heartbeat() {
                Some(heartbeat) if heartbeat.end.is_some() => return Ok(Entry::Spent),
                Some(heartbeat)
                    if heartbeat.member == self.nats.member
                        && Attempt::exists(self, task, heartbeat.news.attempt) =>
                {
                    Heartbeat {
                        lease: self.lease,
                        news: News { items: Vec::new(), ..heartbeat.news.clone() },
                        ..heartbeat.clone()
                    }
                }
                _ if is_left_over || self.draining.is_cancelled() => return Ok(Entry::StillNeeded),
                Some(heartbeat) => {
                    drop(slot.take());
                    if !is_silent(&log, cursor, heartbeat.lease).await {
                        return Ok(Entry::StillNeeded);
                    }
                    slot = self
                        .draining
                        .run_until_cancelled(self.free.clone().acquire_owned())
                        .await
                        .transpose()?;
                    if slot.is_none() {
                        return Ok(Entry::StillNeeded);
                    }
                    self.claim(&submitted, Some(heartbeat))
                }
                None => self.claim(&submitted, None),
            };
            // If it is overtaken, the log says by whom: perhaps by a write of its own from before a restart.
            if Attempt::new(self, task, &submitted, heartbeat).run(&log, cursor).await? {
                return Ok(Entry::Spent);
            }
        }
    }

    /// The first heartbeat of a new attempt, or the end of a task that has had all of its.
    fn claim(&self, submitted: &Submitted, last: Option<&Heartbeat>) -> Heartbeat {
        let (attempts, spent_before) = last.map_or(Default::default(), |heartbeat| {
            (heartbeat.news.attempt, heartbeat.spent_before + heartbeat.news.usage.known_cost)
        });
        if let Some(last) = last.filter(|_| attempts >= submitted.max_attempts()) {
            let lost =
                selvedge_core::types::TaskEnd { end: None, ..crate::TurnEnd::Interrupted.into() };
            return Heartbeat {
                end: Some(lost),
                news: News { items: Vec::new(), asks: Vec::new(), ..last.news.clone() },
                ..last.clone()
            };
        }
        Heartbeat {
            member: self.nats.member.clone(),
            lease: self.lease,
            spent_before,
            news: News { attempt: attempts + 1, worker: self.name.clone(), ..News::default() },
            activity: Activity::new(ActivityState::Working, "fetching its workspace"),
            ..Heartbeat::default()
        }
    }
}

/// Whether a whole lease passes with no record. Time in which the engine is away does not count,
/// since no healthy worker could have written then.
async fn is_silent(log: &Log<Record>, since: Cursor, lease: Duration) -> bool {
    let mut looks = 0;
    while looks <= LOOKS {
        let asked_at = tokio::time::Instant::now();
        match log.last().await {
            Ok(Some((cursor, _))) if cursor == since => {
                looks = if asked_at.elapsed() < lease / 3 { looks + 1 } else { 0 }
            }
            Ok(_) => return false,
            Err(_) => looks = 0,
        }
        if looks <= LOOKS {
            sleep(lease / LOOKS).await;
        }
    }
    true
}
