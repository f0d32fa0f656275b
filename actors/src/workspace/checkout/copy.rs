//! Copying files with their modes and times, so that git's index and build caches stay valid.
//!
//! The kernel shares the blocks where the file system has reflinks. A command may be changing the
//! original meanwhile, so no link is followed, and what has vanished is left out.

use std::{
    fs::{self, File, FileTimes},
    io::{self, ErrorKind},
    os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt, symlink},
    path::Path,
};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use selvedge_sandbox::LINK_MODE;
use walkdir::WalkDir;

use super::Inventory;
use crate::workspace::walk::in_shares;

pub(super) fn copy_listed(inventory: &Inventory, to: &Path) -> io::Result<()> {
    let from = &inventory.root;
    inventory.tree.folders.iter().try_for_each(|folder| fs::create_dir(to.join(folder)))?;
    let copied = in_shares(&inventory.files, |share| {
        share.iter().try_for_each(|file| {
            let is_link = file.stamp.mode == LINK_MODE;
            match copy_entry(&from.join(&file.path), &to.join(&file.path), is_link) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied && file.is_ignored => {
                    Ok(())
                }
                copied => copied,
            }
        })
    });
    copied.into_iter().collect()
}

/// Copies all of `from` but the entries, by their paths from it, that `skips` names. What is in
/// `to` is replaced, as by the upper folder of an overlay.
pub(super) fn copy_tree(from: &Path, to: &Path, skips: impl Fn(&Path) -> bool) -> io::Result<()> {
    let inside = |entry: &walkdir::DirEntry| entry.path().strip_prefix(from).map(Path::to_owned);
    let entries = WalkDir::new(from).follow_root_links(false).into_iter();
    let is_merged = to.exists();
    for entry in
        entries.filter_entry(|entry| inside(entry).is_ok_and(|path| !skips(&path))).flatten()
    {
        let copy = to.join(inside(&entry).map_err(io::Error::other)?);
        let kind = entry.file_type();
        if is_merged && copy.symlink_metadata().is_ok_and(|old| !(old.is_dir() && kind.is_dir())) {
            fs::remove_file(&copy).or_else(|_| fs::remove_dir_all(&copy))?;
        }
        if kind.is_dir() {
            fs::create_dir_all(copy)?;
        } else if kind.is_file() || kind.is_symlink() {
            match copy_entry(entry.path(), &copy, kind.is_symlink()) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                copied => copied?,
            }
        } else if !kind.is_char_device() {
            tracing::debug!(path = %entry.path().display(), "a socket or a pipe is not copied");
        }
    }
    Ok(())
}

pub(super) fn copy_entry(from: &Path, to: &Path, is_link: bool) -> io::Result<()> {
    let copied = match is_link {
        true => fs::read_link(from).and_then(|target| symlink(target, to)),
        false => copy_file(from, to),
    };
    match copied {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(io::Error::new(error.kind(), format!("{}: {error}", from.display()))),
        Ok(()) => Ok(()),
    }
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let mut original =
        File::from(openat2(CWD, from, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
    let metadata = original.metadata()?;
    let mode = metadata.permissions().mode() & 0o777;
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(to)?;
    io::copy(&mut original, &mut copy)?;
    // The umask may have taken some away. Asking costs less than setting.
    if copy.metadata()?.permissions().mode() & 0o777 != mode {
        copy.set_permissions(fs::Permissions::from_mode(mode))?;
    }
    copy.set_times(FileTimes::new().set_modified(metadata.modified()?))
}
