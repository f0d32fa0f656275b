//! The indexes, which change in the same commit as the records that they follow from.

use selvedge_storage::{Batch, Digest, Log, Scan, Table, codec};
use serde::{Deserialize, Serialize};

use super::Status;
use crate::{
    Placement, Result,
    event::*,
    governor::{Decision, Rule},
    owner::{MAX_REPORT_BYTES, State, Summary},
    tree::Member,
};

/// Thread → [`Row`].
const THREADS: Table = Table(1);
/// Shelf, time of the last change, thread.
pub(super) const BY_UPDATE: Table = Table(2);
/// Shelf, time of creation, thread.
pub(super) const BY_CREATION: Table = Table(3);
/// Thread → its spools. Start-up reads this and the mail, and no other thread.
pub(crate) const UNFINISHED: Table = Table(4);
/// Recipient, sender, position → letter.
pub(crate) const MAIL: Table = Table(5);
/// Thread, position of the start → [`TurnRow`].
pub(super) const TURNS: Table = Table(6);
/// Thread, position of the start → position of the end, or 0.
pub(super) const ITEMS: Table = Table(7);
/// Thread, idempotency key → digest of the message, and where it went.
const KEYS: Table = Table(8);
/// Root, sub-agent → [`Member`].
pub(crate) const TREES: Table = Table(9);
/// Digest of a prefix → rule.
pub(crate) const GRANTS: Table = Table(10);
/// Thread → version and state.
const CHECKPOINTS: Table = Table(11);
/// Raise this when [`State`] or `apply` changes. A checkpoint of another version is ignored.
const CHECKPOINT_VERSION: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Row {
    pub seq: u64,
    pub working: bool,
    pub origin: Json<Origin>,
    #[serde(with = "as_json")]
    pub summary: Summary,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TurnRow {
    pub id: TurnId,
    pub started_at: Millis,
    /// With its position and time.
    pub end: Option<(TurnEnd, u64, Millis)>,
}

impl Row {
    pub fn of(state: &State) -> Option<Self> {
        let (origin, summary) = (state.origin.clone(), state.summary.clone());
        state.exists().then_some(Self {
            seq: state.seq,
            working: state.turn.is_some(),
            origin,
            summary,
        })
    }

    pub fn status(&self) -> Status {
        Status::of(self.working, &self.summary.asks)
    }

    fn shelved(&self, thread: ThreadId) -> [(Table, Vec<u8>); 2] {
        let shelf = if self.origin.ephemeral {
            EPHEMERAL
        } else {
            shelf(self.summary.archived, self.origin.lineage.is_some())
        };
        let key = |time: Millis| [&[shelf][..], &time.to_be_bytes(), thread.bytes()].concat();
        [(BY_UPDATE, key(self.summary.updated_at)), (BY_CREATION, key(self.summary.created_at))]
    }
}

pub(super) const EPHEMERAL: u8 = 4;

pub(super) fn shelf(archived: bool, is_agent: bool) -> u8 {
    u8::from(archived) + 2 * u8::from(is_agent)
}

pub(crate) fn row(log: &Log, thread: ThreadId) -> Result<Option<Row>> {
    Ok(log.get(THREADS, thread.bytes())?)
}

fn key(thread: ThreadId, rest: &[u8]) -> Vec<u8> {
    [thread.bytes(), rest].concat()
}

pub(crate) fn fingerprint(submission: &Submission) -> Result<Digest> {
    Ok(Digest::of(&codec::encode(&submission.content)?))
}

pub(crate) fn placement(
    log: &Log,
    thread: ThreadId,
    idempotency_key: &str,
) -> Result<Option<(Digest, Placement)>> {
    Ok(log.get(KEYS, &key(thread, idempotency_key.as_bytes()))?)
}

pub(crate) fn grant_key(words: &[String]) -> Digest {
    Digest::of(words.join("\0").as_bytes())
}

pub(crate) fn checkpoint(log: &Log, thread: ThreadId) -> Option<State> {
    let (version, state) = log.get::<(u32, State)>(CHECKPOINTS, thread.bytes()).ok()??;
    (version == CHECKPOINT_VERSION).then_some(state)
}

/// Fills one batch.
pub(crate) struct Indexer<'a> {
    pub log: &'a Log,
    pub thread: ThreadId,
    pub batch: Batch,
    pub wants_checkpoint: bool,
}

impl Indexer<'_> {
    /// Appends `record`, which `state` is about to take in.
    pub fn record(&mut self, state: &State, record: &Record) -> Result<()> {
        let (seq, thread) = (state.seq + 1, self.thread);
        let at = |seq: u64| key(thread, &seq.to_be_bytes());
        self.batch.append(seq, record)?;
        record.fact.blobs().into_iter().for_each(|digest| self.batch.hold_blob(digest));
        match (&record.fact, &state.turn) {
            (Fact::TurnStarted(id, _), _) => self.batch.put(
                TURNS,
                &at(seq),
                &TurnRow { id: *id, started_at: record.at, end: None },
            )?,
            (Fact::TurnEnded(end), Some(turn)) => {
                let row = TurnRow {
                    id: turn.id,
                    started_at: turn.started_at,
                    end: Some((end.clone(), seq, record.at)),
                };
                self.batch.put(TURNS, &at(turn.seq), &row)?;
            }
            (Fact::ItemStarted(_), _) => self.batch.put(ITEMS, &at(seq), &0u64)?,
            (Fact::ItemEnded(item), _) => {
                if let Some(open) = state.open_item(item.id).filter(|open| !open.reverted) {
                    self.batch.put(ITEMS, &at(open.seq), &seq)?;
                }
            }
            (Fact::Queued(submission), _) => {
                self.place(submission, Placement::Queued(submission.id))?
            }
            (Fact::Steered(submission), Some(turn)) => {
                self.place(submission, Placement::Started(submission.id, turn.id))?
            }
            (Fact::Reverted(first), _) => [TURNS, ITEMS]
                .into_iter()
                .try_for_each(|table| self.remove_from(table, &first.to_be_bytes()))?,
            (Fact::Rewritten(_), _) => self.wants_checkpoint = true,
            (Fact::Posted(to, letter), _) => self.post(*to, &at(seq), letter)?,
            (Fact::Received(report), _) if report.text.len() > MAX_REPORT_BYTES => {
                self.batch.put_blob(report.text.clone().into_bytes())
            }
            (Fact::Resolved(id, Some(Answer::AcceptPrefix(words))), _) => {
                if let Some(ask) =
                    state.asks().iter().find(|ask| ask.id == *id && ask.thread == thread)
                {
                    let decision = if ask.sandbox > state.settings.sandbox {
                        Decision::AllowUnsandboxed
                    } else {
                        Decision::Allow
                    };
                    self.batch.put(
                        GRANTS,
                        grant_key(words).as_bytes(),
                        &Rule::prefix(decision, words),
                    )?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn post(&mut self, to: ThreadId, from: &[u8], letter: &Letter) -> Result<()> {
        if let Letter::Spawn { origin, .. } = letter
            && let Some(lineage) = &origin.lineage
        {
            self.batch.put(TREES, &key(lineage.root, to.bytes()), &Member::default())?;
        }
        Ok(self.batch.put(MAIL, &key(to, from), letter)?)
    }

    fn place(&mut self, submission: &Submission, placement: Placement) -> Result<()> {
        let Some(idempotency_key) = &submission.key else { return Ok(()) };
        // A queued message may have been edited; what is re-sent is the original.
        let first = self::placement(self.log, self.thread, idempotency_key)?;
        let digest = first.map_or_else(|| fingerprint(submission), |first| Ok(first.0))?;
        Ok(self.batch.put(
            KEYS,
            &key(self.thread, idempotency_key.as_bytes()),
            &(digest, placement),
        )?)
    }

    fn remove_from(&mut self, table: Table, first: &[u8]) -> Result<()> {
        for rest in
            self.log.keys(table, Scan { from: Some(first), ..Scan::all(self.thread.bytes()) })?
        {
            self.batch.remove(table, &key(self.thread, &rest));
        }
        Ok(())
    }

    pub fn take_letter(&mut self, rest: &[u8]) {
        self.batch.remove(MAIL, &key(self.thread, rest));
    }

    /// Brings the thread's own entries from `before` up to `state`.
    pub fn finish(mut self, before: Option<Row>, state: &State) -> Result<Batch> {
        let (thread, Some(row)) = (self.thread, Row::of(state)) else { return Ok(self.batch) };
        if before.as_ref().is_some_and(|before| before.seq == row.seq) {
            return Ok(self.batch);
        }
        let shelved_before = before.as_ref().map(|before| before.shelved(thread));
        for (table, key) in
            shelved_before.iter().flatten().filter(|entry| !row.shelved(thread).contains(entry))
        {
            self.batch.remove(*table, key);
        }
        for (table, key) in row
            .shelved(thread)
            .iter()
            .filter(|entry| shelved_before.as_ref().is_none_or(|it| !it.contains(entry)))
        {
            self.batch.put(*table, key, &())?;
        }
        self.batch.put(THREADS, thread.bytes(), &row)?;
        if let Some(lineage) = &state.origin.lineage {
            let member = Member { tokens: state.spent.tokens, closed: state.summary.closed };
            self.batch.put(TREES, &key(lineage.root, thread.bytes()), &member)?;
        }
        match state.is_unfinished() {
            true => self.batch.put(UNFINISHED, thread.bytes(), &state.spools())?,
            false => self.batch.remove(UNFINISHED, thread.bytes()),
        }
        if self.wants_checkpoint
            && self.batch.put(CHECKPOINTS, thread.bytes(), &(CHECKPOINT_VERSION, state)).is_err()
        {
            tracing::warn!("the state is too large for a checkpoint, so loading will take longer");
        }
        Ok(self.batch)
    }

    /// Removes all that there is of the thread, and writes to its relatives, who are returned.
    pub fn erase(mut self, state: &State) -> Result<(Batch, Vec<ThreadId>)> {
        let thread = self.thread;
        let parent =
            state.origin.lineage.iter().map(|lineage| (lineage.parent, Letter::Gone(thread)));
        let members = self.log.keys(TREES, Scan::all(thread.bytes()))?;
        let orphans = members
            .iter()
            .filter_map(|key| ThreadId::starting(key))
            .map(|member| (member, Letter::Orphaned));
        let mut recipients = Vec::new();
        for (to, letter) in parent.chain(orphans) {
            self.post(to, &key(thread, &(state.seq + 1).to_be_bytes()), &letter)?;
            recipients.push(to);
        }
        [MAIL, TURNS, ITEMS, KEYS, TREES]
            .into_iter()
            .try_for_each(|table| self.remove_from(table, b""))?;
        [THREADS, UNFINISHED, CHECKPOINTS]
            .into_iter()
            .for_each(|table| self.batch.remove(table, thread.bytes()));
        Row::of(state)
            .iter()
            .flat_map(|row| row.shelved(thread))
            .for_each(|(table, key)| self.batch.remove(table, &key));
        if let Some(lineage) = &state.origin.lineage {
            self.batch.remove(TREES, &key(lineage.root, thread.bytes()));
        }
        self.batch.erase_stream();
        Ok((self.batch, recipients))
    }
}
