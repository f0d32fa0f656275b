//! Threads in the log: a stream for each, the index rows that follow from it, and older formats.

mod commit;
mod format_1;
mod migration;
mod preamble;
pub(crate) mod tables;

use std::{ops::Range, path::Path, sync::Arc, time::Duration};

use selvedge_core::{
    Error,
    governor::Rule,
    owner::{self, AgentMessage, Fact, Record, State},
    types::{Digest, Json, Millis, ThreadId},
};
use selvedge_storage::{Batch, Lease, Log, Scan, codec};

pub use self::tables::Placement;
use self::tables::*;
pub(crate) use self::{commit::Commit, preamble::Preamble};

/// A failure of the log, on its way to becoming an [`Error`].
#[derive(Debug)]
pub(crate) struct Failure(selvedge_storage::Error);

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl From<selvedge_storage::Error> for Failure {
    fn from(error: selvedge_storage::Error) -> Self {
        Self(error)
    }
}

impl From<Failure> for Error {
    fn from(Failure(error): Failure) -> Self {
        use selvedge_storage::Error as Stored;
        match error {
            Stored::Locked(folder) => Self::InUse(folder),
            Stored::Closed => Self::Closed,
            Stored::Full(_) => Self::Unavailable(error.to_string()),
            Stored::Damaged(damage) => {
                let threads = threads_of(&damage.streams);
                Error::Damaged { cause: damage.cause, threads, evidence: damage.evidence }
            }
            Stored::WrongFolder(message) => Self::Invalid(message),
            other => Self::Storage(other.to_string()),
        }
    }
}

/// For the calls that go to the log itself.
pub(crate) fn failed(error: selvedge_storage::Error) -> Error {
    Failure(error).into()
}

pub(crate) fn threads_of(streams: &[selvedge_storage::StreamId]) -> Vec<ThreadId> {
    streams.iter().filter_map(|stream| thread_starting(&stream.0)).collect()
}

const CHARGES_AT_ONCE: usize = 1000;
const FULL_DISK_PAUSE: Duration = Duration::from_millis(200);

/// Sets these rows apart from a thread's idempotency keys, which are UTF-8.
const DELETED_MEMBER: &[u8] = &[0xff];

#[derive(Clone)]
pub(crate) struct Store {
    pub log: Log,
    last_preamble: Arc<preamble::LastPreamble>,
}

impl Store {
    /// Opens the store in `folder`, and brings it up to the present format.
    pub async fn open(folder: &Path) -> selvedge_core::Result<Self> {
        let folder = folder.to_path_buf();
        let log = crate::sync::blocking(move || Log::open(&folder).map_err(failed)).await?;
        let store = Self { log, last_preamble: Arc::default() };
        store.migrate().await?;
        Ok(store)
    }

    /// Waits while the disk is full.
    pub async fn room(&self) {
        while self.log.check_room().is_err() {
            tokio::time::sleep(FULL_DISK_PAUSE).await;
        }
    }

    pub async fn lease(&self, thread: ThreadId) -> Result<Lease> {
        Ok(self.log.lease(stream(thread)).await?)
    }

    /// Commits what belongs to no thread.
    pub async fn commit_alone(&self, fill: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
        let lease = self.lease(ThreadId::default()).await?;
        let mut batch = Batch::new(&lease);
        fill(&mut batch)?;
        self.log.commit(batch, ()).await?;
        Ok(())
    }

    pub fn blob(&self, digest: Digest) -> Result<Vec<u8>> {
        Ok(self.log.blob(digest)?)
    }

    /// The whole of a text that was cut, by the id that the cut names.
    pub fn kept_output(&self, thread: ThreadId, id: &str) -> selvedge_core::Result<String> {
        let prefix = u64::from_str_radix(id.trim(), 16).map(u64::to_be_bytes);
        let held = prefix.ok().map(|prefix| self.log.held_blob(stream(thread), &prefix));
        match held.transpose().map_err(failed)?.flatten() {
            Some(digest) => Ok(String::from_utf8_lossy(&self.blob(digest)?).into()),
            None => {
                selvedge_core::invalid(format!("this thread keeps no output with the id {id:?}"))
            }
        }
    }

    pub fn fact(&self, thread: ThreadId, seq: u64) -> selvedge_core::Result<Fact> {
        let record = self.log.record::<Record>(stream(thread), seq).map_err(failed)?;
        Ok(record.ok_or(Error::NoSuchThread(thread))?.fact)
    }

    /// The next few records after `seq`; none at the end.
    pub fn records_after(&self, thread: ThreadId, seq: u64) -> Result<Vec<(u64, Record)>> {
        Ok(self.log.records_after(stream(thread), seq)?)
    }

    /// Every record after `seq`. It ends after an error.
    pub fn records(
        &self,
        thread: ThreadId,
        seq: u64,
    ) -> impl Iterator<Item = Result<(u64, Record)>> {
        let mut next = Some(seq);
        let chunks = std::iter::from_fn(move || match self.records_after(thread, next.take()?) {
            Ok(chunk) => {
                next = Some(chunk.last()?.0);
                Some(chunk.into_iter().map(Ok).collect())
            }
            Err(failure) => Some(vec![Err(failure)]),
        });
        chunks.flatten()
    }

    /// The state once the records up to `last` are taken in.
    pub fn state_at(&self, thread: ThreadId, last: u64) -> Result<State> {
        let checkpoint = self.checkpoint(thread).filter(|state| state.seq <= last);
        let mut state = checkpoint.unwrap_or_default();
        for record in self.records(thread, state.seq).take((last - state.seq) as usize) {
            owner::apply(&mut state, &record?.1);
        }
        Ok(state)
    }

    fn checkpoint(&self, thread: ThreadId) -> Option<State> {
        let (version, state): (u32, State) =
            self.log.get(CHECKPOINTS, &key(thread, b"")).ok()??;
        (CHECKPOINT_VERSION == version).then_some(state)
    }

    pub fn row(&self, thread: ThreadId) -> Result<Option<ThreadRow>> {
        Ok(self.log.get(THREADS, &key(thread, b""))?)
    }

    /// The digest of the message that was sent under this key, and where it went.
    pub fn placement(
        &self,
        thread: ThreadId,
        sent_under: &str,
    ) -> Result<Option<(Digest, Placement)>> {
        Ok(self.log.get(KEYS, &key(thread, sent_under.as_bytes()))?)
    }

    /// The first messages that wait for the thread, each with its key.
    pub fn mail(&self, thread: ThreadId, limit: usize) -> Result<Vec<(Vec<u8>, AgentMessage)>> {
        Ok(self.log.scan(MAIL, Scan { limit, ..Scan::all(&key(thread, b"")) })?)
    }

    pub fn threads_with_mail(&self) -> Result<Vec<ThreadId>> {
        let keys = self.log.keys(MAIL, Scan::all(b""))?;
        Ok(keys.iter().filter_map(|key| thread_starting(key)).collect())
    }

    pub fn unfinished(&self) -> Result<Vec<(ThreadId, UnfinishedRow)>> {
        self.by_thread(UNFINISHED, b"")
    }

    /// The sub-agents of the tree that has this root.
    pub fn members(&self, root: ThreadId) -> Result<Vec<(ThreadId, MemberRow)>> {
        self.by_thread(TREES, &key(root, b""))
    }

    /// The cost and the tokens of each sub-agent of that tree which has been deleted.
    pub fn deleted_members(
        &self,
        root: ThreadId,
    ) -> Result<Vec<(ThreadId, (selvedge_core::types::Usd, u64))>> {
        self.by_thread(KEYS, &key(root, DELETED_MEMBER))
    }

    fn by_thread<T: serde::de::DeserializeOwned>(
        &self,
        table: selvedge_storage::Table,
        prefix: &[u8],
    ) -> Result<Vec<(ThreadId, T)>> {
        let rows = self.log.scan(table, Scan::all(prefix))?.into_iter();
        Ok(rows.filter_map(|(key, row)| Some((thread_starting(&key)?, row))).collect())
    }

    /// Each charge from `since` on, oldest first.
    pub fn charges(&self, since: Millis, mut each: impl FnMut(Charge)) -> Result<()> {
        let mut from = since.to_be_bytes().to_vec();
        loop {
            let scan = Scan { from: Some(&from), limit: CHARGES_AT_ONCE, ..Scan::all(b"") };
            let rows = self.log.scan::<Json<Charge>>(CHARGES, scan)?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            from = [last, &[0][..]].concat();
            for (_, charge) in rows {
                each(Charge::clone(&charge));
            }
        }
    }

    /// The timers that are due in `time`, earliest first.
    pub fn timers(&self, time: Range<Millis>) -> Result<Vec<(Millis, ThreadId)>> {
        let keys = self.log.keys_in(TIMERS, &time.start.to_be_bytes()..&time.end.to_be_bytes())?;
        Ok(keys.iter().filter_map(|key| time_and_thread(key)).collect())
    }

    pub fn grants(&self) -> Result<Vec<Rule>> {
        let mut grants =
            self.log.scan_with(GRANTS, Scan::all(b""), |_, rule| codec::decode(rule))?;
        for (_, (project, rule)) in
            self.log.scan::<(std::path::PathBuf, Rule)>(tables::PROJECT_GRANTS, Scan::all(b""))?
        {
            grants.push(rule.only_in(project));
        }
        Ok(grants)
    }

    /// Takes back what was allowed for good under these words, in any project.
    pub async fn forget_grants(&self, words: &[String]) -> Result<()> {
        let key = tables::grant_key(words);
        let projects = self.log.keys(tables::PROJECT_GRANTS, Scan::all(&key))?;
        let forget = |batch: &mut Batch| {
            batch.remove(GRANTS, &key);
            for project in projects {
                batch.remove(tables::PROJECT_GRANTS, &[&key[..], &project].concat());
            }
            Ok(())
        };
        self.commit_alone(forget).await
    }
}
