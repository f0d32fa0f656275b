//! File access on behalf of a model, under the policy that its commands have.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    thread,
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, OFlag, fallocate},
    sys::stat::{Mode, mkdirat},
    unistd::{UnlinkatFlags, unlinkat},
};

use crate::{
    Enforced, Policy, Result, Tier,
    error::Step,
    layout::{Access, Layout, git},
    paths::{self, open, open_file},
    restrict::restrict,
    sys,
};

/// The unit in which `stat` counts blocks.
const BLOCK_BYTES: u64 = 512;
const MAX_SYNCS_IN_A_ROW: usize = 4;
const MAX_SYNCS_AT_ONCE: usize = 16;

/// Reads and writes files. Apart from [`resolve`](Self::resolve), nothing here follows a link.
pub struct Files {
    layout: Option<Layout>,
    enforced: Enforced,
}

impl Files {
    /// Runs `work` on a thread of its own, which the kernel holds to `policy`.
    pub async fn confined<T: Send + 'static>(
        policy: Option<Policy>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let confine = move || drop(reply.send(Self::enter(policy).map(|files| work(&files))));
        thread::Builder::new()
            .name("selvedge-files".into())
            .spawn(confine)
            .step("start a thread")?;
        outcome.await.step("finish the work on files")?
    }

    fn enter(policy: Option<Policy>) -> Result<Self> {
        let Some(layout) = policy.as_ref().map(Layout::of) else {
            return Ok(Self { layout: None, enforced: Enforced::UNCONFINED });
        };
        // Landlock cannot take a hidden folder out of a granted one, so `check` does that part.
        let writable = layout.with(Access::Write).map(|path| (path.into(), Access::Write));
        let coarse = Layout { layers: writable.collect(), ..Layout::default() };
        let enforced = match sys::landlock_abi() {
            0 => {
                let gap = "no Landlock: Selvedge alone checked the paths";
                selvedge_policy::enforced(Tier::Unconfined, 0, vec![gap.into()])
            }
            abi => {
                restrict(&coarse, Tier::Landlock)?;
                selvedge_policy::enforced(Tier::Landlock, abi, Vec::new())
            }
        };
        Ok(Self { layout: Some(layout), enforced })
    }

    /// What confines this thread.
    pub fn enforced(&self) -> Enforced {
        self.enforced.clone()
    }

    /// The canonical form of an absolute path, whose end need not exist.
    pub fn resolve(path: &Path) -> PathBuf {
        paths::resolve(path)
    }

    /// Whether the policy lets `path` be written.
    pub fn may_write(&self, path: &Path) -> bool {
        let allows = |layout: &Layout| {
            layout.access(path) == Access::Write
                && !layout.must_stay_absent.iter().any(|it| path.starts_with(it))
                && !git::is_gits_own(path)
        };
        self.layout.as_ref().is_none_or(allows)
    }

    /// Whether the policy lets `path` be read.
    pub fn may_read(&self, path: &Path) -> bool {
        self.layout.as_ref().is_none_or(|layout| layout.access(path) != Access::Hidden)
    }

    /// A regular file's bytes and mode, or `None` if nothing is there.
    pub fn read(&self, path: &Path, max_bytes: u64) -> io::Result<Option<(Vec<u8>, u32)>> {
        check(self.may_read(path), "the sandbox hides it")?;
        let file = match open_file(path, OFlag::O_RDONLY) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            other => other?,
        };
        let metadata = file.metadata()?;
        if metadata.len() > max_bytes {
            return Err(io::Error::new(
                ErrorKind::FileTooLarge,
                format!("it is larger than {max_bytes} bytes"),
            ));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(max_bytes).read_to_end(&mut bytes)?;
        Ok(Some((bytes, metadata.permissions().mode() & 0o7777)))
    }

    /// Makes sure that the file exists and has room for `bytes`, without changing what it holds.
    pub fn reserve(&self, path: &Path, bytes: u64) -> io::Result<()> {
        self.check_write(path)?;
        let file = open_file(path, OFlag::O_WRONLY | OFlag::O_CREAT)?;
        if file.metadata()?.blocks() * BLOCK_BYTES >= bytes {
            return Ok(());
        }
        match fallocate(&file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes as i64) {
            Ok(()) | Err(Errno::EOPNOTSUPP) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives back the room that the file has beyond its end.
    pub fn release_reserve(&self, path: &Path) -> io::Result<()> {
        self.check_write(path)?;
        let file = open_file(path, OFlag::O_WRONLY)?;
        file.set_len(file.metadata()?.len())
    }

    /// Syncs these files and folders. They go side by side, so that the disk can take them together.
    pub fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
        let sync_each = |paths: &[PathBuf]| {
            paths.iter().try_for_each(|path| {
                open(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK).map(File::from)?.sync_all()
            })
        };
        if paths.len() <= MAX_SYNCS_IN_A_ROW {
            return sync_each(paths);
        }
        thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(MAX_SYNCS_AT_ONCE));
            let syncing: Vec<_> =
                shares.map(|share| scope.spawn(move || sync_each(share))).collect();
            syncing.into_iter().try_for_each(|it| it.join().unwrap_or(Err(ErrorKind::Other.into())))
        })
    }

    /// Writes over the old bytes, which keeps links, owner, attributes and the file's room.
    pub fn write(&self, path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
        self.check_write(path)?;
        let mut file = open_file(path, OFlag::O_WRONLY | OFlag::O_CREAT)?;
        file.write_all(bytes)?;
        let metadata = file.metadata()?;
        if metadata.len() > bytes.len() as u64 {
            file.set_len(bytes.len() as u64)?;
        }
        let present = metadata.permissions().mode() & 0o7777;
        if let Some(mode) = mode.filter(|mode| *mode != present) {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Removes a file, or a link itself.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.entry(path)?;
        unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir)?;
        File::from(folder).sync_all()
    }

    /// Makes one folder.
    pub fn create_folder(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.entry(path)?;
        Ok(mkdirat(folder, name, Mode::from_bits_truncate(0o777))?)
    }

    /// Removes an empty folder.
    pub fn remove_folder(&self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.entry(path)?;
        Ok(unlinkat(folder, name, UnlinkatFlags::RemoveDir)?)
    }

    fn entry<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        self.check_write(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((open(folder, OFlag::O_DIRECTORY)?, name))
    }

    fn check_write(&self, path: &Path) -> io::Result<()> {
        check(self.may_write(path), "the sandbox does not let it be written")
    }
}

fn check(allowed: bool, reason: &'static str) -> io::Result<()> {
    if allowed { Ok(()) } else { Err(io::Error::new(ErrorKind::PermissionDenied, reason)) }
}
