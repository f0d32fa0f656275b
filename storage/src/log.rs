use std::{
    ops::{Bound, Range},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
};

use fjall::Readable;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio::sync::{oneshot, watch};

use crate::{
    Batch, Committed, Digest, Error, Result, StreamId, Table, codec,
    engine::Engine,
    keys,
    lock::lock,
    maintenance::open_checked,
    reserve::Reserve,
    shared::Shared,
    writer::{WriteRequest, Writer},
};

const MAX_READ_RECORDS: usize = 256;
const MAX_READ_BYTES: usize = 1 << 20;

/// A handle to an open store. The store closes with its last handle.
#[derive(Clone)]
pub struct Log(Arc<Open>);

struct Open {
    shared: Arc<Shared>,
    requests: mpsc::Sender<WriteRequest>,
    writer: Mutex<Option<JoinHandle<()>>>,
    last_epoch: AtomicU64,
}

/// The right to write one stream, until a later lease on it is taken.
pub struct Lease {
    pub(crate) stream: StreamId,
    pub(crate) epoch: u64,
    shared: Arc<Shared>,
}

/// A direction through an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Lowest key first.
    Ascending,
    /// Highest key first.
    Descending,
}

/// A run of index entries that share a prefix.
#[derive(Debug, Clone, Copy)]
pub struct Scan<'a> {
    /// What every key starts with. It is left out of `from` and of the keys returned.
    pub prefix: &'a [u8],
    /// The first key to return, if it exists.
    pub from: Option<&'a [u8]>,
    /// The direction.
    pub order: Order,
    /// The most entries to return.
    pub limit: usize,
}

impl<'a> Scan<'a> {
    /// Every entry under `prefix`, ascending.
    pub fn all(prefix: &'a [u8]) -> Self {
        Self { prefix, from: None, order: Order::Ascending, limit: usize::MAX }
    }
}

impl Log {
    /// Opens the store in `folder`, making it if there is none.
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = lock(folder)?;
        let (engine, mark) = open_checked(folder)?;
        let position = engine.position()?;
        let shared = Arc::new(Shared {
            folder: folder.into(),
            closing: AtomicBool::new(false),
            trouble: watch::Sender::new(None),
            long_use: Mutex::default(),
            engine: RwLock::new(Some(engine)),
            epochs: Mutex::default(),
        });
        let (requests, queue) = mpsc::channel();
        let writer = Writer { shared: shared.clone(), mark, position, reserve: Reserve::default() };
        let writer = thread::Builder::new().name("selvedge-log".into()).spawn(move || {
            writer.run(&queue);
            drop(lock);
        })?;
        Ok(Self(Arc::new(Open {
            shared,
            requests,
            writer: Mutex::new(Some(writer)),
            last_epoch: AtomicU64::new(0),
        })))
    }

    /// Takes over a stream. Whatever earlier leases still manage to commit is readable on return.
    pub async fn lease(&self, stream: StreamId) -> Result<Lease> {
        let epoch = self.0.last_epoch.fetch_add(1, Ordering::Relaxed);
        self.shared().epochs().insert(stream, epoch);
        let lease = Lease { stream, epoch, shared: self.0.shared.clone() };
        self.submit(|reply| WriteRequest::Commit(Batch::new(&lease), reply)).await?;
        Ok(lease)
    }

    /// Makes `batch` durable, and hands back `consequence` with the proof of that.
    /// While the disk is failing, or is full and the reserve is spent, this waits.
    pub async fn commit<T>(&self, batch: Batch, consequence: T) -> Result<Committed<T>> {
        if !batch.is_empty() {
            self.submit(|reply| WriteRequest::Commit(batch, reply)).await?;
        }
        Ok(Committed(consequence))
    }

    /// Rewrites the store's files without what has been removed. Commits go on meanwhile.
    pub fn compact(&self) -> Result<()> {
        let shared = self.shared();
        let _alone = shared.long_use.lock();
        // The writer reopens the engine, and would hold up all commits while it waited for these.
        shared.with_engine(Engine::settle)?;
        let reopen = || {
            let (reply, emptied) = mpsc::channel();
            self.0.requests.send(WriteRequest::EmptyJournal(reply)).map_err(|_| Error::Closed)?;
            emptied.recv().map_err(|_| Error::Closed)?
        };
        reopen()?;
        shared.with_engine(|engine| Ok(engine.data.major_compact()?))?;
        // Until then fjall may keep the files that it has just replaced.
        reopen()
    }

    async fn submit(
        &self,
        request: impl FnOnce(oneshot::Sender<Result<()>>) -> WriteRequest,
    ) -> Result<()> {
        let (reply, outcome) = oneshot::channel();
        self.0.requests.send(request(reply)).map_err(|_| Error::Closed)?;
        outcome.await.map_err(|_| Error::Closed)?
    }

    /// Fails if the disk is full. Commits then draw on a small reserve, so only those that stop work
    /// or free room should be made.
    pub fn check_room(&self) -> Result<()> {
        self.shared().check_room(0)
    }

    /// Why commits are waiting, when they are.
    pub fn trouble(&self) -> watch::Receiver<Option<String>> {
        self.shared().trouble.subscribe()
    }

    /// Whether the store is a backup or a salvage, and so may be behind the world.
    pub fn in_doubt(&self) -> Result<bool> {
        self.shared()
            .with_engine(|engine| Ok(engine.view().contains_key(&engine.data, keys::DOUBT)?))
    }

    /// Keeps earlier releases out. This comes before the first write to a store of an older format.
    pub fn raise_format(&self) -> Result<()> {
        Engine::write_format(&self.shared().folder)
    }

    /// The next few records after `seq`; none at the stream's end.
    pub fn records_after<T: DeserializeOwned>(
        &self,
        stream: StreamId,
        seq: u64,
    ) -> Result<Vec<(u64, T)>> {
        self.records_with(stream, seq, codec::decode)
    }

    /// The same, for a reader that minds each record's format.
    pub fn records_with<T>(
        &self,
        stream: StreamId,
        seq: u64,
        decode: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<Vec<(u64, T)>> {
        let range = keys::record(stream, seq.saturating_add(1))..=keys::record(stream, u64::MAX);
        self.shared().with_engine(|engine| {
            let mut records = Vec::new();
            let mut bytes = 0;
            for (entry, expected) in engine
                .view()
                .range(&engine.data, range)
                .take(MAX_READ_RECORDS)
                .zip(seq.saturating_add(1)..)
            {
                let (key, value) = entry.into_inner()?;
                if keys::split_record(&key) != Some((stream, expected)) {
                    return Err(Error::Value(format!("record {expected} is missing")));
                }
                records.push((expected, decode(&value)?));
                bytes += value.len();
                if bytes > MAX_READ_BYTES {
                    break;
                }
            }
            Ok(records)
        })
    }

    /// The record at `seq`.
    pub fn record<T: DeserializeOwned>(&self, stream: StreamId, seq: u64) -> Result<Option<T>> {
        self.read(&keys::record(stream, seq), codec::decode)
    }

    /// One index entry.
    pub fn get<T: DeserializeOwned>(&self, table: Table, key: &[u8]) -> Result<Option<T>> {
        self.read(&keys::entry(table, key), codec::decode)
    }

    /// The bytes that hash to `digest`.
    pub fn blob(&self, digest: Digest) -> Result<Vec<u8>> {
        self.read(&keys::blob(digest), |bytes| Ok(bytes.to_vec()))?
            .ok_or_else(|| Error::Value(format!("blob {digest} is missing")))
    }

    /// The blob held by `stream` whose digest starts with `prefix`.
    pub fn held_blob(&self, stream: StreamId, prefix: &[u8]) -> Result<Option<Digest>> {
        let key = [&keys::holdings(stream), prefix].concat();
        let found = self.shared().with_engine(|engine| {
            Ok(engine
                .view()
                .prefix(&engine.data, key)
                .next()
                .map(|entry| entry.key())
                .transpose()?)
        })?;
        Ok(found.and_then(|key| keys::digest_ending(&key)))
    }

    fn read<T>(&self, key: &[u8], parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
        let value =
            self.shared().with_engine(|engine| Ok(engine.view().get(&engine.data, key)?))?;
        value.map(|bytes| parse(&bytes)).transpose()
    }

    /// Index entries in order, each with the rest of its key.
    pub fn scan<T: DeserializeOwned>(
        &self,
        table: Table,
        scan: Scan<'_>,
    ) -> Result<Vec<(Vec<u8>, T)>> {
        self.scan_with(table, scan, |key, value| Ok((key.to_vec(), codec::decode(value)?)))
    }

    /// The same, without the values.
    pub fn keys(&self, table: Table, scan: Scan<'_>) -> Result<Vec<Vec<u8>>> {
        self.scan_with(table, scan, |key, _| Ok(key.to_vec()))
    }

    /// The keys of an index that lie in `range`, ascending.
    pub fn keys_in(&self, table: Table, range: Range<&[u8]>) -> Result<Vec<Vec<u8>>> {
        let range = keys::entry(table, range.start)..keys::entry(table, range.end);
        self.shared().with_engine(|engine| {
            let entries = engine.view().range(&engine.data, range);
            entries.map(|entry| Ok(entry.key()?[keys::ENTRY_PREFIX_BYTES..].to_vec())).collect()
        })
    }

    /// Index entries in order, as `read` makes them from the rest of the key and the stored bytes.
    pub fn scan_with<T>(
        &self,
        table: Table,
        scan: Scan<'_>,
        read: impl Fn(&[u8], &[u8]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut low, mut high) = fjall::util::prefix_to_range(&keys::entry(table, scan.prefix));
        if let Some(from) = scan.from {
            let from = Bound::Included(keys::entry(table, &[scan.prefix, from].concat()).into());
            *if scan.order == Order::Ascending { &mut low } else { &mut high } = from;
        }
        let parse = |entry: fjall::Guard| {
            let (key, value) = entry.into_inner()?;
            read(&key[keys::ENTRY_PREFIX_BYTES + scan.prefix.len()..], &value)
        };
        self.shared().with_engine(|engine| {
            let entries = engine.view().range(&engine.data, (low, high));
            match scan.order {
                Order::Ascending => entries.take(scan.limit).map(parse).collect(),
                Order::Descending => entries.rev().take(scan.limit).map(parse).collect(),
            }
        })
    }

    /// Finishes the commits under way and releases the folder, whatever handles remain.
    pub fn close(&self) {
        self.0.close();
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

impl Open {
    fn close(&self) {
        self.shared.closing.store(true, Ordering::Relaxed);
        drop(self.requests.send(WriteRequest::Close));
        if let Some(writer) = self.writer.lock().take() {
            drop(writer.join());
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.close();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut epochs = self.shared.epochs();
        if epochs.get(&self.stream) == Some(&self.epoch) {
            epochs.remove(&self.stream);
        }
    }
}
