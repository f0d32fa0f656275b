//! Without a view, a checkout is at another path than its project. Installed packages that name the
//! project's path are rewritten, so that an editable install leads to the job's files.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use walkdir::WalkDir;

use crate::confinement::checkout::Checkout;

const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub(super) fn relocate(dependencies: &Path, checkout: &Checkout) -> io::Result<()> {
    for entry in WalkDir::new(dependencies).into_iter().flatten() {
        let path = entry.path();
        if entry.file_type().is_symlink() {
            let target = fs::read_link(path)?;
            if checkout.seen(&target) != target {
                fs::remove_file(path)?;
                symlink(checkout.seen(&target), path)?;
            }
        } else if may_name_the_project(path)
            && entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES)
            && let Ok(text) = fs::read_to_string(path)
            && checkout.relocate(&text) != text
        {
            fs::write(path, checkout.relocate(&text))?;
        }
    }
    Ok(())
}

/// What pip, uv and pnpm write absolute paths into.
fn may_name_the_project(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_script =
        path.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
    is_script
        || name.ends_with(".pth")
        || name.ends_with(".egg-link")
        || name.ends_with(".py") && name.contains("editable")
        || name == "direct_url.json"
        || name == "pyvenv.cfg"
}
