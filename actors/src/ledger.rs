//! What each model call cost. It outlasts the threads, as the bill does.

use std::{collections::HashMap, sync::Mutex};

use selvedge_core::{
    Result,
    types::{Millis, ThreadId, Usd, private::share},
};

pub use crate::store::tables::Charge;
use crate::{store::Store, sync::lock};

#[derive(Default)]
pub(crate) struct Today {
    /// The last midnight, in the machine's time zone, and the sum since then.
    sum: Mutex<Option<(Millis, Usd)>>,
    /// What each task on another machine may still spend.
    pledges: Mutex<HashMap<ThreadId, Usd>>,
}

fn midnight_before(now: Millis) -> Millis {
    let zone = jiff::tz::TimeZone::system();
    let start = jiff::Timestamp::from_millisecond(now as i64)
        .and_then(|at| at.to_zoned_datetime(zone).start_of_day());
    start.map_or(0, |start| start.timestamp().as_millisecond().unsigned_abs())
}

fn total(pledges: &HashMap<ThreadId, Usd>) -> Usd {
    pledges.values().fold(Usd::ZERO, |sum, pledge| sum + *pledge)
}

impl Today {
    pub fn spent(&self, store: &Store, now: Millis) -> Result<Usd> {
        let (midnight, mut known) = (midnight_before(now), lock(&self.sum));
        if let Some((_, spent)) = known.filter(|(day, _)| *day == midnight) {
            return Ok(spent);
        }
        let mut spent = Usd::ZERO;
        store.charges(midnight, |charge| spent = spent + charge.usage.known_cost)?;
        *known = Some((midnight, spent));
        Ok(spent)
    }

    /// Call it after the commit. A sum that was read in between has `cost` twice, which errs on the safe side.
    pub fn add(&self, cost: Usd) {
        if let Some((_, spent)) = &mut *lock(&self.sum) {
            *spent = *spent + cost;
        }
    }

    pub fn pledged(&self) -> Usd {
        total(&lock(&self.pledges))
    }

    /// Sets aside for `thread` what other pledges leave of `unspent`: up to `wanted`, or else a share, so that some stays.
    pub fn pledge(&self, thread: ThreadId, unspent: Usd, wanted: Option<Usd>, shares: u32) -> Usd {
        let mut pledges = lock(&self.pledges);
        pledges.remove(&thread);
        let free = unspent.saturating_sub(total(&pledges));
        let pledge = wanted.map_or(share(free, shares.max(2)), |wanted| wanted.min(free));
        pledges.insert(thread, pledge);
        pledge
    }

    /// Takes note of what is left of the thread's pledge.
    pub fn settle(&self, thread: ThreadId, left: Usd) {
        let mut pledges = lock(&self.pledges);
        if left > Usd::ZERO {
            pledges.insert(thread, left);
        } else {
            pledges.remove(&thread);
        }
    }
}
