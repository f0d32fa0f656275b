//! A thread's own checkout. git runs confined, since a repository's config can name programs.
//!
//! git syncs little by default, so it works in a scratch folder, and only what is whole and synced
//! is moved into the user's repository. The commits are on no branch, and the user's index is not
//! touched. Each step can be run again after a crash.

mod merge;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_core::types::{SandboxMode, Settings, Worktree, WorktreeStage};
use selvedge_sandbox::{Sandbox, failpoint};

use super::Workspace;
use crate::{confinement::Confinement, sync::blocking};

const GIT_DEADLINE: Duration = Duration::from_secs(600);
const PRELUDE: &str = include_str!("prelude.sh");
const SNAPSHOT: &str = include_str!("snapshot.sh");
const CHECK_OUT: &str = include_str!("check_out.sh");
const APPLY: &str = include_str!("apply.sh");
const COLLECT: &str = include_str!("collect.sh");
/// What a worktree's record in the repository is called while it comes or goes. git does not look there.
const ASIDE: &str = "tmp_selvedge_";

pub(crate) struct Git<'a> {
    workspace: &'a Workspace,
    sandbox: &'a Sandbox,
    mode: SandboxMode,
    /// Where the thread's worktree is, or would be.
    folder: PathBuf,
}

impl Workspace {
    pub fn git<'a>(&'a self, sandbox: &'a Sandbox, mode: SandboxMode) -> Git<'a> {
        let folder = self.confinement.home.worktrees().join(self.thread.to_string());
        Git { workspace: self, sandbox, mode, folder }
    }

    pub async fn remove_worktree(&self, folder: PathBuf) -> selvedge_core::Result<()> {
        let _alone = self.shared.worktree_lock.lock().await;
        let snapshots = self.snapshots_folder();
        blocking(move || {
            drop(fs::remove_dir_all(snapshots));
            Ok(remove_checkout(&folder)?)
        })
        .await
    }
}

impl Git<'_> {
    /// A checkout of `source` as it is now, or of what `earlier` left.
    pub async fn check_out(
        &self,
        source: &Path,
        earlier: Option<&Worktree>,
    ) -> Result<Worktree, String> {
        let stage = WorktreeStage::CheckedOut;
        if let Some(kept) =
            earlier.filter(|it| it.stage == WorktreeStage::Kept && it.folder.exists())
        {
            return Ok(Worktree { stage, ..kept.clone() });
        }
        let _alone = self.workspace.shared.worktree_lock.lock().await;
        let folder = self.folder.clone();
        let made = self.make(&folder, source, earlier).await;
        if made.is_err() {
            drop(remove_checkout(&folder));
        }
        let (tip, subfolder) = made?;
        let base = earlier.map_or(&tip, |earlier| &earlier.base).clone();
        Ok(Worktree { folder, subfolder, base, tip, diff: String::new(), stage })
    }

    async fn make(
        &self,
        folder: &Path,
        source: &Path,
        earlier: Option<&Worktree>,
    ) -> Result<(String, PathBuf), String> {
        let emptied = remove_checkout(folder).and_then(|()| fs::create_dir_all(folder));
        emptied.map_err(|error| error.to_string())?;
        let tip = match earlier {
            Some(earlier) => earlier.tip.clone(),
            None => self.run(source, SNAPSHOT, "", "").await?.trim().into(),
        };
        let printed = self.run(source, CHECK_OUT, "", &tip).await?;
        Ok((tip, printed.strip_suffix('\n').unwrap_or(&printed).into()))
    }

    pub async fn collect(&self, worktree: &Worktree) -> Result<Worktree, String> {
        let printed = self.run(&worktree.folder, COLLECT, &worktree.base, &worktree.tip).await?;
        let (tip, diff) = printed.split_once('\n').ok_or("git named no commit")?;
        let stage = WorktreeStage::Collected;
        Ok(Worktree { tip: tip.into(), diff: diff.into(), stage, ..worktree.clone() })
    }

    /// Changes the worktree as `patch` says, and commits that. Doing it again gives the same files.
    pub async fn apply(&self, worktree: &Worktree, patch: Vec<u8>) -> Result<Worktree, String> {
        let applied =
            self.run_in_scratch(self.workspace.root(), APPLY, "", &worktree.tip, &patch).await;
        drop(fs::remove_dir_all(scratch_of(&self.folder)));
        applied?;
        Ok(Worktree { stage: WorktreeStage::CheckedOut, ..self.collect(worktree).await? })
    }

    /// Runs `script` in `cwd`, and returns what it printed.
    async fn run(
        &self,
        cwd: &Path,
        script: &str,
        base: &str,
        commit: &str,
    ) -> Result<String, String> {
        let printed = self.run_in_scratch(cwd, script, base, commit, &[]).await;
        drop(fs::remove_dir_all(scratch_of(&self.folder)));
        failpoint("worktree.after_git");
        printed
    }

    /// The same, and leaves its scratch folder.
    async fn run_in_scratch(
        &self,
        cwd: &Path,
        script: &str,
        base: &str,
        commit: &str,
        patch: &[u8],
    ) -> Result<String, String> {
        failpoint("worktree.before_git");
        let (own, folder) = (&self.workspace.confinement, self.folder.as_path());
        let scratch = scratch_of(folder);
        drop(fs::remove_dir_all(&scratch));
        fs::create_dir_all(scratch.join("objects")).map_err(|error| error.to_string())?;
        fs::write(scratch.join("patch"), patch).map_err(|error| error.to_string())?;
        let mut settings = Settings::clone(&own.settings);
        settings.cwd = cwd.into();
        settings.writable_roots = vec![folder.into(), scratch.clone()];
        settings.network = false;
        let mut argv =
            Vec::from(["/bin/sh", "-c", &[PRELUDE, script].concat(), "sh"].map(String::from));
        argv.extend(
            settings
                .protected
                .drain(..)
                .filter(|path| path.is_relative())
                .map(|path| path.to_string_lossy().into()),
        );
        let mut command =
            Confinement { settings: settings.into(), ..own.clone() }.command(self.mode, argv);
        command.limits.deadline = GIT_DEADLINE;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let given = [
            ("folder", text(folder)),
            ("scratch", text(&scratch)),
            ("base", base.into()),
            ("commit", commit.into()),
            ("aside", ASIDE.into()),
        ];
        command.env.extend(given.map(|(name, value)| (name.into(), value)));
        match self.sandbox.run(command).await.map_err(|error| error.to_string())? {
            ran if ran.status == 0 => Ok(String::from_utf8_lossy(&ran.stdout).into()),
            ran => Err(String::from_utf8_lossy(&ran.stderr).trim().into()),
        }
    }
}

fn scratch_of(folder: &Path) -> PathBuf {
    folder.with_extension("scratch")
}

/// Removes a worktree's folder, and first the repository's record of it.
pub(crate) fn remove_checkout(folder: &Path) -> io::Result<()> {
    let name = folder.file_name().unwrap_or_default();
    let link = fs::read_to_string(folder.join(".git")).unwrap_or_default();
    let record = link.strip_prefix("gitdir:").map(|path| folder.join(path.trim()));
    if let Some(record) =
        record.filter(|record| record.ends_with(Path::new("worktrees").join(name)))
        && let Some(repository) = record.ancestors().nth(2).filter(|it| it.exists())
    {
        let aside = repository.join(format!("{ASIDE}{}", name.display()));
        remove_tree(&aside)?;
        // Half a record would make git fail, so it goes whole. On a full disk there is no room for its new name.
        if record.exists() && fs::rename(&record, &aside).is_err() {
            remove_tree(&record)?;
        }
        failpoint("worktree.before_removal");
        remove_tree(&aside)?;
        drop(fs::remove_dir(repository.join("worktrees")));
        File::open(repository)?.sync_all()?;
    }
    failpoint("worktree.before_removal");
    remove_tree(&scratch_of(folder))?;
    remove_tree(folder)?;
    folder.parent().filter(|it| it.exists()).map_or(Ok(()), |it| File::open(it)?.sync_all())
}

fn remove_tree(path: &Path) -> io::Result<()> {
    if path.exists() { fs::remove_dir_all(path) } else { Ok(()) }
}
