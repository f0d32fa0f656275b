use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

const MOST: usize = 5;
const WINDOW: Duration = Duration::from_secs(60);
const FIRST_DELAY: Duration = Duration::from_millis(10);

/// The recent crashes of one actor.
#[derive(Default)]
pub(super) struct Restarts(VecDeque<Instant>);

impl Restarts {
    pub fn is_spent(&self) -> bool {
        self.0.len() == MOST
    }

    /// Counts a crash. Returns how long to wait before the restart, or `None` past the budget.
    pub fn allow(&mut self, actor: &'static str, cause: &str) -> Option<Duration> {
        tracing::error!(actor, cause, "an actor crashed");
        metrics::counter!("selvedge_restarts_total", "actor" => actor).increment(1);
        self.0.retain(|crash| crash.elapsed() < WINDOW);
        if self.is_spent() {
            self.0.clear();
            return None;
        }
        self.0.push_back(Instant::now());
        Some(FIRST_DELAY * 3u32.pow(self.0.len() as u32 - 1))
    }
}
