//! What the parts of one thread's actor share.

use std::sync::Arc;

use ractor::ActorRef;
use selvedge_core::types::ThreadId;

use super::{ToSupervisor, ToThread, Waker};
use crate::{observer::Feed, services::Services};

/// What every incarnation of one thread's actor starts from.
#[derive(Clone)]
pub(super) struct ThreadContext {
    pub id: ThreadId,
    pub services: Arc<Services>,
    pub feed: Arc<Feed>,
    pub supervisor: ActorRef<ToSupervisor>,
    pub waker: Arc<Waker>,
    /// The cause of the last crash, if one more means quarantine.
    pub last_chance: Option<String>,
}

impl ThreadContext {
    /// Has `recipient` look at its mail.
    pub fn wake(&self, recipient: ThreadId) {
        self.tell_supervisor(ToSupervisor::Route(recipient, ToThread::Wake));
    }

    pub fn tell_supervisor(&self, message: ToSupervisor) {
        drop(self.supervisor.cast(message));
    }
}
