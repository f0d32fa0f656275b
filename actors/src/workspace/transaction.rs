//! Changing several files, all or none. Running it again finishes a run that was cut short.
//!
//! Room for every file is taken first, so that a full disk stops a run before it has changed any.
//! Files are then overwritten in order, and removed last.

use std::{
    collections::{BTreeSet, HashSet},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use selvedge_core::{
    Result,
    types::{Change, PlannedChange, SandboxMode, Version},
};
use selvedge_sandbox::{Enforced, Files, failpoint};

use super::{Plan, Workspace, walk::last_changed};

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, PartialEq)]
pub(super) struct Content {
    pub bytes: Vec<u8>,
    /// `None` leaves it to the umask.
    pub mode: Option<u32>,
}

/// One file, before and after. `None` is no file.
pub(super) struct Swap {
    pub path: PathBuf,
    pub before: Option<Content>,
    pub after: Option<Content>,
}

pub(crate) struct Failure {
    pub cause: String,
    /// The files that could not be put back.
    pub left_changed: Vec<PathBuf>,
    /// The files that an earlier run may have written, and that someone else has changed since.
    pub in_doubt: Vec<PathBuf>,
    is_disk_full: bool,
}

impl Failure {
    pub fn is_stuck_for_room(&self) -> bool {
        self.is_disk_full && !self.left_changed.is_empty()
    }
}

impl Content {
    pub fn version(&self) -> Version {
        Version { digest: blake3::hash(&self.bytes), mode: self.mode }
    }
}

pub(super) fn read(files: &Files, path: &Path) -> io::Result<Option<Content>> {
    Ok(files.read(path, MAX_FILE_BYTES)?.map(|(bytes, mode)| Content { bytes, mode: Some(mode) }))
}

/// Puts `swaps` in the order in which they must be made.
pub(super) fn plan(mut swaps: Vec<Swap>) -> Plan {
    let written = swaps.iter().filter(|swap| swap.after.is_some());
    let folders: HashSet<PathBuf> =
        written.flat_map(|swap| swap.path.ancestors().skip(1)).map(Into::into).collect();
    swaps.sort_by_key(|swap| match swap.after {
        None if folders.contains(&swap.path) => 0,
        Some(_) => 1,
        None => 2,
    });
    let mut plan = Plan::default();
    for Swap { path, before, after } in swaps {
        let last_changed = last_changed(&path);
        let [old, new] = [&before, &after].map(|content| content.as_ref().map(Content::version));
        plan.changes
            .push(PlannedChange { change: Change { path, before: old, after: new }, last_changed });
        plan.contents.extend([before, after].into_iter().flatten().map(|content| content.bytes));
    }
    plan
}

type Ended = (std::result::Result<(), Failure>, Enforced);

impl Workspace {
    pub(super) fn content(&self, version: Option<Version>) -> Result<Option<Content>> {
        let Some(version) = version else { return Ok(None) };
        Ok(Some(Content { bytes: self.store.blob(version.digest)?, mode: version.mode }))
    }

    /// `is_resumed` says that an earlier run may have made some of the changes, the last only in part.
    pub async fn change_files(
        &self,
        sandbox: SandboxMode,
        changes: Vec<Change>,
        is_resumed: bool,
    ) -> Result<selvedge_sandbox::Result<Ended>> {
        let mut swaps = Vec::new();
        for Change { path, before, after } in &changes {
            let (before, after) = (self.content(*before)?, self.content(*after)?);
            swaps.push(Swap { path: path.clone(), before, after });
        }
        self.shared.recent_patches.note(self.thread, &changes);
        let write = move |files: &Files| (run(files, &swaps, is_resumed), files.enforced());
        Ok(Files::confined(self.confinement.policy(sandbox), write).await)
    }
}

/// What a file holds, beside what its swap expects.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Before,
    /// It was made to take room, and may have been written no further.
    Reserved,
    /// Some of it is old and some new.
    Torn,
    After,
    SomeoneElses,
}

fn look_at(files: &Files, swap: &Swap, is_resumed: bool) -> Found {
    let Ok(now) = read(files, &swap.path) else {
        // An earlier run has removed the file, and made a folder in its place.
        let made_way = is_resumed && swap.after.is_none() && swap.path.is_dir();
        return if made_way { Found::After } else { Found::SomeoneElses };
    };
    let [now, before, after] =
        [&now, &swap.before, &swap.after].map(|it| it.as_ref().map(|content| &content.bytes[..]));
    match now {
        _ if now == before => Found::Before,
        _ if !is_resumed => Found::SomeoneElses,
        _ if now == after => Found::After,
        Some([]) if before.is_none() => Found::Reserved,
        Some(now) if is_torn(now, before.unwrap_or_default(), after.unwrap_or_default()) => {
            Found::Torn
        }
        _ => Found::SomeoneElses,
    }
}

/// After a power cut each block of a file that was being overwritten is old, new or blank.
fn is_torn(now: &[u8], before: &[u8], after: &[u8]) -> bool {
    let lengths = before.len().min(after.len())..=before.len().max(after.len());
    let is_known = |(at, byte)| [before.get(at), after.get(at), Some(&0)].contains(&Some(byte));
    after.starts_with(now) || lengths.contains(&now.len()) && now.iter().enumerate().all(is_known)
}

fn run(files: &Files, swaps: &[Swap], is_resumed: bool) -> std::result::Result<(), Failure> {
    let found: Vec<_> = swaps.iter().map(|swap| look_at(files, swap, is_resumed)).collect();
    // Files are written in order, so an earlier run wrote those before the last that it touched.
    let reached = found.iter().rposition(|it| matches!(it, Found::Torn | Found::After));
    let reached = reached.map_or(0, |at| at + 1);
    let paths_where = |is_wanted: &dyn Fn(usize) -> bool| -> Vec<PathBuf> {
        let chosen =
            (0..swaps.len()).filter(|at| found[*at] == Found::SomeoneElses && is_wanted(*at));
        chosen.map(|at| swaps[at].path.clone()).collect()
    };
    let ours = swaps.iter().zip(&found).filter(|(_, found)| **found != Found::SomeoneElses);
    let ours: Vec<_> = ours.map(|(swap, _)| swap).collect();
    let mut run = Run { files, made_folders: Vec::new(), unsynced: BTreeSet::new() };
    let (cause, is_disk_full) = if paths_where(&|at| at >= reached).is_empty() {
        let Err((path, error)) = run.forwards(&ours) else { return Ok(()) };
        let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        (format!("{} could not be written: {error}", path.display()), is_full)
    } else {
        let names: Vec<_> =
            paths_where(&|_| true).iter().map(|it| it.display().to_string()).collect();
        (format!("{} changed meanwhile", names.join(", ")), false)
    };
    let left_changed = run.backwards(&ours);
    let in_doubt = paths_where(&|at| is_resumed && at <= reached);
    Err(Failure { cause, left_changed, in_doubt, is_disk_full })
}

struct Run<'a> {
    files: &'a Files,
    made_folders: Vec<PathBuf>,
    /// The files that have been written, and the folders that have gained a name.
    unsynced: BTreeSet<PathBuf>,
}

impl Run<'_> {
    fn forwards<'a>(
        &mut self,
        swaps: &[&'a Swap],
    ) -> std::result::Result<(), (&'a Path, io::Error)> {
        for swap in swaps {
            failpoint("patch.before_reserve");
            // One whose folder is still a file has to wait for that file to go.
            let is_in_the_way = |folder: &Path| folder.is_file();
            if let Some(after) = &swap.after
                && !swap.path.ancestors().skip(1).any(is_in_the_way)
            {
                self.reserve(&swap.path, after).map_err(|error| (&*swap.path, error))?;
            }
        }
        for swap in swaps {
            failpoint("patch.before_file");
            // What a file was moved to is on the disk before the file goes.
            if swap.after.is_none() {
                self.sync().map_err(|error| (&*swap.path, error))?;
            }
            self.put(&swap.path, &swap.before, &swap.after)
                .map_err(|error| (&*swap.path, error))?;
        }
        if let Some(last) = swaps.last() {
            self.sync().map_err(|error| (&*last.path, error))?;
        }
        failpoint("patch.after_files");
        Ok(())
    }

    /// Returns the files that could not be put back.
    fn backwards(&mut self, swaps: &[&Swap]) -> Vec<PathBuf> {
        let (mut left_changed, made_folders) = (Vec::new(), std::mem::take(&mut self.made_folders));
        self.unsynced.clear();
        // Removing what is new comes first, since it makes room.
        for swap in swaps.iter().filter(|swap| swap.before.is_none()) {
            if self.put(&swap.path, &swap.after, &None).is_err() {
                left_changed.push(swap.path.clone());
            }
        }
        for folder in made_folders.iter().rev() {
            drop(self.files.remove_folder(folder));
        }
        for swap in swaps.iter().rev().filter(|swap| swap.before.is_some()) {
            if read(self.files, &swap.path).is_ok_and(|now| now == swap.before) {
                self.release_reserve(swap);
            } else if self
                .put(&swap.path, &swap.after, &swap.before)
                .and_then(|()| self.sync())
                .is_err()
            {
                left_changed.push(swap.path.clone());
            }
        }
        left_changed
    }

    fn release_reserve(&self, swap: &Swap) {
        let [before, after] =
            [&swap.before, &swap.after].map(|it| it.as_ref().map(|it| it.bytes.len()));
        if after > before {
            drop(self.files.release_reserve(&swap.path));
        }
    }

    fn reserve(&mut self, path: &Path, content: &Content) -> io::Result<()> {
        self.make_folders(path)?;
        self.files.reserve(path, content.bytes.len() as u64)
    }

    fn put(&mut self, path: &Path, old: &Option<Content>, new: &Option<Content>) -> io::Result<()> {
        let Some(new) = new else {
            let is_file = path.symlink_metadata().is_ok_and(|found| !found.is_dir());
            return if is_file { self.files.remove(path) } else { Ok(()) };
        };
        self.make_folders(path)?;
        self.files.write(path, &new.bytes, new.mode)?;
        self.unsynced.insert(path.into());
        self.unsynced.extend(path.parent().filter(|_| old.is_none()).map(Into::into));
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        Files::sync_all(&Vec::from_iter(std::mem::take(&mut self.unsynced)))
    }

    fn make_folders(&mut self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> =
            path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            self.files.create_folder(folder)?;
            self.made_folders.push(folder.into());
            self.unsynced.extend(folder.parent().map(Into::into));
        }
        Ok(())
    }
}
