//! Formats 1 and 2 gave a job a git worktree, which the user's repository has a record of.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use crate::workspace::walk::remove_tree;

/// Removes the repository's record of the worktree in `folder`, if that is one.
pub(super) fn unregister(folder: &Path) -> io::Result<()> {
    let name = folder.file_name().unwrap_or_default();
    let link = fs::read_to_string(folder.join(".git")).unwrap_or_default();
    let Some(record) = link.strip_prefix("gitdir:").map(|path| folder.join(path.trim())) else {
        return Ok(());
    };
    let is_ours = record.ends_with(Path::new("worktrees").join(name));
    let Some(repository) = record.ancestors().nth(2).filter(|found| is_ours && found.exists())
    else {
        return Ok(());
    };
    let aside = repository.join(format!("tmp_selvedge_{}", name.display()));
    remove_tree(&aside)?;
    // Half a record would make git fail, so it goes whole. On a full disk there is no room for its new name.
    if record.exists() && fs::rename(&record, &aside).is_err() {
        remove_tree(&record)?;
    }
    remove_tree(&aside)?;
    drop(fs::remove_dir(repository.join("worktrees")));
    File::open(repository)?.sync_all()
}
