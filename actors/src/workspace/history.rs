//! A spare copy of the history of the user's own repository, which a command may write and so destroy.
//!
//! Git never changes an object, and replaces a ref by renaming, so a hard link is a copy that costs
//! no room. Each turn links the refs as it finds them. They are kept only if it loses some.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_core::types::{Millis, SandboxMode, TurnId};
use selvedge_sandbox::Files;

use super::{
    Workspace,
    stamp::{Stamp, last_changed},
    walk::remove_tree,
};

/// What names commits. The index and the config are only for a repository that is gone altogether.
const REFS: [&str; 9] = [
    "HEAD",
    "packed-refs",
    "refs/heads",
    "refs/tags",
    "refs/stash",
    "reftable",
    "logs/refs/heads",
    "logs/refs/stash",
    "shallow",
];
const IF_MISSING: [&str; 3] = ["config", "index", "hooks"];
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) struct History {
    git: PathBuf,
    /// Holds `objects`, and the refs of each turn under `turns`.
    spare: PathBuf,
}

impl Workspace {
    /// `None` in a checkout, which has a repository of its own, and where commands cannot write one.
    pub(super) fn history(&self) -> Option<History> {
        let git = self.root().join(".git");
        let name = blake3::hash(git.as_os_str().as_encoded_bytes()).to_string();
        let spare = self.confinement.home.history().join(&name[..32]);
        let has_repository = git.is_dir() || spare.exists();
        (self.confinement.checkout.is_none() && has_repository).then_some(History { git, spare })
    }

    /// Those of `turns` that have lost history. Each comes with the time of its end.
    pub fn turns_with_lost_history(
        &self,
        mut turns: Vec<(TurnId, Millis)>,
    ) -> Vec<(TurnId, Millis)> {
        let history = self.history();
        turns.retain(|(turn, _)| {
            history.as_ref().is_some_and(|history| history.refs_of(*turn).exists())
        });
        turns
    }

    /// Puts back what the first of `turns` started from. It can be done again after a crash.
    pub async fn restore_history(&self, turns: Vec<(TurnId, Millis)>) -> io::Result<()> {
        let (Some(history), Some(&(first, _)), Some(&(_, ended_at))) =
            (self.history(), turns.first(), turns.last())
        else {
            return Ok(());
        };
        // Confined, since a command may have left a link where a folder was.
        let mut policy = self.confinement.policy(SandboxMode::WorkspaceWrite).unwrap_or_default();
        policy.readable.push(history.spare.clone());
        let restore = move |_: &Files| history.restore(first, ended_at);
        Files::confined(Some(policy), restore).await.map_err(io::Error::other)?
    }
}

/// The files beneath `path`, or itself if it is one, from `top`. No link is followed.
fn files_in(top: &Path, path: &str) -> impl Iterator<Item = PathBuf> {
    let entries =
        walkdir::WalkDir::new(top.join(path)).follow_root_links(false).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter_map(move |entry| Some(entry.path().strip_prefix(top).ok()?.into()))
}

/// The file has its name only once it is whole.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut aside = to.as_os_str().to_owned();
    aside.push(".selvedge.lock");
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    drop(fs::remove_file(&aside));
    fs::copy(from, &aside)?;
    fs::rename(aside, to)
}

fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    let disk = rustix::fs::statvfs(to.parent().unwrap_or(to))?;
    if from.metadata()?.len() > disk.f_bavail * disk.f_frsize / 10 {
        return Err(io::ErrorKind::StorageFull.into());
    }
    copy(from, to)
}

/// Git may remove a file of its own at any time.
fn keep(from: &Path, to: &Path) -> io::Result<()> {
    link_or_copy(from, to).or_else(|error| if from.exists() { Err(error) } else { Ok(()) })
}

impl History {
    fn refs_of(&self, turn: TurnId) -> PathBuf {
        self.spare.join("turns").join(turn.to_string())
    }

    pub fn begin_turn(&self, turn: TurnId) -> io::Result<()> {
        if !self.git.join("HEAD").exists() {
            return Ok(());
        }
        let is_needed = self.drop_old_turns();
        let refs = self.refs_of(turn);
        remove_tree(&refs)?;
        for file in REFS.iter().chain(&IF_MISSING).flat_map(|part| files_in(&self.git, part)) {
            if file.extension().is_none_or(|ending| ending != "sample" && ending != "lock") {
                keep(&self.git.join(&file), &refs.join(&file))?;
            }
        }
        self.mirror_objects(is_needed)
    }

    /// Returns whether any turn is left.
    fn drop_old_turns(&self) -> bool {
        let mut is_any_left = false;
        for turn in fs::read_dir(self.spare.join("turns")).into_iter().flatten().flatten() {
            let age = turn
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if age.is_some_and(|age| age > KEPT_FOR) {
                drop(remove_tree(&turn.path()));
            } else {
                is_any_left = true;
            }
        }
        is_any_left
    }

    /// Only the folders that have changed are read. Their copies carry their times.
    fn mirror_objects(&self, keeps_removed: bool) -> io::Result<()> {
        let time_of =
            |folder: &Path| folder.symlink_metadata().and_then(|metadata| metadata.modified()).ok();
        for entry in fs::read_dir(self.git.join("objects"))?.flatten() {
            let folder = Path::new("objects").join(entry.file_name());
            let time = time_of(&entry.path());
            if time == time_of(&self.spare.join(&folder)) || !entry.file_type()?.is_dir() {
                continue;
            }
            // A folder that has only just changed can change again within the same tick.
            let is_settled = Stamp::of_path(&entry.path())
                .is_some_and(|stamp| stamp.is_settled(crate::clock::now()));
            let name = folder.to_string_lossy();
            let mut spare: HashSet<_> = files_in(&self.spare, &name).collect();
            for file in files_in(&self.git, &name).filter(|file| !spare.remove(file)) {
                keep(&self.git.join(&file), &self.spare.join(&file))?;
            }
            if !keeps_removed {
                spare.iter().try_for_each(|file| fs::remove_file(self.spare.join(file)))?;
            }
            if let Some(time) = time.filter(|_| is_settled)
                && let Ok(copy) = File::open(self.spare.join(&folder))
            {
                copy.set_modified(time)?;
            }
        }
        Ok(())
    }

    /// Returns whether the turn has lost any history. If not, its refs are dropped.
    pub fn end_turn(&self, turn: TurnId) -> bool {
        let refs = self.refs_of(turn);
        // A branch that has only moved is still in its log, and a log only grows.
        let is_lost = |file: PathBuf| match fs::read(self.git.join(&file)) {
            Err(_) => true,
            Ok(_) if file.starts_with("refs") || file == Path::new("HEAD") => false,
            Ok(now) => fs::read(refs.join(&file)).is_ok_and(|before| !now.starts_with(&before)),
        };
        let has_lost = REFS.iter().flat_map(|part| files_in(&refs, part)).any(is_lost)
            || refs.exists() && self.has_lost_a_folder_of_objects();
        if has_lost {
            drop(File::open(&refs).map(rustix::fs::syncfs));
        } else {
            drop(remove_tree(&refs));
        }
        has_lost
    }

    /// Git leaves the folder of packs in place, and empties it only if there are no commits.
    fn has_lost_a_folder_of_objects(&self) -> bool {
        let has_files = |top: &Path, part| files_in(top, part).next().is_some();
        ["objects", "objects/pack"]
            .into_iter()
            .any(|part| has_files(&self.spare, part) && !has_files(&self.git, part))
    }

    /// What the user has changed after `ended_at` stays.
    fn restore(&self, turn: TurnId, ended_at: Millis) -> io::Result<()> {
        let refs = self.refs_of(turn);
        let is_missing = |file: &PathBuf| !self.git.join(file).exists();
        for file in files_in(&self.spare, "objects").filter(is_missing) {
            copy(&self.spare.join(&file), &self.git.join(&file))?;
        }
        for file in IF_MISSING.iter().flat_map(|part| files_in(&refs, part)).filter(is_missing) {
            copy(&refs.join(&file), &self.git.join(&file))?;
        }
        for file in REFS.iter().flat_map(|part| files_in(&refs, part)) {
            let target = self.git.join(&file);
            let is_the_users = last_changed(&target).is_some_and(|at| at > ended_at);
            if !is_the_users && fs::read(&target).ok() != Some(fs::read(refs.join(&file))?) {
                copy(&refs.join(&file), &target)?;
            }
        }
        fs::create_dir_all(self.git.join("refs"))?;
        Ok(rustix::fs::syncfs(File::open(&self.git)?)?)
    }
}
