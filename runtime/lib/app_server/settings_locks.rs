//! Overrides are laid on the settings that were read a moment before. Without a lock, one request
//! could bring back what another has taken away in that moment.

use selvedge_actors::Registry;
use tokio::sync::RwLock;

use crate::ThreadId;

#[derive(Default)]
pub struct SettingsLocks(Registry<ThreadId, RwLock<()>>);

impl SettingsLocks {
    /// A request that changes nothing shares the lock, and so keeps its place in line.
    pub async fn hold(&self, thread: ThreadId, changes: bool) -> Box<dyn Send + Sync> {
        let of_thread = self.0.get_or_default(thread);
        if changes {
            Box::new(of_thread.write_owned().await)
        } else {
            Box::new(of_thread.read_owned().await)
        }
    }
}
