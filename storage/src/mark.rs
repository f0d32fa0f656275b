//! fjall can cut a damaged journal short without a word, so recent commits are also noted outside
//! it. A note is written after its commit and never synced: it is a lower bound.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use crate::StreamId;

pub(crate) const FILE: &str = "mark";
/// The file is a ring, so a loss of more batches than this names only the latest streams.
const SLOTS: usize = 4096;
/// A position, a stream, and a checksum of both.
const SLOT_BYTES: usize = 8 + 16 + 8;

pub(crate) struct Mark {
    file: File,
    notes: Vec<Option<(u64, StreamId)>>,
    next: usize,
}

impl Mark {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let path = folder.join(FILE);
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        let notes: Vec<_> = fs::read(path)?.chunks_exact(SLOT_BYTES).map(parse).collect();
        let latest = (0..notes.len()).max_by_key(|&slot| notes[slot].map(|note| note.0));
        Ok(Self { file, next: latest.map_or(0, |slot| slot + 1), notes })
    }

    /// The streams that were written after `position`, as of opening.
    pub fn written_after(&self, position: u64) -> Vec<StreamId> {
        let later = self.notes.iter().flatten().filter(|note| note.0 > position);
        let mut streams: Vec<_> = later.map(|note| note.1).collect();
        streams.sort_unstable();
        streams.dedup();
        streams
    }

    pub fn note(&mut self, position: u64, stream: StreamId) -> io::Result<()> {
        let offset = self.next % SLOTS * SLOT_BYTES;
        self.next += 1;
        self.file.write_all_at(&slot(position, stream), offset as u64)
    }
}

fn slot(position: u64, stream: StreamId) -> Vec<u8> {
    let body = [&position.to_le_bytes()[..], &stream.0].concat();
    [&body, &blake3::hash(&body).as_bytes()[..8]].concat()
}

fn parse(bytes: &[u8]) -> Option<(u64, StreamId)> {
    let (position, rest) = bytes.split_first_chunk()?;
    let position = u64::from_le_bytes(*position);
    let stream = StreamId(*rest.first_chunk()?);
    (slot(position, stream) == bytes).then_some((position, stream))
}
