//! Keeps what was lately read about large workspaces in memory, within a bound.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

/// A value about fewer files is quicker to read again than it is worth keeping.
const MIN_FILES: usize = 1000;
/// For all values together. A file takes up to about 200 bytes.
const MAX_FILES: usize = 400_000;

pub(super) struct Recent<K, V>(Mutex<VecDeque<Kept<K, V>>>);

struct Kept<K, V> {
    key: K,
    value: Arc<V>,
    files: usize,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().iter().find(|kept| kept.key == *key).map(|kept| kept.value.clone())
    }

    /// The oldest values make room. `files` is how many this one is about.
    pub fn put(&self, key: K, value: Arc<V>, files: usize) {
        if !(MIN_FILES..=MAX_FILES).contains(&files) {
            return;
        }
        let mut all = self.0.lock();
        all.retain(|kept| kept.key != key);
        all.push_front(Kept { key, value, files });
        while all.iter().map(|kept| kept.files).sum::<usize>() > MAX_FILES {
            all.pop_back();
        }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
