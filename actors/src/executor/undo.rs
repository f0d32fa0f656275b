//! Putting back the files of turns.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use selvedge_sandbox::Files;
use selvedge_storage::Digest;

use super::{
    confinement,
    transaction::{self, Swap},
};
use crate::{
    Error, Result,
    error::invalid,
    event::{Change, Diff, SandboxMode, Settings, Version},
    world::World,
};

/// Undoes `diffs`, given oldest first, or none of them. Returns the files that it changed.
/// Files that are already back are left alone, so a run that was cut short can be repeated.
pub(crate) async fn undo(
    world: &World,
    settings: &Settings,
    diffs: Vec<Diff>,
) -> Result<Vec<PathBuf>> {
    let digest = |version: Option<Version>| version.map(|version| version.digest);
    let (mut net, mut conflicts) = (BTreeMap::<PathBuf, Change>::new(), Vec::new());
    for change in diffs.into_iter().flat_map(|diff| diff.changes) {
        match net.get_mut(&change.path) {
            Some(earlier)
                if digest(earlier.after) == digest(change.before)
                    || digest(earlier.before) == digest(change.before) =>
            {
                earlier.after = change.after
            }
            Some(_) => conflicts.push(change.path),
            None => drop(net.insert(change.path.clone(), change)),
        }
    }
    let log = world.log.clone();
    let plan = move |files: &Files| {
        let mut swaps = Vec::new();
        for Change { path, before, after } in net.into_values() {
            let now = transaction::read(files, &path);
            match now.as_ref().map(|now| {
                now.as_ref().map(|(bytes, mode)| Version { digest: Digest::of(bytes), mode: *mode })
            }) {
                Ok(version) if version == before => {}
                Ok(version) if digest(version) == digest(after) => {
                    let original = before
                        .map(|it| log.blob(it.digest).map(|bytes| (bytes, it.mode)))
                        .transpose()?;
                    swaps.push(Swap { path, before: now?, after: original });
                }
                _ => conflicts.push(path),
            }
        }
        if !conflicts.is_empty() {
            let names: String =
                conflicts.iter().map(|path| format!("\n  {}", path.display())).collect();
            return invalid(format!(
                "nothing was undone, because these files have been changed since:{names}"
            ));
        }
        swaps.sort_by_key(|swap| swap.after.is_some());
        Ok(swaps)
    };
    let policy = confinement::policy(world, settings, SandboxMode::WorkspaceWrite);
    let unconfinable = |error: selvedge_sandbox::Error| Error::Unavailable(error.to_string());
    let swaps = Files::confined(policy.clone(), plan).await.map_err(unconfinable)??;
    keep_copies(&world.undone().join(crate::now().to_string()), &swaps).await?;
    let restore = move |files: &Files| match transaction::run(files, &swaps, false) {
        Ok(()) => Ok(swaps.into_iter().map(|swap| swap.path).collect()),
        Err(failure) => Err(Error::Storage(format!(
            "the undo failed: {}; left changed: {:?}",
            failure.cause, failure.left_changed
        ))),
    };
    Files::confined(policy, restore).await.map_err(unconfinable)?
}

/// A file that a turn made or changed may by now be the only copy of something.
async fn keep_copies(folder: &Path, swaps: &[Swap]) -> std::io::Result<()> {
    for (path, (bytes, _)) in
        swaps.iter().filter_map(|swap| Some((&swap.path, swap.before.as_ref()?)))
    {
        let copy = folder.join(path.strip_prefix("/").unwrap_or(path));
        tokio::fs::create_dir_all(copy.parent().unwrap_or(folder)).await?;
        tokio::fs::write(copy, bytes).await?;
    }
    Ok(())
}
