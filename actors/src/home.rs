//! The runtime's folder.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
use selvedge_core::{Result, invalid, types::ThreadId};

const STICKY: u32 = 0o1000;

#[derive(Clone)]
pub(crate) struct Home(pub PathBuf);

impl Home {
    /// Makes the folder if need be, for its owner alone.
    pub fn create(path: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(Self(path.into()).cache());
        let path = made.and_then(|()| path.canonicalize()).or_else(|error| {
            invalid(format!("{} cannot be used as the home: {error}", path.display()))
        })?;
        // The folder may have been there already. A shared one, such as /tmp, is left as it is.
        if path.metadata()?.mode() & STICKY == 0 {
            drop(fs::set_permissions(&path, Permissions::from_mode(0o700)));
        }
        let home = Self(path);
        for folder in [home.spools(), home.temporary(), home.snapshots(), home.worktrees()] {
            // Other file systems have no such mark, and need none.
            drop(mark_as_top(&folder));
        }
        Ok(home)
    }

    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub fn spools(&self) -> PathBuf {
        self.0.join("spools")
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub fn skills(&self) -> PathBuf {
        self.0.join("skills")
    }

    pub fn certificates(&self) -> PathBuf {
        self.0.join("certificates")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.0.join("snapshots")
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history")
    }

    pub fn undone(&self) -> PathBuf {
        self.0.join("undone")
    }

    pub fn worktrees(&self) -> PathBuf {
        self.0.join("worktrees")
    }

    pub fn checkouts_of(&self, thread: ThreadId) -> PathBuf {
        self.worktrees().join(thread.to_string())
    }

    pub fn contents(&self) -> PathBuf {
        self.0.join("contents")
    }

    pub fn contents_of(&self, thread: ThreadId) -> PathBuf {
        self.contents().join(thread.to_string())
    }

    /// For files that last no longer than the call that makes them.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    /// For what each thread keeps while it lives, and may lose at any time.
    pub fn temporary(&self) -> PathBuf {
        self.0.join("temporary")
    }

    pub fn temporary_of(&self, thread: ThreadId) -> PathBuf {
        self.temporary().join(thread.to_string())
    }

    pub fn agents(&self) -> PathBuf {
        self.0.join("agents")
    }

    pub fn agent_of(&self, thread: ThreadId) -> PathBuf {
        self.agents().join(thread.to_string())
    }

    /// It is there while the log holds space of deleted threads.
    pub fn deletion_mark(&self) -> PathBuf {
        self.0.join("has-deleted")
    }

    pub fn boots(&self) -> PathBuf {
        self.0.join("boots")
    }
}

/// Tells ext4 that the subfolders are unrelated, as `chattr +T` does, so that it places them apart.
/// Without a journal, it is slow to make a file among lately deleted ones.
fn mark_as_top(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let folder = File::open(folder)?;
    Ok(ioctl_setflags(&folder, ioctl_getflags(&folder)? | IFlags::TOPDIR)?)
}
