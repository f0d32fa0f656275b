//! One thread's events, without a gap or a repeat, across any number of reconnections.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, bail};
use selvedge::{AskId, ItemId, ThreadId, TurnId};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::app_server::wire::{Approval, Item, Thread, Turn};

pub struct Follower {
    pub client: Client,
    pub thread: ThreadId,
    /// The connection on which the thread was last resumed.
    generation: u64,
    seq: u64,
    /// How many bytes of each open item have been passed on.
    streamed: HashMap<ItemId, usize>,
    ready: VecDeque<Event>,
}

pub struct Event {
    pub update: Update,
    /// The notification as it came.
    pub raw: Value,
}

#[derive(Deserialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Update {
    #[serde(rename = "turn/started")]
    TurnStarted { turn: Turn },
    #[serde(rename = "turn/completed")]
    TurnEnded { turn: Turn },
    #[serde(rename = "item/started")]
    ItemStarted { item: Item },
    #[serde(rename = "item/completed")]
    ItemEnded { item: Item },
    #[serde(rename = "item/agentMessage/delta")]
    Said { item_id: ItemId, delta: String },
    #[serde(rename = "item/reasoning/summaryTextDelta")]
    Thought { delta: String },
    #[serde(rename = "item/commandExecution/outputDelta")]
    Output { item_id: ItemId, delta: String },
    #[serde(rename = "approval/requested")]
    Asked(Box<Approval>),
    #[serde(rename = "approval/resolved")]
    Resolved { approval_id: AskId },
    #[serde(rename = "turn/plan/updated")]
    Planned { plan: Vec<PlanStep> },
    #[serde(rename = "turn/diff/updated")]
    Diffed { diff: String, skipped: Vec<String> },
    #[serde(rename = "warning")]
    Warned { message: String },
    #[serde(rename = "error")]
    Retrying { error: Value },
    #[serde(skip)]
    Disconnected,
    #[serde(skip)]
    Reconnected,
    #[serde(skip)]
    Other,
}

#[derive(Deserialize)]
pub struct PlanStep {
    pub step: String,
    pub status: String,
}

impl From<Update> for Event {
    fn from(update: Update) -> Self {
        Self { update, raw: Value::Null }
    }
}

impl Follower {
    /// Follows from now on; what waits for an answer comes first. Also returns the thread as it is now.
    pub async fn new(client: Client, thread: ThreadId, params: Value) -> Result<(Self, Thread)> {
        let (streamed, ready) = Default::default();
        let mut follower = Self { client, thread, generation: 0, seq: 0, streamed, ready };
        let described = follower.start_afresh(params).await?;
        Ok((follower, described))
    }

    /// Skips to the present, as [`new`](Self::new) does.
    pub async fn start_afresh(&mut self, mut params: Value) -> Result<Thread> {
        (params["threadId"], params["excludeTurns"]) = (json!(self.thread), true.into());
        // Whatever an earlier subscription sent is not part of this one.
        self.client.call("thread/unsubscribe", json!({ "threadId": self.thread })).await?;
        self.client.inbox.clear();
        let reply = self.client.call("thread/resume", params).await?;
        let described = Thread::deserialize(&reply["thread"])?;
        let waiting = |approval: &Approval| Event {
            raw: json!({ "method": "approval/requested", "params": approval }),
            ..Update::Asked(Box::new(approval.clone())).into()
        };
        (self.generation, self.seq) =
            (self.client.generation, u64::deserialize(&reply["lastSeq"])?);
        self.ready = described.pending_approvals.iter().map(waiting).collect();
        self.streamed.clear();
        Ok(described)
    }

    /// The position of the last event that was passed on.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// The items of `turn`, or of the whole thread, up to that position.
    pub async fn items(&mut self, turn: Option<TurnId>) -> Result<Vec<Item>> {
        #[derive(Deserialize)]
        struct Entry {
            item: Item,
        }
        let params = json!({ "threadId": self.thread, "turnId": turn, "asOf": self.seq });
        Ok(self
            .client
            .list::<Entry>("thread/items/list", params, usize::MAX)
            .await?
            .into_iter()
            .map(|entry| entry.item)
            .collect())
    }

    /// This turn, or else the latest, as it was at that position, if it had begun.
    pub async fn turn(&mut self, id: Option<TurnId>) -> Result<Option<Turn>> {
        let params = json!({ "threadId": self.thread, "itemsView": "notLoaded", "asOf": self.seq });
        let turns = self
            .client
            .list::<Turn>("thread/turns/list", params, id.map_or(1, |_| usize::MAX))
            .await?;
        Ok(turns.into_iter().find(|turn| id.is_none_or(|id| turn.id == id)))
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            if self.generation != self.client.generation || self.client.socket.is_none() {
                self.client.inbox.clear();
                self.client
                    .call("thread/resume", json!({ "threadId": self.thread, "afterSeq": self.seq }))
                    .await?;
                self.generation = self.client.generation;
                return Ok(Update::Reconnected.into());
            }
            let frame = match self.client.inbox.pop_front() {
                Some(frame) => frame,
                None => match self.client.read().await {
                    Some(frame) => frame,
                    None => return Ok(Update::Disconnected.into()),
                },
            };
            match (frame.id, frame.method) {
                (None, Some(method)) if method == "thread/deleted" => {
                    bail!("the thread has been deleted")
                }
                (None, Some(method)) => self.take(method, frame.params),
                _ => {}
            }
        }
    }

    fn take(&mut self, method: String, mut params: Value) {
        match params["seq"].as_u64() {
            Some(seq) if seq <= self.seq => return,
            seq => self.seq = seq.unwrap_or(self.seq),
        }
        if let (Ok(item), Some(offset), Some(text)) = (
            ItemId::deserialize(&params["itemId"]),
            params["offset"].as_u64(),
            params["delta"].as_str(),
        ) {
            let seen = self.streamed.entry(item).or_default();
            let (repeated, end) =
                (seen.saturating_sub(offset as usize), offset as usize + text.len());
            let Some(fresh) =
                text.get(repeated..).filter(|fresh| !fresh.is_empty()).map(String::from)
            else {
                return;
            };
            (params["offset"], params["delta"], *seen) =
                ((end - fresh.len()).into(), fresh.into(), end);
        }
        let raw = json!({ "method": method, "params": params });
        let update = Update::deserialize(&raw).unwrap_or(Update::Other);
        if let Update::ItemEnded { item } = &update {
            self.streamed.remove(&item.id);
        }
        self.ready.push_back(Event { update, raw });
    }
}
