//! Sharing between actors.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use selvedge_core::{Error, Result};

/// Runs `work` where it holds up no actor.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Storage(error.to_string()))?
}

/// One value for each key, for as long as someone holds it.
pub struct Registry<K, T>(Mutex<HashMap<K, Weak<T>>>);

impl<K, T> Default for Registry<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, T> Registry<K, T> {
    /// The value, if someone holds one.
    pub fn get(&self, key: &K) -> Option<Arc<T>> {
        self.0.lock().get(key)?.upgrade()
    }

    /// All that someone holds.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// The value that someone holds, or else a new one.
    pub fn get_or_default(&self, key: K) -> Arc<T>
    where
        T: Default,
    {
        let Ok(value) = self.get_or_make(key, || Ok::<_, std::convert::Infallible>(T::default()));
        value
    }

    /// The value that someone holds, or else what `make` gives.
    pub fn get_or_make<E>(
        &self,
        key: K,
        make: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<Arc<T>, E> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return Ok(value);
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(make()?);
        values.insert(key, Arc::downgrade(&value));
        Ok(value)
    }
}
