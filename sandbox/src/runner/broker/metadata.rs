//! Modes, owners, times and attributes. Landlock covers none of them, so no such call goes on.

use std::os::fd::OwnedFd;

use nix::{
    Result,
    errno::Errno,
    fcntl::{AT_FDCWD, OFlag},
    sys::{
        stat::{FchmodatFlags, Mode, UtimensatFlags, fchmodat, utimensat},
        time::TimeSpec,
    },
    unistd::chown,
};

use super::{
    caller::{Caller, PathArgument, canonical},
    terminals::Terminals,
};
use crate::{layout::Layout, paths::path_of, sys::notify::Rules};

/// These are newer than the libc crate, and have one number on every architecture.
const FCHMODAT2: libc::c_long = 452;
const SETXATTRAT: libc::c_long = 463;
const REMOVEXATTRAT: libc::c_long = 466;
const FILE_SETATTR: libc::c_long = 469;

const CHANGES: &[libc::c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
];
/// Programs that copy files take this as a file system without extended attributes.
const UNSUPPORTED: &[libc::c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SETXATTRAT,
    REMOVEXATTRAT,
    FILE_SETATTR,
];
#[cfg(target_arch = "x86_64")]
const OLDER: &[libc::c_long] = &[
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
    libc::SYS_utime,
    libc::SYS_utimes,
    libc::SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[libc::c_long] = &[];

pub(super) fn rules() -> Rules {
    CHANGES.iter().chain(UNSUPPORTED).chain(OLDER).map(|call| (*call, Vec::new())).collect()
}

/// Each with the index of the call's first argument for it.
enum Change {
    Mode(usize),
    Owner(usize),
    Times(usize),
}

pub(super) fn change(caller: &Caller<'_>, layout: &Layout, terminals: &Terminals) -> Result<()> {
    let (file, change) = request_of(caller)?;
    let path = canonical(&file)?;
    let is_in_memory =
        path.is_relative() || path.starts_with("/dev/shm") || terminals.is_own(&path);
    if !is_in_memory && !layout.may_write(&path) {
        return Err(Errno::EROFS);
    }
    // This leads to the very file that was judged, even if that is a link.
    let file = &path_of(&file);
    match change {
        Change::Mode(index) => {
            let mode = Mode::from_bits_truncate(caller.integer(index) as u32);
            fchmodat(AT_FDCWD, file, mode, FchmodatFlags::FollowSymlink)
        }
        Change::Owner(index) => {
            let [user, group] = [index, index + 1].map(|index| caller.integer(index) as u32);
            chown(file, Some(user.into()), Some(group.into()))
        }
        Change::Times(index) => {
            let [accessed, modified] = times_at(caller, caller.call.arguments[index])?;
            utimensat(AT_FDCWD, file, &accessed, &modified, UtimensatFlags::FollowSymlink)
        }
    }
}

fn request_of(caller: &Caller<'_>) -> Result<(OwnedFd, Change)> {
    let named = |path: PathArgument, flags: i32| {
        let text = caller.read_path(path.address)?;
        if text.as_os_str().is_empty() && flags & libc::AT_EMPTY_PATH == 0 {
            return Err(Errno::ENOENT);
        }
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        caller.open_path(
            path.start,
            &text,
            if follows { OFlag::empty() } else { OFlag::O_NOFOLLOW },
        )
    };
    let open_file = || caller.descriptor(caller.integer(0));
    Ok(match caller.call.number {
        libc::SYS_fchmod => (open_file()?, Change::Mode(1)),
        libc::SYS_fchmodat => (named(caller.path_at(0), 0)?, Change::Mode(2)),
        FCHMODAT2 => (named(caller.path_at(0), caller.integer(3))?, Change::Mode(2)),
        libc::SYS_fchown => (open_file()?, Change::Owner(1)),
        libc::SYS_fchownat => (named(caller.path_at(0), caller.integer(4))?, Change::Owner(2)),
        libc::SYS_utimensat if caller.path_at(0).address == 0 => (open_file()?, Change::Times(2)),
        libc::SYS_utimensat => (named(caller.path_at(0), caller.integer(3))?, Change::Times(2)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (named(caller.path(0), 0)?, Change::Mode(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (named(caller.path(0), 0)?, Change::Owner(1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (named(caller.path(0), libc::AT_SYMLINK_NOFOLLOW)?, Change::Owner(1)),
        other if UNSUPPORTED.contains(&other) => return Err(Errno::EOPNOTSUPP),
        // The C libraries set times by `utimensat` alone.
        _ => return Err(Errno::ENOSYS),
    })
}

fn times_at(caller: &Caller<'_>, address: u64) -> Result<[TimeSpec; 2]> {
    if address == 0 {
        return Ok([TimeSpec::UTIME_NOW; 2]);
    }
    let bytes = caller.bytes(address, size_of::<[libc::timespec; 2]>())?;
    let numbers: Vec<_> = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect();
    let [accessed, modified] = numbers.as_chunks().0 else { return Err(Errno::EFAULT) };
    Ok([accessed, modified].map(|[seconds, nanoseconds]| TimeSpec::new(*seconds, *nanoseconds)))
}
