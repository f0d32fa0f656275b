//! A thread's turns and items, read from the log without loading the thread.

use selvedge_core::{
    Error, Result, invalid,
    owner::{Fact, Record, TurnFact},
    types::*,
};
use selvedge_storage::{Scan, Table};
use serde::de::DeserializeOwned;

use super::{Page, Paging, paging::MAX_PAGE};
use crate::store::{
    Store, failed,
    tables::{ITEMS, TURNS, TurnRow},
};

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
    pub store: &'a Store,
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
        let high = high.min(paging.as_of.unwrap_or(u64::MAX));
        let cursor = paging.position()?;
        let from = if paging.newest_first {
            cursor.unwrap_or(high).min(high)
        } else {
            cursor.unwrap_or(low).max(low)
        }
        .to_be_bytes();
        // Each row stands for at least two records.
        let limit = paging.size().min((high.saturating_sub(low) / 2) as usize) + 1;
        let rows = self
            .store
            .log
            .scan(
                table,
                Scan {
                    prefix: self.thread.as_bytes(),
                    from: Some(&from),
                    order: paging.order(),
                    limit,
                },
            )
            .map_err(failed)?;
        let rows =
            rows.into_iter().map(|(key, row)| (key.try_into().map_or(0, u64::from_be_bytes), row));
        Ok(rows.take_while(|(seq, _)| (low..=high).contains(seq)).collect())
    }

    pub fn turns(&self, paging: &Paging) -> Result<Page<TurnInfo>> {
        let turn = |(seq, row): (u64, TurnRow)| {
            let ended =
                row.ended.filter(|ended| paging.as_of.is_none_or(|as_of| ended.seq <= as_of));
            let info = TurnInfo {
                id: row.id,
                started_at: row.started_at,
                ended_at: ended.as_ref().map(|ended| ended.at),
                span: (seq, ended.as_ref().map_or(u64::MAX, |ended| ended.seq)),
                end: ended.map(|ended| ended.end),
            };
            (seq, info)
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
            match self.store.fact(self.thread, latest)? {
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

    /// Oldest first, with those of reverted turns.
    pub fn receipts(&self, paging: &Paging) -> Result<Page<Receipt>> {
        let after = paging.position()?.map_or(0, |seq| seq.saturating_sub(1));
        let mut receipts = Vec::new();
        for record in self.store.records(self.thread, after) {
            if let (seq, Record { fact: Fact::ItemEnded(item), .. }) = record? {
                receipts.extend(item.receipt.map(|receipt| (seq, *receipt)));
            }
            if receipts.len() > paging.size() {
                break;
            }
        }
        Ok(Page::of(receipts, paging))
    }

    /// With its position in the log.
    pub fn diff(&self, turn: &TurnInfo) -> Result<Option<(u64, Diff)>> {
        for record in self.store.records(self.thread, turn.span.0) {
            let (seq, Record { fact, .. }) = record?;
            match fact {
                Fact::Turn(TurnFact::Diffed { diff, .. }) => return Ok(Some((seq, diff))),
                Fact::Turn(TurnFact::Ended { .. }) => break,
                _ => {}
            }
        }
        Ok(None)
    }
}
