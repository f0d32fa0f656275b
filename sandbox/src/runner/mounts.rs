//! The file system as the sandbox sees it.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::symlink,
    },
    path::{Path, PathBuf},
};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::stat::{Mode, SFlag, mknod},
};

use crate::{
    Result,
    error::Step,
    layout::{Access, Layout},
    sys,
};

const ATTEMPTS: usize = 3;
const NONE: Option<&str> = None;
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

enum Cover {
    Tree { tree: OwnedFd, is_folder: bool },
    EmptyFolder,
}

pub(super) fn build(layout: &Layout, terminal: Option<PathBuf>) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNS).step("make a mount namespace")?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .step("make the mounts private")?;

    // Copies are taken first, while everything is still visible and writable.
    let mut covers = Vec::new();
    for (path, access) in &layout.layers {
        covers.extend(
            unless_gone(path, || cover(path, *access))?.map(|cover| (path.as_path(), cover)),
        );
    }
    if let Some(own) = &layout.own_tmp {
        crate::view::place_own_tmp(own)?;
        for (_, cover) in covers.iter_mut().filter(|cover| cover.0 == Path::new("/tmp")) {
            *cover = copy("/tmp".as_ref(), 0)?;
        }
    }
    let mut devices = Vec::new();
    for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
        devices.push((device, copy(device, 0)?));
    }
    if let Some(terminal) = terminal {
        devices.push(("/dev/console".as_ref(), copy(&terminal, 0)?));
    }
    // A mount point cannot be renamed, even when a later mount covers it.
    for folder in layout.pins().into_iter().rev() {
        let pin = || mount(Some(folder), folder, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE);
        unless_gone(folder, || pin().step(format_args!("pin {}", folder.display())))?;
    }
    if layout.access("/".as_ref()) != Access::Write {
        let root = File::open("/").step("open the root")?;
        sys::restrict_tree(root.as_fd(), sys::READ_ONLY).step("make the root read-only")?;
    }

    build_dev(&devices)?;
    for (path, cover) in covers.iter().filter(|cover| cover.0 != Path::new("/")) {
        if path.starts_with("/dev")
            || path.starts_with("/tmp") && layout.own_tmp.is_some()
            || path.parent().is_some_and(|folder| layout.access(folder) == Access::Hidden)
        {
            make_mount_point(cover, path)?;
        }
        unless_gone(path, || place(cover, path))?;
    }
    for (link, target) in &layout.links {
        // Without it a tool lacks its config, which is no reason to refuse the command.
        drop(
            fs::create_dir_all(link.parent().unwrap_or(link)).and_then(|()| symlink(target, link)),
        );
    }
    for (path, _) in covers.iter().filter(|cover| matches!(cover.1, Cover::EmptyFolder)) {
        let flags =
            MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID;
        mount(NONE, *path, NONE, flags, NONE).step(format_args!("seal {}", path.display()))?;
    }
    let flags = MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "/proc", Some("proc"), flags, NONE).step("mount /proc")
}

fn cover(path: &Path, access: Access) -> Result<Cover> {
    match access {
        Access::Write => copy(path, 0),
        Access::Read => copy(path, sys::READ_ONLY),
        Access::Hidden if path.is_dir() => Ok(Cover::EmptyFolder),
        // A device on a mount that allows none cannot be opened.
        Access::Hidden => copy("/dev/null".as_ref(), sys::READ_ONLY | sys::NO_DEVICES),
    }
}

fn copy(path: &Path, attributes: u64) -> Result<Cover> {
    let tree = sys::clone_tree(path).step(format_args!("copy the mount of {}", path.display()))?;
    if attributes != 0 {
        sys::restrict_tree(tree.as_fd(), attributes)
            .step(format_args!("restrict {}", path.display()))?;
    }
    Ok(Cover::Tree { tree, is_folder: path.is_dir() })
}

/// Not even root can enter another user's private folder from inside the user namespace.
fn is_out_of_reach(path: &Path) -> bool {
    path.try_exists()
        .map_or_else(|error| error.kind() == ErrorKind::PermissionDenied, |exists| !exists)
}

/// What another process has removed meanwhile needs no mount. It may also be replacing it, as a
/// server that restarts does its socket.
fn unless_gone<T>(path: &Path, attempt: impl Fn() -> Result<T>) -> Result<Option<T>> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Ok(done) => return Ok(Some(done)),
            Err(_) if is_out_of_reach(path) => return Ok(None),
            Err(_) => {}
        }
    }
    attempt().map(Some)
}

fn make_mount_point(cover: &Cover, at: &Path) -> Result<()> {
    let made = match (cover, at.parent()) {
        _ if at.exists() => Ok(()),
        (Cover::Tree { is_folder: false, .. }, Some(folder)) => {
            fs::create_dir_all(folder).and_then(|()| fs::write(at, ""))
        }
        _ => fs::create_dir_all(at),
    };
    made.step(format_args!("make a mount point at {}", at.display()))
}

fn place(cover: &Cover, at: &Path) -> Result<()> {
    let placed = match cover {
        Cover::Tree { tree, .. } => sys::attach_tree(tree, at),
        Cover::EmptyFolder => {
            mount(Some("tmpfs"), at, Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755"))
        }
    };
    placed.step(format_args!("mount {}", at.display()))
}

fn build_dev(devices: &[(&Path, Cover)]) -> Result<()> {
    place(&Cover::EmptyFolder, "/dev".as_ref())?;
    for (path, device) in devices {
        mknod(*path, SFlag::S_IFREG, Mode::empty(), 0).step("make a mount point in /dev")?;
        place(device, path)?;
    }
    DEVICE_LINKS
        .iter()
        .try_for_each(|(link, target)| symlink(target, link))
        .step("link the devices")?;
    ["/dev/shm", "/dev/pts"]
        .iter()
        .try_for_each(fs::create_dir)
        .step("make the folders of /dev")?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
    let options = "newinstance,ptmxmode=0666,mode=620";
    mount(Some("devpts"), "/dev/pts", Some("devpts"), flags, Some(options)).step("mount /dev/pts")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_path_that_is_replaced_is_tried_again_and_one_that_resists_is_an_error() {
        let failing = |times: usize, path: &str| {
            let tried = Cell::new(0);
            let attempt = || match tried.replace(tried.get() + 1) < times {
                true => Err(crate::Error("no".into())),
                false => Ok(()),
            };
            unless_gone(path.as_ref(), attempt).ok()
        };
        assert_eq!(
            [failing(1, "/"), failing(9, "/no/such"), failing(9, "/")],
            [Some(Some(())), Some(None), None]
        );
    }
}
