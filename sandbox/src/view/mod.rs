//! A view: a mount namespace in which a checkout stands at its project's path.
//!
//! Two overlay mounts must not share an upper folder. So the processes that work in a checkout
//! share one namespace: the first mounts it, and the others join a process that holds it.

mod mounts;
mod removal;

use std::{
    fs::{self, File},
    os::fd::AsFd,
    path::{Path, PathBuf},
    process,
};

use nix::{
    errno::Errno,
    sched::{CloneFlags, setns, unshare},
    unistd::{getegid, geteuid},
};
use serde::{Deserialize, Serialize};

pub(crate) use self::mounts::{place_own_tmp, prepare_own_tmp};
use self::removal::RemovalHelper;
use crate::{Result, error::Step, sys};

/// How the file system differs for the processes that work in a checkout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The folder in which the view keeps its locks and mount points.
    pub state: PathBuf,
    /// The checkout's files.
    pub files: PathBuf,
    /// The path at which they are seen.
    pub project: PathBuf,
    /// Folders of the checkout that are someone else's, copied on write.
    pub overlays: Vec<Overlay>,
    /// The folder that takes what is written to `/tmp`.
    pub tmp: PathBuf,
    /// Where the folder that the checkout covers can still be read.
    pub source: Option<PathBuf>,
    /// Folders that stay the machine's own, even beneath `/tmp` or the project.
    pub shared: Vec<PathBuf>,
}

/// A folder that is copied on write. It is mounted for as long as its place in the checkout is an
/// empty folder, so a command can remove it and make a real one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    /// Its path from the top of the checkout.
    pub path: PathBuf,
    /// The folders that it shows, topmost first.
    pub lower: Vec<PathBuf>,
    /// The folder that takes what is written to it.
    pub upper: PathBuf,
}

/// This process's place in a view. Others can join the view while it lasts.
pub(crate) struct ViewMember {
    _registration: File,
    _removal_helper: Option<RemovalHelper>,
}

impl View {
    /// Moves this process, which must have one thread, into the view.
    pub(crate) fn enter(&self) -> Result<ViewMember> {
        let holders = self.state.join("holders");
        // Not `create_dir_all`: a checkout that has been removed must stay so.
        drop(fs::create_dir(&holders));
        let turn = File::open(&holders).step("find the checkout")?;
        turn.lock().step("wait for the checkout's mounts")?;
        match namespace_of_a_holder(&holders) {
            Some(namespace) => join(&namespace)?,
            None => {
                make_namespace()?;
                mounts::build(self)?;
            }
        }
        let registration = File::create(holders.join(process::id().to_string()));
        let registration = registration.step("hold the checkout")?;
        registration.lock().step("hold the checkout")?;
        Ok(ViewMember { _registration: registration, _removal_helper: None })
    }

    /// The same, for a process that goes on to start programs, which may remove an overlay.
    pub(crate) fn enter_for_programs(&self) -> Result<ViewMember> {
        if self.overlays.is_empty() {
            return self.enter();
        }
        let helper = RemovalHelper::fork(self)?;
        let holder = self.enter()?;
        helper.watch_this_process();
        Ok(ViewMember { _removal_helper: Some(helper), ..holder })
    }
}

fn namespace_of_a_holder(holders: &Path) -> Option<File> {
    for entry in fs::read_dir(holders).ok()?.flatten() {
        let namespace = File::open(Path::new("/proc").join(entry.file_name()).join("ns/mnt"));
        // Checked after opening: while the lock is held, the id cannot have passed to another process.
        let is_alive = File::open(entry.path()).is_ok_and(|file| file.try_lock().is_err());
        if !is_alive {
            drop(fs::remove_file(entry.path()));
        } else if let Ok(namespace) = namespace {
            return Some(namespace);
        }
    }
    None
}

fn join(namespace: &File) -> Result<()> {
    if setns(namespace, CloneFlags::CLONE_NEWNS).is_ok() {
        return Ok(());
    }
    let owner = sys::owner_of_namespace(namespace.as_fd()).step("find the checkout's user")?;
    setns(owner, CloneFlags::CLONE_NEWUSER).step("join the checkout's user namespace")?;
    setns(namespace, CloneFlags::CLONE_NEWNS).step("join the checkout's mounts")
}

/// Root needs no user namespace, and its unconfined commands would lose their rights in one.
fn make_namespace() -> Result<()> {
    match unshare(CloneFlags::CLONE_NEWNS) {
        Err(Errno::EPERM) => {
            new_user_namespace()?;
            unshare(CloneFlags::CLONE_NEWNS).step("make a mount namespace")
        }
        made => made.step("make a mount namespace"),
    }
}

/// Makes a user namespace in which this process is the user that it was.
pub(crate) fn new_user_namespace() -> Result<()> {
    let user = geteuid();
    let group = getegid();
    unshare(CloneFlags::CLONE_NEWUSER).step("make a user namespace")?;
    fs::write("/proc/self/setgroups", "deny").step("freeze the groups")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1")).step("map the user")?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1")).step("map the group")
}
