//! The way to one client. A sender waits while it is full, so a slow client holds up only itself.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::protocol::{Frame, Notification, params::Capabilities};

pub const MAX_UNSENT_FRAMES: usize = 64;
/// A larger frame has the outbox to itself.
const MAX_UNSENT_BYTES: usize = 8 << 20;

pub struct Outbox {
    frames: mpsc::Sender<Unsent>,
    free_bytes: Arc<Semaphore>,
    /// Set by `initialize`.
    pub capabilities: OnceLock<Capabilities>,
    /// Those who wait for the client's response, by the id of our request.
    pub calls: Mutex<HashMap<String, oneshot::Sender<Frame>>>,
}

pub struct Unsent {
    pub frame: String,
    pub room: OwnedSemaphorePermit,
}

impl Outbox {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Unsent>) {
        let (frames, unsent) = mpsc::channel(MAX_UNSENT_FRAMES);
        let outbox = Self {
            frames,
            free_bytes: Arc::new(Semaphore::new(MAX_UNSENT_BYTES)),
            capabilities: OnceLock::new(),
            calls: Mutex::default(),
        };
        (Arc::new(outbox), unsent)
    }

    /// It does nothing if the client has gone.
    pub async fn send(&self, frame: String) {
        let bytes = frame.len().min(MAX_UNSENT_BYTES) as u32;
        if let Ok(room) = self.free_bytes.clone().acquire_many_owned(bytes).await {
            drop(self.frames.send(Unsent { frame, room }).await);
        }
    }

    pub async fn notify(&self, notification: Notification) {
        match notification.to_json() {
            Ok(frame)
                if frame["method"].as_str().is_some_and(|method| self.has_opted_out_of(method)) => {
            }
            Ok(frame) => self.send(frame.to_string()).await,
            Err(error) => tracing::warn!(%error, "a notification cannot be encoded"),
        }
    }

    fn has_opted_out_of(&self, method: &str) -> bool {
        let unwanted = self
            .capabilities
            .get()
            .and_then(|capabilities| capabilities.opt_out_notification_methods.as_ref());
        unwanted.is_some_and(|methods| methods.iter().any(|name| name == method))
    }

    pub fn is_open(&self) -> bool {
        !self.frames.is_closed()
    }

    pub async fn closed(&self) {
        self.frames.closed().await;
    }
}
