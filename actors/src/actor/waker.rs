//! Wakes a thread when what it waits for has happened, so that a thread that only waits needs no actor.
//!
//! | It waits for | It is woken by |
//! |---|---|
//! | a time | the stored index of timers, which is read here |
//! | a command | a look at its spool, here |
//! | a person | the answer: a client's, or that of the host's handler, which is run here |
//! | a child | the child, when it has committed its message |

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use ractor::ActorRef;
use selvedge_core::{
    owner::{Input, State},
    types::{Ask, AskId, Decider, Millis, SpoolId, ThreadId},
};
use selvedge_sandbox::Found;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::{ToSupervisor, ToThread};
use crate::{
    clock::TICK,
    host::fleet::TaskId,
    services::{ApprovalHandler, Services},
};

const TICK_MS: Millis = TICK.as_millis() as Millis;

type Consultations = HashMap<AskId, AbortOnDropHandle<()>>;

pub(super) struct Waker {
    services: Arc<Services>,
    supervisor: ActorRef<ToSupervisor>,
    /// The earliest timer that was stored since the index was last read.
    earliest_new: AtomicU64,
    has_new: Notify,
    /// The commands of the threads that are not loaded.
    commands: Mutex<HashMap<ThreadId, Vec<SpoolId>>>,
    consultations: Mutex<HashMap<ThreadId, Consultations>>,
}

impl Waker {
    pub fn new(services: Arc<Services>, supervisor: ActorRef<ToSupervisor>) -> Self {
        let earliest_new = AtomicU64::new(Millis::MAX);
        let has_new = Notify::new();
        Self {
            services,
            supervisor,
            earliest_new,
            has_new,
            commands: Default::default(),
            consultations: Default::default(),
        }
    }

    /// Takes note of what `state`, which was decided at `now` and is committed, waits for.
    pub(super) fn serve(&self, thread: ThreadId, state: &State, now: Millis) {
        // The index is read ahead by a tick, and a slow commit may have missed that reading.
        let is_near = |at: &Millis| now < *at && *at <= self.services.clock.skew.now() + TICK_MS;
        if let Some(at) = state.wake_at().filter(is_near) {
            self.earliest_new.fetch_min(at, Relaxed);
            self.has_new.notify_one();
        }
        if let Some(approver) = &self.services.approver {
            self.consult(approver, thread, state.asks());
        }
    }

    /// Looks after these commands in place of the thread, which is not loaded.
    pub fn watch_commands(&self, thread: ThreadId, spools: Vec<SpoolId>) {
        let mut commands = self.commands.lock();
        match spools.is_empty() {
            true => commands.remove(&thread),
            false => commands.insert(thread, spools),
        };
    }

    fn send(&self, thread: ThreadId, message: ToThread) {
        drop(self.supervisor.cast(ToSupervisor::Route(thread, message)));
    }

    pub async fn run(self: Arc<Self>) {
        // A thread that cannot be read may still have its task.
        let is_open = |TaskId(thread, call)| {
            self.services
                .store
                .state_at(thread, u64::MAX)
                .map_or(true, |state| state.calls().get(call).is_some())
        };
        let tidying = futures::future::OptionFuture::from(
            self.services.fleet.as_ref().map(|fleet| fleet.tidy(&is_open)),
        );
        tokio::join!(self.clone().keep_time(), tidying);
    }

    async fn keep_time(self: Arc<Self>) {
        let mut fired_to = 0;
        let mut looked_at = 0;
        let mut skew = self.services.clock.skew.0.subscribe();
        loop {
            let now = self.services.clock.read().now;
            let from = self.earliest_new.swap(Millis::MAX, Relaxed).min(fired_to).min(now);
            let mut pause = TICK;
            match self.services.store.timers(from..now + TICK_MS) {
                Ok(timers) => {
                    let due = timers.partition_point(|(at, _)| *at <= now);
                    for (_, thread) in timers[..due].iter() {
                        self.send(*thread, ToThread::Wake);
                    }
                    pause = timers.get(due).map_or(TICK, |(at, _)| Duration::from_millis(at - now));
                    fired_to = now + 1;
                }
                Err(failure) => tracing::warn!(?failure, "the timers could not be read"),
            }
            if looked_at == 0 || now + TICK_MS < looked_at {
                self.clone().wake_schedules_ahead_of(now);
            }
            if now.abs_diff(looked_at) >= TICK_MS / 2 {
                looked_at = now;
                self.services.clock.boots.write_heartbeat(now);
                self.clone().look_at_commands();
            }
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = self.has_new.notified() => {}
                _ = skew.changed() => {}
            }
        }
    }

    /// For a start, and for a clock that has been set back.
    fn wake_schedules_ahead_of(self: Arc<Self>, now: Millis) {
        tokio::task::spawn_blocking(move || {
            let next_by_cron = |pattern: &str, zone: &str, after| {
                crate::clock::cron::next(pattern, zone, after).ok()
            };
            for id in self.services.observer.schedules().unwrap_or_default() {
                let Ok(state) = self.services.store.state_at(id, u64::MAX) else { continue };
                if state
                    .schedule()
                    .is_some_and(|schedule| schedule.skipped_time(now, &next_by_cron).is_some())
                {
                    self.send(id, ToThread::Wake);
                }
            }
        });
    }

    fn look_at_commands(self: Arc<Self>) {
        let commands = self.commands.lock().clone();
        if commands.is_empty() {
            return;
        }
        tokio::task::spawn_blocking(move || {
            let is_running = |id: &SpoolId| {
                let spool = self.services.spool(*id);
                matches!(spool.inspect(), Ok(Found::Running))
                    && spool.mailbox().question().is_none()
            };
            for (thread, _) in commands.iter().filter(|(_, spools)| !spools.iter().all(is_running))
            {
                self.send(*thread, ToThread::Wake);
            }
        });
    }

    /// Has the host's handler look at each of the thread's own asks once, and calls off those that are over.
    fn consult(&self, approver: &Arc<ApprovalHandler>, thread: ThreadId, asks: &[Ask]) {
        let mut all = self.consultations.lock();
        let mut earlier = all.remove(&thread).unwrap_or_default();
        let mut current = HashMap::new();
        for ask in asks.iter().filter(|ask| ask.thread == thread) {
            let begin = || {
                let asking = ask_host(approver.clone(), ask.clone(), self.supervisor.clone());
                AbortOnDropHandle::new(tokio::spawn(asking))
            };
            current.insert(ask.id, earlier.remove(&ask.id).unwrap_or_else(begin));
        }
        if !current.is_empty() {
            all.insert(thread, current);
        }
    }

    /// Calls off the host's handlers.
    pub fn stop(&self) {
        self.consultations.lock().clear();
    }
}

async fn ask_host(approver: Arc<ApprovalHandler>, ask: Ask, supervisor: ActorRef<ToSupervisor>) {
    let thread = ask.thread;
    let id = ask.id;
    let answer = match AssertUnwindSafe(async { approver(ask).await }).catch_unwind().await {
        Ok(Some(answer)) => answer,
        Ok(None) => return,
        Err(_) => return tracing::error!("the approval handler panicked, so the call still waits"),
    };
    // The thread's actor may die with the answer.
    loop {
        let input = Box::new(Input::Answer { ask: id, answer: answer.clone(), by: Decider::Host });
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let tell = ToThread::Tell { input, blobs: Vec::new(), reply: Some(reply) };
        if supervisor.cast(ToSupervisor::Route(thread, tell)).is_err() {
            return;
        }
        match outcome.await {
            Ok(Ok(_)) => return,
            Ok(Err(error @ selvedge_core::Error::Invalid(_))) => {
                return tracing::error!(%error, "the approval handler's answer does not fit, so the call still waits");
            }
            Ok(Err(_)) | Err(_) => tokio::time::sleep(TICK).await,
        }
    }
}
