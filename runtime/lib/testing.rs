//! For a host's own tests: a scripted model, a clock that can be moved, and crashes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use selvedge_actors::Skew;
use tokio_util::sync::CancellationToken;

use crate::{Builder, Error, Result, Runtime};

pub use crate::ScriptedModel;

/// A builder that needs no [`sandbox_hook`](crate::sandbox_hook), which a test harness cannot call, and
/// whose model says "done". Commands fail, unless you name a [`Builder::sandbox_helper`].
pub fn builder(home: impl Into<PathBuf>, clock: &Clock) -> Builder {
    let mut builder = Builder::new(home).model(ScriptedModel::new([]));
    builder.parts.needs_sandbox = false;
    builder.parts.skew = clock.0.clone();
    builder
}

/// The real time, and as much more as it has been moved. Runtimes can share one, in turn or at once.
#[derive(Clone, Default)]
pub struct Clock(Skew);

impl Clock {
    /// Moves it forward. The timers that are then due fire.
    pub fn advance(&self, time: Duration) {
        self.0.advance(time);
    }
}

/// Stands in for the outside world, and outlasts each crash.
#[derive(Clone, Default)]
pub struct Effects(Arc<Mutex<BTreeMap<String, usize>>>);

impl Effects {
    /// Notes something that must happen at most once.
    pub fn record(&self, effect: impl Into<String>) {
        *self.0.lock().entry(effect.into()).or_default() += 1;
    }

    /// How often it has happened.
    pub fn count(&self, effect: &str) -> usize {
        self.0.lock().get(effect).copied().unwrap_or_default()
    }
}

/// Runs a workflow many times, each in a new folder in `folder`. Each time it crashes at the next
/// boundary, which is either side of a step's intent or of its receipt, and a new runtime goes on.
///
/// `set_up` registers the workflow, whose closures record their effects. `drive` starts it and waits, and
/// is called again after the crash. Returns what `drive` did each time, or an error that names an
/// effect which was doubled.
pub async fn crash_at_each_boundary<T>(
    folder: impl AsRef<Path>,
    set_up: impl Fn(Builder, Effects) -> Builder,
    drive: impl AsyncFn(&Runtime, &Clock) -> T,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    loop {
        let boundary = results.len();
        let home = folder.as_ref().join(format!("crash-{boundary}"));
        if home.exists() {
            return Err(Error::Invalid(format!(
                "{} is there already; name an empty folder",
                home.display()
            )));
        }
        let clock = Clock::default();
        let effects = Effects::default();
        let crash = CancellationToken::new();
        let fresh = || set_up(builder(&home, &clock), effects.clone());
        let mut doomed = fresh();
        let crashing = crash.clone();
        let passed = AtomicUsize::new(0);
        doomed.parts.workflows.should_stop = Some(Box::new(move || {
            if passed.fetch_add(1, SeqCst) >= boundary {
                crashing.cancel();
            }
            crashing.is_cancelled()
        }));
        let mut runtime = doomed.build().await?;
        let unharmed = crash.run_until_cancelled(drive(&runtime, &clock)).await;
        let is_last = unharmed.is_some();
        results.push(match unharmed {
            Some(result) => result,
            None => {
                runtime.shut_down().await;
                runtime = fresh().build().await?;
                drive(&runtime, &clock).await
            }
        });
        runtime.shut_down().await;
        if let Some((effect, times)) = effects.0.lock().iter().find(|(_, times)| **times > 1) {
            return Err(Error::Invalid(format!(
                "{effect:?} happened {times} times, with a crash at boundary {boundary}"
            )));
        }
        if is_last {
            return Ok(results);
        }
    }
}
