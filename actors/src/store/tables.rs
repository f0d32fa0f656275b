//! The indexes: their keys and their rows. They change in the same commit as the records behind them.

use std::path::PathBuf;

use selvedge_core::{
    owner::{State, Summary, Wait},
    types::*,
};
use selvedge_storage::{StreamId, Table};
use serde::{Deserialize, Serialize};

/// Thread → [`ThreadRow`].
pub(super) const THREADS: Table = Table(1);
/// List, time of the last change, thread.
pub(crate) const BY_UPDATE: Table = Table(2);
/// List, time of creation, thread.
pub(crate) const BY_CREATION: Table = Table(3);
/// Thread → [`UnfinishedRow`]. Start-up reads this and the mail, and no other thread.
pub(super) const UNFINISHED: Table = Table(4);
/// Recipient, sender, position → the message.
pub(super) const MAIL: Table = Table(5);
/// Thread, position of the start → [`TurnRow`].
pub(crate) const TURNS: Table = Table(6);
/// Thread, position of the start → position of the end, or 0.
pub(crate) const ITEMS: Table = Table(7);
/// Thread, idempotency key → digest of the message, and its [`Placement`].
pub(super) const KEYS: Table = Table(8);
/// Root, sub-agent → [`MemberRow`].
pub(super) const TREES: Table = Table(9);
/// Digest of a prefix → a rule for every project.
pub(crate) const GRANTS: Table = Table(10);
/// Thread → version and state.
pub(super) const CHECKPOINTS: Table = Table(11);
/// Time, thread. Each thread has at most one entry: the next time at which its state changes.
pub(super) const TIMERS: Table = Table(12);
/// The empty key → the format that every value has been brought up to.
pub(super) const MIGRATED_TO: Table = Table(13);
/// Time, thread, position → [`Charge`].
pub(super) const CHARGES: Table = Table(14);

/// Digest of a prefix, digest of a project → the project and the rule.
pub(crate) const PROJECT_GRANTS: Table = Table(15);

/// Raise this when [`State`] or `apply` changes. A checkpoint of another version is ignored.
pub(super) const CHECKPOINT_VERSION: u32 = 11;
/// The list of the threads that no list shows.
pub(crate) const EPHEMERAL: u8 = 4;
pub(crate) const SCHEDULES: u8 = 5;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ThreadRow {
    pub seq: u64,
    pub has_turn: bool,
    pub origin: Json<Origin>,
    #[serde(with = "json")]
    pub summary: Summary,
    #[serde(with = "json")]
    pub activity: Activity,
    #[serde(with = "json")]
    pub job: JobStatus,
    pub wake_at: Option<Millis>,
}

/// What start-up must know of a thread to leave it on disk.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnfinishedRow {
    /// The spools that its intents name.
    pub spools: Vec<SpoolId>,
    pub needs_actor: bool,
    pub waits_for_person: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TurnRow {
    pub id: TurnId,
    pub started_at: Millis,
    pub ended: Option<TurnEnded>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TurnEnded {
    pub end: TurnEnd,
    pub seq: u64,
    pub at: Millis,
}

/// What a tree must know of a sub-agent.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct MemberRow {
    pub tokens: u64,
    pub closed: bool,
}

/// One model call, as it is billed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Charge {
    /// When it ended.
    pub at: Millis,
    /// The thread that made it, which may have been deleted since.
    pub thread: ThreadId,
    /// The root of that thread's tree.
    pub root: ThreadId,
    /// Its workspace; for a worktree, the folder that this was made from.
    pub project: PathBuf,
    /// The model.
    pub model: ModelName,
    /// Its tokens and their cost.
    pub usage: Usage,
}

/// Where a message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Placement {
    /// In the queue, under this id.
    Queued(ItemId),
    /// As this item, in this turn.
    Started(ItemId, TurnId),
}

impl ThreadRow {
    pub fn of(state: &State) -> Option<Self> {
        state.exists().then(|| Self {
            seq: state.seq,
            has_turn: state.turn().is_some(),
            origin: state.origin().clone(),
            summary: state.summary().clone(),
            activity: state.activity(),
            job: state.job_status(),
            wake_at: state.wake_at(),
        })
    }

    /// Its entries in the indexes that have keys alone.
    pub(super) fn marks(&self, thread: ThreadId) -> Vec<(Table, Vec<u8>)> {
        let list_prefix = match self.origin.ephemeral {
            true => EPHEMERAL,
            false if self.origin.is_schedule => SCHEDULES,
            false => list_prefix(self.summary.archived, self.origin.lineage.is_some()),
        };
        let timed = |time: Millis| [&time.to_be_bytes()[..], thread.as_bytes()].concat();
        let list_key = |time| [vec![list_prefix], timed(time)].concat();
        let mut marks = vec![
            (BY_UPDATE, list_key(self.summary.updated_at)),
            (BY_CREATION, list_key(self.summary.created_at)),
        ];
        marks.extend(self.wake_at.map(|time| (TIMERS, timed(time))));
        marks
    }
}

impl UnfinishedRow {
    pub fn of(state: &State) -> Option<Self> {
        state.is_unfinished().then(|| Self {
            spools: state.calls().spools(),
            // The next runtime may have mended code.
            needs_actor: state.needs_actor() || state.is_stalled(),
            waits_for_person: state.waits().any(|wait| matches!(wait, Wait::Person(_))),
        })
    }
}

pub(crate) fn list_prefix(archived: bool, is_agent: bool) -> u8 {
    u8::from(archived) + 2 * u8::from(is_agent)
}

pub(crate) fn stream(thread: ThreadId) -> StreamId {
    StreamId(*thread.as_bytes())
}

pub(crate) fn key(thread: ThreadId, rest: &[u8]) -> Vec<u8> {
    [thread.as_bytes(), rest].concat()
}

pub(crate) fn thread_starting(key: &[u8]) -> Option<ThreadId> {
    Some(ThreadId::from_bytes(*key.first_chunk()?))
}

pub(crate) fn time_and_thread(key: &[u8]) -> Option<(Millis, ThreadId)> {
    let (time, thread) = key.split_first_chunk()?;
    Some((Millis::from_be_bytes(*time), thread_starting(thread)?))
}

pub(crate) fn grant_key(prefix: &[String]) -> [u8; 32] {
    blake3::hash(prefix.join("\0").as_bytes()).into()
}
