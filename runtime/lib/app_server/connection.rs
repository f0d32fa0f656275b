//! One client: its requests, its answers, and the threads that it follows.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{AppServer, follow, outbox::Outbox};
use crate::{
    Thread, ThreadId,
    auth::Peer,
    history::Subscription,
    protocol::{RpcError, params::ClientContext},
};

/// Replies that grow with a thread. One is held until the outbox has room for it.
pub(super) const MAX_BULKY_REPLIES: usize = 2;
const MAX_FOLLOWED: usize = 4096;

pub struct Connection {
    pub server: Arc<AppServer>,
    pub outbox: Arc<Outbox>,
    pub peer: Peer,
    pub forwards: Mutex<Vec<AbortOnDropHandle<()>>>,
    pub watching: Mutex<Option<AbortOnDropHandle<()>>>,
    pub context: OnceLock<ClientContext>,
    followed: Mutex<HashMap<ThreadId, Followed>>,
    bulky_replies: Arc<Semaphore>,
}

struct Followed {
    _pump: AbortOnDropHandle<()>,
    reply_barrier: Arc<RwLock<()>>,
}

/// While this lives, a thread's notifications wait.
pub type HeldBack = OwnedRwLockReadGuard<()>;

impl Connection {
    pub fn new(server: Arc<AppServer>, outbox: Arc<Outbox>, peer: Peer) -> Self {
        Self {
            server,
            outbox,
            context: OnceLock::new(),
            peer,
            followed: Mutex::default(),
            forwards: Mutex::default(),
            watching: Mutex::default(),
            bulky_replies: Arc::new(Semaphore::new(MAX_BULKY_REPLIES)),
        }
    }

    /// Waits until the client has read enough of what it asked for before.
    pub async fn room_for_bulk(&self) -> Result<OwnedSemaphorePermit, RpcError> {
        let room = self.bulky_replies.clone().acquire_owned().await.map_err(RpcError::internal)?;
        if self.outbox.is_open() { Ok(room) } else { Err(RpcError::refused("the client has gone")) }
    }

    /// Sends `events` to the client, in place of any earlier subscription to the thread.
    pub async fn follow(
        &self,
        thread: &Thread,
        events: Subscription,
    ) -> Result<HeldBack, RpcError> {
        let reply_barrier = Arc::new(RwLock::new(()));
        let held_back = reply_barrier.clone().read_owned().await;
        let mut followed = self.followed.lock();
        if followed.len() >= MAX_FOLLOWED {
            return Err(RpcError::refused(format!(
                "one connection follows up to {MAX_FOLLOWED} threads; unsubscribe from some"
            )));
        }
        let pump = follow::pump(
            self.server.clone(),
            self.outbox.clone(),
            thread.clone(),
            events,
            reply_barrier.clone(),
        );
        followed.insert(
            thread.id(),
            Followed { _pump: AbortOnDropHandle::new(tokio::spawn(pump)), reply_barrier },
        );
        Ok(held_back)
    }

    /// Follows the thread if the client does not yet, so that it hears of the turn that it starts, after the reply.
    pub async fn hold_back(&self, thread: &Thread) -> Result<HeldBack, RpcError> {
        let reply_barrier =
            self.followed.lock().get(&thread.id()).map(|followed| followed.reply_barrier.clone());
        match reply_barrier {
            Some(reply_barrier) => Ok(reply_barrier.read_owned().await),
            None => self.follow(thread, thread.subscribe(None)?).await,
        }
    }

    pub fn unfollow(&self, thread: ThreadId) -> bool {
        self.followed.lock().remove(&thread).is_some()
    }
}
