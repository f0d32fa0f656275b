//! The one thread that writes. It gathers whatever waits into a single synced batch.

use std::{
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use crate::{
    Batch, Error, Result, StreamId,
    batch::Writes,
    codec,
    engine::{self, Engine},
    keys,
    maintenance::remove_copies,
    mark::Mark,
    reserve::Reserve,
    shared::Shared,
};

const MAX_GROUP_BATCHES: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const QUIET_BEFORE_MAINTENANCE: Duration = Duration::from_secs(2);
/// A journal costs about 18 ms a megabyte at the next start.
const JOURNAL_BYTES_WORTH_EMPTYING: u64 = 2 << 20;

const JOURNAL_BYTES_PER_KEY: usize = 64;

type Reply = oneshot::Sender<Result<()>>;

pub(crate) enum WriteRequest {
    Commit(Batch, Reply),
    EmptyJournal(Sender<Result<()>>),
    Close,
}

pub(crate) struct Writer {
    pub shared: Arc<Shared>,
    pub mark: Mark,
    pub position: u64,
    pub reserve: Reserve,
}

impl Writer {
    pub fn run(mut self, requests: &Receiver<WriteRequest>) {
        remove_copies(&self.shared.folder);
        self.reserve.top_up(&self.shared.folder);
        let mut next = requests.recv().ok();
        while let Some(request) = next.take() {
            match request {
                WriteRequest::Commit(batch, reply) => {
                    let mut group = vec![(batch, reply)];
                    // An erasure reads what the batches before it wrote, so it goes alone.
                    while group.len() < MAX_GROUP_BATCHES && !group[0].0.erases && next.is_none() {
                        match requests.try_recv() {
                            Ok(WriteRequest::Commit(batch, reply)) if !batch.erases => {
                                group.push((batch, reply))
                            }
                            Ok(other) => next = Some(other),
                            Err(_) => break,
                        }
                    }
                    self.commit(group);
                }
                WriteRequest::EmptyJournal(reply) => {
                    // fjall keeps what the very last batch removed, so that must not be an erasure.
                    let outcome = self.persist(Writes::new()).and_then(|()| self.empty_journal());
                    drop(reply.send(outcome));
                }
                WriteRequest::Close => break,
            }
            next = next.or_else(|| self.wait(requests));
        }
        self.maintenance();
        self.shared.engine_mut().take();
    }

    /// A full disk also stops what would lead to a commit, so it is looked for meanwhile.
    fn wait(&mut self, requests: &Receiver<WriteRequest>) -> Option<WriteRequest> {
        let mut tidy = false;
        loop {
            match requests.recv_timeout(QUIET_BEFORE_MAINTENANCE) {
                Err(RecvTimeoutError::Timeout) => self.report(self.shared.check_room(0).err()),
                request => return request.ok(),
            }
            if !std::mem::replace(&mut tidy, true) {
                self.maintenance();
            }
            self.reserve.top_up(&self.shared.folder);
        }
    }

    fn report(&self, trouble: Option<Error>) {
        let trouble = trouble.map(|error| error.to_string());
        if self
            .shared
            .trouble
            .send_if_modified(|known| std::mem::replace(known, trouble.clone()) != trouble)
        {
            tracing::warn!(trouble, "whether the store can be written has changed");
        }
    }

    fn commit(&mut self, group: Vec<(Batch, Reply)>) {
        let began = Instant::now();
        let mut writes = Writes::new();
        let mut waiting = Vec::new();
        for (batch, reply) in group {
            let stream = batch.stream;
            let wrote = !batch.is_empty();
            match self.expand(batch) {
                Ok(more) => {
                    writes.extend(more);
                    waiting.push((wrote.then_some(stream), reply));
                }
                Err(error) => drop(reply.send(Err(error))),
            }
        }
        if !writes.is_empty() {
            if self.persist(writes).is_err() {
                return;
            }
            metrics::histogram!("selvedge_commit_seconds").record(began.elapsed());
        }
        for (stream, reply) in waiting {
            if let Some(Err(error)) = stream.map(|stream| self.mark.note(self.position, stream)) {
                tracing::warn!(%error, "the commit is safe, but could not be marked");
            }
            drop(reply.send(Ok(())));
        }
        self.reserve.top_up(&self.shared.folder);
    }

    fn expand(&self, batch: Batch) -> Result<Writes> {
        if self.shared.epochs().get(&batch.stream) != Some(&batch.epoch) {
            return Err(Error::Stale);
        }
        let mut writes = batch.writes;
        self.shared.with_engine(|engine| {
            for (digest, bytes) in batch.blobs {
                if !engine.data.contains_key(keys::blob(digest))? {
                    writes.insert(keys::blob(digest), Some(bytes));
                }
            }
            if batch.erases {
                writes.extend(keys_of(engine, batch.stream)?.into_iter().map(|key| (key, None)));
            }
            Ok(writes)
        })
    }

    /// Returns once `writes` are durable, however long the disk takes to allow it, or on closing.
    fn persist(&mut self, mut writes: Writes) -> Result<()> {
        self.position += 1;
        writes.insert(keys::POSITION.to_vec(), Some(codec::encode(&self.position)?));
        let size = |(key, value): (&Vec<u8>, &Option<Vec<u8>>)| {
            key.len() + value.as_ref().map_or(0, Vec::len) + JOURNAL_BYTES_PER_KEY
        };
        let bytes = writes.iter().map(size).sum::<usize>() as u64;
        let mut poisoned = false;
        while let Err(error) = self.try_persist(&writes, bytes, &mut poisoned) {
            self.report(Some(error));
            if self.shared.closing.load(Ordering::Relaxed) {
                self.shared.engine_mut().take();
                return Err(Error::Closed);
            }
            thread::sleep(RETRY_PAUSE);
        }
        self.reserve.spend(bytes);
        self.report(self.shared.check_room(0).err());
        Ok(())
    }

    fn try_persist(&mut self, writes: &Writes, bytes: u64, poisoned: &mut bool) -> Result<()> {
        if *poisoned || !self.reserve.covers(bytes) {
            self.shared.check_room(bytes)?;
        }
        // After a failed write fjall must be reopened. That write may have landed, but making it
        // a second time changes nothing.
        if *poisoned {
            self.reopen(|_| Ok(()))?;
        }
        *poisoned = true;
        self.shared.with_engine(|engine| engine.write(writes))
    }

    fn reopen(&mut self, close: impl FnOnce(Engine) -> Result<()>) -> Result<()> {
        let mut engine = self.shared.engine_mut();
        let closed = engine.take().map_or(Ok(()), close);
        *engine = Some(Engine::open(&self.shared.folder)?);
        // Opening cuts the journal to what is written.
        self.reserve = Reserve::default();
        self.reserve.top_up(&self.shared.folder);
        closed
    }

    fn empty_journal(&mut self) -> Result<()> {
        self.shared.check_room(0)?;
        let folder = self.shared.folder.clone();
        let mut outcome = self.reopen(|engine| engine.close_and_empty_journal(&folder));
        // Nothing can be read or written until it is open again.
        while self.shared.engine_mut().is_none() && !self.shared.closing.load(Ordering::Relaxed) {
            self.report(outcome.err());
            thread::sleep(RETRY_PAUSE);
            outcome = self.reopen(|_| Ok(()));
        }
        outcome
    }

    fn maintenance(&mut self) {
        let worthwhile = self.shared.with_engine(|engine| {
            let mut bytes = 0;
            for journal in engine::journals(&self.shared.folder)? {
                bytes += engine::written(&journal)?.limit();
            }
            Ok(bytes > JOURNAL_BYTES_WORTH_EMPTYING && engine.database.active_compactions() == 0)
        });
        let shared = self.shared.clone();
        if let (Ok(true), Some(_alone)) = (worthwhile, shared.long_use.try_lock())
            && let Err(error) = self.empty_journal()
        {
            tracing::warn!(%error, "the journal was not emptied");
        }
    }
}

fn keys_of(engine: &Engine, stream: StreamId) -> Result<Vec<Vec<u8>>> {
    let mut doomed = Vec::new();
    for record in engine.data.prefix(keys::records(stream)) {
        doomed.push(record.key()?.to_vec());
    }
    for holding in engine.data.prefix(keys::holdings(stream)) {
        let holding = holding.key()?;
        let Some(digest) = keys::digest_ending(&holding) else { continue };
        doomed.extend([holding.to_vec(), keys::owner(digest, stream)]);
        if engine.data.prefix(keys::owners(digest)).nth(1).is_none() {
            doomed.push(keys::blob(digest));
        }
    }
    Ok(doomed)
}
