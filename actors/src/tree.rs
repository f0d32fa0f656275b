//! The limits that the sub-agents of one root share.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use selvedge_storage::{Log, Scan};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::{Result, event::ThreadId, observer::index, world::lock};

/// What the index knows of a sub-agent.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Member {
    pub tokens: u64,
    pub closed: bool,
}

pub(crate) struct Tree {
    /// A sub-agent holds one while it works, and not while it waits.
    pub slots: Arc<Semaphore>,
    roll: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    open: HashSet<ThreadId>,
    tokens: u64,
    /// The child that each parent is about to spawn. The spawn may yet be refused.
    promised: HashMap<ThreadId, ThreadId>,
}

impl Tree {
    pub fn load(log: &Log, root: ThreadId, slots: usize) -> Result<Self> {
        let mut roll = Roll::default();
        for (key, member) in log.scan::<Member>(index::TREES, Scan::all(root.bytes()))? {
            roll.tokens += member.tokens;
            roll.open.extend(ThreadId::starting(&key).filter(|_| !member.closed));
        }
        Ok(Self {
            slots: Arc::new(Semaphore::new(slots.clamp(1, Semaphore::MAX_PERMITS))),
            roll: Mutex::new(roll),
        })
    }

    pub fn tokens(&self) -> u64 {
        lock(&self.roll).tokens
    }

    pub fn spend(&self, tokens: u64) {
        let mut roll = lock(&self.roll);
        roll.tokens = roll.tokens.saturating_add(tokens);
    }

    /// Keeps a place for `child`, until [`settle`](Self::settle).
    pub fn admit(
        &self,
        parent: ThreadId,
        child: ThreadId,
        most: usize,
    ) -> std::result::Result<(), String> {
        let mut roll = lock(&self.roll);
        roll.promised.remove(&parent);
        if roll.open.len() + roll.promised.len() >= most {
            return Err(format!(
                "this tree already has {most} sub-agents; close some with close_agent."
            ));
        }
        roll.promised.insert(parent, child);
        Ok(())
    }

    /// The parent's call has ended, with a child or without.
    pub fn settle(&self, parent: ThreadId, spawned: Option<ThreadId>) {
        let mut roll = lock(&self.roll);
        roll.promised.remove(&parent);
        roll.open.extend(spawned);
    }

    pub fn release(&self, child: ThreadId) {
        lock(&self.roll).open.remove(&child);
    }
}
