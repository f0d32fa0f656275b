//! The files of a workspace at one time, each with its stamp and the digest of its content.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use itertools::{EitherOrBoth, merge_join_by};
use selvedge_core::types::{Digest, Millis, Version, path_bytes};
use selvedge_storage::codec;
use serde::{Deserialize, Deserializer, Serialize};

use super::{recent::Recent, stamp::Stamp, walk::in_shares};

/// The store's codec takes no more than 64 MiB at once.
const FILES_IN_A_CHUNK: usize = 10_000;

#[derive(Default)]
pub(super) struct Listing {
    pub taken_at: Millis,
    /// Sorted by path.
    pub files: Vec<Listed>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Listed {
    /// From the root of the snapshot.
    #[serde(serialize_with = "path_bytes::serialize", deserialize_with = "shared_path")]
    pub path: Arc<Path>,
    pub stamp: Stamp,
    pub is_ignored: bool,
    /// `None` if it could not be read, or is large and has no room in the pack.
    pub digest: Option<Digest>,
    /// Where its content is in the pack, if there was room for it.
    pub offset: Option<u64>,
}

fn shared_path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Path>, D::Error> {
    path_bytes::deserialize(deserializer).map(Into::into)
}

impl Listed {
    pub fn is_kept(&self) -> bool {
        self.offset.is_some()
    }

    pub fn version(&self) -> Version {
        let digest = self.digest.unwrap_or_else(|| digest_of_stamp(&self.stamp));
        Version { digest, mode: Some(self.stamp.mode) }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        match self.digest.zip(other.digest) {
            Some((one, another)) => one != another || self.stamp.mode != other.stamp.mode,
            None => self.stamp != other.stamp,
        }
    }
}

/// Stands for the content of a file that was not read. A checkout's copy has the same.
pub(super) fn digest_of_stamp(stamp: &Stamp) -> Digest {
    blake3::hash(format!("unread {} {}", stamp.bytes, stamp.modified_ns).as_bytes())
}

impl Listing {
    /// Each path of either listing, with the file as it was in this one and as it is in `later`.
    pub fn beside<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = EitherOrBoth<&'a Listed>> {
        merge_join_by(&self.files, &later.files, |old, new| by_path(&old.path, &new.path))
    }

    pub fn find(&self, path: &Path) -> Option<&Listed> {
        let at = self.files.binary_search_by(|file| (*file.path).cmp(path)).ok()?;
        Some(&self.files[at])
    }
}

/// The order of a listing. Nearly all paths that are compared are the same, which their bytes show soonest.
pub(super) fn by_path(one: &Path, other: &Path) -> std::cmp::Ordering {
    if one.as_os_str() == other.as_os_str() { std::cmp::Ordering::Equal } else { one.cmp(other) }
}

/// Reads and writes the files that hold listings, and remembers the last few.
#[derive(Default)]
pub(super) struct Listings(Recent<Identity, Listing>);

/// A listing's file is never changed, so this tells it from any other, under each of its names.
#[derive(PartialEq)]
struct Identity {
    inode: u64,
    bytes: u64,
    modified: std::time::SystemTime,
    taken_at: Millis,
}

impl Identity {
    fn of(file: &File, taken_at: Millis) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self { inode: found.ino(), bytes: found.len(), modified: found.modified()?, taken_at })
    }
}

impl Listings {
    pub fn load(&self, path: &Path) -> io::Result<Arc<Listing>> {
        let mut file = File::open(path)?;
        let mut taken_at = [0; 8];
        file.read_exact(&mut taken_at).map_err(|_| damaged())?;
        let taken_at = Millis::from_le_bytes(taken_at);
        let identity = Identity::of(&file, taken_at)?;
        if let Some(listing) = self.0.get(&identity) {
            return Ok(listing);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let listing = Arc::new(Listing { taken_at, files: decode(&bytes)? });
        self.0.put(identity, listing.clone(), listing.files.len());
        Ok(listing)
    }

    pub fn save(&self, listing: &Arc<Listing>, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        file.write_all(&listing.taken_at.to_le_bytes())?;
        let encode =
            |share: &[Listed]| Vec::from_iter(share.chunks(FILES_IN_A_CHUNK).map(codec::encode));
        for encoded in in_shares(&listing.files, encode).into_iter().flatten() {
            let encoded = encoded.map_err(io::Error::other)?;
            file.write_all(&(encoded.len() as u64).to_le_bytes())?;
            file.write_all(&encoded)?;
        }
        let identity = Identity::of(&file.into_inner()?, listing.taken_at)?;
        self.0.put(identity, listing.clone(), listing.files.len());
        Ok(())
    }

    pub fn forget(&self) {
        self.0.clear();
    }
}

fn damaged() -> io::Error {
    io::Error::other("a listing is damaged")
}

fn decode(mut bytes: &[u8]) -> io::Result<Vec<Listed>> {
    let mut files = Vec::new();
    while let Some((length, more)) = bytes.split_first_chunk() {
        let length = u64::from_le_bytes(*length) as usize;
        let (chunk, rest) = more.split_at_checked(length).ok_or_else(damaged)?;
        files.extend(codec::decode::<Vec<Listed>>(chunk).map_err(io::Error::other)?);
        bytes = rest;
    }
    Ok(files)
}
