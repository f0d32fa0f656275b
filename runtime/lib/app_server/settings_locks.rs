//! Overrides are laid on the settings that were read a moment before. Without a lock, one request
//! could bring back what another has taken away in that moment.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use crate::ThreadId;
use tokio::sync::RwLock;

use crate::sync::lock;

#[derive(Default)]
pub struct SettingsLocks(Mutex<HashMap<ThreadId, Weak<RwLock<()>>>>);

impl SettingsLocks {
    /// A request that changes nothing shares the lock, and so keeps its place in line.
    pub async fn hold(&self, thread: ThreadId, changes: bool) -> Box<dyn Send + Sync> {
        let of_thread = self.of(thread);
        if changes {
            Box::new(of_thread.write_owned().await)
        } else {
            Box::new(of_thread.read_owned().await)
        }
    }

    fn of(&self, thread: ThreadId) -> Arc<RwLock<()>> {
        let mut locks = lock(&self.0);
        if let Some(in_use) = locks.get(&thread).and_then(Weak::upgrade) {
            return in_use;
        }
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let fresh = Arc::default();
        locks.insert(thread, Arc::downgrade(&fresh));
        fresh
    }
}
