use serde::{Deserialize, Serialize};

use crate::types::{Json, Millis, Routine, Runs, When};

/// A schedule, as its log has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// What it does, and when.
    pub routine: Json<Routine>,
    /// How it has fared.
    pub runs: Runs,
}

impl Schedule {
    /// Its first time after `now`, if it waits for a later one than that. Only a wrong clock leads there.
    pub fn skipped_time(
        &self,
        now: Millis,
        next_by_cron: &dyn Fn(&str, &str, Millis) -> Option<Millis>,
    ) -> Option<Millis> {
        // A clock that is set back by a little must not have the last time fire again.
        const TOLERANCE_MS: Millis = 3_600_000;
        let first_after = |time: Millis| match &self.routine.when {
            When::Every(seconds) => time.checked_add(seconds.saturating_mul(1000)),
            When::Cron(pattern, zone) => next_by_cron(pattern, zone, time),
            When::At(_) => None,
        };
        if self.runs.next_at? > first_after(now + TOLERANCE_MS)? { first_after(now) } else { None }
    }

    /// When it fires, if nothing holds it back.
    pub(in crate::owner) fn timer(&self) -> Option<Millis> {
        self.runs.next_at.filter(|_| self.runs.paused.is_none() && !self.runs.is_running)
    }
}
