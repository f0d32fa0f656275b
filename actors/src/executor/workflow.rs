//! Runs a workflow's code against its journal.

use std::{
    future::pending,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use selvedge_core::{
    Error, Result,
    owner::{CallResult, OperationResult, workflow::Progress},
    tools::{HostStep, RunWorkflow, StepKind},
    types::{Outcome, UserRequest},
};
use tokio::sync::Notify;

use crate::{
    host::message::Message,
    services::operation::{OperationOutput, RunningOperation},
    sync::blocking,
    workflow::{Journal, Returned, Wanted, WorkflowContext},
};

/// A shorter wait is cheaper to sit through than to replay after.
const LINGER: Duration = Duration::from_millis(250);
/// A closure that keeps waking itself must not hold up the others.
const MAX_POLLS_IN_A_ROW: usize = 64;
const RECEIPTS_BETWEEN_YIELDS: u64 = 256;

#[derive(Default)]
struct WakeFlag {
    was_woken: AtomicBool,
    notify: Notify,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, SeqCst);
        self.notify.notify_one();
    }
}

struct Driver<'a> {
    running: &'a RunningOperation,
    journal: Arc<Mutex<Journal>>,
    /// The position of the last record that the journal has read.
    read_to: u64,
}

pub(super) async fn run(running: &RunningOperation, wanted: &RunWorkflow) -> Result<CallResult> {
    let mut driver = Driver { running, journal: Arc::default(), read_to: 0 };
    let working = async {
        let cause = match driver.drive(wanted).await? {
            Returned::Value(json) => return Ok(CallResult::saying(Outcome::Succeeded, json)),
            Returned::Error(words) => return Ok(CallResult::saying(Outcome::Failed, words)),
            Returned::Unfit(cause) => cause,
        };
        driver.report(Progress::Stalls { cause }, Vec::new()).await;
        // The report supersedes this operation, unless the turn is ending.
        pending().await
    };
    let stopped = || Ok(CallResult::saying(Outcome::Interrupted, "It was stopped."));
    running.stop.run_until_cancelled(working).await.unwrap_or_else(stopped)
}

/// Polls until the code has nothing more to do by itself.
fn advance(code: &mut BoxFuture<'static, Returned>, wake_flag: &Arc<WakeFlag>) -> Option<Returned> {
    let waker = Waker::from(wake_flag.clone());
    for _ in 0..MAX_POLLS_IN_A_ROW {
        wake_flag.was_woken.store(false, SeqCst);
        match catch_unwind(AssertUnwindSafe(|| code.poll_unpin(&mut Context::from_waker(&waker)))) {
            Ok(Poll::Ready(returned)) => return Some(returned),
            Ok(Poll::Pending) if wake_flag.was_woken.load(SeqCst) => {}
            Ok(Poll::Pending) => break,
            Err(panic) => {
                let words = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                return Some(Returned::Unfit(format!(
                    "its code panicked: {}",
                    words.unwrap_or_default()
                )));
            }
        }
    }
    None
}

impl Driver<'_> {
    async fn drive(&mut self, wanted: &RunWorkflow) -> Result<Returned> {
        let services = &self.running.services;
        let thread = self.running.thread;
        let Some(code) = services.workflows.code.get(&wanted.name) else {
            return Ok(Returned::Unfit(format!(
                "no workflow called {:?} is registered; start the program that has it",
                wanted.name
            )));
        };
        let mut changes = self.running.feed.live.subscribe();
        let wake_flag = Arc::<WakeFlag>::default();
        self.read().await?;
        self.journal.lock().begin();
        let context =
            WorkflowContext::new(thread, self.journal.clone(), services.clock.skew.clone());
        // Tokio would otherwise pause the code at points that note_mismatch between runs.
        let mut code = tokio::task::unconstrained(code(context, &wanted.input)).boxed();
        loop {
            let returned = advance(&mut code, &wake_flag);
            if let Some(returned) = self.final_result(returned) {
                self.send_steps().await?;
                return Ok(returned);
            }
            if self.hand_over().await || self.send_steps().await? | self.read().await? {
                continue;
            }
            let (only_waits, seen) = {
                let journal = self.journal.lock();
                (journal.only_waits(), journal.seen)
            };
            tokio::select! {
                () = wake_flag.notify.notified() => tokio::task::yield_now().await,
                changed = changes.changed() => changed.map_err(|_| Error::Closed)?,
                () = tokio::time::sleep(LINGER), if only_waits => self.report(Progress::Waits { seen }, Vec::new()).await,
            }
        }
    }

    /// What the code has come to, if it has ended or must. Of a run that does not match its log, only the
    /// results of steps that have really run are kept, so that none runs again.
    fn final_result(&self, returned: Option<Returned>) -> Option<Returned> {
        let mut journal = self.journal.lock();
        if matches!(returned, Some(Returned::Value(_) | Returned::Error(_))) {
            journal.note_mismatch("returns");
        }
        let result_so_far = journal.mismatch.clone().map(Returned::Unfit).or(returned)?;
        journal.to_open.clear();
        if matches!(result_so_far, Returned::Unfit(_)) {
            journal.to_end.retain(|(_, result)| {
                matches!(result.effect.outcome, Outcome::Succeeded | Outcome::Failed)
            });
        }
        Some(result_so_far)
    }

    async fn hand_over(&self) -> bool {
        let (had_one, seen) = {
            let mut journal = self.journal.lock();
            (journal.hand_over(), journal.seen)
        };
        if had_one && seen.is_multiple_of(RECEIPTS_BETWEEN_YIELDS) {
            tokio::task::yield_now().await;
        }
        had_one
    }

    /// Returns whether the log had grown.
    async fn read(&mut self) -> Result<bool> {
        let before = self.read_to;
        loop {
            let records =
                self.running.services.store.records_after(self.running.thread, self.read_to)?;
            let Some((last, _)) = records.last() else { break };
            self.read_to = *last;
            // The intents of a later run of the same workflow must not set this one going.
            self.stop_if_superseded().await;
            for (_, record) in records {
                self.journal.lock().read(record.fact);
            }
            tokio::task::consume_budget().await;
        }
        Ok(self.read_to > before)
    }

    /// Returns whether there were any.
    async fn send_steps(&self) -> Result<bool> {
        let (new, ended) = {
            let mut journal = self.journal.lock();
            (std::mem::take(&mut journal.to_open), std::mem::take(&mut journal.to_end))
        };
        let mut opened = Vec::new();
        let mut blobs = Vec::new();
        for step in new {
            let kind = match step.wanted {
                Wanted::Step(kind) => kind,
                Wanted::Agent(message) => StepKind::Agent {
                    request: self
                        .request(*message, &mut blobs)
                        .await
                        .map_err(|error| error.to_string()),
                },
            };
            opened.push(HostStep {
                position: step.position,
                name: step.name,
                is_clean_up: step.is_clean_up,
                kind,
            });
        }
        // A step that was dropped at once must be open before it can end.
        let (early, ended): (Vec<_>, Vec<_>) =
            ended.into_iter().partition(|(at, _)| opened.iter().any(|step| step.position == *at));
        self.journal.lock().to_end.extend(early);
        let has_any = !opened.is_empty() || !ended.is_empty();
        if has_any {
            self.report(Progress::Steps { opened, ended }, blobs).await;
        }
        Ok(has_any)
    }

    async fn request(
        &self,
        message: Message,
        blobs: &mut Vec<Vec<u8>>,
    ) -> Result<Box<UserRequest>> {
        let message = self.running.services.check_message(message)?;
        let (request, pictures) = blocking(|| message.into_request()).await?;
        blobs.extend(pictures);
        Ok(Box::new(request))
    }

    async fn report(&self, progress: Progress, blobs: Vec<Vec<u8>>) {
        self.stop_if_told().await;
        self.running.services.store.room().await;
        (self.running.report)(OperationOutput {
            result: OperationResult::Workflow(progress),
            blobs,
        })
        .await;
        self.stop_if_superseded().await;
        self.stop_if_told().await;
    }

    async fn stop_if_superseded(&self) {
        if self.running.superseded.is_cancelled() {
            pending().await
        }
    }

    async fn stop_if_told(&self) {
        if self.running.services.workflows.should_stop.as_ref().is_some_and(|should| should()) {
            pending().await
        }
    }
}
