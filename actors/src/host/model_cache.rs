//! A place where a model keeps its work from one request of a thread to the next.

use std::{any::Any, sync::Arc};

use parking_lot::Mutex;

/// It lasts while its thread is loaded.
#[derive(Debug, Clone, Default)]
pub struct ModelCache(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl ModelCache {
    /// Takes out what was put in, if that is a `T`.
    pub fn take<T: Any>(&self) -> Option<T> {
        self.0.lock().take()?.downcast().ok().map(|kept| *kept)
    }

    /// Replaces what it holds.
    pub fn put(&self, kept: impl Any + Send) {
        *self.0.lock() = Some(Box::new(kept));
    }
}
