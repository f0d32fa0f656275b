//! One worker's attempt at a task: a thread of its own runtime, and the heartbeats that tell of it.

mod folder;
mod oversee;

use std::time::Duration;

use anyhow::Result;
use selvedge_actors::fleet::Deadline;
use selvedge_core::types::Cursor;
use tokio::sync::watch;

use self::folder::Folder;
use crate::{
    Runtime, TurnEnd,
    fleet::{
        Worker,
        log::Log,
        records::{Heartbeat, Record, Submitted},
    },
};

/// News is gathered for this long.
const GATHER: Duration = Duration::from_millis(50);
const HEARTBEATS_PER_LEASE: u32 = 4;

pub(super) struct Attempt<'a> {
    worker: &'a Worker,
    task: &'a str,
    submitted: &'a Submitted,
    folder: Folder,
    /// The next heartbeat.
    heartbeat: watch::Sender<Heartbeat>,
}

impl<'a> Attempt<'a> {
    pub fn new(
        worker: &'a Worker,
        task: &'a str,
        submitted: &'a Submitted,
        heartbeat: Heartbeat,
    ) -> Self {
        let folder = Folder::new(&worker.runtime, task, heartbeat.news.attempt);
        Self { worker, task, submitted, folder, heartbeat: watch::Sender::new(heartbeat) }
    }

    pub fn exists(worker: &Worker, task: &str, number: u32) -> bool {
        Folder::new(&worker.runtime, task, number).exists()
    }

    /// The tasks that the runtime's home has attempts of.
    pub fn left_in(runtime: &Runtime) -> Vec<String> {
        let mut tasks: Vec<_> =
            Folder::all(runtime).into_iter().map(|folder| folder.task).collect();
        tasks.sort();
        tasks.dedup();
        tasks
    }

    pub async fn discard_all(worker: &Worker, task: &str) -> Result<()> {
        for folder in Folder::all(&worker.runtime).into_iter().filter(|folder| folder.task == task)
        {
            folder.discard(&worker.runtime).await?;
        }
        Ok(())
    }

    /// Returns whether its end is recorded. Otherwise someone else has written to the log.
    pub async fn run(self, log: &Log<Record>, cursor: Cursor) -> Result<bool> {
        if self.heartbeat.borrow().end.is_some() {
            return Ok(self.send(log, cursor).await?.is_some());
        }
        // It is there before its claim, so that a restart knows the attempt as its own.
        self.folder.reserve()?;
        let Some((cursor, _)) = self.send(log, cursor).await? else { return Ok(false) };
        let working = async {
            if let Err(error) = self.work().await {
                let words = format!("on {}: {error:#}", self.heartbeat.borrow().news.worker);
                self.heartbeat
                    .send_modify(|heartbeat| heartbeat.end = Some(TurnEnd::Failed(words).into()));
            }
            std::future::pending().await
        };
        let recorded = tokio::select! { recorded = self.keep_beating(log, cursor) => recorded, never = working => never };
        self.worker.runtime.set_lease(&self.folder.name(), None);
        recorded
    }

    async fn keep_beating(&self, log: &Log<Record>, mut cursor: Cursor) -> Result<bool> {
        let mut news = self.heartbeat.subscribe();
        let pause = self.heartbeat.borrow().lease / HEARTBEATS_PER_LEASE;
        news.mark_changed();
        loop {
            let due = tokio::time::Instant::now() + pause;
            tokio::time::sleep(GATHER).await;
            news.mark_unchanged();
            match self.send(log, cursor).await? {
                Some((next, false)) => cursor = next,
                ended => return Ok(ended.is_some()),
            }
            drop(tokio::time::timeout_at(due, news.changed()).await);
        }
    }

    /// Returns where the heartbeat landed, and whether it was the last.
    async fn send(&self, log: &Log<Record>, after: Cursor) -> Result<Option<(Cursor, bool)>> {
        let mut heartbeat = Box::default();
        self.heartbeat.send_if_modified(|next| {
            let items = std::mem::take(&mut next.news.items);
            *heartbeat = next.clone();
            heartbeat.news.items = items;
            false
        });
        let heartbeat: Box<Heartbeat> = heartbeat;
        // Whoever takes over waits a whole lease from when they see it, which is later than this.
        let deadline = Deadline::after(heartbeat.lease);
        let is_last = heartbeat.end.is_some();
        let landed = log.append(after, &Record::Heartbeat(heartbeat)).await?;
        self.worker
            .runtime
            .set_lease(&self.folder.name(), landed.filter(|_| !is_last).map(|_| deadline));
        Ok(landed.map(|cursor| (cursor, is_last)))
    }
}
