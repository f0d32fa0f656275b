//! Resolving paths, and opening them without following a link.

use std::{
    fs::{self, File},
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Component, Path, PathBuf},
};

use nix::{
    fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2},
    sys::stat::Mode,
};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// The top of the file system that absolute paths start from.
pub(crate) enum Root {
    /// This process's.
    Own,
    /// That of a view, which this process is not in.
    View(OwnedFd),
}

impl Root {
    /// A path by which this process reaches `path`, which must have no link before its last name.
    pub fn locate(&self, path: &Path) -> PathBuf {
        match self {
            Self::Own => path.into(),
            Self::View(root) => path_of(root).join(path.strip_prefix("/").unwrap_or(path)),
        }
    }

    pub fn open(&self, path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
        let mode = Mode::from_bits_truncate(if flags.contains(OFlag::O_CREAT) { 0o666 } else { 0 });
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC).mode(mode);
        let no_links = ResolveFlag::RESOLVE_NO_SYMLINKS;
        Ok(match self {
            Self::Own => openat2(AT_FDCWD, path, how.resolve(no_links))?,
            Self::View(root) => {
                openat2(root, path, how.resolve(no_links | ResolveFlag::RESOLVE_IN_ROOT))?
            }
        })
    }

    pub fn open_file(&self, path: &Path, flags: OFlag) -> io::Result<File> {
        // Opening a FIFO would otherwise wait for its other end.
        let file = File::from(self.open(path, flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(file)
    }

    /// The canonical form of an absolute path, whose end need not exist.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        // Most paths have no link in them, which one call can tell.
        let met_no_link = || match self.open(path, OFlag::O_PATH) {
            Ok(_) => true,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        if path.components().all(|part| part != Component::ParentDir) && met_no_link() {
            return path.components().collect();
        }
        self.follow(PathBuf::new(), path, &mut 0)
    }

    /// A link that leads nowhere stays as it is, so that nothing is written through it.
    fn follow(&self, mut resolved: PathBuf, rest: &Path, links: &mut usize) -> PathBuf {
        for component in rest.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => drop(resolved.pop()),
                other => resolved.push(other),
            }
            if *links < MAX_LINKS
                && let Ok(target) = fs::read_link(self.locate(&resolved))
            {
                *links += 1;
                let folder = resolved.parent().unwrap_or(&resolved).to_path_buf();
                let reached = self.follow(folder, &target, links);
                if self.open(&reached, OFlag::O_PATH).is_ok() {
                    resolved = reached;
                }
            }
        }
        resolved
    }
}

/// A path that leads to what `fd` has open.
pub(crate) fn path_of(fd: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// The canonical form of an absolute path, whose end need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    Root::Own.resolve(path)
}

/// Whether `path` exists, and is its own canonical form.
pub(crate) fn is_canonical(path: &Path) -> bool {
    path.is_absolute()
        && path.components().all(|part| part != Component::ParentDir)
        && open(path, OFlag::O_PATH).is_ok()
}

pub(crate) fn open(path: &Path, flags: OFlag) -> io::Result<OwnedFd> {
    Root::Own.open(path, flags)
}

pub(crate) fn open_file(path: &Path, flags: OFlag) -> io::Result<File> {
    Root::Own.open_file(path, flags)
}
