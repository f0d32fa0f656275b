//! Setting aside what a command may have planted. Nothing is removed: it may be the user's own.
//!
//! This runs unconfined while other commands may change the same folders, so it follows no link.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use nix::fcntl::{OFlag, renameat};

use super::{MADE_IN_SANDBOX, MAX_CONFIG_BYTES, active_hooks, config, find::Found};
use crate::{
    layout::{Access, Layout},
    paths::{self, open, open_file},
};

/// Returns the new names of what was set aside.
pub(crate) fn disarm(layout: &Layout) -> Vec<String> {
    let mut aside: Vec<_> =
        layout.must_stay_absent.iter().filter_map(|path| set_aside(path).ok()).collect();
    let may_write = |path: &Path| layout.access(path) == Access::Write;
    // A link may be replaced although what it led to is read-only.
    let is_exposed = |path: &Path| may_write(path) && may_write(&paths::resolve(path));
    for folder in Found::in_projects(layout).folders.into_keys() {
        let hooks = folder.join("hooks");
        if is_exposed(&hooks) && (hooks.is_symlink() || active_hooks(&hooks).next().is_some()) {
            aside.extend(set_aside(&hooks));
        }
        for file in ["config", "config.worktree"].map(|name| folder.join(name)) {
            if is_exposed(&file) && !config::is_harmless(&file) {
                aside.extend(keep_harmless_part(&file));
            }
        }
        if is_exposed(&hooks) && folder.ancestors().any(|above| above.ends_with(".git")) {
            drop(create(&folder.join(MADE_IN_SANDBOX)));
        }
    }
    aside.iter().map(|path| path.display().to_string()).collect()
}

fn create(file: &Path) -> io::Result<File> {
    Ok(open(file, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?.into())
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let aside = path.with_added_extension(format!("set-aside-{}", now.as_millis()));
    let folder = open(path.parent().ok_or(ErrorKind::InvalidInput)?, OFlag::O_DIRECTORY)?;
    let [from, to] = [path, &aside].map(|entry| entry.file_name().unwrap_or_default());
    renameat(&folder, from, &folder, to)?;
    File::from(folder).sync_all()?;
    Ok(aside)
}

fn keep_harmless_part(file: &Path) -> io::Result<PathBuf> {
    // What a link leads to may be hidden from the command.
    let mut bytes = Vec::new();
    drop(
        open_file(file, OFlag::O_RDONLY)
            .and_then(|opened| opened.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes)),
    );
    let text = String::from_utf8_lossy(&bytes);
    let aside = set_aside(file)?;
    let (kept, _) = config::harmless_part(&text, config::is_of_submodule(file));
    // If this fails, the whole of it is still there under its new name.
    drop(
        create(file)
            .and_then(|mut file| file.write_all(kept.as_bytes()).and_then(|()| file.sync_all())),
    );
    Ok(aside)
}
