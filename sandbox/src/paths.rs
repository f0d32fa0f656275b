//! Resolving paths, and opening them without following a link.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Component, Path, PathBuf},
};

use nix::{
    fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2},
    sys::stat::Mode,
};

/// The canonical form of an absolute path, whose end need not exist.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    // Most paths have no link in them, which one call can tell.
    let met_no_link =
        || !open(path, OFlag::O_PATH).is_err_and(|it| it.kind() != io::ErrorKind::NotFound);
    if path.components().all(|part| part != Component::ParentDir) && met_no_link() {
        return path.components().collect();
    }
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

/// Whether `path` exists, and is its own canonical form.
pub(crate) fn is_canonical(path: &Path) -> bool {
    path.is_absolute()
        && path.components().all(|part| part != Component::ParentDir)
        && open(path, OFlag::O_PATH).is_ok()
}

pub(crate) fn open(path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
    let mode = Mode::from_bits_truncate(if flags.contains(OFlag::O_CREAT) { 0o666 } else { 0 });
    let how = OpenHow::new()
        .flags(flags | OFlag::O_CLOEXEC)
        .mode(mode)
        .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    Ok(openat2(AT_FDCWD, path, how)?)
}

pub(crate) fn open_file(path: &Path, flags: OFlag) -> io::Result<File> {
    // Opening a FIFO would otherwise wait for its other end.
    let file = File::from(open(path, flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}
