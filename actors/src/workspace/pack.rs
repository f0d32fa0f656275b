//! The contents that a workspace's listings point into: one file, which only grows.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use selvedge_core::types::Digest;
use selvedge_sandbox::{Files, LINK_MODE};

use super::{listing::Listed, transaction::MAX_FILE_BYTES, walk::in_shares};

/// Files up to this size are kept before any other, if git sees them.
const SOURCE_BYTES: u64 = 2 << 20;
/// What is kept of a workspace is a tenth of the disk's free space, within these bounds.
const KEPT_BYTES: std::ops::RangeInclusive<u64> = (256 << 20)..=(4 << 30);
/// A snapshot must not be what fills the disk, and so stops all work.
const LEAVE_FREE_BYTES: u64 = 32 << 20;
/// Files are read side by side, so many bytes at a time.
const BATCH_BYTES: u64 = 16 << 20;

pub(super) struct Pack(pub PathBuf);

impl Pack {
    pub fn content(&self, file: &Listed) -> Option<Vec<u8>> {
        let mut bytes = vec![0; file.stamp.bytes as usize];
        File::open(&self.0).ok()?.read_exact_at(&mut bytes, file.offset?).ok()?;
        (Some(blake3::hash(&bytes)) == file.digest).then_some(bytes)
    }
}

/// A file whose stamp has changed, or whose content was not kept.
pub(super) struct Unread<'a> {
    /// Its place among the files that are filled in.
    pub at: usize,
    /// Where the runtime finds it.
    pub real: PathBuf,
    pub earlier: Option<&'a Listed>,
}

/// Sources are kept first, and then the rest from the smallest up.
fn rank(file: &Listed) -> u64 {
    if !file.is_ignored && file.stamp.bytes <= SOURCE_BYTES { 0 } else { 1 + file.stamp.bytes }
}

pub(super) struct Packer {
    pack: BufWriter<File>,
    pack_bytes: u64,
    /// How much more may be kept.
    room_bytes: u64,
}

impl Packer {
    pub fn open(path: &Path, kept_bytes: u64) -> io::Result<Self> {
        let pack = File::options().create(true).append(true).open(path)?;
        let disk = rustix::fs::statvfs(path)?;
        // Some network and FUSE file systems report no size at all.
        let free = if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail * disk.f_frsize };
        let share = (free / 10).clamp(*KEPT_BYTES.start(), *KEPT_BYTES.end());
        Ok(Self {
            pack_bytes: pack.metadata()?.len(),
            pack: BufWriter::with_capacity(1 << 20, pack),
            room_bytes: share.saturating_sub(kept_bytes).min(free.saturating_sub(LEAVE_FREE_BYTES)),
        })
    }

    /// Gives the `unread` files of `listed` their digests, and keeps as many as there is room for.
    pub fn fill_in(
        mut self,
        files: &Files,
        listed: &mut [Listed],
        mut unread: Vec<Unread<'_>>,
    ) -> io::Result<()> {
        unread.sort_by_key(|file| rank(&listed[file.at]));
        let mut rest = &unread[..];
        while let Some(first) = rest.first() {
            // They come from the smallest up, so no later one fits either.
            if rank(&listed[first.at]) > 0 && listed[first.at].stamp.bytes > self.room_bytes {
                break;
            }
            let (batch, later) = rest.split_at(batch_length(rest, listed));
            let read_each = |share: &[Unread<'_>]| {
                Vec::from_iter(share.iter().map(|file| read(files, &file.real, &listed[file.at])))
            };
            let contents = in_shares(batch, read_each).into_iter().flatten();
            for (file, content) in batch.iter().zip(contents) {
                if let Some((bytes, digest)) = content {
                    self.keep(&mut listed[file.at], file.earlier, &bytes, digest)?;
                }
            }
            rest = later;
        }
        self.pack.flush()
    }

    fn keep(
        &mut self,
        file: &mut Listed,
        earlier: Option<&Listed>,
        bytes: &[u8],
        digest: Digest,
    ) -> io::Result<()> {
        let length = bytes.len() as u64;
        file.stamp.bytes = length;
        file.digest = Some(digest);
        file.offset =
            earlier.filter(|known| known.digest == file.digest).and_then(|known| known.offset);
        if file.offset.is_none() && length <= self.room_bytes {
            self.pack.write_all(bytes)?;
            file.offset = Some(self.pack_bytes);
            self.pack_bytes += length;
        }
        if file.is_kept() {
            self.room_bytes = self.room_bytes.saturating_sub(length);
        }
        Ok(())
    }
}

/// How many of `unread` are read at once. It is at least one.
fn batch_length(unread: &[Unread<'_>], listed: &[Listed]) -> usize {
    let mut bytes = 0;
    let fitting = unread.iter().take_while(|file| {
        bytes += listed[file.at].stamp.bytes;
        bytes <= BATCH_BYTES
    });
    fitting.count().max(1)
}

fn read(files: &Files, real: &Path, file: &Listed) -> Option<(Vec<u8>, Digest)> {
    let read = match file.stamp.mode {
        LINK_MODE => files.read_entry(real, MAX_FILE_BYTES),
        _ => files.read(real, MAX_FILE_BYTES),
    };
    let (bytes, _) = read.ok()??;
    let digest = blake3::hash(&bytes);
    Some((bytes, digest))
}
