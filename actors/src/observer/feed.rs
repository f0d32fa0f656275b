//! What subscribers need beside the log: word that it has grown, and the text of open items.

use std::sync::Arc;

use parking_lot::Mutex;
use selvedge_core::{
    Error,
    owner::{OpenItem, State},
    text::start_of,
    types::{Activity, ActivityState, Ask, Body, Item, ItemId, ThreadId, TurnId},
};
use tokio::sync::{broadcast, watch};

use super::{DeltaKind, Status};
use crate::store::tables::ThreadRow;

const MAX_LIVE_OUTPUT_BYTES: usize = 1 << 20;

/// Outlives the thread's actor, so that a restart or an unloading is nothing to a subscriber.
pub(crate) struct Feed {
    pub live: watch::Sender<LiveState>,
    thread: ThreadId,
    /// Those who watch all threads.
    changes: broadcast::Sender<ThreadId>,
}

#[derive(Clone, Default)]
pub(crate) struct LiveState {
    pub seq: u64,
    pub status: Status,
    /// As the log has it.
    logged: Activity,
    /// What an operation knows and the log does not.
    shown: Option<Activity>,
    /// The running turn, once the thread is loaded.
    pub turn: Option<TurnId>,
    pub asks: Vec<Ask>,
    pub open: Vec<Arc<LiveText>>,
    /// Why there will be no more events.
    pub end: Option<Error>,
}

/// The text so far of an open item.
pub(crate) struct LiveText {
    pub item: ItemId,
    pub turn: TurnId,
    pub kind: DeltaKind,
    pub started: u64,
    /// With how many bytes of its source have gone into it.
    text: Mutex<(String, u64)>,
    feed: std::sync::Weak<Feed>,
}

pub(super) fn kind_of(item: &Item) -> Option<DeltaKind> {
    match item.body {
        Body::AgentMessage(_) => Some(DeltaKind::Message),
        Body::Reasoning(_) => Some(DeltaKind::Reasoning),
        Body::Command { .. } => Some(DeltaKind::Output),
        _ => None,
    }
}

impl LiveState {
    pub fn activity(&self) -> Activity {
        let shown = self.shown.as_ref().filter(|_| self.logged.state == ActivityState::Working);
        shown.unwrap_or(&self.logged).clone()
    }
}

/// Dropping it ends what [`Feed::show`] began.
pub(crate) struct Showing<'a>(&'a Feed);

impl Drop for Showing<'_> {
    fn drop(&mut self) {
        self.0.change(|live| live.shown = None);
    }
}

impl Feed {
    pub fn at_rest(
        thread: ThreadId,
        row: Option<ThreadRow>,
        changes: broadcast::Sender<ThreadId>,
    ) -> Self {
        let live = row.map(|row| LiveState {
            seq: row.seq,
            status: Status::of(row.has_turn, &row.summary.asks),
            logged: row.activity,
            asks: row.summary.asks,
            ..LiveState::default()
        });
        Self { live: watch::Sender::new(live.unwrap_or_default()), thread, changes }
    }

    fn change(&self, change: impl FnOnce(&mut LiveState)) {
        self.live.send_modify(change);
        let _nobody_watches = self.changes.send(self.thread);
    }

    pub fn publish(self: &Arc<Self>, state: &State) {
        self.change(|live| {
            let text_of = |open: &OpenItem| {
                let known = live.open.iter().find(|text| text.item == open.item.id);
                known.cloned().or_else(|| self.live_text(open))
            };
            *live = LiveState {
                seq: state.seq,
                turn: state.active_turn(),
                status: Status::of(state.turn().is_some(), state.asks()),
                logged: state.activity(),
                open: state.open_items().iter().filter_map(text_of).collect(),
                shown: live.shown.take(),
                asks: state.asks().to_vec(),
                end: None,
            };
        });
    }

    fn live_text(self: &Arc<Self>, OpenItem { seq, item, .. }: &OpenItem) -> Option<Arc<LiveText>> {
        Some(Arc::new(LiveText {
            item: item.id,
            turn: item.turn,
            kind: kind_of(item)?,
            started: *seq,
            text: Mutex::default(),
            feed: Arc::downgrade(self),
        }))
    }

    /// Says more exactly what a working thread is doing.
    pub fn show(&self, activity: Activity) -> Showing<'_> {
        self.change(|live| live.shown = Some(activity));
        Showing(self)
    }

    pub fn set_unavailable(&self, cause: String) {
        self.change(|live| live.status = Status::Unavailable(cause));
    }

    pub fn end(&self, cause: Error) {
        self.change(|live| live.end = Some(cause));
    }

    pub fn is_followed(&self) -> bool {
        self.live.receiver_count() > 0
    }

    pub fn text(&self, item: ItemId) -> Option<Arc<LiveText>> {
        self.live.borrow().open.iter().find(|text| text.item == item).cloned()
    }
}

impl LiveText {
    pub fn push(&self, more: &str, source_position: u64) {
        let mut text = self.text.lock();
        let room = if self.kind == DeltaKind::Output {
            MAX_LIVE_OUTPUT_BYTES.saturating_sub(text.0.len())
        } else {
            usize::MAX
        };
        text.0 += start_of(more, room);
        if more.len() >= room && room > 0 {
            text.0 += "\n[Live output stops here. Its end is shown when the command ends.]\n";
        }
        text.1 = source_position;
        drop(text);
        if let Some(feed) = self.feed.upgrade().filter(|_| !more.is_empty()) {
            feed.live.send_modify(|_| {});
        }
    }

    pub fn is_full(&self) -> bool {
        self.text.lock().0.len() >= MAX_LIVE_OUTPUT_BYTES
    }

    pub fn source_position(&self) -> u64 {
        self.text.lock().1
    }

    pub fn from(&self, offset: usize) -> String {
        self.text.lock().0.get(offset..).unwrap_or_default().into()
    }
}
