//! Working out what a merge would change. It is then carried out as any patch is.
//!
//! Three versions of each file are compared, by their bytes: the base's, the job's, and the one on
//! disk. git's index has no say.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use selvedge_core::types::{ChangeKind, FileDiff, SandboxMode, path_bytes};
use selvedge_sandbox::Files;
use similar::TextMerge;
use walkdir::WalkDir;

use super::{JobWork, WorkFile, not_kept};
use crate::workspace::{
    Plan, Workspace,
    listing::digest_of_stamp,
    stamp::Stamp,
    transaction::{self, Content, FileReplacement},
    unified::hunks,
};

/// A merge is made in memory.
const MAX_MERGE_BYTES: usize = 4 << 30;
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_SHOWN_BYTES: usize = 2 << 20;
const LABELS: [&str; 3] = ["base", "the project", "the job"];
/// Work that still has this has not resolved its conflicts.
const OPENING_MARKER: &[u8] = b"<<<<<<< the project";

/// What becomes of a conflict.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Markers {
    /// It is only named.
    No,
    /// In text it is written, as git marks it. Of anything else the file on disk stays.
    Yes,
}

pub(crate) struct Planned {
    pub plan: Plan,
    /// From the top of the project.
    pub conflicts: Vec<String>,
    /// The built files of which the user has another version, which stays.
    pub left_alone: Vec<String>,
}

#[derive(Default)]
struct Merged {
    swaps: Vec<FileReplacement>,
    conflicts: Vec<String>,
    left_alone: Vec<String>,
}

/// What comes of one file.
enum Resolution {
    AsItIs,
    Becomes(Option<Content>),
    /// With its text, if that can be marked.
    Conflict(Option<Content>),
}

impl Workspace {
    /// What it would take to bring `work` into the workspace.
    pub async fn plan_merge(
        &self,
        sandbox: SandboxMode,
        work: JobWork,
        markers: Markers,
    ) -> Result<Planned, String> {
        if self.confinement.checkout.is_none() && !self.root().is_dir() {
            return Err(format!(
                "{} has been moved or removed; put it back",
                self.root().display()
            ));
        }
        let top = self.top();
        let planning = self.confinement.files(sandbox, move |files| {
            let Merged { swaps, conflicts, left_alone } = merge(files, &work, &top, markers)?;
            let diffs = diffs_of(&swaps, &work, &top);
            let plan = Plan { diffs, ..transaction::plan(files, swaps) };
            io::Result::Ok(Planned { plan, conflicts, left_alone })
        });
        planning.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    /// Brings `work` into a checkout that nobody has yet. Returns the conflicts.
    pub(super) async fn merge_at_once(
        &self,
        work: JobWork,
        markers: Markers,
    ) -> Result<Vec<String>, String> {
        let top = self.top();
        let merging = self.confinement.files(SandboxMode::DangerFullAccess, move |files| {
            let merged = merge(files, &work, &top, markers).map_err(|error| error.to_string())?;
            write_at_once(files, merged.swaps, &top)?;
            Ok(merged.conflicts)
        });
        merging.await.map_err(|error| error.to_string())?
    }
}

pub(super) fn write_at_once(
    files: &Files,
    swaps: Vec<FileReplacement>,
    top: &Path,
) -> Result<(), String> {
    let swaps = transaction::in_order(swaps);
    transaction::run(files, &swaps, false).map_err(|failure| failure.cause)?;
    transaction::remove_emptied_folders(files, &swaps, top);
    Ok(())
}

fn merge(files: &Files, work: &JobWork, top: &Path, markers: Markers) -> io::Result<Merged> {
    let mut merged = Merged::default();
    let mut total_bytes = 0;
    let removed = work.files.iter().filter(|file| file.is_merged() && file.after.is_none());
    let removed: HashSet<PathBuf> = removed.map(|file| top.join(&file.path)).collect();
    for file in work.files.iter().filter(|file| file.is_merged()) {
        let path = top.join(&file.path);
        let name = file.path.display().to_string();
        let failed = |cause: &dyn std::fmt::Display| io::Error::other(format!("{name}: {cause}"));
        let present = transaction::read(files, &path).map_err(|error| failed(&error))?;
        let resolution = match file.after.is_some() && is_obstructed(files, &path, top, &removed) {
            true => Resolution::Conflict(None),
            false => resolve(files, work, file, &path, present.as_ref())?,
        };
        let after = match resolution {
            Resolution::AsItIs => continue,
            Resolution::Conflict(_) if file.is_built() => {
                merged.left_alone.push(name);
                continue;
            }
            Resolution::Conflict(marked) => {
                merged.conflicts.push(name.clone());
                let Some(marked) = marked.filter(|_| markers == Markers::Yes) else { continue };
                Some(marked)
            }
            Resolution::Becomes(after) => after,
        };
        if !files.may_write(&path) {
            return Err(failed(&"the sandbox does not let it be written"));
        }
        total_bytes +=
            present.iter().chain(&after).map(|content| content.bytes.len()).sum::<usize>();
        if total_bytes > MAX_MERGE_BYTES {
            return Err(io::Error::other(format!(
                "its files hold more than {MAX_MERGE_BYTES} bytes"
            )));
        }
        merged.swaps.push(FileReplacement { path, before: present, after });
    }
    Ok(merged)
}

/// Whether a file that stays is where a folder must be, or in a folder where `path` must be.
fn is_obstructed(files: &Files, path: &Path, top: &Path, removed: &HashSet<PathBuf>) -> bool {
    let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != top);
    let stays_a_file = |folder: &Path| {
        files.metadata(folder).is_some_and(|found| !found.is_dir()) && !removed.contains(folder)
    };
    if folders.any(stays_a_file) {
        return true;
    }
    if !files.metadata(path).is_some_and(|found| found.is_dir()) {
        return false;
    }
    let located = files.locate(path);
    let stays = |entry: walkdir::DirEntry| {
        let inside = entry.path().strip_prefix(&located).unwrap_or(entry.path());
        !entry.file_type().is_dir() && !removed.contains(&path.join(inside))
    };
    WalkDir::new(&located).into_iter().flatten().any(stays)
}

fn resolve(
    files: &Files,
    work: &JobWork,
    file: &WorkFile,
    path: &Path,
    present: Option<&Content>,
) -> io::Result<Resolution> {
    let theirs = work.content(file.after).map_err(|error| not_kept(&file.path, &error))?;
    let is_base = match (present, file.before) {
        (None, None) => true,
        (Some(present), Some(base)) => {
            let by_stamp =
                || Stamp::of_path(&files.locate(path)).map(|stamp| digest_of_stamp(&stamp));
            present.version().digest == base.digest || by_stamp() == Some(base.digest)
        }
        // The job's `setup` may have made it.
        (None, Some(_)) => file.is_ignored,
        (Some(_), None) => false,
    };
    let (Some(present), Some(mut theirs)) = (present, theirs.clone()) else {
        return Ok(match theirs {
            None if present.is_none() => Resolution::AsItIs,
            Some(marked) if is_base && has_markers(&marked.bytes) => {
                Resolution::Conflict(Some(marked))
            }
            theirs if is_base => Resolution::Becomes(theirs),
            theirs => Resolution::Conflict(theirs),
        });
    };
    let has_link = present.is_link() || theirs.is_link();
    // The user's mode stays, unless the job has changed it.
    if !has_link && file.before.is_some_and(|base| base.mode == theirs.mode) {
        theirs.mode = present.mode;
    }
    if !is_base && present.bytes != theirs.bytes {
        let base = work
            .content(file.before)
            .ok()
            .map(|base| base.map(|base| base.bytes).unwrap_or_default());
        let text = base
            .filter(|_| !has_link)
            .and_then(|base| merge_text(&base, &present.bytes, &theirs.bytes));
        match text {
            Some(Ok(bytes)) => theirs.bytes = bytes,
            Some(Err(bytes)) => return Ok(Resolution::Conflict(Some(Content { bytes, ..theirs }))),
            None => return Ok(Resolution::Conflict(None)),
        }
    }
    Ok(if theirs == *present {
        Resolution::AsItIs
    } else if has_markers(&theirs.bytes) && !has_markers(&present.bytes) {
        Resolution::Conflict(Some(theirs))
    } else {
        Resolution::Becomes(Some(theirs))
    })
}

fn has_markers(bytes: &[u8]) -> bool {
    let mut places = memchr::memmem::find_iter(bytes, OPENING_MARKER);
    places.any(|at| at == 0 || bytes[at - 1] == b'\n')
}

/// The error has the conflicts marked. `None` if the versions are no text.
fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Result<Vec<u8>, Vec<u8>>> {
    // The job has changed only its mode.
    if theirs == base {
        return Some(Ok(ours.into()));
    }
    let is_text = |bytes: &&[u8]| bytes.len() <= MAX_TEXT_BYTES && !bytes.contains(&0);
    if ![base, ours, theirs].iter().all(is_text) {
        return None;
    }
    let mut merge = TextMerge::from_lines(base, ours, theirs);
    let [base_label, our_label, their_label] = LABELS;
    let mut bytes = Vec::new();
    merge.labels(base_label, our_label, their_label).to_writer(&mut bytes).ok()?;
    Some(if merge.is_conflicted() { Err(bytes) } else { Ok(bytes) })
}

fn diffs_of(
    swaps: &[FileReplacement],
    work: &JobWork,
    top: &Path,
) -> Vec<selvedge_core::types::FileDiff> {
    let ignored = work.files.iter().filter(|file| file.is_ignored);
    let ignored: HashSet<PathBuf> = ignored.map(|file| top.join(&file.path)).collect();
    let mut shown_bytes = 0;
    let diff_of = |FileReplacement { path, before, after }: &FileReplacement| {
        let kind = match (before, after) {
            (None, _) => ChangeKind::Add,
            (_, None) => ChangeKind::Delete,
            _ => ChangeKind::Update,
        };
        let [old, new] =
            [before, after].map(|side| side.as_ref().map_or(&[][..], |content| &content.bytes));
        let hunks = if ignored.contains(path) {
            "Not shown: git ignores it\n".into()
        } else if shown_bytes < MAX_SHOWN_BYTES {
            hunks(old, new)
        } else {
            "Not shown: the merge is too large\n".into()
        };
        shown_bytes += hunks.len();
        FileDiff::new(path_bytes::displayable(path), kind, hunks)
    };
    swaps.iter().map(diff_of).collect()
}
