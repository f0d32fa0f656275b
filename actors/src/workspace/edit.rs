//! Working out what a patch or an edit would change.

use std::path::{Path, PathBuf};

use selvedge_core::{
    tools::{ApplyPatch, EditFile, path_in},
    types::{ChangeKind, FileDiff, Outcome, SandboxMode, path_bytes},
};
use selvedge_sandbox::Files;

use super::{
    Plan, Workspace,
    patch::{self, Operation},
    transaction::{self, Content, FileReplacement},
    unified::hunks,
};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_PLAN_BYTES: usize = 128 << 20;
const MAX_SHOWN_BYTES: usize = 2 << 20;

/// Why an edit cannot be made.
pub(crate) struct Refusal {
    pub outcome: Outcome,
    pub cause: String,
}

pub(super) type Drafted<T = ()> = Result<T, Refusal>;

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self { outcome: Outcome::Failed, cause }
    }
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Refusal {
    format!("{}: {cause}", path.display()).into()
}

pub(crate) trait Edit: Send + 'static {
    fn draft(&self, draft: &mut Draft<'_>) -> Drafted;
}

impl Edit for ApplyPatch {
    fn draft(&self, draft: &mut Draft<'_>) -> Drafted {
        let whole = |path: &Path| path_in(&self.cwd, path);
        for operation in patch::parse(&self.text)? {
            match operation {
                Operation::Add(path, text) => {
                    draft.add(&whole(&path)?, &text, "use Update File, or Delete File first")?
                }
                Operation::Delete(path) => draft.delete(&whole(&path)?)?,
                Operation::Update(path, to, hunks) => {
                    let to = to.as_deref().map(whole).transpose()?;
                    draft.update(&whole(&path)?, to, |file| patch::update(file, &hunks))?
                }
            }
        }
        Ok(())
    }
}

impl Edit for EditFile {
    fn draft(&self, draft: &mut Draft<'_>) -> Drafted {
        if self.old.is_empty() {
            return draft.add(&self.path, &self.new, "old_string must say what to replace");
        }
        draft.update(&self.path, None, |file| {
            patch::replace(file, &self.old, &self.new, self.everywhere)
        })
    }
}

impl Workspace {
    pub async fn plan_edit(&self, sandbox: SandboxMode, edit: impl Edit) -> Drafted<Plan> {
        let plan = move |files: &Files| {
            let mut draft = Draft { files, swaps: Vec::new(), diffs: Vec::new(), read_bytes: 0 };
            edit.draft(&mut draft)?;
            Ok(Plan { diffs: draft.diffs, ..transaction::plan(files, draft.swaps) })
        };
        let planned = self.confinement.files(sandbox, plan).await;
        planned.map_err(|error| Refusal {
            outcome: Outcome::SandboxFailed,
            cause: error.to_string(),
        })?
    }
}

/// The files as the operations so far would leave them.
pub(crate) struct Draft<'a> {
    files: &'a Files,
    swaps: Vec<FileReplacement>,
    diffs: Vec<FileDiff>,
    read_bytes: usize,
}

impl Draft<'_> {
    /// The canonical path, and what is there.
    fn open(&mut self, path: &Path) -> Drafted<(PathBuf, Option<Content>)> {
        let path = self.files.resolve(path);
        if !self.files.may_write(&path) {
            let why = match self.files.is_protected(&path) {
                true => "is protected, so the sandbox does not let you write it",
                false => "is outside what the sandbox lets you write",
            };
            let cause = format!("{} {why}", path.display());
            return Err(Refusal { outcome: Outcome::Refused, cause });
        }
        if let Some(swap) = self.swaps.iter().find(|swap| swap.path == path) {
            return Ok((path, swap.after.clone()));
        }
        let file = self.files.read(&path, MAX_FILE_BYTES).map_err(|error| failure(&path, error))?;
        let content = file.map(|(bytes, mode)| Content { bytes, mode: Some(mode) });
        self.read_bytes += content.as_ref().map_or(0, |content| content.bytes.len());
        if self.read_bytes > MAX_PLAN_BYTES {
            let limit = format!("the files of one patch may hold {MAX_PLAN_BYTES} bytes; split it");
            return Err(failure(&path, limit));
        }
        self.swaps.push(FileReplacement {
            path: path.clone(),
            before: content.clone(),
            after: content.clone(),
        });
        Ok((path, content))
    }

    fn existing(&mut self, path: &Path) -> Drafted<(PathBuf, Content)> {
        let (path, content) = self.open(path)?;
        let content = content.ok_or_else(|| failure(&path, "there is no such file"))?;
        Ok((path, content))
    }

    fn set(&mut self, path: &Path, content: Option<Content>) {
        if let Some(swap) = self.swaps.iter_mut().find(|swap| swap.path == path) {
            swap.after = content;
        }
    }

    fn show(&mut self, path: PathBuf, kind: ChangeKind, old: &[u8], new: &[u8]) {
        let shown_bytes: usize = self.diffs.iter().map(|diff| diff.hunks.len()).sum();
        let hunks = match shown_bytes < MAX_SHOWN_BYTES {
            true => hunks(old, new),
            false => "Not shown: the patch is too large\n".into(),
        };
        self.diffs.push(FileDiff::new(path_bytes::displayable(&path), kind, hunks));
    }

    /// `remedy` is for a file that holds something already, which the model may never have read.
    fn add(&mut self, path: &Path, text: &str, remedy: &str) -> Drafted {
        let (path, old) = self.open(path)?;
        if old.as_ref().is_some_and(|old| !old.bytes.is_empty()) {
            return Err(failure(&path, format_args!("it exists, so {remedy}")));
        }
        let kind = if old.is_some() { ChangeKind::Update } else { ChangeKind::Add };
        // A file that the same patch has deleted keeps its mode.
        let earlier = self.swaps.iter().find(|swap| swap.path == path);
        let mode = earlier.and_then(|swap| swap.before.as_ref()?.mode);
        self.set(&path, Some(Content { bytes: text.into(), mode }));
        self.show(path, kind, b"", text.as_bytes());
        Ok(())
    }

    fn delete(&mut self, path: &Path) -> Drafted {
        refuse_link(self.files, path)?;
        let (path, old) = self.existing(path)?;
        self.set(&path, None);
        self.show(path, ChangeKind::Delete, &old.bytes, b"");
        Ok(())
    }

    fn update(
        &mut self,
        named: &Path,
        to: Option<PathBuf>,
        change: impl FnOnce(&[u8]) -> Result<Vec<u8>, String>,
    ) -> Drafted {
        let (path, old) = self.existing(named)?;
        let new = change(&old.bytes).map_err(|cause| failure(&path, cause))?;
        let (target, kind) = match to.map(|to| self.open(&to)).transpose()? {
            Some((to, occupant)) if to != path => {
                refuse_link(self.files, named)?;
                if occupant.is_some() {
                    return Err(failure(&to, "a file is there already; delete it first"));
                }
                self.set(&path, None);
                (to.clone(), ChangeKind::Move(to))
            }
            _ => (path.clone(), ChangeKind::Update),
        };
        self.show(path, kind, &old.bytes, &new);
        self.set(&target, Some(Content { bytes: new, mode: old.mode }));
        Ok(())
    }
}

/// Resolving would aim the operation at the link's target.
fn refuse_link(files: &Files, path: &Path) -> Drafted {
    let entry = files.resolve(&path.with_file_name("")).join(path.file_name().unwrap_or_default());
    if files.metadata(&entry).is_some_and(|found| found.is_symlink()) {
        return Err(failure(path, "it is a link; remove or move it with a command"));
    }
    Ok(())
}
