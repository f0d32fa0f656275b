//! The mounts of a view.

use std::{
    fs::{self, Permissions},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::PermissionsExt,
    },
    path::{Path, PathBuf},
};

use nix::{
    fcntl::OFlag,
    mount::{MsFlags, mount},
};

use super::{Overlay, View};
use crate::{
    Result,
    error::Step,
    paths::{self, path_of},
    sys,
};

const NONE: Option<&str> = None;
const TMP: &str = "/tmp";

pub(super) fn build(view: &View) -> Result<()> {
    if !view.project.is_dir() {
        let cause = format!("{} has been moved or removed; put it back", view.project.display());
        return Err(cause).step("find the project");
    }
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
        .step("keep the checkout's mounts to itself")?;
    for overlay in &view.overlays {
        place_overlay(view, overlay)
            .step(format_args!("mount {} copy-on-write", overlay.path.display()))?;
    }
    if let Some(source) = &view.source {
        let original = copy(&view.project)?;
        sys::restrict_tree(original.as_fd(), sys::READ_ONLY).step("protect the project")?;
        attach(&original, source)?;
    }

    // Copies are taken first, since the mounts that follow may cover their originals.
    let mut trees = vec![(view.project.as_path(), copy(&view.files)?)];
    for folder in &view.shared {
        let is_covered = folder.starts_with(TMP) || folder.starts_with(&view.project);
        if is_covered && folder.is_dir() {
            trees.push((folder, copy(folder)?));
        }
    }
    place_tmp(&view.tmp, &view.tmp.with_extension("work"))?;
    trees.sort_by_key(|(path, _)| *path);
    trees.iter().try_for_each(|(path, tree)| attach(tree, path))
}

fn copy(path: &Path) -> Result<OwnedFd> {
    sys::clone_tree(path).step(format_args!("copy the mount of {}", path.display()))
}

fn attach(tree: &OwnedFd, at: &Path) -> Result<()> {
    fs::create_dir_all(at).step(format_args!("make a mount point at {}", at.display()))?;
    sys::attach_tree(tree, at).step(format_args!("mount {}", at.display()))
}

fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    paths::open(path, OFlag::O_PATH | OFlag::O_DIRECTORY)
}

fn place_overlay(view: &View, overlay: &Overlay) -> io::Result<()> {
    let Ok(target) = open_folder(&view.files.join(&overlay.path)) else { return Ok(()) };
    if fs::read_dir(path_of(&target))?.next().is_some() {
        return Ok(());
    }
    let mut lower: Vec<_> =
        overlay.lower.iter().filter_map(|path| open_folder(path).ok()).collect();
    if lower.is_empty() {
        // The user has removed theirs. What the job wrote is still there.
        let nothing = view.state.join("nothing");
        fs::create_dir_all(&nothing)?;
        lower.push(open_folder(&nothing)?);
    }
    mount_overlay(&lower, &overlay.upper, &overlay.upper.with_extension("work"), &path_of(&target))
}

/// The user's files in `/tmp` can be read, if the kernel can lay an overlay on it. It cannot if
/// `/tmp` has mounts beneath it, or holds the checkout.
fn place_tmp(upper: &Path, work: &Path) -> Result<()> {
    if !upper.exists() {
        fs::create_dir_all(upper).step("make the thread's /tmp")?;
    }
    fs::set_permissions(upper, Permissions::from_mode(0o1777)).step("make the thread's /tmp")?;
    let Ok(machines) = open_folder(TMP.as_ref()) else { return Ok(()) };
    if upper.starts_with(TMP) || mount_overlay(&[machines], upper, work, TMP.as_ref()).is_err() {
        attach(&copy(upper)?, TMP.as_ref())?;
    }
    Ok(())
}

/// The same for one command, which is in no view. A mount empties its work folder, so each of the
/// commands that run at one time has its own, for as long as this process lives.
pub(crate) fn place_own_tmp(upper: &Path) -> Result<()> {
    for number in 0.. {
        let work = work_folder(upper, number);
        let folder = fs::File::open(&work)
            .or_else(|_| fs::create_dir_all(&work).and_then(|()| fs::File::open(&work)));
        let folder = folder.step("make the thread's /tmp")?;
        if folder.try_lock().is_ok() {
            std::mem::forget(folder);
            return place_tmp(upper, &work);
        }
    }
    Ok(())
}

/// Empties the work folder that the next command will most likely get, while nobody waits for that.
pub(crate) fn prepare_own_tmp(upper: &Path) {
    let work = work_folder(upper, 0);
    if let Ok(folder) = fs::File::open(&work)
        && folder.try_lock().is_ok()
    {
        drop(remove_volatile_mark(&work).and_then(|()| fs::remove_dir(work.join("work"))));
    }
}

fn work_folder(upper: &Path, number: usize) -> PathBuf {
    upper.with_extension(format!("work{number}"))
}

/// A volatile mount leaves this behind, to refuse the next. Nobody promises that a command's
/// writes are synced, and any other mount would sync the whole disk when each command ends.
fn remove_volatile_mark(work: &Path) -> io::Result<()> {
    fs::remove_dir_all(work.join("work/incompat"))
}

fn mount_overlay(lower: &[OwnedFd], upper: &Path, work: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(upper)?;
    fs::create_dir_all(work)?;
    drop(remove_volatile_mark(work));
    let upper = open_folder(upper)?;
    let work = open_folder(work)?;
    // Descriptors have no comma or colon in their paths, which the options cannot hold.
    let name = |folder: &OwnedFd| path_of(folder).display().to_string();
    let options = format!(
        "lowerdir={},upperdir={},workdir={},userxattr,volatile,index=off",
        Vec::from_iter(lower.iter().map(name)).join(":"),
        name(&upper),
        name(&work),
    );
    Ok(mount(Some("overlay"), target, Some("overlay"), MsFlags::empty(), Some(options.as_str()))?)
}
