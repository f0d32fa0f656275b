use std::{
    collections::{HashMap, VecDeque},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{Stream, StreamExt, stream::BoxStream};
use selvedge_core::{
    Error, Result,
    owner::Fact,
    types::{Activity, Item, ItemId, ThreadId},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{
    Delta, Event, Feed, LiveText, Status,
    feed::{LiveState, kind_of},
};
use crate::store::Store;

/// A change of an activity's detail alone is told no more often than this.
const DETAIL_INTERVAL: Duration = Duration::from_millis(200);

/// A thread's events, read from its log at the reader's own pace. It ends after an error.
pub struct Subscription {
    live_after: u64,
    events: BoxStream<'static, Result<Event>>,
}

impl Subscription {
    /// The position that the log had reached when the subscription began.
    pub fn last_seq(&self) -> u64 {
        self.live_after
    }

    pub(crate) fn new(store: Store, thread: ThreadId, feed: Arc<Feed>, after: Option<u64>) -> Self {
        let changes = feed.live.subscribe();
        let live = changes.borrow().clone();
        let live_after = live.seq;
        let status = live.status.clone();
        let cursor = after.map_or(live_after, |after| after.min(live_after));
        let trouble = store.log.trouble();
        let sent = HashMap::new();
        let ready = VecDeque::new();
        let reader = Reader {
            store,
            activity: status.overrule(live.activity()),
            activity_told_at: Instant::now(),
            thread,
            _feed: feed,
            changes,
            trouble,
            cursor,
            replay: Some(live),
            status,
            sent,
            ready,
        };
        let events = futures::stream::try_unfold(reader, |mut reader| async {
            Ok(Some((reader.next().await?, reader)))
        });
        Self { live_after, events: events.boxed() }
    }
}

impl Stream for Subscription {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.events.poll_next_unpin(cx)
    }
}

struct Reader {
    store: Store,
    thread: ThreadId,
    _feed: Arc<Feed>,
    changes: watch::Receiver<LiveState>,
    trouble: watch::Receiver<Option<String>>,
    cursor: u64,
    /// Where the replay ends, until it has.
    replay: Option<LiveState>,
    status: Status,
    activity: Activity,
    activity_told_at: Instant,
    /// The open items whose text has been looked at, with how much of it has been given out.
    sent: HashMap<ItemId, (Arc<LiveText>, usize)>,
    ready: VecDeque<Event>,
}

impl Reader {
    async fn next(&mut self) -> Result<Event> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            let live =
                self.replay.clone().unwrap_or_else(|| self.changes.borrow_and_update().clone());
            if let Some(end) = live.end {
                return Err(end);
            }
            if self.cursor < live.seq {
                self.read_up_to(live.seq)?;
                continue;
            }
            self.take_live_text(&live);
            let activity = live.activity();
            self.ready.extend(self.replay.take().map(|replay| Event::CaughtUp(replay.asks)));
            let status =
                self.trouble.borrow_and_update().clone().map_or(live.status, Status::Unavailable);
            let is_detail_untold = self.take_activity(status.overrule(activity));
            if status != self.status {
                self.status = status.clone();
                self.ready.push_back(Event::Status(status));
            }
            if self.ready.is_empty() {
                tokio::select! {
                    changed = self.changes.changed() => changed.map_err(|_| Error::Closed)?,
                    changed = self.trouble.changed() => changed.map_err(|_| Error::Closed)?,
                    () = sleep_until(self.activity_told_at + DETAIL_INTERVAL), if is_detail_untold => {}
                }
            }
        }
    }

    /// Returns whether a change was held back.
    fn take_activity(&mut self, activity: Activity) -> bool {
        if activity == self.activity {
            return false;
        }
        if activity.state == self.activity.state
            && self.activity_told_at.elapsed() < DETAIL_INTERVAL
        {
            return true;
        }
        self.activity = activity.clone();
        self.activity_told_at = Instant::now();
        self.ready.push_back(Event::Activity(activity));
        false
    }

    fn read_up_to(&mut self, last: u64) -> Result<()> {
        let records = self.store.records_after(self.thread, self.cursor)?;
        if records.is_empty() {
            return Err(Error::NoSuchThread(self.thread));
        }
        for (seq, record) in records.into_iter().take_while(|(seq, _)| *seq <= last) {
            self.cursor = seq;
            if let (Fact::ItemEnded(item), None) = (&record.fact, &self.replay) {
                self.take_last_text(item);
            }
            self.ready.extend(super::event_of(seq, record));
        }
        Ok(())
    }

    fn take_live_text(&mut self, live: &LiveState) {
        for streamed in live.open.iter().filter(|streamed| streamed.started <= self.cursor) {
            let (_, sent) = self.sent.entry(streamed.item).or_insert_with(|| (streamed.clone(), 0));
            let offset = *sent;
            let text = streamed.from(*sent);
            *sent += text.len();
            self.ready.extend((!text.is_empty()).then_some(Event::Delta(Delta {
                turn: streamed.turn,
                item: streamed.item,
                kind: streamed.kind,
                offset,
                text,
            })));
        }
    }

    fn take_last_text(&mut self, item: &Item) {
        let Some((kind, whole)) = kind_of(item).zip(item.streamed_text()) else { return };
        let (offset, text) = self
            .sent
            .remove(&item.id)
            .map_or((0, whole.into()), |(streamed, sent)| (sent, streamed.from(sent)));
        self.ready.extend((!text.is_empty()).then_some(Event::Delta(Delta {
            turn: item.turn,
            item: item.id,
            kind,
            offset,
            text,
        })));
    }
}
