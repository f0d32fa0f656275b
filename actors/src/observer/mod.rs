//! Projections of the log. Nothing here creates a fact or decides anything.

mod event;
mod feed;
mod history;
mod listing;
mod paging;
mod subscription;

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use selvedge_core::{Result, types::ThreadId};
use tokio::sync::broadcast;

use crate::{store::Store, sync::Registry};

pub use self::{
    event::{Delta, DeltaKind, Event, Happening, Notice, NoticeKind, Status, event_of},
    history::TurnInfo,
    listing::{Query, ThreadInfo},
    paging::{Page, Paging},
    subscription::Subscription,
};
pub(crate) use self::{
    feed::{Feed, LiveText},
    history::History,
};

const MAX_UNREAD_NOTICES: usize = 256;
const MAX_UNREAD_CHANGES: usize = 1024;

/// What clients can see of the threads of one runtime.
pub(crate) struct Observer {
    store: Store,
    pub feeds: Registry<ThreadId, Feed>,
    pub notices: broadcast::Sender<Notice>,
    pub changes: broadcast::Sender<ThreadId>,
    /// Threads that wait for the user's word, because the world may be ahead of their logs.
    pub held: Mutex<HashSet<ThreadId>>,
}

impl Observer {
    pub fn new(store: Store) -> Self {
        let notices = broadcast::Sender::new(MAX_UNREAD_NOTICES);
        Self {
            store,
            feeds: Registry::default(),
            notices,
            changes: broadcast::Sender::new(MAX_UNREAD_CHANGES),
            held: Mutex::default(),
        }
    }

    pub fn feed(&self, thread: ThreadId) -> Result<Arc<Feed>> {
        self.feeds.get_or_make(thread, || {
            Ok(Feed::at_rest(thread, self.store.row(thread)?, self.changes.clone()))
        })
    }

    pub fn give_notice(&self, thread: ThreadId, followed: bool, kind: NoticeKind) {
        drop(self.notices.send(Notice { thread, followed, kind }));
    }

    /// Why the thread may not act, if it is held.
    pub fn hold_on(&self, thread: ThreadId) -> Option<String> {
        let words = "the store was restored or salvaged, so this thread's work may have gone \
            further than its log says; check, then run `selvedge store resume`, with --interrupt \
            to end the work";
        self.held.lock().contains(&thread).then(|| words.into())
    }

    pub fn release(&self, thread: ThreadId) {
        self.held.lock().remove(&thread);
    }
}
