//! Turns one thread's events into frames for one client.

use std::sync::Arc;

use futures::StreamExt;
use tokio::sync::RwLock;

use super::{AppServer, outbox::Outbox};
use crate::{
    Ask, Error, Event, Happening, Thread, TurnId,
    history::{Status, Subscription},
    protocol::{Approval, Notification, Update},
};

struct Pump {
    outbox: Arc<Outbox>,
    thread: Thread,
    /// Closed while a reply that must come first is on its way.
    reply_barrier: Arc<RwLock<()>>,
    caught_up: bool,
    turn_began: Option<u64>,
}

pub async fn pump(
    server: Arc<AppServer>,
    outbox: Arc<Outbox>,
    thread: Thread,
    mut events: Subscription,
    reply_barrier: Arc<RwLock<()>>,
) {
    drop(reply_barrier.write().await);
    let _serving = server.client_tools.enlist(thread.id(), &outbox);
    let mut pump = Pump { outbox, thread, reply_barrier, caught_up: false, turn_began: None };
    while let Some(event) = events.next().await.filter(|_| pump.outbox.is_open()) {
        pump.pass_on(event).await;
    }
}

impl Pump {
    async fn notify(&self, update: Update) {
        self.outbox.notify(Notification::new(self.thread.id(), None, update)).await;
    }

    async fn ask(&self, ask: Ask) {
        match Approval::of(ask, self.thread.id()).request_frame() {
            Ok(request) => self.outbox.send(request).await,
            Err(error) => tracing::warn!(%error, "an approval cannot be encoded"),
        }
    }

    async fn pass_on(&mut self, event: crate::Result<Event>) {
        match event {
            Ok(Event::Recorded { seq, at, turn, what, .. }) => {
                self.recorded(seq, at, turn, what).await
            }
            Ok(Event::Delta(delta)) => {
                let turn = Some(delta.turn);
                self.outbox
                    .notify(Notification::new(self.thread.id(), turn, Update::of_delta(delta)))
                    .await;
            }
            Ok(Event::CaughtUp(waiting)) => {
                self.caught_up = true;
                for ask in waiting {
                    self.ask(ask).await;
                }
            }
            Ok(Event::Status(status)) => {
                if let Status::Unavailable(message) = status.clone() {
                    self.notify(Update::Warned { message }).await;
                }
                self.notify(Update::StatusChanged { status: status.into() }).await;
            }
            Ok(Event::Activity(activity)) => {
                self.notify(Update::ActivityChanged { activity }).await
            }
            Err(Error::NoSuchThread(_)) => self.notify(Update::Deleted {}).await,
            Ok(_) | Err(Error::Closed) => {}
            Err(error) => {
                let message = format!("the thread can no longer be followed: {error}");
                self.notify(Update::Warned { message }).await;
            }
        }
    }

    async fn recorded(&mut self, seq: u64, at: u64, turn: Option<TurnId>, what: Happening) {
        let mut of_approval = None;
        match &what {
            Happening::TurnStarted => {
                self.turn_began = Some(at);
                drop(self.reply_barrier.write().await);
            }
            Happening::TurnEnded(_) if self.turn_began.is_none() => {
                self.turn_began = turn.and_then(|id| Some(self.thread.turn(id).ok()?.started_at));
            }
            Happening::Asked(_) | Happening::Resolved(..) if self.caught_up => {
                of_approval = Some(what.clone())
            }
            _ => {}
        }
        if let Some(update) = Update::of_record(what, at, turn, self.turn_began, &self.thread) {
            let mut notification = Notification::new(self.thread.id(), turn, update);
            notification.place.seq = Some(seq);
            self.outbox.notify(notification).await;
        }
        // Codex's clients know an approval only as a request, which has no place in a replay.
        match of_approval {
            Some(Happening::Asked(ask)) => self.ask(*ask).await,
            Some(Happening::Resolved(ask, _)) => {
                let request_id = Approval::request_id(self.thread.id(), ask);
                self.notify(Update::RequestResolved { request_id }).await;
            }
            _ => {}
        }
    }
}
