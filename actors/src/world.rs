//! What all the actors of one runtime share.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use futures::future::BoxFuture;
use selvedge_sandbox::Sandbox;
use selvedge_storage::{Log, Scan};
use tokio::sync::broadcast;

use crate::{
    Guardrails, Model, Notice, Result, Toolbox,
    event::{Answer, Ask, ThreadId},
    executor::snapshot,
    governor::{HostPolicy, Rule},
    observer::{Feed, index},
    tree::Tree,
};

/// A host's way to answer approvals and questions. `None` leaves one to the clients.
pub type ApprovalHandler = dyn Fn(Ask) -> BoxFuture<'static, Option<Answer>> + Send + Sync;

pub(crate) struct World {
    pub home: PathBuf,
    pub log: Log,
    pub sandbox: Sandbox,
    pub model: Arc<dyn Model>,
    pub toolboxes: Vec<Arc<dyn Toolbox>>,
    pub policy: Option<Arc<HostPolicy>>,
    pub approver: Option<Arc<ApprovalHandler>>,
    pub guardrails: Mutex<Arc<Guardrails>>,
    pub grants: Mutex<Arc<[Rule]>>,
    /// Threads that wait for the user's word, because the world may be ahead of their logs.
    pub held: Mutex<HashSet<ThreadId>>,
    pub feeds: Registry<Feed>,
    pub trees: Registry<Tree>,
    pub notices: broadcast::Sender<Notice>,
    pub snapshot_locks: snapshot::Locks,
    pub worktree_lock: tokio::sync::Mutex<()>,
}

/// A panic elsewhere must not spread through a lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl World {
    pub fn cache(&self) -> PathBuf {
        self.home.join("cache")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.home.join("snapshots")
    }

    pub fn undone(&self) -> PathBuf {
        self.home.join("undone")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.home.join("worktrees")
    }

    pub fn guardrails(&self) -> Arc<Guardrails> {
        lock(&self.guardrails).clone()
    }

    pub fn reload_grants(&self) -> Result<()> {
        let mut grants = lock(&self.grants);
        *grants = self
            .log
            .scan(index::GRANTS, Scan::all(b""))?
            .into_iter()
            .map(|(_, rule)| rule)
            .collect();
        Ok(())
    }

    /// Why the thread may not act, if it is held.
    pub fn hold_on(&self, thread: ThreadId) -> Option<String> {
        let words = "the store was restored or salvaged, so this thread's work may have gone \
            further than its log says; check, then run `selvedge store resume`, with --interrupt \
            to end the work";
        lock(&self.held).contains(&thread).then(|| words.into())
    }

    pub fn feed(&self, thread: ThreadId) -> Result<Arc<Feed>> {
        self.feeds.get_or_make(thread, || Feed::at_rest(&self.log, thread))
    }

    pub fn tree(&self, root: ThreadId) -> Result<Arc<Tree>> {
        self.trees
            .get_or_make(root, || Tree::load(&self.log, root, self.guardrails().max_running_agents))
    }
}

/// One value for each thread, for as long as someone holds it.
pub(crate) struct Registry<T>(Mutex<HashMap<ThreadId, Weak<T>>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Registry<T> {
    pub fn get(&self, thread: ThreadId) -> Option<Arc<T>> {
        lock(&self.0).get(&thread)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        lock(&self.0).values().filter_map(Weak::upgrade).collect()
    }

    fn get_or_make(&self, thread: ThreadId, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut values = lock(&self.0);
        if let Some(value) = values.get(&thread).and_then(Weak::upgrade) {
            return Ok(value);
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(make()?);
        values.insert(thread, Arc::downgrade(&value));
        Ok(value)
    }
}
