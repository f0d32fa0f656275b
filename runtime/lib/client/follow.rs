//! One thread's events, without a gap or a repeat, across any number of reconnections.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, bail};

use super::Client;
use crate::{
    ItemId, ThreadId, TurnId,
    protocol::{Approval, Delta, Item, Notification, Thread, Turn, Update, method, params},
};

pub struct Follower {
    pub client: Client,
    pub thread: ThreadId,
    /// The connection on which the thread was last resumed.
    generation: u64,
    seq: u64,
    /// How many bytes of each open item have been passed on.
    streamed: HashMap<ItemId, usize>,
    ready: VecDeque<Notification>,
}

pub enum Event {
    Heard(Box<Notification>),
    Disconnected,
    Reconnected,
}

impl Event {
    pub fn into_update(self) -> Option<Update> {
        if let Self::Heard(notification) = self { Some(notification.update) } else { None }
    }
}

impl Follower {
    /// Follows from now on; what waits for an answer comes first. Also returns the thread as it is now.
    pub async fn new(
        mut client: Client,
        thread: ThreadId,
        overrides: params::Overrides,
    ) -> Result<(Self, Thread)> {
        client.wait_without_limit();
        let mut follower = Self {
            client,
            thread,
            generation: 0,
            seq: 0,
            streamed: Default::default(),
            ready: Default::default(),
        };
        let described = follower.start_afresh(overrides).await?;
        Ok((follower, described))
    }

    /// Skips to the present, as [`new`](Self::new) does.
    pub async fn start_afresh(&mut self, overrides: params::Overrides) -> Result<Thread> {
        let thread_id = self.thread;
        // Whatever an earlier subscription sent is not part of this one.
        self.client.call(method::ThreadUnsubscribe, &thread_id.into()).await?;
        self.client.inbox.clear();
        let params = params::ThreadResume {
            thread_id,
            overrides,
            exclude_turns: Some(true),
            ..Default::default()
        };
        let opened = self.client.call(method::ThreadResume, &params).await?.opened;
        let waiting = |approval: &Approval| {
            Notification::new(thread_id, None, Update::Asked(Box::new(approval.clone())))
        };
        self.generation = self.client.generation;
        self.seq = opened.last_seq;
        self.ready = opened.thread.pending_approvals.iter().map(waiting).collect();
        self.streamed.clear();
        Ok(opened.thread)
    }

    /// The position of the last event that was passed on.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// The items of `turn_id`, or of the whole thread, up to that position.
    pub async fn items(&mut self, turn_id: Option<TurnId>) -> Result<Vec<Item>> {
        let params = params::ItemsList {
            thread_id: self.thread,
            turn_id,
            as_of: Some(self.seq),
            ..Default::default()
        };
        let entries = self.client.list(method::ItemsList, params, usize::MAX).await?;
        Ok(entries.into_iter().map(|entry| entry.item).collect())
    }

    /// This turn, or else the latest, as it was at that position, if it had begun.
    pub async fn turn(&mut self, id: Option<TurnId>) -> Result<Option<Turn>> {
        let params = params::TurnsList {
            as_of: Some(self.seq),
            ..params::TurnsList::without_items(self.thread)
        };
        let turns =
            self.client.list(method::TurnsList, params, id.map_or(1, |_| usize::MAX)).await?;
        Ok(turns.into_iter().find(|turn| id.is_none_or(|id| turn.id == id)))
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(notification) = self.ready.pop_front() {
                return Ok(Event::Heard(Box::new(notification)));
            }
            if self.generation != self.client.generation || self.client.socket.is_none() {
                self.client.inbox.clear();
                let params = params::ThreadResume {
                    thread_id: self.thread,
                    after_seq: Some(self.seq),
                    ..Default::default()
                };
                self.client.call(method::ThreadResume, &params).await?;
                self.generation = self.client.generation;
                return Ok(Event::Reconnected);
            }
            let frame = match self.client.inbox.pop_front() {
                Some(frame) => Some(frame),
                None => self.client.read().await?,
            };
            let Some(frame) = frame else { return Ok(Event::Disconnected) };
            if let (None, Some(method)) = (frame.id, frame.method)
                && let Some(notification) = Notification::parse(method, frame.params)
            {
                self.take(notification)?;
            }
        }
    }

    fn take(&mut self, mut notification: Notification) -> Result<()> {
        match notification.place.seq {
            Some(seq) if seq <= self.seq => return Ok(()),
            seq => self.seq = seq.unwrap_or(self.seq),
        }
        match &notification.update {
            Update::Deleted {} => bail!("the thread has been deleted"),
            Update::ItemEnded { item, .. } => _ = self.streamed.remove(&item.id),
            _ => {}
        }
        if notification.update.delta_mut().is_none_or(|delta| self.keep_what_is_new(delta)) {
            self.ready.push_back(notification);
        }
        Ok(())
    }

    /// Returns whether anything is.
    fn keep_what_is_new(&mut self, delta: &mut Delta) -> bool {
        let seen = self.streamed.entry(delta.item_id).or_default();
        let repeated = seen.saturating_sub(delta.offset);
        let Some(fresh) = delta.delta.get(repeated..).filter(|text| !text.is_empty()) else {
            return false;
        };
        *seen = delta.offset + delta.delta.len();
        delta.delta = fresh.into();
        delta.offset += repeated;
        true
    }
}
