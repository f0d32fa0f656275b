//! The work of a git worktree, which formats 1 and 2 kept as two commits in the user's repository.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use selvedge_sandbox::Files;

use super::{JobWork, WorkFile};
use crate::workspace::{
    Workspace, transaction, unconfined,
    walk::{Found, Tracked, Walk, stamp_all},
};

impl Workspace {
    /// With an empty `tip`, the workspace is the worktree, and its files are the work.
    pub(super) async fn import(&self, base: &str, tip: &str) -> Result<JobWork, String> {
        let git = self.git();
        let in_base = git.export(base, tip).await?;
        let before = git.scratch.join("before");
        let is_live = tip.is_empty();
        let after = if is_live { self.top() } else { git.scratch.join("after") };
        let mut work = self.no_work();
        let importing = unconfined(move |files| {
            let tracked = Tracked::of(in_base.iter().map(PathBuf::as_path));
            let in_base: HashSet<_> = in_base.into_iter().collect();
            let mut paths = BTreeMap::new();
            for Found { path, is_ignored, .. } in files_in(&after, &tracked)? {
                if !in_base.contains(&*path) {
                    paths.insert(path.to_path_buf(), is_ignored && is_live);
                }
            }
            paths.extend(
                files_in(&before, &tracked)?
                    .into_iter()
                    .map(|file| (file.path.to_path_buf(), false)),
            );
            work.files = read_both(files, &work, paths, [&before, &after])?;
            Ok(work)
        });
        importing.await.map_err(|error| error.to_string())
    }
}

fn files_in(root: &Path, tracked: &Tracked) -> io::Result<Vec<Found>> {
    let tree = Walk { root, skipped: &[], tracked, lists_all_ignored: true }.run()?;
    // This leaves out the files of a folder that can be listed and not entered.
    Ok(stamp_all(root, &tree.files))
}

fn read_both(
    files: &Files,
    work: &JobWork,
    paths: BTreeMap<PathBuf, bool>,
    sides: [&Path; 2],
) -> io::Result<Vec<WorkFile>> {
    let mut contents = work.contents.add();
    let mut changed = Vec::new();
    for (path, is_ignored) in paths {
        let mut keep = |side: &Path| {
            let Some(content) = transaction::read(files, &side.join(&path))? else {
                return Ok(None);
            };
            contents.put(&content.bytes)?;
            io::Result::Ok(Some(content.version()))
        };
        let before = keep(sides[0])?;
        let after = keep(sides[1])?;
        if before != after {
            changed.push(WorkFile {
                path,
                before,
                after,
                is_ignored,
                by_agent: true,
                ..WorkFile::default()
            });
        }
    }
    contents.sync(files)?;
    Ok(changed)
}
