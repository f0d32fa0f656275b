//! The terminals that the command has made. The user's are in the same folder, and stay closed.

use std::{
    collections::HashMap,
    fs::File,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use nix::fcntl::OFlag;
use parking_lot::Mutex;

use crate::{paths, sys};

/// A handle to each, by its path.
#[derive(Default)]
pub(super) struct Terminals(Mutex<HashMap<PathBuf, File>>);

impl Terminals {
    pub fn add(&self, master: &OwnedFd) {
        let Ok(number) = sys::terminal_number(master.as_fd()) else { return };
        let path = PathBuf::from(format!("/dev/pts/{number}"));
        if let Ok(handle) = paths::open(&path, OFlag::O_PATH) {
            let mut known = self.0.lock();
            known.insert(path, handle.into());
        }
    }

    /// Once a terminal is closed, its file has no links, and the user's next one may get its number.
    pub fn is_own(&self, path: &Path) -> bool {
        let links = || Some(self.0.lock().get(path)?.metadata().ok()?.nlink());
        links().is_some_and(|links| links > 0)
    }
}
