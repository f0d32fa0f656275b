//! The changes of many turns as one diff.

use std::{collections::BTreeMap, path::PathBuf};

use selvedge_core::{
    Error, Result,
    types::{Change, Diff, SandboxMode, Version, private},
};
use selvedge_sandbox::Files;

use super::{
    Workspace,
    authors::is_same,
    transaction,
    unified::{Shown, ToShow},
};

impl Workspace {
    /// `diffs` are oldest first. What a command wrote is known only while the file still holds it.
    pub async fn net_diff(&self, diffs: Vec<Diff>) -> Result<Shown> {
        let mut net = BTreeMap::<PathBuf, Change>::new();
        for change in diffs.iter().flat_map(private::changes) {
            net.entry(change.path.clone()).or_insert_with(|| change.clone()).after = change.after;
        }
        net.retain(|_, change| !is_same(change.before, change.after));
        let mut shown = Shown::default();
        shown.skipped = diffs.into_iter().flat_map(|diff| diff.skipped).collect();
        shown.skipped.sort();
        shown.skipped.dedup();
        if net.is_empty() {
            return Ok(shown);
        }
        let workspace = self.clone();
        let render = move |files: &Files| {
            for Change { path, before, after } in net.into_values() {
                let bytes = |version: Option<Version>| {
                    let Some(Version { digest, .. }) = version else { return Some(Vec::new()) };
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
