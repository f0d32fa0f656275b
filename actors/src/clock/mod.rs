//! The time, and the times at which the machine did not run.

mod boots;
pub(crate) mod cron;

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use parking_lot::Mutex;
use selvedge_core::types::Millis;

use self::boots::Boots;
use crate::home::Home;

/// Someone reads the clock at least this often.
pub(crate) const TICK: Duration = Duration::from_secs(1);
/// After a longer silence than this, the machine slept or the process was stopped.
const LONGEST_GAP_MS: Millis = 2500;
const MAX_STANDSTILLS: usize = 1024;

pub(crate) fn now() -> Millis {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}

/// How far a test has moved the clock.
#[derive(Clone, Default)]
pub struct Skew(pub(crate) tokio::sync::watch::Sender<Millis>);

impl Skew {
    /// Moves it further.
    pub fn advance(&self, time: Duration) {
        self.0.send_modify(|ms| *ms = ms.saturating_add(time.as_millis() as Millis));
    }

    pub(crate) fn now(&self) -> Millis {
        now().saturating_add(*self.0.borrow())
    }
}

pub(crate) struct Clock {
    pub skew: Skew,
    last: Mutex<Reading>,
    pub boots: Boots,
}

#[derive(Clone)]
pub(crate) struct Reading {
    pub now: Millis,
    /// The first is all the time before this runtime started.
    pub standstills: Arc<Vec<Range<Millis>>>,
}

impl Clock {
    pub fn start(home: &Home, skew: Skew) -> Self {
        let now = skew.now();
        let before_start = 0..now;
        let reading = Reading { now, standstills: Arc::new(vec![before_start]) };
        Self { skew, last: Mutex::new(reading), boots: Boots::read(home, now) }
    }

    pub fn read(&self) -> Reading {
        let mut last = self.last.lock();
        let now = self.skew.now();
        if now > last.now + LONGEST_GAP_MS {
            let standstill = last.now..now;
            let standstills = Arc::make_mut(&mut last.standstills);
            if standstills.len() == MAX_STANDSTILLS {
                standstills.remove(1);
            }
            standstills.push(standstill);
        }
        last.now = now;
        last.clone()
    }
}
