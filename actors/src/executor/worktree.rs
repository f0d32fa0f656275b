//! A sub-agent's own checkout. git runs confined, since a repository's config can name programs.
//! The commits made here are on no branch, and the user's index is not touched.

use std::{fs, path::Path, time::Duration};

use super::{Assignment, confinement, snapshot};
use crate::{
    event::{SandboxMode, Settings, Worktree, WorktreeStage},
    owner::Done,
};

const GIT_DEADLINE: Duration = Duration::from_secs(600);
const PRELUDE: &str = "set -e
export GIT_AUTHOR_NAME=Selvedge GIT_AUTHOR_EMAIL=selvedge@localhost GIT_COMMITTER_NAME=Selvedge GIT_COMMITTER_EMAIL=selvedge@localhost
";
/// Takes the folder and perhaps a commit; prints the commit, made of the files as they are if none was given.
const CHECK_OUT: &str = r#"tip=$2
if [ -z "$tip" ]; then
  index=$(git rev-parse --absolute-git-dir)/index.${1##*/}
  cp -p "$(git rev-parse --git-path index)" "$index" 2>/dev/null || true
  tree=$(export GIT_INDEX_FILE="$index"; git add -A :/ && git write-tree)
  rm -f "$index"
  tip=$(git commit-tree --no-gpg-sign -m "Files as the sub-agent found them" $(git rev-parse -q --verify HEAD | sed 's/^/-p /') "$tree")
fi
git -c core.hooksPath=/dev/null worktree add -q -f --detach "$1" "$tip" >&2
echo "$tip""#;
/// Takes the base commit; prints the new commit, then the diff.
const HARVEST: &str = r#"rm -f "$(git rev-parse --git-path index.lock)"
git add -A
tip=$(git commit-tree --no-gpg-sign -m "Files as the sub-agent left them" -p "$1" "$(git write-tree)")
if git diff --raw "$1" "$tip" | grep -q '^:[0-9]* 160000' || git status --porcelain=v2 | grep -qE '^[12] .. S.(M.|.U)'; then
  echo "some are in a repository of their own" >&2
  exit 1
fi
echo "$tip"
git diff --no-ext-diff --no-color "$1" "$tip" | head -c 4000000"#;

/// The first line that the script printed, and the rest.
async fn git(
    job: &Assignment,
    cwd: &Path,
    script: &str,
    arguments: [&str; 2],
) -> Result<(String, String), String> {
    let own = &job.owed.settings;
    let settings = Settings {
        cwd: cwd.into(),
        writable_roots: vec![own.cwd.clone()],
        network: false,
        ..Settings::clone(own)
    };
    let argv = ["/bin/sh", "-c", &[PRELUDE, script].concat(), "sh", arguments[0], arguments[1]]
        .map(String::from)
        .into();
    let mut command = confinement::command(
        &job.world,
        &settings,
        own.sandbox.max(SandboxMode::WorkspaceWrite),
        argv,
    );
    command.limits.deadline = GIT_DEADLINE;
    let ran = job.world.sandbox.run(command).await.map_err(|error| error.to_string())?;
    match (ran.status, String::from_utf8_lossy(&ran.stdout).split_once('\n')) {
        (0, Some((first, rest))) => Ok((first.into(), rest.into())),
        _ => Err(String::from_utf8_lossy(&ran.stderr).trim().into()),
    }
}

pub(super) async fn check_out(job: &Assignment, earlier: Option<&Worktree>) -> Done {
    if let Some(kept) = earlier.filter(|it| it.stage == WorktreeStage::Kept && it.folder.exists()) {
        return Done::Worktree(Worktree { stage: WorktreeStage::CheckedOut, ..kept.clone() }, None);
    }
    // git trips over a worktree that another git has half made.
    let _alone = job.world.worktree_lock.lock().await;
    let folder = job.owed.settings.cwd.clone();
    let source = job
        .owed
        .origin
        .lineage
        .as_ref()
        .and_then(|lineage| lineage.worktree_of.clone())
        .unwrap_or_default();
    let made = async {
        remove(&folder)
            .and_then(|()| fs::create_dir_all(&folder))
            .map_err(|error| error.to_string())?;
        git(job, &source, CHECK_OUT, [&folder.to_string_lossy(), earlier.map_or("", |it| &it.tip)])
            .await
    };
    match made.await {
        Ok((tip, _)) => {
            let base = earlier.map_or(tip.clone(), |earlier| earlier.base.clone());
            Done::Worktree(
                Worktree {
                    folder,
                    base,
                    tip,
                    diff: String::new(),
                    stage: WorktreeStage::CheckedOut,
                },
                None,
            )
        }
        Err(cause) => {
            drop(remove(&folder));
            Done::Impossible(format!("no worktree could be made of {}: {cause}", source.display()))
        }
    }
}

pub(super) async fn harvest(job: &Assignment, worktree: &Worktree) -> Done {
    match git(job, &worktree.folder, HARVEST, [&worktree.base, ""]).await {
        Ok((tip, diff)) => Done::Worktree(
            Worktree { tip, diff, stage: WorktreeStage::Harvested, ..worktree.clone() },
            None,
        ),
        Err(cause) => {
            let words = format!(
                "its changes could not be collected ({cause}), and stay in {}",
                worktree.folder.display()
            );
            Done::Worktree(
                Worktree { diff: words.clone(), stage: WorktreeStage::Kept, ..worktree.clone() },
                Some(words),
            )
        }
    }
}

pub(super) async fn discard(job: &Assignment, worktree: &Worktree) -> Done {
    let _alone = job.world.worktree_lock.lock().await;
    let folder = worktree.folder.clone();
    let snapshots = snapshot::folder_for(&job.world, &folder);
    let failure = tokio::task::spawn_blocking(move || {
        drop(fs::remove_dir_all(snapshots));
        remove(&folder).err()
    })
    .await
    .ok()
    .flatten();
    let warning =
        failure.map(|error| format!("{} could not be removed: {error}", worktree.folder.display()));
    Done::Worktree(Worktree { stage: WorktreeStage::Discarded, ..worktree.clone() }, warning)
}

/// Removes the folder, and the repository's record of it.
fn remove(folder: &Path) -> std::io::Result<()> {
    let link = fs::read_to_string(folder.join(".git")).unwrap_or_default();
    let record = link.strip_prefix("gitdir:").map(|path| folder.join(path.trim()));
    let is_ours = |record: &std::path::PathBuf| {
        record.ends_with(Path::new("worktrees").join(folder.file_name().unwrap_or_default()))
    };
    record
        .filter(is_ours)
        .as_deref()
        .into_iter()
        .chain([folder])
        .filter(|path| path.exists())
        .try_for_each(fs::remove_dir_all)
}
