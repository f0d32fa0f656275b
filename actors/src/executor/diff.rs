//! What a turn changed: the difference between two listings of the workspace.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::Path,
    time::Duration,
};

use selvedge_sandbox::Files;

use super::{
    Assignment, Product,
    snapshot::{self, Listed, Listing, Snapshots},
};
use crate::{
    event::{Change, Diff, TurnId, Version},
    owner::Done,
    text::abridge,
};

const MAX_DIFF_BYTES: usize = 1 << 20;
const MAX_UNDO_BYTES: usize = 64 << 20;
/// Files get their times from a coarser clock, which runs up to a tick behind.
const CLOCK_TICK_MS: u64 = 10;
const DIFF_PATIENCE: Duration = Duration::from_millis(500);

/// The hunks of a unified diff.
pub(super) fn hunks(old: &[u8], new: &[u8]) -> String {
    let [old, new] = [old, new].map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
    if old.contains('\0') || new.contains('\0') {
        return "Binary files differ\n".into();
    }
    let diff = similar::TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(&*old, &*new);
    abridge(&diff.unified_diff().to_string(), MAX_DIFF_BYTES).into()
}

pub(super) async fn of_turn(job: &Assignment, turn: TurnId) -> Product {
    let compared =
        snapshot::with_snapshots(job, move |snapshots, files| compare(snapshots, files, turn))
            .await;
    compared.unwrap_or_else(|error| {
        let skipped = vec![format!("everything, since the snapshot is unusable: {error}")];
        Done::Diffed(Diff { skipped, ..Diff::default() }).into()
    })
}

fn compare(snapshots: &Snapshots, files: &Files, turn: TurnId) -> io::Result<Product> {
    let (before, after) = (snapshot::load(&snapshots.baseline(turn))?, snapshots.list(files)?);
    let (mut diff, mut blobs) = (Diff::default(), Vec::<Vec<u8>>::new());
    let (mut unread, mut unshown, mut kept_bytes) = (Vec::new(), Vec::new(), 0);
    let differences = differing(&snapshots.root, &before, &after);
    let (was_unseen, mut uncovered) = (was_unseen(&before, &differences), Vec::new());
    for (path, old, new) in differences {
        if old.is_none() && new.is_some_and(&was_unseen) {
            uncovered.push(path);
            continue;
        }
        let content =
            |file: Option<&Listed>| file.map_or(Some(Vec::new()), |file| snapshots.content(file));
        let Some((old_bytes, new_bytes)) =
            content(old).zip(content(new)).filter(|_| kept_bytes < MAX_UNDO_BYTES)
        else {
            unread.push(path);
            continue;
        };
        let section = (diff.unified.len() < MAX_DIFF_BYTES)
            .then(|| section(path, old, new, &hunks(&old_bytes, &new_bytes)));
        match section.filter(|section| diff.unified.len() + section.len() <= MAX_DIFF_BYTES) {
            Some(section) => diff.unified += &section,
            None => unshown.push(path),
        }
        let version = |file: Option<&Listed>| {
            file.and_then(|file| {
                Some(Version { digest: file.kept?.0, mode: Some(file.stamp.mode) })
            })
        };
        diff.changes.push(Change {
            path: snapshots.root.join(path),
            before: version(old),
            after: version(new),
        });
        kept_bytes += old_bytes.len();
        blobs.extend(old.map(|_| old_bytes));
    }
    diff.skip(&uncovered, "no longer ignored, or moved here; what they held before is not known");
    diff.skip(&unread, "changed, but are links, unreadable or too large to compare or undo");
    diff.skip(&unshown, "changed, but do not fit in the diff");
    diff.skipped.extend(horizon(&before, &after).map(|last| {
        format!("the files after {}, since the workspace has too many", last.display())
    }));
    Ok(Product(Done::Diffed(diff), blobs))
}

/// The last path that both listings reach, if either is cut.
fn horizon<'a>(before: &'a Listing, after: &'a Listing) -> Option<&'a Path> {
    [before, after]
        .into_iter()
        .filter(|listing| listing.is_cut)
        .filter_map(|listing| listing.files.last())
        .map(|it| Path::new(&it.path))
        .min()
}

type Difference<'a> = (&'a str, Option<&'a Listed>, Option<&'a Listed>);

/// Tells whether a file that has entered the listing may hold something older than the turn, of
/// which there is no copy. To call it new would have an undo delete it.
fn was_unseen(
    before: &Listing,
    differences: &[Difference<'_>],
) -> impl Fn(&Listed) -> bool + use<> {
    let known: HashSet<_> =
        differences.iter().filter_map(|(_, old, _)| Some(old.as_ref()?.stamp.inode)).collect();
    let rules_changed =
        differences.iter().any(|(path, old, _)| path.ends_with("ignore") && old.is_some());
    let began = before.taken_at.saturating_sub(CLOCK_TICK_MS);
    move |file| {
        !known.contains(&file.stamp.inode)
            && file.stamp.born_at.map_or(rules_changed, |born| born < began)
    }
}

fn differing<'a>(root: &Path, before: &'a Listing, after: &'a Listing) -> Vec<Difference<'a>> {
    let mut pairs: HashMap<&str, (Option<&Listed>, Option<&Listed>)> =
        before.files.iter().map(|it| (it.path.as_str(), (Some(it), None))).collect();
    after.files.iter().for_each(|file| pairs.entry(&file.path).or_default().1 = Some(file));
    let horizon = horizon(before, after);
    let differs = |path: &str, pair: (Option<&Listed>, Option<&Listed>)| match pair {
        (Some(old), Some(new)) => {
            old.kept.zip(new.kept).map_or(old.stamp != new.stamp, |(a, b)| {
                a.0 != b.0 || old.stamp.mode != new.stamp.mode
            })
        }
        (None, Some(_)) => true,
        // A file that has only become ignored leaves the listing too.
        _ => root.join(path).symlink_metadata().ok().is_none_or(|it| it.is_dir()),
    };
    let pairs = pairs.into_iter().filter(|(path, pair)| {
        horizon.is_none_or(|last| Path::new(path) <= last) && differs(path, *pair)
    });
    let mut found: Vec<_> = pairs.map(|(path, (old, new))| (path, old, new)).collect();
    found.sort_by_key(|found| found.0);
    found
}

fn section(path: &str, old: Option<&Listed>, new: Option<&Listed>, hunks: &str) -> String {
    let name = |side: &str| {
        if path.contains(char::is_control) {
            format!("{:?}", format!("{side}/{path}"))
        } else {
            format!("{side}/{path}")
        }
    };
    let mode = |file: &Listed| if file.stamp.mode & 0o100 == 0 { "100644" } else { "100755" };
    let modes = match (old.map(mode), new.map(mode)) {
        (None, Some(new)) => format!("new file mode {new}\n"),
        (Some(old), None) => format!("deleted file mode {old}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let side = |side, file: Option<&Listed>| file.map_or("/dev/null".into(), |_| name(side));
    let files = if hunks.starts_with('@') {
        format!("--- {}\n+++ {}\n", side("a", old), side("b", new))
    } else {
        String::new()
    };
    format!("diff --git {} {}\n{modes}{files}{hunks}", name("a"), name("b"))
}
