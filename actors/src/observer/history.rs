//! A thread's turns and items, read from the log without loading the thread.

use selvedge_storage::{Log, Order, Scan, Table};
use serde::de::DeserializeOwned;

use super::index::{ITEMS, TURNS, TurnRow};
use crate::{
    Error, Result,
    error::invalid,
    event::*,
    owner::{self, State},
};

const MAX_PAGE: usize = 1000;

/// Which part of a list to read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// The most entries, up to 1000.
    pub limit: usize,
    /// Whether to start with the newest.
    pub newest_first: bool,
    /// For turns and items: show them as they were at this position of the log.
    pub as_of: Option<u64>,
}

impl Default for Paging {
    fn default() -> Self {
        Self { cursor: None, limit: 100, newest_first: false, as_of: None }
    }
}

impl Paging {
    /// The `limit` newest entries, newest first.
    pub fn newest(limit: usize) -> Self {
        Self { limit, newest_first: true, ..Self::default() }
    }

    /// Every entry of a list, from this page on.
    pub fn all<T>(mut self, mut read: impl FnMut(&Self) -> Result<Page<T>>) -> Result<Vec<T>> {
        let mut entries = Vec::new();
        loop {
            let page = read(&self)?;
            entries.extend(page.entries);
            self.cursor = page.next;
            if self.cursor.is_none() {
                return Ok(entries);
            }
        }
    }

    pub(super) fn size(&self) -> usize {
        self.limit.clamp(1, MAX_PAGE)
    }

    pub(super) fn order(&self) -> Order {
        if self.newest_first { Order::Descending } else { Order::Ascending }
    }

    pub(super) fn bad_cursor<T>(&self) -> Result<T> {
        invalid(format!(
            "{:?} is not a cursor of this list; start again without one",
            self.cursor.as_deref().unwrap_or_default()
        ))
    }

    fn position(&self) -> Result<Option<u64>> {
        self.cursor.as_ref().map(|cursor| cursor.parse().or_else(|_| self.bad_cursor())).transpose()
    }
}

/// A part of a list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Page<T> {
    /// The entries.
    pub entries: Vec<T>,
    /// The cursor of the first entry, from which to read the other way.
    pub first: Option<String>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `entries` holds one more than a page, if there are more.
    pub(super) fn of(mut entries: Vec<(impl ToString, T)>, paging: &Paging) -> Self {
        let [first, next] =
            [0, paging.size()].map(|at| entries.get(at).map(|entry| entry.0.to_string()));
        entries.truncate(paging.size());
        Self { entries: entries.into_iter().map(|entry| entry.1).collect(), first, next }
    }
}

/// A turn, without its items.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TurnInfo {
    /// Its id.
    pub id: TurnId,
    /// When it began.
    pub started_at: Millis,
    /// When it ended.
    pub ended_at: Option<Millis>,
    /// How it ended.
    pub end: Option<TurnEnd>,
    pub(crate) span: (u64, u64),
}

pub(crate) struct History<'a> {
    pub log: &'a Log,
    pub thread: ThreadId,
}

impl History<'_> {
    /// Index rows whose positions lie in `span`, one more than a page.
    fn rows<T: DeserializeOwned>(
        &self,
        table: Table,
        (low, high): (u64, u64),
        paging: &Paging,
    ) -> Result<Vec<(u64, T)>> {
        let (high, cursor) = (high.min(paging.as_of.unwrap_or(u64::MAX)), paging.position()?);
        let from = if paging.newest_first {
            cursor.unwrap_or(high).min(high)
        } else {
            cursor.unwrap_or(low).max(low)
        }
        .to_be_bytes();
        // Each row stands for at least two records.
        let limit = paging.size().min((high.saturating_sub(low) / 2) as usize) + 1;
        let rows = self.log.scan(
            table,
            Scan { prefix: self.thread.bytes(), from: Some(&from), order: paging.order(), limit },
        )?;
        let rows =
            rows.into_iter().map(|(key, row)| (key.try_into().map_or(0, u64::from_be_bytes), row));
        Ok(rows.take_while(|(seq, _)| (low..=high).contains(seq)).collect())
    }

    pub fn turns(&self, paging: &Paging) -> Result<Page<TurnInfo>> {
        let turn = |(seq, row): (u64, TurnRow)| {
            let end = row.end.filter(|end| paging.as_of.is_none_or(|as_of| end.1 <= as_of));
            let (span, ended_at) =
                ((seq, end.as_ref().map_or(u64::MAX, |end| end.1)), end.as_ref().map(|end| end.2));
            (
                seq,
                TurnInfo {
                    id: row.id,
                    started_at: row.started_at,
                    ended_at,
                    end: end.map(|end| end.0),
                    span,
                },
            )
        };
        Ok(Page::of(
            self.rows(TURNS, (0, u64::MAX), paging)?.into_iter().map(turn).collect(),
            paging,
        ))
    }

    pub fn turn(&self, id: TurnId) -> Result<TurnInfo> {
        let mut paging = Paging::newest(4);
        loop {
            let page = self.turns(&paging)?;
            match (page.entries.into_iter().find(|turn| turn.id == id), page.next) {
                (Some(turn), _) => return Ok(turn),
                (None, None) => return invalid(format!("the thread has no turn {id}")),
                (None, cursor) => paging = Paging { cursor, ..Paging::newest(MAX_PAGE) },
            }
        }
    }

    pub fn items(&self, turn: Option<&TurnInfo>, paging: &Paging) -> Result<Page<Item>> {
        let item = |(started, ended): (u64, u64)| {
            let latest = if ended > 0 && paging.as_of.is_none_or(|as_of| ended <= as_of) {
                ended
            } else {
                started
            };
            match self.fact(latest)? {
                Fact::ItemStarted(item) | Fact::ItemEnded(item) => Ok((started, item)),
                _ => Err(Error::Storage(format!(
                    "record {latest} of thread {} is not an item",
                    self.thread
                ))),
            }
        };
        let rows = self.rows(ITEMS, turn.map_or((0, u64::MAX), |turn| turn.span), paging)?;
        Ok(Page::of(rows.into_iter().map(item).collect::<Result<Vec<_>>>()?, paging))
    }

    pub fn fact(&self, seq: u64) -> Result<Fact> {
        Ok(self
            .log
            .record::<Record>(self.thread.stream(), seq)?
            .ok_or(Error::NoSuchThread(self.thread))?
            .fact)
    }

    /// Every record after `seq`.
    pub fn records(&self, mut seq: u64) -> impl Iterator<Item = Result<(u64, Record)>> {
        let mut failed = false;
        let chunks = std::iter::from_fn(move || {
            match self.log.records_after::<Record>(self.thread.stream(), seq) {
                Ok(chunk) => chunk
                    .last()
                    .map(|last| seq = last.0)
                    .map(|()| chunk.into_iter().map(Ok).collect()),
                Err(error) => {
                    (!std::mem::replace(&mut failed, true)).then(|| vec![Err(error.into())])
                }
            }
        });
        chunks.flatten()
    }

    /// Oldest first, with those of reverted turns.
    pub fn receipts(&self, paging: &Paging) -> Result<Page<Receipt>> {
        let receipts = self
            .records(paging.position()?.map_or(0, |seq| seq.saturating_sub(1)))
            .filter_map(|record| match record {
                Ok((seq, Record { fact: Fact::ItemEnded(item), .. })) => {
                    item.receipt.map(|receipt| Ok((seq, *receipt)))
                }
                other => other.err().map(Err),
            });
        Ok(Page::of(receipts.take(paging.size() + 1).collect::<Result<Vec<_>>>()?, paging))
    }

    pub fn diff(&self, turn: &TurnInfo) -> Result<Option<Diff>> {
        for record in self.records(turn.span.0) {
            match record?.1.fact {
                Fact::Diffed(diff) => return Ok(Some(diff)),
                Fact::TurnEnded(_) => break,
                _ => {}
            }
        }
        Ok(None)
    }

    /// The state once the records up to `last` are taken in, starting from `state`.
    pub fn replay(&self, mut state: State, last: u64) -> Result<State> {
        for record in self.records(state.seq).take(last.saturating_sub(state.seq) as usize) {
            owner::apply(&mut state, &record?.1);
        }
        Ok(state)
    }
}
