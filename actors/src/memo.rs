//! A place where a model keeps its work from one request of a thread to the next.

use std::{
    any::Any,
    sync::{Arc, Mutex},
};

use crate::sync::lock;

/// It lasts while its thread is loaded.
#[derive(Debug, Clone, Default)]
pub struct Memo(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl Memo {
    /// Takes out what was put in, if that is a `T`.
    pub fn take<T: Any>(&self) -> Option<T> {
        lock(&self.0).take()?.downcast().ok().map(|kept| *kept)
    }

    /// Replaces what it holds.
    pub fn put(&self, kept: impl Any + Send) {
        *lock(&self.0) = Some(Box::new(kept));
    }
}
