//! File access on behalf of a model, under the policy that its commands have.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{
            ffi::{OsStrExt, OsStringExt},
            fs::{MetadataExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
    thread,
};

use nix::{
    errno::Errno,
    fcntl::{FallocateFlags, OFlag, fallocate, readlinkat},
    sys::{
        stat::{Mode, mkdirat},
        statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs},
    },
    unistd::{UnlinkatFlags, symlinkat, syncfs, unlinkat},
};

use crate::{
    Enforced, Policy, Result, Tier,
    error::Step,
    layout::{Access, Layout, git},
    paths::Root,
    restrict::restrict,
    sys,
};

/// The mode of a symbolic link, whose content is its target. Other modes are permissions alone.
pub const LINK_MODE: u32 = libc::S_IFLNK | 0o777;
/// The unit in which `stat` counts blocks.
const BLOCK_BYTES: u64 = 512;
const MAX_SYNCS_IN_A_ROW: usize = 4;
const MAX_SYNCS_AT_ONCE: usize = 16;

/// Reads and writes files. Apart from [`resolve`](Self::resolve), nothing here follows a link.
pub struct Files {
    root: Root,
    /// A folder on the disk that a view's overlays write to.
    upper_disk: Option<PathBuf>,
    layout: Option<Layout>,
    enforced: Enforced,
}

impl Files {
    /// Runs `work` on a thread of its own, which the kernel holds to `policy`.
    pub async fn confined<T: Send + 'static>(
        policy: Option<Policy>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        Self::on_thread(move || Self::enter(Root::Own, policy.as_ref().map(Layout::of)), work).await
    }

    /// The same in a view, with the layout that the policy has there.
    pub(crate) async fn in_view<T: Send + 'static>(
        root: OwnedFd,
        upper_disk: PathBuf,
        layout: Option<Layout>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let enter = move || {
            Ok(Self { upper_disk: Some(upper_disk), ..Self::enter(Root::View(root), layout)? })
        };
        Self::on_thread(enter, work).await
    }

    async fn on_thread<T: Send + 'static>(
        enter: impl FnOnce() -> Result<Self> + Send + 'static,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let confine = move || drop(reply.send(enter().map(|files| work(&files))));
        thread::Builder::new()
            .name("selvedge-files".into())
            .spawn(confine)
            .step("start a thread")?;
        outcome.await.step("finish the work on files")?
    }

    fn enter(root: Root, layout: Option<Layout>) -> Result<Self> {
        let Some(layout) = layout else {
            let enforced = Enforced::UNCONFINED;
            return Ok(Self { root, upper_disk: None, layout: None, enforced });
        };
        // Landlock cannot take a hidden folder out of a granted one, so `check` does that part.
        let writable = layout.with(Access::Write).map(|path| (root.locate(path), Access::Write));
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
        Ok(Self { root, upper_disk: None, layout: Some(layout), enforced })
    }

    /// What confines this thread.
    pub fn enforced(&self) -> Enforced {
        self.enforced.clone()
    }

    /// The canonical form of an absolute path, whose end need not exist.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.root.resolve(path)
    }

    /// A path by which `std::fs` reaches what `path` leads to. The policy is not asked.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.root.locate(&self.resolve(path))
    }

    /// What is at `path` itself. `None` if nothing is, or if a link is on the way to it.
    pub fn metadata(&self, path: &Path) -> Option<Metadata> {
        let entry = self.root.open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW).ok()?;
        File::from(entry).metadata().ok()
    }

    /// Whether the policy lets `path` be written.
    pub fn may_write(&self, path: &Path) -> bool {
        let allows = |layout: &Layout| {
            layout.access(path) == Access::Write
                && !layout.must_stay_absent.iter().any(|absent| path.starts_with(absent))
                && !git::is_gits_own(&self.root.locate(path))
        };
        self.layout.as_ref().is_none_or(allows)
    }

    /// Whether `path` cannot be written although a folder above it can.
    pub fn is_protected(&self, path: &Path) -> bool {
        !self.may_write(path) && path.ancestors().any(|folder| self.may_write(folder))
    }

    /// Whether the policy lets `path` be read.
    pub fn may_read(&self, path: &Path) -> bool {
        self.layout.as_ref().is_none_or(|layout| layout.access(path) != Access::Hidden)
    }

    /// A regular file's bytes and mode, or `None` if nothing is there.
    pub fn read(&self, path: &Path, max_bytes: u64) -> io::Result<Option<(Vec<u8>, u32)>> {
        check(self.may_read(path), "the sandbox hides it")?;
        let file = match self.root.open_file(path, OFlag::O_RDONLY) {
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

    /// The same, but a link is read as its target with [`LINK_MODE`], and a folder as nothing.
    pub fn read_entry(&self, path: &Path, max_bytes: u64) -> io::Result<Option<(Vec<u8>, u32)>> {
        check(self.may_read(path), "the sandbox hides it")?;
        let entry = match self.root.open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
            Ok(entry) => File::from(entry),
            Err(error) if is_absence(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let metadata = entry.metadata()?;
        if metadata.is_symlink() {
            Ok(Some((readlinkat(&entry, "")?.into_vec(), LINK_MODE)))
        } else if metadata.is_dir() {
            Ok(None)
        } else {
            self.read(path, max_bytes)
        }
    }

    /// Makes sure that the file exists and has room for `bytes`, without changing what it holds.
    pub fn reserve(&self, path: &Path, bytes: u64) -> io::Result<()> {
        self.check_write(path)?;
        let file = self.root.open_file(path, OFlag::O_WRONLY | OFlag::O_CREAT)?;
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
        let file = self.root.open_file(path, OFlag::O_WRONLY)?;
        file.set_len(file.metadata()?.len())
    }

    /// Syncs these files and folders. They go side by side, so that the disk can take them together.
    pub fn sync_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        let sync_each = |paths: &[PathBuf]| paths.iter().try_for_each(|path| self.sync(path));
        if paths.len() <= MAX_SYNCS_IN_A_ROW {
            return sync_each(paths);
        }
        thread::scope(|scope| {
            let shares = paths.chunks(paths.len().div_ceil(MAX_SYNCS_AT_ONCE));
            let syncing: Vec<_> =
                shares.map(|share| scope.spawn(move || sync_each(share))).collect();
            syncing
                .into_iter()
                .try_for_each(|handle| handle.join().unwrap_or(Err(ErrorKind::Other.into())))
        })
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let file = File::from(self.root.open(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK)?);
        match &self.upper_disk {
            // A view's overlays are volatile, and pass no sync on.
            Some(disk) if fstatfs(&file)?.filesystem_type() == OVERLAYFS_SUPER_MAGIC => {
                Ok(syncfs(File::open(disk)?)?)
            }
            _ => file.sync_all(),
        }
    }

    /// Makes a link to `target`, where nothing is.
    pub fn link(&self, path: &Path, target: &[u8]) -> io::Result<()> {
        let (folder, name) = self.entry(path)?;
        Ok(symlinkat(OsStr::from_bytes(target), folder, name)?)
    }

    /// Writes over the old bytes, which keeps links, owner, attributes and the file's room.
    pub fn write(&self, path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
        self.check_write(path)?;
        let mut file = self.root.open_file(path, OFlag::O_WRONLY | OFlag::O_CREAT)?;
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
        Ok(unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir)?)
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

    /// Removes a folder that holds nothing but folders.
    pub fn remove_empty_folders(&self, path: &Path) -> io::Result<()> {
        for entry in fs::read_dir(self.root.locate(path))? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                self.remove_empty_folders(&path.join(entry.file_name()))?;
            }
        }
        self.remove_folder(path)
    }

    fn entry<'a>(&self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        self.check_write(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.root.open(folder, OFlag::O_DIRECTORY)?, name))
    }

    fn check_write(&self, path: &Path) -> io::Result<()> {
        check(self.may_write(path), "the sandbox does not let it be written")
    }
}

/// Nothing is beneath a file, and nothing that we would touch is beneath a link.
fn is_absence(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP))
}

fn check(allowed: bool, reason: &'static str) -> io::Result<()> {
    if allowed { Ok(()) } else { Err(io::Error::new(ErrorKind::PermissionDenied, reason)) }
}
