//! The limits that the sub-agents of one root share.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use selvedge_core::{
    Result,
    types::{ThreadId, Usd},
};
use tokio::sync::Semaphore;

use crate::{store::Store, sync::lock};

pub(crate) struct Tree {
    /// A sub-agent holds one while it works, and not while it waits.
    pub slots: Arc<Semaphore>,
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
        Ok(Self { slots, tally: Mutex::new(tally) })
    }

    pub fn tokens(&self) -> u64 {
        lock(&self.tally).tokens
    }

    /// Takes note of all that `member` has cost so far, and returns what the tree has.
    pub fn cost_with(&self, member: ThreadId, cost: Usd) -> Usd {
        let mut tally = lock(&self.tally);
        tally.set_cost(member, cost);
        tally.cost
    }

    /// Takes note of what the tree had cost when a person last spoke to one member, and returns the latest.
    pub fn cost_when_attended(&self, of_member: Usd) -> Usd {
        let mut tally = lock(&self.tally);
        tally.cost_when_attended = tally.cost_when_attended.max(of_member);
        tally.cost_when_attended
    }

    /// Counts a share of what `limit` leaves as spent by `member`, and returns it.
    pub fn pledge(&self, member: ThreadId, spent: Usd, limit: Usd, shares: u32) -> Usd {
        let mut tally = lock(&self.tally);
        tally.set_cost(member, spent);
        let share = selvedge_core::types::private::share(limit.saturating_sub(tally.cost), shares);
        tally.set_cost(member, spent + share);
        share
    }

    pub fn spend(&self, tokens: u64) {
        let mut tally = lock(&self.tally);
        tally.tokens = tally.tokens.saturating_add(tokens);
    }

    /// `None` if the tree has `most` sub-agents already.
    pub fn admit(self: &Arc<Self>, child: ThreadId, most: usize) -> Option<Admission> {
        let mut tally = lock(&self.tally);
        if tally.open.len() >= most {
            return None;
        }
        tally.open.insert(child);
        Some(Admission { tree: self.clone(), child: Some(child) })
    }

    /// Counts sub-agents whose parent may have died between their spawn and its confirmation.
    pub fn count_in(&self, children: impl Iterator<Item = ThreadId>) {
        lock(&self.tally).open.extend(children);
    }

    pub fn release(&self, child: ThreadId) {
        lock(&self.tally).open.remove(&child);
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
