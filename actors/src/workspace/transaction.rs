//! Changing several files, all or none. Running it again finishes a run that was cut short.
//!
//! Room for every file is taken first, so that a full disk stops a run before it has changed any.
//! Files are then overwritten in order, and removed last. Each is compared just before it is
//! replaced, and no two runs have the same file at once.

use std::{
    collections::{BTreeSet, HashSet},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use selvedge_core::{
    Result,
    types::{Change, PlannedChange, SandboxMode, Version},
};
use selvedge_sandbox::{Enforced, Files, LINK_MODE, failpoint};

use super::{Plan, Workspace, contents::Contents};

/// A file is changed in memory.
pub(super) const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Clone, PartialEq)]
pub(super) struct Content {
    pub bytes: Vec<u8>,
    /// `None` leaves it to the umask.
    pub mode: Option<u32>,
}

/// One file, before and after. `None` is no file.
pub(super) struct FileReplacement {
    pub path: PathBuf,
    pub before: Option<Content>,
    pub after: Option<Content>,
}

/// What becomes of the folders that a change leaves empty.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EmptyFolders {
    Stay,
    /// As git removes them.
    Go,
}

pub(crate) struct Failure {
    pub cause: String,
    /// The files that could not be put back.
    pub left_changed: Vec<PathBuf>,
    /// The files that an earlier run may have written, and that someone else has changed since.
    pub in_doubt: Vec<PathBuf>,
    /// Whether the cause is that someone else has changed a file.
    pub is_overtaken: bool,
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

    pub fn is_link(&self) -> bool {
        self.mode == Some(LINK_MODE)
    }
}

impl FileReplacement {
    fn has_link(&self) -> bool {
        self.before.iter().chain(&self.after).any(Content::is_link)
    }
}

/// A file or a link. A folder is nothing.
pub(super) fn read(files: &Files, path: &Path) -> io::Result<Option<Content>> {
    let entry = files.read_entry(path, MAX_FILE_BYTES)?;
    Ok(entry.map(|(bytes, mode)| Content { bytes, mode: Some(mode) }))
}

/// Puts `swaps` in the order in which they must be made.
pub(super) fn in_order(mut swaps: Vec<FileReplacement>) -> Vec<FileReplacement> {
    let written = || swaps.iter().filter(|swap| swap.after.is_some()).map(|swap| &swap.path);
    let folders: HashSet<PathBuf> =
        written().flat_map(|path| path.ancestors().skip(1)).map(Into::into).collect();
    let new_files: HashSet<PathBuf> = written().cloned().collect();
    // A file where a folder is to be, or one in a folder where a file is to be.
    let is_in_the_way = |path: &Path| {
        folders.contains(path) || path.ancestors().any(|folder| new_files.contains(folder))
    };
    swaps.sort_by_cached_key(|swap| match swap.after {
        None if is_in_the_way(&swap.path) => 0,
        Some(_) => 1,
        None => 2,
    });
    swaps
}

pub(super) fn plan(files: &Files, swaps: Vec<FileReplacement>) -> Plan {
    let mut plan = Plan::default();
    for FileReplacement { path, before, after } in in_order(swaps) {
        let last_changed = files.metadata(&path).map(|found| {
            use std::os::unix::fs::MetadataExt;
            (found.ctime() * 1000 + found.ctime_nsec() / 1_000_000) as u64
        });
        let [old, new] = [&before, &after].map(|content| content.as_ref().map(Content::version));
        let change = Change { path, before: old, after: new };
        plan.changes.push(PlannedChange { change, last_changed });
        plan.contents.extend([before, after].into_iter().flatten().map(|content| content.bytes));
    }
    plan
}

type Ended = (std::result::Result<(), Failure>, Enforced);

impl Workspace {
    pub(super) fn content(&self, version: Option<Version>) -> Result<Option<Content>> {
        let Some(Version { digest, mode }) = version else { return Ok(None) };
        let large = Contents::of_plans(&self.confinement.home, self.thread);
        let bytes = if large.has(digest) { large.get(digest)? } else { self.store.blob(digest)? };
        Ok(Some(Content { bytes, mode }))
    }

    /// `is_resumed` says that an earlier run may have made some of the changes, the last only in part.
    pub async fn change_files(
        &self,
        sandbox: SandboxMode,
        changes: Vec<Change>,
        empty_folders: EmptyFolders,
        is_resumed: bool,
    ) -> Result<selvedge_sandbox::Result<Ended>> {
        let mut swaps = Vec::new();
        for Change { path, before, after } in &changes {
            let before = self.content(*before)?;
            swaps.push(FileReplacement {
                path: path.clone(),
                before,
                after: self.content(*after)?,
            });
        }
        let paths = changes.iter().map(|change| self.confinement.real(&change.path));
        let alone = self.shared.writing.claim(paths.collect()).await;
        self.shared.recent_patches.note(self.thread, &changes);
        let root = self.root().to_path_buf();
        let write = move |files: &Files| {
            let _alone = alone;
            let ended = run(files, &swaps, is_resumed);
            if ended.is_ok() && empty_folders == EmptyFolders::Go {
                remove_emptied_folders(files, &swaps, &root);
            }
            (ended, files.enforced())
        };
        Ok(self.confinement.files(sandbox, write).await)
    }
}

pub(super) fn remove_emptied_folders(files: &Files, swaps: &[FileReplacement], root: &Path) {
    for removed in swaps.iter().filter(|swap| swap.after.is_none()) {
        let folders = removed.path.ancestors().skip(1);
        for folder in folders.take_while(|folder| !root.starts_with(folder)) {
            if files.remove_folder(folder).is_err() {
                break;
            }
        }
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

/// With `may_be_written`, we may have begun to write it.
fn look_at(files: &Files, swap: &FileReplacement, may_be_written: bool) -> Found {
    let Ok(now) = read(files, &swap.path) else { return Found::SomeoneElses };
    let [now, before, after] = [&now, &swap.before, &swap.after]
        .map(|content| content.as_ref().map(|content| (&content.bytes[..], content.is_link())));
    let [old, new] = [before, after].map(|content| content.unwrap_or_default().0);
    match now {
        _ if now == before => Found::Before,
        Some(([], false)) if before.is_none() && now != after => Found::Reserved,
        _ if !may_be_written && before.is_none() && now == Some((&[], false)) => Found::Reserved,
        _ if !may_be_written => Found::SomeoneElses,
        _ if now == after => Found::After,
        // A link is replaced in two steps.
        None if swap.has_link() => Found::Torn,
        Some((now, false)) if after.is_some() && is_torn(now, old, new) => Found::Torn,
        // Putting a removed file back may have been cut short too.
        Some((now, false)) if after.is_none() && old.starts_with(now) => Found::Torn,
        _ => Found::SomeoneElses,
    }
}

/// After a power cut each block of a file that was being overwritten is old, new or blank.
fn is_torn(now: &[u8], before: &[u8], after: &[u8]) -> bool {
    let lengths = before.len().min(after.len())..=before.len().max(after.len());
    let is_known = |(at, byte)| [before.get(at), after.get(at), Some(&0)].contains(&Some(byte));
    after.starts_with(now) || lengths.contains(&now.len()) && now.iter().enumerate().all(is_known)
}

pub(super) fn run(
    files: &Files,
    swaps: &[FileReplacement],
    is_resumed: bool,
) -> std::result::Result<(), Failure> {
    let look_first = |swap| match look_at(files, swap, is_resumed) {
        Found::Reserved if !is_resumed => Found::SomeoneElses,
        found => found,
    };
    let found: Vec<_> = swaps.iter().map(look_first).collect();
    // Files are written in order, so an earlier run wrote those before the last that it touched.
    let reached = found.iter().rposition(|found| matches!(found, Found::Torn | Found::After));
    let reached = reached.map_or(0, |at| at + 1);
    let others: Vec<_> = (0..swaps.len()).filter(|at| found[*at] == Found::SomeoneElses).collect();
    let ours = swaps.iter().zip(&found).filter(|(_, found)| **found != Found::SomeoneElses);
    let ours: Vec<_> = ours.map(|(swap, _)| swap).collect();
    let mut run = Run {
        files,
        begun: if is_resumed { ours.len() } else { 0 },
        made_folders: Vec::new(),
        unsynced: BTreeSet::new(),
    };
    let stop = if others.iter().any(|at| *at >= reached) {
        Stop::Overtaken(others.iter().map(|at| &*swaps[*at].path).collect())
    } else {
        let Err(stop) = run.forwards(&ours) else { return Ok(()) };
        stop
    };
    let in_doubt = others.iter().filter(|at| is_resumed && **at <= reached);
    Err(Failure {
        cause: stop.to_string(),
        left_changed: run.backwards(&ours),
        in_doubt: in_doubt.map(|at| swaps[*at].path.clone()).collect(),
        is_overtaken: matches!(stop, Stop::Overtaken(_)),
        is_disk_full: matches!(&stop, Stop::Failed(_, error)
            if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)),
    })
}

/// Why a run goes no further.
enum Stop<'a> {
    Overtaken(Vec<&'a Path>),
    Failed(&'a Path, io::Error),
}

impl std::fmt::Display for Stop<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Overtaken(paths) => {
                let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
                write!(f, "{} changed meanwhile", names.join(", "))
            }
            Self::Failed(path, error) => {
                write!(f, "{} could not be written: {error}", path.display())
            }
        }
    }
}

struct Run<'a> {
    files: &'a Files,
    /// How many of the swaps may have been written.
    begun: usize,
    made_folders: Vec<PathBuf>,
    /// The files that have been written, and the folders that have gained or lost a name.
    unsynced: BTreeSet<PathBuf>,
}

impl Run<'_> {
    fn forwards<'a>(&mut self, swaps: &[&'a FileReplacement]) -> std::result::Result<(), Stop<'a>> {
        for swap in swaps {
            failpoint("patch.before_reserve");
            self.reserve(swap).map_err(|error| Stop::Failed(&swap.path, error))?;
        }
        for (at, swap) in swaps.iter().enumerate() {
            let failed = |error| Stop::Failed(&swap.path, error);
            failpoint("patch.before_file");
            // What a file was moved to is on the disk before the file goes.
            if swap.after.is_none() && at > 0 && swaps[at - 1].after.is_some() {
                self.sync().map_err(failed)?;
            }
            if look_at(self.files, swap, at < self.begun) == Found::SomeoneElses {
                return Err(Stop::Overtaken(vec![&swap.path]));
            }
            self.begun = self.begun.max(at + 1);
            self.put(&swap.path, &swap.after).map_err(failed)?;
        }
        if let Some(last) = swaps.last() {
            self.sync().map_err(|error| Stop::Failed(&last.path, error))?;
        }
        failpoint("patch.after_files");
        Ok(())
    }

    /// Returns the files that could not be put back. What someone else has written stays.
    fn backwards(&mut self, swaps: &[&FileReplacement]) -> Vec<PathBuf> {
        let mut left_changed = Vec::new();
        let made_folders = std::mem::take(&mut self.made_folders);
        let (new, old): (Vec<_>, Vec<_>) =
            swaps.iter().enumerate().partition(|(_, swap)| swap.before.is_none());
        self.unsynced.clear();
        // Removing what is new comes first, since it makes room.
        for (at, swap) in new {
            left_changed.extend(self.put_back(swap, at).err().map(|_| swap.path.clone()));
        }
        for folder in made_folders.iter().rev() {
            drop(self.files.remove_folder(folder));
        }
        for (at, swap) in old.into_iter().rev() {
            left_changed.extend(self.put_back(swap, at).err().map(|_| swap.path.clone()));
        }
        left_changed
    }

    fn put_back(&mut self, swap: &FileReplacement, at: usize) -> io::Result<()> {
        let is_begun = at < self.begun;
        match look_at(self.files, swap, is_begun) {
            Found::SomeoneElses => Ok(()),
            Found::Before if !is_begun || read(self.files, &swap.path)? == swap.before => {
                self.release_reserve(swap);
                Ok(())
            }
            _ => self.put(&swap.path, &swap.before).and_then(|()| self.sync()),
        }
    }

    fn release_reserve(&self, swap: &FileReplacement) {
        let [before, after] = [&swap.before, &swap.after]
            .map(|content| content.as_ref().map(|content| content.bytes.len()));
        if after > before {
            drop(self.files.release_reserve(&swap.path));
        }
    }

    /// One that waits for a folder, a file or a link to make way takes its room when it is written.
    fn reserve(&mut self, swap: &FileReplacement) -> io::Result<()> {
        let Some(after) = swap.after.as_ref().filter(|_| !swap.has_link()) else { return Ok(()) };
        let nearest =
            swap.path.ancestors().find_map(|path| Some((path, self.files.metadata(path)?)));
        if nearest.is_some_and(|(path, found)| found.is_dir() == (path == swap.path)) {
            return Ok(());
        }
        self.make_folders(&swap.path)?;
        self.files.reserve(&swap.path, after.bytes.len() as u64)
    }

    fn put(&mut self, path: &Path, new: &Option<Content>) -> io::Result<()> {
        let present = self.files.metadata(path);
        let is_new_link = new.as_ref().is_none_or(Content::is_link);
        match &present {
            Some(found) if found.is_dir() && new.is_none() => return Ok(()),
            Some(found) if found.is_dir() => self.files.remove_empty_folders(path)?,
            Some(found) if found.is_symlink() || is_new_link => self.files.remove(path)?,
            Some(_) | None => {}
        }
        // A file that holds nothing may have been made just now, to take room.
        if is_new_link || present.is_none_or(|found| !found.is_file() || found.len() == 0) {
            self.unsynced.extend(path.parent().map(Into::into));
        }
        let Some(new) = new else { return Ok(()) };
        self.make_folders(path)?;
        if new.is_link() {
            return self.files.link(path, &new.bytes);
        }
        self.unsynced.insert(path.into());
        self.files.write(path, &new.bytes, new.mode)
    }

    fn sync(&mut self) -> io::Result<()> {
        let mut paths = Vec::from_iter(std::mem::take(&mut self.unsynced));
        // A folder may have made way since.
        paths.retain(|path| self.files.metadata(path).is_some_and(|found| !found.is_symlink()));
        self.files.sync_all(&paths)
    }

    fn make_folders(&mut self, path: &Path) -> io::Result<()> {
        let is_missing = |folder: &&Path| self.files.metadata(folder).is_none();
        let missing: Vec<_> = path.ancestors().skip(1).take_while(is_missing).collect();
        for folder in missing.into_iter().rev() {
            self.files.create_folder(folder)?;
            self.made_folders.push(folder.into());
            self.unsynced.extend(folder.parent().map(Into::into));
        }
        Ok(())
    }
}
