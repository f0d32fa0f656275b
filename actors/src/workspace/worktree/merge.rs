//! Working out what a merge would change. It is then carried out as any patch is.

use std::{
    fs,
    path::{Path, PathBuf},
};

use selvedge_core::types::{Millis, Worktree};
use selvedge_sandbox::Files;

use super::{Git, scratch_of};
use crate::workspace::{
    Plan,
    edit::{Draft, Drafted, Edit, MAX_PLAN_BYTES},
    transaction,
    walk::last_changed,
};

const MERGE: &str = include_str!("merge.sh");
const ABSENT: &str = "000000";
const PROGRAM: &str = "100755";

struct Merged {
    files: Vec<MergedFile>,
    /// When git began to read the user's files.
    began: Millis,
}

struct MergedFile {
    path: PathBuf,
    bytes: Option<Vec<u8>>,
    is_new: bool,
    /// Whether it is a program now, if that has changed.
    can_run: Option<bool>,
}

impl Edit for Merged {
    fn draft(&self, draft: &mut Draft<'_>) -> Drafted {
        for MergedFile { path, bytes, is_new, can_run } in &self.files {
            if last_changed(path).is_some_and(|at| at > self.began) {
                return Err(format!("{} changed meanwhile; try again", path.display()).into());
            }
            draft.replace(path, bytes.clone(), *is_new, *can_run)?;
        }
        Ok(())
    }
}

/// From what the script printed, and the contents that it left in `contents`.
fn read(files: &Files, printed: &str, contents: &Path) -> Result<Vec<MergedFile>, String> {
    let mut fields = printed.split('\0');
    let top = Path::new(fields.next().unwrap_or_default());
    let (mut merged, mut total_bytes) = (Vec::new(), 0);
    while let Some((modes, name)) = fields.next().zip(fields.next()) {
        let mut modes = modes.trim_start_matches(':').split(' ');
        let [old, new] = [modes.next(), modes.next()].map(Option::unwrap_or_default);
        if [old, new].iter().any(|mode| *mode != ABSENT && !mode.starts_with("100")) {
            return Err(format!("{name} is a link or a submodule, which only git can merge"));
        }
        let content =
            transaction::read(files, &contents.join(name)).map_err(|it| format!("{name}: {it}"))?;
        if content.is_none() != (new == ABSENT) {
            return Err(format!("git did not write {name}"));
        }
        total_bytes += content.as_ref().map_or(0, |content| content.bytes.len());
        if total_bytes > MAX_PLAN_BYTES {
            return Err(format!("its files hold more than {MAX_PLAN_BYTES} bytes"));
        }
        merged.push(MergedFile {
            path: top.join(name),
            bytes: content.map(|content| content.bytes),
            is_new: old == ABSENT,
            can_run: ((old == PROGRAM) != (new == PROGRAM)).then_some(new == PROGRAM),
        });
    }
    Ok(merged)
}

impl Git<'_> {
    /// What it would take to bring `work` into the workspace.
    pub async fn plan_merge(&self, work: &Worktree) -> Result<Plan, String> {
        if work.base == work.tip {
            return Ok(Plan::default());
        }
        let (began, scratch) = (crate::clock::now(), scratch_of(&self.folder));
        let contents = scratch.join("files");
        let merging = async {
            let printed = self
                .run_in_scratch(self.workspace.root(), MERGE, &work.base, &work.tip, &[])
                .await?;
            let reading = Files::confined(None, move |files| read(files, &printed, &contents));
            reading.await.map_err(|error| error.to_string())?
        };
        let files = merging.await;
        drop(fs::remove_dir_all(scratch));
        let planned = self.workspace.plan_edit(self.mode, Merged { files: files?, began }).await;
        planned.map_err(|refusal| refusal.cause)
    }
}
