//! What a turn changed: its patches, and what differs between two listings of the workspace while
//! its commands ran.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsStr,
    fs::File,
    io::Read,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;
use selvedge_core::{
    Result,
    owner::turn::WriteLog,
    types::{Change, Diff, Digest, TurnId, Version, path_bytes},
};
use selvedge_sandbox::Files;

use super::{
    Workspace,
    authors::{Attribution, Author, Evidence},
    contents::Contents,
    kinds::is_build_product,
    listing::{Listed, Listing},
    snapshot::Snapshots,
    unified::{MAX_DIFF_BYTES, hunks, in_words, section},
};

const HISTORY_LOST: &str =
    "git's history, a branch or the stash was removed; an undo puts them back";

/// Further originals go beside the log at once, so that they are never all in memory.
const MAX_HELD_BYTES: usize = 16 << 20;

const MAX_KEPT_RESULT_BYTES: usize = 256 << 10;

pub(crate) struct Changed {
    pub diff: Diff,
    /// The files that changed while a command ran, which need not have been the command's doing.
    /// One that the diff has no change for cannot be put back.
    pub uncertain: Vec<PathBuf>,
    /// What the changed files held before, and what the small ones hold now.
    pub originals: Vec<Vec<u8>>,
}

/// Why a file is left out, or only in part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Skip {
    Uncovered,
    Unread,
    Unshown,
    Ignored,
    SomeoneElses,
    Shared,
}

impl Skip {
    fn reason(self) -> &'static str {
        match self {
            Self::Uncovered => {
                "no longer ignored, or moved here; what they held before is not known"
            }
            Self::Unread => "changed, but are unreadable or too large to compare or undo",
            Self::Unshown => "changed, but do not fit in the diff",
            Self::Ignored => "changed, and not shown since git ignores them; an undo covers them",
            Self::SomeoneElses => "last changed by someone else while the turn ran",
            Self::Shared => {
                "changed by someone else too; only the turn's last run of changes counts"
            }
        }
    }
}

impl Workspace {
    /// What `turn` has changed, now that it ends.
    pub async fn diff(&self, turn: TurnId, writes: WriteLog) -> Result<Changed> {
        let has_commands = writes.first_command().is_some();
        let mut changed = self.diff_so_far(turn, writes).await?;
        if has_commands
            && let Some(history) = self.history()
            && self.with_snapshots(move |_, _| history.end_turn(turn)).await?
        {
            changed.diff.skipped.push(HISTORY_LOST.into());
        }
        Ok(changed)
    }

    /// The same, for a turn that may still run.
    pub async fn diff_so_far(&self, turn: TurnId, writes: WriteLog) -> Result<Changed> {
        let workspace = self.clone();
        if writes.first_command().is_none() {
            let compare = move |files: &Files| Comparison::new(&workspace, &writes).finish(files);
            return super::unconfined(move |files| Ok(compare(files))).await.map_err(Into::into);
        }
        self.with_snapshots(move |snapshots, files| {
            let listings = snapshots.load_baseline(turn).and_then(|before| {
                let after = snapshots.list(files, &Default::default())?;
                Ok((before, after.listing))
            });
            let mut comparison = Comparison::new(&workspace, &writes);
            match &listings {
                Ok((before, after)) => comparison.take_listings(snapshots, before, after),
                Err(error) => {
                    let remark =
                        format!("what commands changed, since the snapshot is unusable: {error}");
                    comparison.remarks.push(remark);
                    comparison.lost.push(workspace.root().into());
                }
            }
            comparison.finish(files)
        })
        .await
    }
}

struct Comparison<'a> {
    workspace: &'a Workspace,
    attribution: Attribution<'a>,
    files: BTreeMap<PathBuf, Evidence<'a>>,
    /// The contents that only a snapshot has.
    packed: HashMap<Digest, (&'a Snapshots, &'a Listed)>,
    skipped: BTreeMap<Skip, Vec<String>>,
    remarks: Vec<String>,
    ignored: HashSet<PathBuf>,
    /// What has changed and cannot be put back.
    lost: Vec<PathBuf>,
}

impl<'a> Comparison<'a> {
    fn new(workspace: &'a Workspace, writes: &'a WriteLog) -> Self {
        let mut files = BTreeMap::<_, Evidence<'_>>::new();
        for patch in &writes.patches {
            files.entry(patch.planned.change.path.clone()).or_default().patches.push(patch);
        }
        let attribution = Attribution {
            thread: workspace.thread,
            confinement: &workspace.confinement,
            writes,
            recent: &workspace.shared.recent_patches,
        };
        Self {
            workspace,
            attribution,
            files,
            packed: HashMap::new(),
            skipped: BTreeMap::new(),
            remarks: Vec::new(),
            ignored: HashSet::new(),
            lost: Vec::new(),
        }
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(self.workspace.root()).unwrap_or(path).display().to_string()
    }

    fn skip(&mut self, why: Skip, path: &Path) {
        if matches!(why, Skip::Uncovered | Skip::Unread) {
            self.lost.push(path_bytes::displayable(path));
        }
        let name = self.name(path);
        self.skipped.entry(why).or_default().push(name);
    }

    fn take_listings(&mut self, snapshots: &'a Snapshots, before: &'a Listing, after: &'a Listing) {
        let mut pairs: HashMap<&OsStr, Pair<'a>> = HashMap::new();
        for both in before.beside(after) {
            let (old, new) = both.left_and_right();
            let pair = Pair { old, new };
            if let Some(file) = old.or(new)
                && pair.differs(snapshots)
                && !pair.is_built(snapshots)
            {
                pairs.insert(file.path.as_os_str(), pair);
            }
        }
        let patched =
            self.files.keys().filter_map(|path| path.strip_prefix(&snapshots.seen_at).ok());
        let patched: HashSet<_> = patched.map(|path| path.as_os_str().to_owned()).collect();
        for file in patched.iter().filter_map(|name| after.find(name.as_ref())) {
            let pair = Pair { old: before.find(&file.path), new: Some(file) };
            pairs.insert(file.path.as_os_str(), pair);
        }
        let was_unseen = was_unseen(before, &pairs);
        for (name, pair) in pairs {
            let path = snapshots.seen_at.join(name);
            if pair.is_ignored() && !patched.contains(name) {
                self.ignored.insert(path.clone());
            }
            if pair.old.is_none() && pair.new.is_some_and(&was_unseen) {
                self.skip(Skip::Uncovered, &path);
            } else {
                self.take_pair(snapshots, path, pair);
            }
        }
        // A file that a patch made and a command removed is in neither listing.
        for (path, evidence) in
            self.files.iter_mut().filter(|(_, evidence)| evidence.latest.is_none())
        {
            if self.workspace.confinement.real(path).symlink_metadata().is_err() {
                evidence.latest = Some((None, None));
            }
        }
    }

    fn take_pair(&mut self, snapshots: &'a Snapshots, path: PathBuf, pair: Pair<'a>) {
        let changed_at = pair.new.map(|file| file.stamp.changed_at());
        let mut version = |file: Option<&'a Listed>| {
            let Some(file) = file else { return Some(None) };
            let digest = file.digest.filter(|_| file.is_kept())?;
            self.packed.insert(digest, (snapshots, file));
            Some(Some(Version { digest, mode: Some(file.stamp.mode) }))
        };
        match (version(pair.old), version(pair.new)) {
            (Some(old), Some(new)) => {
                let evidence = self.files.entry(path).or_default();
                evidence.baseline = Some(old);
                evidence.latest = Some((new, changed_at));
            }
            _ if self.attribution.author(&path, changed_at) == Author::Command => {
                self.skip(Skip::Unread, &path)
            }
            _ => {}
        }
    }

    fn bytes(&self, version: Option<Version>) -> Option<Vec<u8>> {
        let Some(Version { digest, .. }) = version else { return Some(Vec::new()) };
        let packed = self.packed.get(&digest).and_then(|(snapshots, file)| snapshots.content(file));
        packed.or_else(|| Some(self.workspace.content(version).ok()??.bytes))
    }

    fn finish(mut self, files: &Files) -> Changed {
        let mut unified = String::new();
        let mut changes = Vec::<Change>::new();
        let mut uncertain = Vec::new();
        let mut originals = Vec::new();
        let mut held_bytes = 0;
        let beside_log =
            Contents::of_plans(&self.workspace.confinement.home, self.workspace.thread);
        let mut set_aside = beside_log.add();
        for (path, evidence) in std::mem::take(&mut self.files) {
            let finding = self.attribution.own_part(&path, &evidence);
            if finding.has_other_author {
                let why = if finding.change.is_some() { Skip::Shared } else { Skip::SomeoneElses };
                self.skip(why, &path);
            }
            let Some(change) = finding.change else { continue };
            let Some((old, new)) = self.bytes(change.before).zip(self.bytes(change.after)) else {
                self.skip(Skip::Unread, &path);
                continue;
            };
            let is_ignored = self.ignored.contains(&path);
            let text = (unified.len() < MAX_DIFF_BYTES && !is_ignored).then(|| {
                section(
                    path.strip_prefix(self.workspace.root()).unwrap_or(&path),
                    change.before,
                    change.after,
                    &hunks(&old, &new),
                )
            });
            match text.filter(|text| unified.len() + text.len() <= MAX_DIFF_BYTES) {
                Some(text) if path.starts_with(self.workspace.root()) => unified += &text,
                _ if is_ignored => self.skip(Skip::Ignored, &path),
                _ => self.skip(Skip::Unshown, &path),
            }
            // What a patch replaced is in the log already.
            if finding.is_uncertain && change.before.is_some() {
                // An ignored file often holds keys, and those must not reach the log.
                if !is_ignored && held_bytes + old.len() <= MAX_HELD_BYTES {
                    held_bytes += old.len();
                    originals.push(old);
                } else if set_aside.put(&old).is_err() {
                    self.skip(Skip::Unread, &path);
                    continue;
                }
            }
            // The whole job's diff needs it, once someone else has written over it.
            let fits =
                new.len() <= MAX_KEPT_RESULT_BYTES && held_bytes + new.len() <= MAX_HELD_BYTES / 2;
            if finding.is_uncertain && change.after.is_some() && !is_ignored && fits {
                held_bytes += new.len();
                originals.push(new);
            }
            if finding.is_uncertain {
                uncertain.push(path_bytes::displayable(&path));
            }
            changes.push(change);
        }
        if let Err(error) = set_aside.sync(files) {
            self.remarks
                .push(format!("large and ignored files, since no copy could be kept: {error}"));
        }
        uncertain.append(&mut self.lost);
        let skipped = self.skipped.into_iter().map(|(why, names)| in_words(names, why.reason()));
        let diff = Diff::new(unified, skipped.chain(self.remarks).collect(), changes);
        Changed { diff, uncertain, originals }
    }
}

/// One path in two listings.
#[derive(Clone, Copy, Default)]
struct Pair<'a> {
    old: Option<&'a Listed>,
    new: Option<&'a Listed>,
}

impl Pair<'_> {
    fn differs(&self, snapshots: &Snapshots) -> bool {
        match (self.old, self.new) {
            (Some(old), Some(new)) => old.differs_from(new),
            (None, _) => true,
            // A file whose folder has turned out to hold dependencies leaves the listing too.
            (Some(old), None) => {
                !snapshots.real(&old.path).symlink_metadata().is_ok_and(|found| !found.is_dir())
            }
        }
    }

    /// A build makes these again, and an undo must not fail because one has run since.
    fn is_built(&self, snapshots: &Snapshots) -> bool {
        let is_product = |file: &Listed| {
            let mut start = [0; 4];
            // A link may lead to a pipe, which would never open.
            let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
            let opened =
                File::options().read(true).custom_flags(flags).open(snapshots.real(&file.path));
            drop(opened.and_then(|mut opened| opened.read(&mut start)));
            is_build_product(&file.path, &start)
        };
        self.is_ignored() && self.new.is_some_and(is_product)
    }

    fn is_ignored(&self) -> bool {
        [self.old, self.new].into_iter().flatten().all(|file| file.is_ignored)
    }
}

/// Tells whether a file that has entered the listing may hold something older than the turn, of
/// which there is no copy. To call it new would have an undo delete it.
fn was_unseen(
    before: &Listing,
    pairs: &HashMap<&OsStr, Pair<'_>>,
) -> impl Fn(&Listed) -> bool + use<> {
    let known: HashSet<_> = pairs.values().filter_map(|pair| Some(pair.old?.stamp.inode)).collect();
    let rules_changed = pairs
        .iter()
        .any(|(name, pair)| name.as_encoded_bytes().ends_with(b"ignore") && pair.old.is_some());
    let began = before.taken_at.saturating_sub(selvedge_core::owner::turn::CLOCK_TICK_MS);
    move |file| {
        !known.contains(&file.stamp.inode)
            && file.stamp.born_at.map_or(rules_changed, |born| born < began)
    }
}
