//! The changes of many turns as one diff.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use selvedge_core::{
    Error, Result,
    types::{Change, Diff, SandboxMode, Version},
};
use selvedge_sandbox::Files;

use super::{
    Workspace,
    authors::is_same,
    transaction,
    unified::{RenderedDiff, ToShow},
};

/// Joins each file's changes for as long as one goes on from the other. Where someone else has
/// written in between, a new run begins, so that their lines do not pass for the job's.
fn runs_of_changes(diffs: &[Diff]) -> Vec<Change> {
    let mut by_file = BTreeMap::<PathBuf, Vec<Change>>::new();
    for change in diffs.iter().flat_map(Diff::changes) {
        let runs = by_file.entry(change.path.clone()).or_default();
        match runs.last_mut() {
            Some(run) if is_same(run.after, change.before) => run.after = change.after,
            _ => runs.push(change.clone()),
        }
    }
    by_file.into_values().flatten().filter(|run| !is_same(run.before, run.after)).collect()
}

impl Workspace {
    /// `diffs` are oldest first. `unstored` are the contents that a running turn's diff names.
    pub async fn net_diff(&self, diffs: Vec<Diff>, unstored: Vec<Vec<u8>>) -> Result<RenderedDiff> {
        let runs = runs_of_changes(&diffs);
        let mut shown = RenderedDiff::default();
        shown.skipped = diffs.into_iter().flat_map(|diff| diff.skipped).collect();
        shown.skipped.sort();
        shown.skipped.dedup();
        if runs.is_empty() {
            return Ok(shown);
        }
        let workspace = self.clone();
        let render = move |files: &Files| {
            let unstored: HashMap<_, _> =
                unstored.into_iter().map(|bytes| (blake3::hash(&bytes), bytes)).collect();
            for Change { path, before, after } in runs {
                let bytes = |version: Option<Version>| {
                    let Some(Version { digest, .. }) = version else { return Some(Vec::new()) };
                    if let Some(bytes) = unstored.get(&digest) {
                        return Some(bytes.clone());
                    }
                    // A large file that a command wrote is known only while it is still there.
                    let kept = workspace.content(version).ok().flatten();
                    let content = kept.or_else(|| transaction::read(files, &path).ok()?)?;
                    (content.version().digest == digest).then_some(content.bytes)
                };
                shown.add(ToShow {
                    path: path.strip_prefix(workspace.root()).unwrap_or(&path),
                    before,
                    after,
                    contents: bytes(before).zip(bytes(after)),
                    is_ignored: false,
                });
            }
            shown.finish()
        };
        let rendered = self.confinement.files(SandboxMode::ReadOnly, render).await;
        rendered.map_err(|error| Error::Unavailable(error.to_string()))
    }
}
