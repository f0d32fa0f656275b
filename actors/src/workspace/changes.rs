//! How the files of a walk differ from an earlier listing. Nearly all are the same, so nothing is
//! made or copied for those until a new listing is known to be needed.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::merge_join_by;

use super::{
    listing::{Listed, Listing, by_path},
    stamp::Stamper,
    walk::{Named, in_shares},
};

#[derive(Default)]
pub(super) struct Changes {
    /// The files that are new, or that may have changed. They are sorted, and have yet to be read.
    pub files: Vec<Listed>,
    /// The files that were gone by the time that they were stamped.
    vanished: HashSet<Arc<Path>>,
    /// Whether a file that is the same has become ignored, or no longer is.
    has_other_ignored: bool,
    /// What the other files take in the pack.
    pub kept_bytes: u64,
}

impl Changes {
    /// Stamps each of `named`. `locate` gives the whole path of a folder.
    pub fn since(
        earlier: &Listing,
        named: &[Named],
        locate: impl Fn(&Path) -> PathBuf + Sync,
    ) -> Self {
        let mut all = Self::default();
        for share in in_shares(named, |share| Self::of_share(earlier, share, &locate)) {
            all.files.extend(share.files);
            all.vanished.extend(share.vanished);
            all.has_other_ignored |= share.has_other_ignored;
            all.kept_bytes += share.kept_bytes;
        }
        all
    }

    fn of_share(earlier: &Listing, share: &[Named], locate: impl Fn(&Path) -> PathBuf) -> Self {
        let mut changes = Self::default();
        let mut stamper = Stamper::new(locate);
        for (old, file) in with_earlier(earlier, share) {
            let Some(stamp) = stamper.stamp(&file.path) else {
                changes.vanished.insert(file.path.clone());
                continue;
            };
            let is_same = old.is_some_and(|old| {
                old.stamp == stamp && stamp.is_settled(earlier.taken_at) && old.is_kept()
            });
            if is_same {
                changes.kept_bytes += stamp.bytes;
                changes.has_other_ignored |=
                    old.is_some_and(|old| old.is_ignored != file.is_ignored);
            } else {
                changes.files.push(Listed {
                    path: file.path.clone(),
                    stamp,
                    is_ignored: file.is_ignored,
                    digest: None,
                    offset: None,
                });
            }
        }
        changes
    }

    /// Once the files have been read: whether `earlier` lists just what is there now.
    pub fn is_empty(&self, earlier: &Listing, named: &[Named]) -> bool {
        !self.has_other_ignored
            && named.len() - self.vanished.len() == earlier.files.len()
            && self.files.iter().all(|file| earlier.find(&file.path) == Some(file))
    }

    /// The files of the new listing.
    pub fn apply(self, earlier: &Listing, named: &[Named]) -> Vec<Listed> {
        let mut changed = self.files.into_iter().peekable();
        let mut files = Vec::with_capacity(named.len());
        for (old, file) in with_earlier(earlier, named) {
            if let Some(new) = changed.next_if(|new| Arc::ptr_eq(&new.path, &file.path)) {
                files.push(new);
            } else if !self.vanished.contains(&file.path) {
                files.extend(old.map(|old| Listed { is_ignored: file.is_ignored, ..old.clone() }));
            }
        }
        files
    }
}

/// Each of `named`, with what `earlier` has for its path.
fn with_earlier<'a>(
    earlier: &'a Listing,
    named: &'a [Named],
) -> impl Iterator<Item = (Option<&'a Listed>, &'a Named)> {
    let comes_before = |old: &Listed| named.first().is_none_or(|first| old.path < first.path);
    let from_first = &earlier.files[earlier.files.partition_point(comes_before)..];
    let pairs = merge_join_by(from_first, named, |old, new| by_path(&old.path, &new.path));
    let pairs = pairs.map(|pair| pair.left_and_right());
    pairs.filter_map(|(old, new)| Some((old, new?))).take(named.len())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// What `Snapshots::list` does, with nothing read.
    fn relist(root: &Path, earlier: &Listing, named: &[Named]) -> Option<Listing> {
        let mut changes = Changes::since(earlier, named, |folder| root.join(folder));
        for file in &mut changes.files {
            file.offset = Some(0);
        }
        if changes.is_empty(earlier, named) {
            return None;
        }
        Some(Listing { taken_at: u64::MAX, files: changes.apply(earlier, named) })
    }

    #[test]
    fn a_listing_made_from_changes_is_the_one_made_from_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let path_of = |number: usize| PathBuf::from(format!("{}/{number:04}", number / 1000));
        (0..3).for_each(|part| fs::create_dir(root.join(part.to_string())).unwrap());
        // Enough to be stamped in shares.
        let all = 2500;
        (0..all).for_each(|number| fs::write(root.join(path_of(number)), "").unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        let mut listing = Listing::default();
        for round in 1..20 {
            let mut named: Vec<_> =
                (0..all).map(|at| Named { path: path_of(at).into(), is_ignored: false }).collect();
            // The ends of the list and of its shares are the places to get wrong.
            let mut place =
                || [0, all / 2 - 1, all / 2, all - 1, random.usize(..all)][random.usize(..5)];
            fs::write(root.join(path_of(place())), "x".repeat(round)).unwrap();
            drop(fs::remove_file(root.join(path_of(place()))));
            named[place()].is_ignored = true;
            named.remove(place());

            listing = relist(root, &listing, &named).unwrap_or(listing);
            let whole = relist(root, &Listing::default(), &named).unwrap();
            assert!(listing.files == whole.files, "round {round}");
            assert!(relist(root, &listing, &named).is_none(), "round {round} never settles");
        }
    }
}
