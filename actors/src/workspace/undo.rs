//! Working out how to put back the files of turns.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

use selvedge_core::{
    Error, Result, invalid,
    owner::{CallFact, Fact, TurnFact},
    types::{CallId, Change, Millis, SandboxMode, TurnId, path_bytes},
};
use selvedge_sandbox::{Files, failpoint};

use super::{
    Plan, Workspace,
    authors::{digest, is_same},
    transaction::{self, Content, FileReplacement},
};

/// The changes of several turns, as one change to each file.
#[derive(Default)]
struct NetChanges {
    changes: BTreeMap<PathBuf, Change>,
    uncertain: HashSet<PathBuf>,
    conflicts: BTreeSet<PathBuf>,
    /// What a turn changed, and no copy was kept of.
    lost: BTreeSet<PathBuf>,
}

impl NetChanges {
    fn add(&mut self, later: &Change) {
        let Some(earlier) = self.changes.get_mut(&later.path) else {
            self.changes.insert(later.path.clone(), later.clone());
            return;
        };
        // The earlier turn may have been undone already.
        if [earlier.after, earlier.before].map(digest).contains(&digest(later.before)) {
            earlier.after = later.after;
        } else {
            self.conflicts.insert(later.path.clone());
        }
    }
}

impl Workspace {
    /// `diffs` are positions in the thread's log, oldest first. Files that are back already are left alone.
    pub async fn plan_undo(&self, sandbox: SandboxMode, diffs: Vec<u64>) -> Result<Plan> {
        let workspace = self.clone();
        let plan = move |files: &Files| workspace.reverse(files, workspace.net_changes(&diffs)?);
        let planned = self.confinement.files(sandbox, plan).await;
        planned.map_err(|error| Error::Unavailable(error.to_string()))?
    }

    fn net_changes(&self, diffs: &[u64]) -> Result<NetChanges> {
        let mut net = NetChanges::default();
        for seq in diffs {
            match self.store.fact(self.thread, *seq)? {
                Fact::Turn(TurnFact::Diffed { diff, uncertain }) => {
                    for change in diff.changes().iter() {
                        net.add(change);
                    }
                    let changes = diff.changes().iter();
                    let known: HashSet<_> =
                        changes.map(|change| path_bytes::displayable(&change.path)).collect();
                    net.lost
                        .extend(uncertain.iter().filter(|path| !known.contains(*path)).cloned());
                    net.uncertain.extend(uncertain);
                }
                Fact::Call(_, CallFact::Inspected { changes }) => {
                    for planned in changes.iter() {
                        net.add(&planned.change);
                    }
                }
                _ => {}
            }
        }
        Ok(net)
    }

    fn reverse(&self, files: &Files, mut net: NetChanges) -> Result<Plan> {
        let mut swaps = Vec::new();
        for Change { path, before, after } in net.changes.into_values() {
            let Ok(now) = transaction::read(files, &path) else {
                net.conflicts.insert(path);
                continue;
            };
            let version = now.as_ref().map(Content::version);
            if is_same(version, before) {
                continue;
            } else if digest(version) == digest(after) {
                swaps.push(FileReplacement { path, before: now, after: self.content(before)? });
            } else {
                net.conflicts.insert(path);
            }
        }
        if !net.conflicts.is_empty() {
            let names = net.conflicts.iter().map(|path| format!("\n  {}", path.display()));
            return invalid(format!(
                "nothing was undone, because these files have been changed since:{}",
                names.collect::<String>()
            ));
        }
        Ok(transaction::plan(files, swaps))
    }

    /// Those of `files` that a person or another thread may have had a hand in.
    pub fn uncertain_among(&self, files: &[PathBuf], diffs: &[u64]) -> Result<Vec<PathBuf>> {
        let uncertain = self.net_changes(diffs)?.uncertain;
        Ok(files.iter().filter(|path| uncertain.contains(*path)).cloned().collect())
    }

    /// The files that an undo of `diffs` cannot put back.
    pub fn lost_in(&self, diffs: &[u64]) -> Result<Vec<PathBuf>> {
        Ok(self.net_changes(diffs)?.lost.into_iter().collect())
    }

    /// Those turns of `diffs` whose undo has history to put back.
    pub fn lost_history_in(&self, diffs: &[u64]) -> Vec<(TurnId, Millis)> {
        let record_at = |seq: &u64| self.store.records(self.thread, seq - 1).next()?.ok();
        let turns = diffs
            .iter()
            .filter_map(record_at)
            .filter_map(|(_, record)| Some((record.turn?, record.at)));
        self.turns_with_lost_history(turns.collect())
    }

    /// Where the undo with this id keeps what it replaces, each file under its whole path.
    pub fn copies_folder(&self, undo: CallId) -> PathBuf {
        self.confinement.home.undone().join(undo.to_string())
    }

    /// A file that a turn made or changed may by now be the only copy of something.
    pub async fn keep_copies(&self, undo: CallId, changes: Vec<Change>) -> Result<()> {
        let workspace = self.clone();
        let top = self.copies_folder(undo);
        let kept = Files::confined(None, move |files| {
            let home = &workspace.confinement.home.0;
            let mut written = BTreeSet::<PathBuf>::new();
            for change in changes {
                failpoint("undo.before_copy");
                let Some(content) = workspace.content(change.before)? else { continue };
                let copy = top.join(change.path.strip_prefix("/").unwrap_or(&change.path));
                write_copy(&copy, &content.bytes)?;
                written.extend(
                    copy.ancestors().filter(|above| above.starts_with(home)).map(Into::into),
                );
            }
            Ok(files.sync_all(&Vec::from_iter(written))?)
        });
        kept.await.map_err(|error| Error::Unavailable(error.to_string()))?
    }
}

/// A copy that an earlier attempt finished stays as it is, even if the disk has filled since.
fn write_copy(copy: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if fs::read(copy).is_ok_and(|kept| kept == bytes) {
        return Ok(());
    }
    fs::create_dir_all(copy.parent().unwrap_or(copy))?;
    fs::write(copy, bytes)
}
