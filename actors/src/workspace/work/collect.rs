//! Finding a job's work: what has changed since the listing that it last pinned, on top of what it had.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
};

use selvedge_core::{
    owner::Collection,
    tools::Author,
    types::{Digest, Millis, Version, Work},
};
use selvedge_sandbox::Files;
use selvedge_storage::codec;

use super::{JobWork, WorkFile, pins_of};
use crate::{
    confinement::checkout::FolderKind,
    workspace::{
        Workspace,
        contents::{NewContents, remove_others},
        kinds::is_build_product,
        listing::{Listed, Listing},
        pack::Pack,
        snapshot::{Snapshot, Snapshots},
        stamp::last_changed,
        transaction,
        walk::{Tracked, has_changed_dependencies},
    },
};

/// In the user's own folder, contents serve only to show the work and to put a check back.
const MAX_BYTES_IN_OWN_FOLDER: u64 = 16 << 20;

pub(crate) struct Collected {
    pub collection: Collection,
    pub job_work: JobWork,
    /// What `work.changes` names.
    pub blob: Vec<u8>,
}

/// How to collect.
pub(super) struct Order {
    pub earlier: Option<Work>,
    pub author: Author,
    /// For a first collection: what counts as git's although it is ignored, and the source's digest.
    pub first: (Tracked, Digest),
    pub looks_at_dependencies: bool,
    /// The changes of `earlier`, if that is in no fact yet.
    pub known: Option<JobWork>,
}

impl Order {
    pub fn new(earlier: Option<Work>, author: Author) -> Self {
        let first = (Tracked::default(), Digest::from([0; 32]));
        Self { earlier, author, first, looks_at_dependencies: false, known: None }
    }
}

impl Workspace {
    pub async fn collect(
        &self,
        earlier: Option<Work>,
        author: Author,
        looks_at_dependencies: bool,
    ) -> Result<Collected, String> {
        self.collect_as(Order { looks_at_dependencies, ..Order::new(earlier, author) }).await
    }

    pub(super) async fn collect_as(&self, order: Order) -> Result<Collected, String> {
        let job_work = match (&order.known, &order.earlier) {
            (Some(known), _) => known.clone(),
            (None, Some(earlier)) => self.stored_work(earlier)?,
            (None, None) => self.no_work(),
        };
        let workspace = self.clone();
        let collecting = self.with_snapshots(move |snapshots, files| {
            workspace.collect_now(snapshots, files, order, job_work)
        });
        collecting.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    fn collect_now(
        &self,
        snapshots: &Snapshots,
        files: &Files,
        order: Order,
        mut job_work: JobWork,
    ) -> io::Result<Collected> {
        let pins = pins_of(&self.confinement.home, self.thread);
        let pinned = order
            .earlier
            .as_ref()
            .map(|work| snapshots.load_pinned(&pins.join(work.listing.to_string())));
        let pinned = pinned.transpose().map_err(|error| {
            io::Error::other(format!(
                "the files that it started from are no longer known ({error})"
            ))
        })?;
        let (mut tracked, base) = order.first;
        if let Some((listing, _)) = &pinned {
            tracked = tracked_in_base(listing, &job_work);
        }
        let Snapshot { listing, unlisted } = snapshots.list(files, &tracked)?;
        let contents = job_work.contents.clone();
        let mut delta = Delta {
            workspace: self,
            snapshots,
            files,
            author: order.author,
            work: job_work.files.drain(..).map(|file| (file.path.clone(), file)).collect(),
            contents: contents.add(),
            is_empty: pinned.is_some(),
            has_moved: false,
            has_rewritten_sources: false,
        };
        if let Some((earlier, pack)) = &pinned {
            delta.take_all(earlier, pack, &listing)?;
        }
        let Delta { work, contents, is_empty, has_moved, has_rewritten_sources, .. } = delta;
        contents.sync(files)?;
        job_work.files = work.into_values().collect();

        let (mut work, blob) =
            job_work.describe(digest_of(&listing), order.earlier.as_ref(), base)?;
        if !is_empty {
            work.listing = blake3::hash(&crate::random().to_le_bytes());
            snapshots.pin(&pins.join(work.listing.to_string()))?;
        }
        if order.author == Author::SomeoneElse || order.earlier.is_none() {
            work.began_at = crate::clock::now();
        }
        if order.looks_at_dependencies {
            work.changed_dependencies =
                self.changed_dependencies(snapshots, &unlisted, work.began_at);
        }
        // The earlier work stays the job's until this collection has its receipt.
        if let Some(earlier) = order.earlier.as_ref().filter(|_| order.known.is_none()) {
            remove_others(&pins, &[earlier.listing, work.listing].into());
            let earlier = self.stored_work(earlier).map_err(io::Error::other)?;
            job_work.contents.keep_only(&earlier.digests().chain(job_work.digests()).collect());
        }
        let check_changes = Vec::new();
        let collection = Collection { work, has_moved, has_rewritten_sources, check_changes };
        Ok(Collected { collection, job_work, blob })
    }

    fn changed_dependencies(
        &self,
        snapshots: &Snapshots,
        unlisted: &[(PathBuf, FolderKind)],
        since: Millis,
    ) -> Vec<String> {
        let listed = unlisted.iter().map(|(path, kind)| (path, snapshots.root.join(path), *kind));
        let overlays = self.confinement.checkout.iter().flat_map(|checkout| &checkout.overlays);
        let overlays = overlays.map(|own| (&own.overlay.path, own.overlay.upper.clone(), own.kind));
        let changed = listed.chain(overlays).filter(|(_, real, kind)| {
            *kind == FolderKind::Dependencies && has_changed_dependencies(real, since)
        });
        let mut names: Vec<_> = changed.map(|(path, ..)| path.display().to_string()).collect();
        names.sort();
        names.dedup();
        names
    }
}

/// A rule that the job adds does not hide the base's files. It does hide those that the job has made.
fn tracked_in_base(listing: &Listing, work: &JobWork) -> Tracked {
    let new = work.files.iter().filter(|file| file.before.is_none());
    let new: HashSet<_> = new.map(|file| file.path.as_os_str()).collect();
    let is_in_base = |file: &&Listed| !file.is_ignored && !new.contains(file.path.as_os_str());
    Tracked::of(listing.files.iter().filter(is_in_base).map(|file| file.path.clone()))
}

fn digest_of(listing: &Listing) -> Digest {
    let mut hasher = blake3::Hasher::new();
    for file in &listing.files {
        hasher.update(file.path.as_os_str().as_encoded_bytes());
        hasher.update(file.version().digest.as_bytes());
        hasher.update(&file.stamp.mode.to_le_bytes());
    }
    hasher.finalize()
}

impl JobWork {
    fn digests(&self) -> impl Iterator<Item = Digest> {
        self.files
            .iter()
            .flat_map(|file| [file.before, file.after])
            .flatten()
            .map(|version| version.digest)
    }

    /// With the blob that it names. All that is not about the files is `earlier`'s.
    pub(super) fn describe(
        &self,
        digest: Digest,
        earlier: Option<&Work>,
        base: Digest,
    ) -> io::Result<(Work, Vec<u8>)> {
        let blob = codec::encode(&self.files).map_err(|_| {
            io::Error::other("it has changed too many files; have it remove what is generated")
        })?;
        let work = Work {
            digest,
            changes: blake3::hash(&blob),
            changed_files: self
                .files
                .iter()
                .filter(|file| file.is_merged() && !file.is_built())
                .count(),
            base: earlier.map_or(base, |earlier| earlier.base),
            listing: earlier.map_or(digest, |earlier| earlier.listing),
            began_at: earlier.map_or(0, |earlier| earlier.began_at),
            changed_dependencies: earlier
                .map(|earlier| earlier.changed_dependencies.clone())
                .unwrap_or_default(),
        };
        Ok((work, blob))
    }
}

/// The changes between two listings, on their way into the work.
struct Delta<'a> {
    workspace: &'a Workspace,
    snapshots: &'a Snapshots,
    files: &'a Files,
    author: Author,
    work: BTreeMap<PathBuf, WorkFile>,
    contents: NewContents<'a>,
    is_empty: bool,
    has_moved: bool,
    has_rewritten_sources: bool,
}

impl Delta<'_> {
    fn take_all(&mut self, earlier: &Listing, pack: &Pack, now: &Listing) -> io::Result<()> {
        let mut unmatched = Vec::new();
        for pair in earlier.beside(now) {
            let (old, new) = pair.left_and_right();
            let Some(new) = new else {
                unmatched.extend(old);
                continue;
            };
            if old.is_none_or(|old| old.differs_from(new)) {
                self.take(&new.path, old, pack, Some(new))?;
            } else if let Some(file) = self.work.get_mut(&*new.path) {
                file.is_ignored = new.is_ignored;
            }
        }
        for old in unmatched {
            let found = self.files.metadata(&self.snapshots.real(&old.path));
            if found.is_none_or(|found| !found.is_file() && !found.is_symlink()) {
                self.take(&old.path, Some(old), pack, None)?;
            } else if self.work.get(&*old.path).is_some_and(|file| file.before.is_none()) {
                // Its folder has turned out to hold dependencies.
                self.work.remove(&*old.path);
                self.is_empty = false;
            }
        }
        Ok(())
    }

    fn take(
        &mut self,
        path: &Path,
        old: Option<&Listed>,
        pack: &Pack,
        new: Option<&Listed>,
    ) -> io::Result<()> {
        self.is_empty = false;
        let mut file = match self.work.remove(path) {
            Some(file) => file,
            None if self.author == Author::SomeoneElse => return Ok(()),
            None => WorkFile {
                path: path.into(),
                before: self.keep_old(path, old, pack)?,
                ..WorkFile::default()
            },
        };
        file.is_ignored = new.or(old).is_some_and(|listed| listed.is_ignored);
        file.after = None;
        if let Some(new) = new {
            let content = self.read(new);
            let bytes = content.as_ref().map_or(&[][..], |content| &content.bytes);
            file.is_product = file.is_ignored && is_build_product(path, bytes);
            file.after =
                Some(content.as_ref().map_or_else(|| new.version(), |read| read.version()));
            content.map(|content| self.contents.put(&content.bytes)).transpose()?;
        }
        let is_source = old.is_some() && !file.is_ignored;
        match self.author {
            Author::Check => {
                self.has_rewritten_sources |= is_source && !file.by_check;
                file.by_check = true;
            }
            Author::Agent => {
                self.has_moved |= !file.is_built();
                file.by_agent = true;
            }
            Author::SomeoneElse => {}
        }
        if file.before != file.after {
            self.work.insert(path.into(), file);
        }
        Ok(())
    }

    fn read(&self, file: &Listed) -> Option<transaction::Content> {
        let is_wanted = self.workspace.confinement.checkout.is_some()
            || file.stamp.bytes <= MAX_BYTES_IN_OWN_FOLDER;
        if !is_wanted {
            return None;
        }
        transaction::read(self.files, &self.snapshots.real(&file.path)).ok()?
    }

    fn keep_old(
        &mut self,
        path: &Path,
        old: Option<&Listed>,
        pack: &Pack,
    ) -> io::Result<Option<Version>> {
        let Some(old) = old else { return self.keep_borrowed(path) };
        if let Some(bytes) = pack.content(old) {
            self.contents.put(&bytes)?;
        }
        Ok(Some(old.version()))
    }

    /// A large ignored folder is not listed. Its base is the user's own, as far as that has not changed.
    fn keep_borrowed(&mut self, path: &Path) -> io::Result<Option<Version>> {
        let made_at = self.workspace.confinement.checkout.as_ref().map_or(0, |own| own.made_at);
        for overlay in self.snapshots.large_overlays() {
            let Ok(inside) = path.strip_prefix(&overlay.path) else { continue };
            let mut originals = overlay.lower.iter().map(|layer| layer.join(inside));
            let original = originals.find(|path| path.symlink_metadata().is_ok());
            let original =
                original.filter(|path| last_changed(path).is_some_and(|at| at <= made_at));
            if let Some(Ok(Some(content))) =
                original.map(|path| transaction::read(self.files, &path))
            {
                self.contents.put(&content.bytes)?;
                return Ok(Some(content.version()));
            }
        }
        Ok(None)
    }
}
