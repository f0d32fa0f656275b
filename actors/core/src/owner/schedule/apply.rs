//! How each fact changes the state.

use super::{ScheduleFact, state::Schedule};
use crate::{owner::State, types::Runs};

pub(in crate::owner) fn apply(state: &mut State, fact: &ScheduleFact) {
    match (fact, state.schedule.as_mut().map(|schedule| &mut schedule.runs)) {
        (ScheduleFact::Serving { schedule }, _) => state.thread.serves.push(*schedule),
        (ScheduleFact::Added { routine, next_at }, _) => {
            let runs = Runs { next_at: *next_at, ..Runs::default() };
            state.thread.summary.offer_preview(&routine.content);
            state.schedule = Some(Schedule { routine: routine.clone(), runs });
        }
        (_, None) => {}
        (ScheduleFact::Fired { run, next_at }, Some(runs)) => {
            runs.next_at = *next_at;
            runs.count += 1;
            runs.last = Some(*run);
            runs.is_running = true;
        }
        (ScheduleFact::Ended { has_failed }, Some(runs)) => {
            runs.is_running = false;
            runs.failures = if *has_failed { runs.failures + 1 } else { 0 };
        }
        (ScheduleFact::Rescheduled { next_at }, Some(runs)) => runs.next_at = Some(*next_at),
        (ScheduleFact::Paused { reason, .. }, Some(runs)) => runs.paused = Some(reason.clone()),
        (ScheduleFact::Resumed { next_at }, Some(runs)) => {
            runs.next_at = *next_at;
            runs.paused = None;
            runs.failures = 0;
        }
    }
}
