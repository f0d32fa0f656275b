//! The limits that the sub-agents of one root share.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use selvedge_core::{
    Result,
    types::{ThreadId, Usd},
};
use tokio::sync::Semaphore;

use crate::store::Store;

pub(crate) struct Tree {
    /// A sub-agent holds one while it works, and not while it waits.
    pub slots: Arc<Semaphore>,
    /// A member holds it from reading what is free until it has taken its part.
    pub reserving: Mutex<()>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    open: HashSet<ThreadId>,
    tokens: u64,
    /// Of each member that has spent anything, the root included.
    costs: HashMap<ThreadId, Usd>,
    cost: Usd,
    cost_when_attended: Usd,
}

/// A place for a sub-agent whose spawn is not yet committed. Dropping it gives the place back.
pub(crate) struct Admission {
    tree: Arc<Tree>,
    child: Option<ThreadId>,
}

impl Tally {
    fn set_cost(&mut self, member: ThreadId, cost: Usd) {
        let before = if cost > Usd::ZERO {
            self.costs.insert(member, cost)
        } else {
            self.costs.remove(&member)
        };
        self.cost = self.cost.saturating_sub(before.unwrap_or_default()) + cost;
    }
}

impl Tree {
    pub fn load(store: &Store, root: ThreadId, slots: usize) -> Result<Self> {
        let mut tally = Tally::default();
        let members = store.members(root)?;
        for id in members.iter().map(|(id, _)| *id).chain([root]) {
            let Some(row) = store.row(id)? else { continue };
            tally.set_cost(id, row.summary.counted_cost());
            tally.cost_when_attended = tally.cost_when_attended.max(row.summary.cost_when_attended);
        }
        for (id, (cost, tokens)) in store.deleted_members(root)? {
            tally.set_cost(id, cost);
            tally.tokens += tokens;
        }
        for (id, member) in members {
            tally.tokens += member.tokens;
            if !member.closed {
                tally.open.insert(id);
            }
        }
        let slots = Arc::new(Semaphore::new(slots.clamp(1, Semaphore::MAX_PERMITS)));
        Ok(Self { slots, reserving: Mutex::default(), tally: Mutex::new(tally) })
    }

    pub fn tokens(&self) -> u64 {
        self.tally.lock().tokens
    }

    /// Takes note of all that `member` has cost so far, and returns what the tree has.
    pub fn cost_with(&self, member: ThreadId, cost: Usd) -> Usd {
        let mut tally = self.tally.lock();
        tally.set_cost(member, cost);
        tally.cost
    }

    /// Takes note of what the tree had cost when a person last spoke to one member, and returns the latest.
    pub fn cost_when_attended(&self, of_member: Usd) -> Usd {
        let mut tally = self.tally.lock();
        tally.cost_when_attended = tally.cost_when_attended.max(of_member);
        tally.cost_when_attended
    }

    pub fn spend(&self, tokens: u64) {
        let mut tally = self.tally.lock();
        tally.tokens = tally.tokens.saturating_add(tokens);
    }

    /// How many sub-agents it has that are not closed.
    pub fn open_agents(&self) -> usize {
        self.tally.lock().open.len()
    }

    /// Keeps a place for a sub-agent whose spawn is about to be committed.
    pub fn admit(self: &Arc<Self>, child: ThreadId) -> Admission {
        self.tally.lock().open.insert(child);
        Admission { tree: self.clone(), child: Some(child) }
    }

    /// Counts sub-agents whose parent may have died between their spawn and its confirmation.
    pub fn count_in(&self, children: impl Iterator<Item = ThreadId>) {
        self.tally.lock().open.extend(children);
    }

    pub fn release(&self, child: ThreadId) {
        self.tally.lock().open.remove(&child);
    }
}

impl Admission {
    pub fn confirm(mut self) {
        self.child = None;
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        if let Some(child) = self.child {
            self.tree.release(child);
        }
    }
}
