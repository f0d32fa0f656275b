//! Making, opening, moving and removing files, in writable folders that Landlock cannot grant.
//!
//! Landlock covers all of these calls. So whatever the broker will not do goes on to the kernel,
//! which gives the usual error.

use std::{fs::File, path::Path};

use nix::{
    Result,
    errno::Errno,
    fcntl::{AtFlags, OFlag, RenameFlags, openat, renameat2},
    sys::stat::{Mode, SFlag, fstatat, mkdirat, mknodat},
    unistd::{UnlinkatFlags, linkat, symlinkat, unlinkat},
};

use super::{
    caller::{Answer, Caller, Entry, PathArgument},
    terminals::Terminals,
};
use crate::{
    layout::Layout,
    sys::notify::{Rules, with_bits},
};

const CHANGES: &[libc::c_long] = &[
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_unlinkat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
    libc::SYS_truncate,
    libc::SYS_openat2,
];
#[cfg(target_arch = "x86_64")]
const OLDER_CHANGES: &[libc::c_long] = &[
    libc::SYS_creat,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_unlink,
    libc::SYS_rmdir,
    libc::SYS_rename,
    libc::SYS_link,
    libc::SYS_symlink,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CHANGES: &[libc::c_long] = &[];

pub(super) fn rules(layout: &Layout) -> Rules {
    let has_guards = layout.writable().any(|root| layout.has_guards_beneath(root));
    let opening = |flags_index| match has_guards {
        // A file that is made beside a hidden one has no grant to be read by.
        true if layout.writable().any(|root| layout.has_hidden_beneath(root)) => Vec::new(),
        true => [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC]
            .map(|flag| with_bits(flags_index, flag))
            .into(),
        // Terminals are opened so.
        false => vec![with_bits(flags_index, libc::O_RDWR)],
    };
    let mut rules = Rules::from([
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, opening(1)),
        (libc::SYS_openat, opening(2)),
    ]);
    if has_guards {
        rules.extend(CHANGES.iter().chain(OLDER_CHANGES).map(|call| (*call, Vec::new())));
    }
    rules
}

enum Request {
    Open { path: PathArgument, flags: i32, mode: i32 },
    Truncate { path: PathArgument, length: u64 },
    MakeFolder { path: PathArgument, mode: i32 },
    MakeNode { path: PathArgument, mode: i32 },
    Remove { path: PathArgument, flags: i32 },
    Move { from: PathArgument, to: PathArgument, flags: i32 },
    HardLink { from: PathArgument, to: PathArgument, flags: i32 },
    Link { target_address: u64, path: PathArgument },
}

fn request_of(caller: &Caller<'_>) -> Option<Request> {
    use Request::*;
    let integer = |index| caller.integer(index);
    let path_at = |index| caller.path_at(index);
    let arguments = caller.call.arguments;
    Some(match caller.call.number {
        libc::SYS_openat => Open { path: path_at(0), flags: integer(2), mode: integer(3) },
        libc::SYS_truncate => Truncate { path: caller.path(0), length: arguments[1] },
        libc::SYS_mkdirat => MakeFolder { path: path_at(0), mode: integer(2) },
        libc::SYS_mknodat => MakeNode { path: path_at(0), mode: integer(2) },
        libc::SYS_unlinkat => Remove { path: path_at(0), flags: integer(2) },
        libc::SYS_renameat => Move { from: path_at(0), to: path_at(2), flags: 0 },
        libc::SYS_renameat2 => Move { from: path_at(0), to: path_at(2), flags: integer(4) },
        libc::SYS_linkat => HardLink { from: path_at(0), to: path_at(2), flags: integer(4) },
        libc::SYS_symlinkat => Link { target_address: arguments[0], path: path_at(1) },
        _ => return older_request_of(caller),
    })
}

#[cfg(target_arch = "x86_64")]
fn older_request_of(caller: &Caller<'_>) -> Option<Request> {
    use Request::*;
    const CREATE: i32 = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;
    let path = caller.path(0);
    Some(match caller.call.number {
        libc::SYS_open => Open { path, flags: caller.integer(1), mode: caller.integer(2) },
        libc::SYS_creat => Open { path, flags: CREATE, mode: caller.integer(1) },
        libc::SYS_mkdir => MakeFolder { path, mode: caller.integer(1) },
        libc::SYS_mknod => MakeNode { path, mode: caller.integer(1) },
        libc::SYS_unlink => Remove { path, flags: 0 },
        libc::SYS_rmdir => Remove { path, flags: libc::AT_REMOVEDIR },
        libc::SYS_rename => Move { from: path, to: caller.path(1), flags: 0 },
        libc::SYS_link => HardLink { from: path, to: caller.path(1), flags: 0 },
        libc::SYS_symlink => Link { target_address: path.address, path: caller.path(1) },
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn older_request_of(_: &Caller<'_>) -> Option<Request> {
    None
}

/// `None` if the call is of another kind.
pub(super) fn answer(
    caller: &Caller<'_>,
    layout: &Layout,
    terminals: &Terminals,
) -> Option<Result<Answer>> {
    // Programs then fall back on `openat`.
    if caller.call.number == libc::SYS_openat2 {
        return Some(Err(Errno::ENOSYS));
    }
    let answer = match request_of(caller)? {
        Request::Open { path, flags, mode } => {
            open(caller, layout, terminals, path, OFlag::from_bits_retain(flags), mode)
        }
        other => change(caller, layout, other).map(|changed| changed.map(|()| Answer::Return(0))),
    };
    Some(answer.unwrap_or(Ok(Answer::Continue)))
}

/// `None` leaves it to the kernel.
fn change(caller: &Caller<'_>, layout: &Layout, request: Request) -> Option<Result<()>> {
    let is_in_writable = |entry: &Entry| {
        layout.may_write(&entry.path)
            && entry.path.parent().is_some_and(|folder| layout.may_write(folder))
    };
    let writable = |path| caller.entry(path).ok().filter(is_in_writable);
    // With a folder that is moved, or a link in its place, a guarded path would lead elsewhere.
    let movable = |path| writable(path).filter(|entry| !layout.has_guards_beneath(&entry.path));
    Some(match request {
        Request::Open { .. } => return None,
        Request::Truncate { path, length } => {
            let entry = caller.target(path).ok().filter(|entry| layout.may_write(&entry.path))?;
            let flags = OFlag::O_WRONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
            let file = openat(&entry.folder, &*entry.name, flags, Mode::empty());
            file.and_then(|file| nix::unistd::ftruncate(File::from(file), length as i64))
        }
        Request::MakeFolder { path, mode } => {
            let entry = writable(path)?;
            mkdirat(&entry.folder, &*entry.name, caller.masked(mode).ok()?)
        }
        Request::MakeNode { path, mode } => {
            let entry = writable(path)?;
            let kind = SFlag::from_bits_truncate(mode as u32 & libc::S_IFMT);
            mknodat(&entry.folder, &*entry.name, kind, caller.masked(mode).ok()?, 0)
        }
        Request::Remove { path, flags } => {
            let entry = writable(path)?;
            let kind = if flags == libc::AT_REMOVEDIR {
                UnlinkatFlags::RemoveDir
            } else {
                UnlinkatFlags::NoRemoveDir
            };
            unlinkat(&entry.folder, &*entry.name, kind)
        }
        Request::Move { from, to, flags } => {
            let from = movable(from)?;
            let to = movable(to)?;
            renameat2(
                &from.folder,
                &*from.name,
                &to.folder,
                &*to.name,
                RenameFlags::from_bits_retain(flags as u32),
            )
        }
        Request::HardLink { from, to, flags } => {
            let from = if flags & libc::AT_SYMLINK_FOLLOW == 0 {
                caller.entry(from)
            } else {
                caller.target(from)
            };
            let from = from.ok().filter(is_in_writable)?;
            let to = movable(to)?;
            linkat(&from.folder, &*from.name, &to.folder, &*to.name, AtFlags::empty())
        }
        Request::Link { target_address, path } => {
            let entry = movable(path)?;
            symlinkat(&caller.read_path(target_address).ok()?, &entry.folder, &*entry.name)
        }
    })
}

fn open(
    caller: &Caller<'_>,
    layout: &Layout,
    terminals: &Terminals,
    path: PathArgument,
    flags: OFlag,
    mode: i32,
) -> Option<Result<Answer>> {
    // Such a file could not be given a name later. Programs fall back on a named one.
    if flags.contains(OFlag::O_TMPFILE) {
        return Some(Err(Errno::EOPNOTSUPP));
    }
    if flags.intersects(OFlag::O_PATH | OFlag::O_DIRECTORY) {
        return None;
    }
    let follows =
        !flags.contains(OFlag::O_NOFOLLOW) && !flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
    let entry = if follows { caller.target(path) } else { caller.entry(path) }.ok()?;
    let is_master = ["/dev/ptmx", "/dev/pts/ptmx"].map(Path::new).contains(&&*entry.path);
    if !layout.may_write(&entry.path) && !is_master && !terminals.is_own(&entry.path) {
        return None;
    }
    let mode =
        if flags.contains(OFlag::O_CREAT) { caller.masked(mode).ok()? } else { Mode::empty() };
    let found = fstatat(&entry.folder, &*entry.name, AtFlags::AT_SYMLINK_NOFOLLOW);
    let own_flags = flags | OFlag::O_NOFOLLOW | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let open = move || openat(&entry.folder, &*entry.name, own_flags, mode);
    let give = move |caller: &Caller<'_>, file| {
        caller.listener.give(&caller.call, file, None, flags.contains(OFlag::O_CLOEXEC))
    };
    // A named pipe waits for its other end, which the broker may have to open too.
    if found.is_ok_and(|found| found.st_mode & libc::S_IFMT == libc::S_IFIFO) {
        return Some(Ok(Answer::Later(Box::new(move |caller| give(caller, open()?)))));
    }
    let opened = open().inspect(|file| {
        if is_master {
            terminals.add(file);
        }
    });
    Some(opened.and_then(|file| give(caller, file)).map(Answer::Return))
}
