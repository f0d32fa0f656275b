//! What the log and its writer share.

use std::{collections::HashMap, path::PathBuf, sync::atomic::AtomicBool};

use nix::sys::statvfs::statvfs;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockWriteGuard};
use tokio::sync::watch;

use crate::{Error, Result, StreamId, engine::Engine};

pub(crate) struct Shared {
    pub folder: PathBuf,
    pub closing: AtomicBool,
    pub trouble: watch::Sender<Option<String>>,
    /// Held by whoever uses the engine for long. Reopening meanwhile would make everyone wait for them.
    pub long_use: Mutex<()>,
    pub engine: RwLock<Option<Engine>>,
    pub epochs: Mutex<HashMap<StreamId, u64>>,
}

impl Shared {
    pub fn with_engine<T>(&self, work: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        let engine = self.engine.read();
        work(engine.as_ref().ok_or(Error::Closed)?)
    }

    pub fn engine_mut(&self) -> RwLockWriteGuard<'_, Option<Engine>> {
        self.engine.write()
    }

    pub fn epochs(&self) -> MutexGuard<'_, HashMap<StreamId, u64>> {
        self.epochs.lock()
    }

    pub fn check_room(&self, bytes: u64) -> Result<()> {
        let disk = statvfs(&self.folder).map_err(std::io::Error::from)?;
        // Some network and FUSE file systems report no size at all.
        if disk.blocks() > 0
            && disk.blocks_available() * disk.fragment_size() < MIN_FREE_BYTES + bytes
        {
            return Err(Error::Full(self.folder.clone()));
        }
        Ok(())
    }
}

/// With less free the disk counts as full, which leaves fjall room to flush.
pub(crate) const MIN_FREE_BYTES: u64 = 16 << 20;
