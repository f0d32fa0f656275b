//! One program at a time has a store open.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
};

use crate::{Error, Result};

pub(crate) struct Lock(File);

pub(crate) fn lock(folder: &Path) -> Result<Lock> {
    fs::create_dir_all(folder)?;
    let file = File::open(folder)?;
    match file.try_lock() {
        Ok(()) => Ok(Lock(file)),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(folder.into())),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

impl Drop for Lock {
    /// Closing is not enough: a process that another thread is starting has a copy until its `exec`.
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_of_the_descriptor_does_not_keep_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let held = super::lock(folder.path()).unwrap();
        let _copy = held.0.try_clone().unwrap();
        assert!(super::lock(folder.path()).is_err());
        drop(held);
        assert!(super::lock(folder.path()).is_ok());
    }
}
