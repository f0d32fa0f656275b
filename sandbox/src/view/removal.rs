//! Lets a program remove a folder that is an overlay, as `rm -rf node_modules` and `cargo clean` do.
//!
//! The kernel refuses to remove a mount point, unless it is one only in other namespaces. So a
//! helper stays outside the view, and hears of each `rmdir` before it runs. If that is aimed at an
//! overlay which has been emptied, the helper puts a plain empty folder in its place.
//!
//! This is a convenience and no guard: every call goes on, and meets the sandbox as it would have.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::FileExt, net::UnixStream},
    },
    path::{Path, PathBuf},
};

use nix::{
    fcntl::OFlag,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::{dup2_stderr, dup2_stdin, dup2_stdout, setsid},
};

use super::View;
use crate::{
    Result,
    error::Step,
    paths::{self, path_of},
    sys::{
        self,
        notify::{self, Listener, Syscall},
    },
};

/// The helper ends when this is dropped.
pub(super) struct RemovalHelper(UnixStream);

impl RemovalHelper {
    pub fn fork(view: &View) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().step("make a socket")?;
        if sys::fork().step("start the checkout's helper")?.is_none() {
            drop(ours);
            sys::exit(i32::from(serve(view, &theirs).is_err()));
        }
        Ok(Self(ours))
    }

    /// The filter is inherited. Where the kernel refuses it, an overlay can only be emptied.
    pub fn watch_this_process(&self) {
        let removals = notify::Rules::from([
            #[cfg(target_arch = "x86_64")]
            (libc::SYS_rmdir, Vec::new()),
            (libc::SYS_unlinkat, vec![notify::with_bits(2, libc::AT_REMOVEDIR)]),
        ]);
        if let Ok(listener) = notify::intercept(removals) {
            let _helper_is_gone = sys::send_descriptors(self.0.as_fd(), &[listener.as_fd()]);
        }
    }
}

fn serve(view: &View, parent: &UnixStream) -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null)).and(setsid())?;
    let listener = Listener::from(sys::receive_descriptors(parent.as_fd())?.remove(0));
    loop {
        let mut ready =
            [listener.as_fd(), parent.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let _interrupted = poll(&mut ready, PollTimeout::NONE);
        if ready[1].any() == Some(true) {
            return Ok(());
        }
        if ready[0].any() != Some(true) {
            continue;
        }
        // The caller may have been killed meanwhile.
        let Ok(call) = listener.next() else { continue };
        drop(make_way(view, &call));
        listener.let_continue(&call);
    }
}

fn make_way(view: &View, call: &Syscall) -> io::Result<()> {
    let caller = PathBuf::from(format!("/proc/{}", call.thread));
    let path_index = usize::from(call.number == libc::SYS_unlinkat);
    let named = path_argument(&caller, call.arguments[path_index])?;
    for overlay in &view.overlays {
        if overlay.path.file_name() != named.file_name() {
            continue;
        }
        let project = view.project.strip_prefix("/").unwrap_or(&view.project);
        let seen = caller.join("root").join(project).join(&overlay.path);
        if fs::read_dir(seen).is_ok_and(|mut entries| entries.next().is_none()) {
            replace_mount_point(&view.files.join(&overlay.path))?;
        }
    }
    Ok(())
}

fn path_argument(caller: &Path, address: u64) -> io::Result<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    File::open(caller.join("mem"))?.read_at(&mut bytes, address)?;
    let path = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok(OsStr::from_bytes(path).into())
}

/// The job can change the folders on the way, so no link is followed.
fn replace_mount_point(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let parent = paths::open(parent, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
    let mount_point = path_of(&parent).join(name);
    fs::remove_dir(&mount_point)?;
    fs::create_dir(mount_point)
}
