//! An edit is first planned, which changes nothing, and then carried out as planned.

use std::path::{Path, PathBuf};

use selvedge_sandbox::Files;
use selvedge_storage::Digest;

use super::{
    Assignment, Product, confinement,
    diff::hunks,
    patch::{self, Operation},
    transaction::{self, Content, Swap},
};
use crate::{
    Result,
    event::{Change, ChangeKind, Edit, FileDiff, Outcome, SandboxMode, Version},
    owner::{Done, Finished, Intent},
};

const MAX_PLAN_BYTES: usize = 128 << 20;
const MAX_SHOWN_BYTES: usize = 2 << 20;

/// The files as the operations so far would leave them.
struct Draft<'a> {
    files: &'a Files,
    swaps: Vec<Swap>,
    diffs: Vec<FileDiff>,
}

type Planned<T = ()> = std::result::Result<T, (Outcome, String)>;

fn failure(path: &Path, cause: impl std::fmt::Display) -> (Outcome, String) {
    (Outcome::Failed, format!("{}: {cause}", path.display()))
}

impl Draft<'_> {
    /// The canonical path, and what is there.
    fn open(&mut self, path: &Path) -> Planned<(PathBuf, Content)> {
        let path = Files::resolve(path);
        if !self.files.may_write(&path) {
            return Err((
                Outcome::Refused,
                format!("{} is outside what the sandbox lets you write", path.display()),
            ));
        }
        if !self.swaps.iter().any(|swap| swap.path == path) {
            let before =
                transaction::read(self.files, &path).map_err(|error| failure(&path, error))?;
            self.swaps.push(Swap { path: path.clone(), after: before.clone(), before });
        }
        if self
            .swaps
            .iter()
            .filter_map(|swap| swap.before.as_ref())
            .map(|before| before.0.len())
            .sum::<usize>()
            > MAX_PLAN_BYTES
        {
            return Err(failure(
                &path,
                format_args!("the files of one patch may hold {MAX_PLAN_BYTES} bytes; split it"),
            ));
        }
        let content =
            self.swaps.iter().find(|swap| swap.path == path).and_then(|swap| swap.after.clone());
        Ok((path, content))
    }

    fn existing(&mut self, path: &Path) -> Planned<(PathBuf, Vec<u8>, Option<u32>)> {
        let (path, content) = self.open(path)?;
        let (bytes, mode) = content.ok_or_else(|| failure(&path, "there is no such file"))?;
        Ok((path, bytes, mode))
    }

    fn set(&mut self, path: &Path, content: Content) {
        self.swaps
            .iter_mut()
            .filter(|swap| swap.path == path)
            .for_each(|swap| swap.after.clone_from(&content));
    }

    fn show(&mut self, path: PathBuf, kind: ChangeKind, old: &[u8], new: &[u8]) {
        let has_room =
            self.diffs.iter().map(|diff| diff.hunks.len()).sum::<usize>() < MAX_SHOWN_BYTES;
        let hunks =
            if has_room { hunks(old, new) } else { "Not shown: the patch is too large\n".into() };
        self.diffs.push(FileDiff { path, kind, hunks });
    }

    fn add(&mut self, path: &Path, text: &str) -> Planned {
        let (path, old) = self.open(path)?;
        let kind = if old.is_some() { ChangeKind::Update } else { ChangeKind::Add };
        let (old, mode) = old.unwrap_or_default();
        self.set(&path, Some((text.into(), mode)));
        self.show(path, kind, &old, text.as_bytes());
        Ok(())
    }

    fn delete(&mut self, path: &Path) -> Planned {
        refuse_link(path)?;
        let (path, old, _) = self.existing(path)?;
        self.set(&path, None);
        self.show(path, ChangeKind::Delete, &old, b"");
        Ok(())
    }

    fn update(
        &mut self,
        named: &Path,
        to: Option<PathBuf>,
        change: impl FnOnce(&[u8]) -> std::result::Result<Vec<u8>, String>,
    ) -> Planned {
        let (path, old, mode) = self.existing(named)?;
        let new = change(&old).map_err(|cause| failure(&path, cause))?;
        let to = to.map(|to| self.open(&to)).transpose()?.filter(|to| to.0 != path);
        if let Some((to, occupant)) = &to {
            refuse_link(named)?;
            occupant
                .iter()
                .try_for_each(|_| Err(failure(to, "a file is there already; delete it first")))?;
            self.set(&path, None);
        }
        self.set(to.as_ref().map_or(&path, |to| &to.0), Some((new.clone(), mode)));
        self.show(path, to.map_or(ChangeKind::Update, |to| ChangeKind::Move(to.0)), &old, &new);
        Ok(())
    }

    fn edit(&mut self, edit: &Edit) -> Planned {
        match edit {
            Edit::Replace { path, old, new, .. } if old.is_empty() => match self.open(path)?.1 {
                Some((bytes, _)) if !bytes.is_empty() => {
                    Err(failure(path, "it exists, so old_string must say what to replace"))
                }
                _ => self.add(path, new),
            },
            Edit::Replace { path, old, new, everywhere } => {
                self.update(path, None, |file| patch::replace(file, old, new, *everywhere))
            }
            Edit::Patch { text, cwd } => patch::parse(text)
                .map_err(|cause| (Outcome::Failed, cause))?
                .iter()
                .try_for_each(|operation| match operation {
                    Operation::Add(path, text) => self.add(&cwd.join(path), text),
                    Operation::Delete(path) => self.delete(&cwd.join(path)),
                    Operation::Update(path, to, hunks) => {
                        self.update(&cwd.join(path), to.as_ref().map(|to| cwd.join(to)), |file| {
                            patch::update(file, hunks)
                        })
                    }
                }),
        }
    }
}

/// Resolving would aim the operation at the link's target.
fn refuse_link(path: &Path) -> Planned {
    if path.is_symlink() {
        Err(failure(path, "it is a link; remove or move it with a command"))
    } else {
        Ok(())
    }
}

pub(super) async fn plan(job: &Assignment, edit: &Edit) -> Product {
    let (edit, settings) = (edit.clone(), &job.owed.settings);
    let plan = move |files: &Files| {
        let mut draft = Draft { files, swaps: Vec::new(), diffs: Vec::new() };
        if let Err((outcome, cause)) = draft.edit(&edit) {
            return Finished::saying(outcome, format!("Nothing was changed. {cause}.")).into();
        }
        let mut blobs = Vec::new();
        let mut keep = |content: Content| {
            let (bytes, mode) = content?;
            let digest = Digest::of(&bytes);
            blobs.push(bytes);
            Some(Version { digest, mode })
        };
        let mut changes: Vec<_> = draft
            .swaps
            .into_iter()
            .map(|it| Change { path: it.path, before: keep(it.before), after: keep(it.after) })
            .collect();
        // A file that goes may stand where a folder comes.
        changes.sort_by_key(|change| change.after.is_some());
        Product(Done::Inspected(changes, draft.diffs), blobs)
    };
    let policy = confinement::policy(
        &job.world,
        settings,
        settings.sandbox.max(SandboxMode::WorkspaceWrite),
    );
    Files::confined(policy, plan)
        .await
        .unwrap_or_else(|error| Finished::saying(Outcome::SandboxFailed, error.to_string()).into())
}

pub(super) async fn carry_out(job: &Assignment, intent: &Intent) -> Result<Finished> {
    let load = |version: Option<Version>| {
        version.map(|it| job.world.log.blob(it.digest).map(|bytes| (bytes, it.mode))).transpose()
    };
    let swap = |change: &Change| {
        Ok(Swap {
            path: change.path.clone(),
            before: load(change.before)?,
            after: load(change.after)?,
        })
    };
    let (swaps, resumed) =
        (intent.changes.iter().map(swap).collect::<Result<Vec<_>>>()?, !job.first_attempt);
    let list = |paths: &[PathBuf]| {
        paths.iter().map(|path| format!("\n{}", path.display())).collect::<String>()
    };
    let write = move |files: &Files| {
        let all: Vec<_> = swaps.iter().map(|swap| swap.path.clone()).collect();
        let (outcome, words, changed) = match transaction::run(files, &swaps, resumed) {
            Ok(()) => (Outcome::Succeeded, "Done. Changed:".into(), all),
            Err(failure) if !failure.in_doubt.is_empty() => (
                Outcome::Unknown,
                format!(
                    "The runtime stopped during the patch, and {}. These may hold their part of it; no others do:",
                    failure.cause
                ),
                [failure.in_doubt, failure.left_changed].concat(),
            ),
            Err(failure) if failure.left_changed.is_empty() => {
                (Outcome::Failed, format!("Nothing was changed. {}.", failure.cause), Vec::new())
            }
            Err(failure) => (
                Outcome::Failed,
                format!("{}. These could not be put back:", failure.cause),
                failure.left_changed,
            ),
        };
        let mut finished = Finished::saying(outcome, words + &list(&changed));
        (finished.effect.files, finished.effect.enforced) = (changed, Some(files.enforced()));
        finished
    };
    let written =
        Files::confined(confinement::policy(&job.world, &job.owed.settings, intent.sandbox), write)
            .await;
    Ok(written.unwrap_or_else(|error| Finished::saying(Outcome::SandboxFailed, error.to_string())))
}
