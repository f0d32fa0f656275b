//! What each model call cost. It outlasts the threads, as the bill does.

use std::collections::HashMap;

use parking_lot::Mutex;
use selvedge_core::{
    Result,
    types::{Millis, ThreadId, Usd},
};

use crate::store::Store;

pub use crate::store::tables::Charge;

#[derive(Default)]
pub(crate) struct Today {
    /// The last midnight, in the machine's time zone, and the sum since then.
    sum: Mutex<Option<(Millis, Usd)>>,
    /// What each task on another machine may still spend.
    reservations: Mutex<HashMap<ThreadId, Usd>>,
    /// A thread holds it from reading what is left until it has reserved its part.
    pub reserving: Mutex<()>,
}

fn midnight_before(now: Millis) -> Millis {
    let zone = jiff::tz::TimeZone::system();
    let start = jiff::Timestamp::from_millisecond(now as i64)
        .and_then(|at| at.to_zoned_datetime(zone).start_of_day());
    start.map_or(0, |start| start.timestamp().as_millisecond().unsigned_abs())
}

impl Today {
    pub fn spent(&self, store: &Store, now: Millis) -> Result<Usd> {
        let midnight = midnight_before(now);
        let mut known = self.sum.lock();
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
        if let Some((_, spent)) = &mut *self.sum.lock() {
            *spent = *spent + cost;
        }
    }

    /// The sum of what is reserved for the threads that `is_counted` selects.
    pub fn reserved_for(&self, is_counted: impl Fn(ThreadId) -> bool) -> Usd {
        let reservations = self.reservations.lock();
        reservations.iter().filter(|(thread, _)| is_counted(**thread)).map(|(_, left)| *left).sum()
    }

    /// Takes note of what is left of the thread's reservation.
    pub fn settle(&self, thread: ThreadId, left: Usd) {
        let mut reservations = self.reservations.lock();
        if left > Usd::ZERO {
            reservations.insert(thread, left);
        } else {
            reservations.remove(&thread);
        }
    }
}
