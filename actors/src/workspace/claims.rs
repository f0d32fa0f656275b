//! Keeps two changes of ours from having the same file at once. Others do not wait for each other.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Claims(Arc<watch::Sender<HashSet<PathBuf>>>);

/// The files are free again when this is dropped.
pub(super) struct Claim {
    claimed: Arc<watch::Sender<HashSet<PathBuf>>>,
    paths: Vec<PathBuf>,
}

impl Claims {
    /// Takes all of `paths` in one step, so that two claims cannot wait for each other.
    pub async fn claim(&self, paths: Vec<PathBuf>) -> Claim {
        let mut changes = self.0.subscribe();
        let take = |claimed: &mut HashSet<PathBuf>| {
            let is_free = paths.iter().all(|path| !claimed.contains(path));
            if is_free {
                claimed.extend(paths.iter().cloned());
            }
            is_free
        };
        while !self.0.send_if_modified(take) {
            drop(changes.changed().await);
        }
        Claim { claimed: self.0.clone(), paths }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claimed
            .send_modify(|claimed| self.paths.iter().for_each(|path| _ = claimed.remove(path)));
    }
}
