//! The thread that waits for the broker: its memory, its descriptors, and the paths that it names.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    os::{
        fd::OwnedFd,
        unix::{
            ffi::{OsStrExt, OsStringExt},
            fs::FileExt,
        },
    },
    path::{Path, PathBuf},
};

use nix::{
    Result,
    errno::Errno,
    fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2, readlink, readlinkat},
    sys::stat::Mode,
};

use crate::{
    paths::path_of,
    sys::notify::{Listener, Syscall},
};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;
/// In these folders a process finds its own descriptors, and so the broker would find the broker's.
const DESCRIPTOR_FOLDERS: [&str; 3] = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];

/// Work that may wait for long, and so gets a thread of its own.
type SlowWork = Box<dyn FnOnce(&Caller<'_>) -> Result<i32> + Send>;

pub(super) enum Answer {
    /// The kernel makes the call, under Landlock.
    Continue,
    Return(i32),
    Later(SlowWork),
}

pub(super) struct Caller<'a> {
    pub listener: &'a Listener,
    pub call: Syscall,
}

/// A path as a call names it.
#[derive(Clone, Copy)]
pub(super) struct PathArgument {
    /// The descriptor that a relative one starts from.
    pub start: i32,
    /// Where it is in the caller's memory.
    pub address: u64,
}

/// A name in a folder that is held open, so that no link can be slipped in on the way to it.
pub(super) struct Entry {
    pub folder: OwnedFd,
    pub name: OsString,
    /// Its canonical path.
    pub path: PathBuf,
}

impl Caller<'_> {
    pub fn integer(&self, index: usize) -> i32 {
        self.call.arguments[index] as i32
    }

    /// The path at `index`, from the working folder.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub fn path(&self, index: usize) -> PathArgument {
        PathArgument { start: libc::AT_FDCWD, address: self.call.arguments[index] }
    }

    /// The descriptor at `index` and the path after it, as `openat` takes them.
    pub fn path_at(&self, index: usize) -> PathArgument {
        PathArgument { start: self.integer(index), address: self.call.arguments[index + 1] }
    }

    pub fn in_proc(&self, name: impl AsRef<Path>) -> PathBuf {
        PathBuf::from(format!("/proc/{}", self.call.thread)).join(name)
    }

    /// Up to `length` bytes of its memory.
    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = File::open(self.in_proc("mem")).map_err(|_| Errno::EPERM)?;
        let read = memory.read_at(&mut bytes, address).map_err(|_| Errno::EFAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn read_path(&self, address: u64) -> Result<PathBuf> {
        let mut bytes = self.bytes(address, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::ENAMETOOLONG)?);
        Ok(OsString::from_vec(bytes).into())
    }

    /// A number from one of its files in `/proc`, whose lines are `name: value`.
    pub fn field(&self, file: &str, name: &str, radix: u32) -> Result<u32> {
        let lines = fs::read(self.in_proc(file)).map_err(|_| Errno::EBADF)?;
        let lines = String::from_utf8_lossy(&lines);
        let value = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.and_then(|value| u32::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::EBADF)
    }

    pub fn process(&self) -> Result<u32> {
        self.field("status", "Tgid", 10)
    }

    /// `mode`, without the bits of its umask.
    pub fn masked(&self, mode: i32) -> Result<Mode> {
        Ok(Mode::from_bits_truncate(mode as u32 & !self.field("status", "Umask", 8)?))
    }

    /// A handle to what one of its descriptors has open.
    pub fn descriptor(&self, number: i32) -> Result<OwnedFd> {
        let name = if number == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{number}") };
        open(&self.in_proc(name), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
            .map_err(|_| Errno::EBADF)
    }

    /// A handle to what the path leads to. Links into other processes are not followed.
    pub fn open_path(&self, start: i32, path: &Path, flags: OFlag) -> Result<OwnedFd> {
        let (start, path) = through_descriptor(path).unwrap_or((start, path));
        if path.as_os_str().is_empty() {
            return self.descriptor(start);
        }
        let how = OpenHow::new()
            .flags(flags | OFlag::O_PATH | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
        if path.is_absolute() {
            return openat2(nix::fcntl::AT_FDCWD, path, how);
        }
        openat2(self.descriptor(start)?, path, how)
    }

    /// The entry that the path names. A link there is not followed.
    pub fn entry(&self, argument: PathArgument) -> Result<Entry> {
        self.entry_at(argument.start, &self.read_path(argument.address)?)
    }

    /// The entry that the path leads to, which need not exist.
    pub fn target(&self, argument: PathArgument) -> Result<Entry> {
        let mut path = self.read_path(argument.address)?;
        for _ in 0..MAX_LINKS {
            if let Some((number, rest)) = through_descriptor(&path)
                && rest.as_os_str().is_empty()
            {
                path = canonical(&self.descriptor(number)?)?;
                // A pipe has no path, and neither has a file that was removed.
                path.symlink_metadata().map_err(|_| Errno::ENOENT)?;
            }
            let entry = self.entry_at(argument.start, &path)?;
            match readlinkat(&entry.folder, &*entry.name) {
                Ok(target) => path = entry.path.with_file_name("").join(target),
                Err(_) => return Ok(entry),
            }
        }
        Err(Errno::ELOOP)
    }

    fn entry_at(&self, start: i32, path: &Path) -> Result<Entry> {
        // `Path` passes over a last `.`, and `rmdir a/.` must not remove `a`.
        let mut parts = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
        if parts.find(|part| !part.is_empty()) == Some(b".") {
            return Err(Errno::EINVAL);
        }
        let name = path.file_name().map(OsStr::to_owned).ok_or(Errno::EINVAL)?;
        let folder = self.open_path(start, path.parent().unwrap_or(path), OFlag::O_DIRECTORY)?;
        let path = canonical(&folder)?.join(&name);
        Ok(Entry { folder, name, path })
    }
}

pub(super) fn canonical(handle: &OwnedFd) -> Result<PathBuf> {
    readlink(&path_of(handle)).map(Into::into)
}

/// The descriptor in a path such as `/dev/fd/3/name`, and what follows it.
fn through_descriptor(path: &Path) -> Option<(i32, &Path)> {
    let mut parts =
        DESCRIPTOR_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder).ok())?.iter();
    let number = parts.next()?.to_str()?.parse().ok()?;
    Some((number, parts.as_path()))
}
