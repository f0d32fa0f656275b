//! Reading a thread. None of this waits for its actor.

use selvedge_core::{Error, Result, owner::State, types::*};

use super::Thread;
use crate::{
    actor::ToThread,
    observer::{History, Page, Paging, Subscription, ThreadInfo, TurnInfo},
    store::Store,
    sync::blocking,
};

impl Thread {
    pub(super) fn store(&self) -> &Store {
        &self.runtime.services().store
    }

    pub(super) fn history(&self) -> History<'_> {
        History { store: self.store(), thread: self.id }
    }

    pub(super) async fn state_at(&self, seq: u64) -> Result<State> {
        let thread = self.clone();
        blocking(move || Ok(thread.store().state_at(thread.id, seq)?)).await
    }

    /// Its name, settings and status.
    pub fn info(&self) -> Result<ThreadInfo> {
        self.runtime.services().observer.info(self.id)
    }

    /// Its events after the position `after`, or from now on, without a gap or a repeat.
    /// A thread that has a subscriber stays loaded.
    pub fn subscribe(&self, after: Option<u64>) -> Result<Subscription> {
        let services = self.runtime.services();
        self.store().row(self.id)?.ok_or(Error::NoSuchThread(self.id))?;
        let subscription = Subscription::new(
            services.store.clone(),
            self.id,
            services.observer.feed(self.id)?,
            after,
        );
        self.post(ToThread::Wake).map(|()| subscription)
    }

    /// Waits for `turn` to end. Returns how it did, and the model's last message in it.
    pub async fn finished(&self, turn: TurnId) -> Result<(TurnEnd, String)> {
        let mut info = self.turn(turn)?;
        let feed = self.runtime.services().observer.feed(self.id)?;
        let mut changes = feed.live.subscribe();
        self.post(ToThread::Wake)?;
        changes.mark_changed();
        while info.end.is_none() {
            changes.changed().await.map_err(|_| Error::Closed)?;
            let live = changes.borrow_and_update().clone();
            live.end.map_or(Ok(()), Err)?;
            if live.turn != Some(turn) {
                info = self.turn(turn)?;
            }
        }
        let said = |item: Item| {
            if let (Body::AgentMessage(text), false) = (item.body, item.abandoned) {
                Some(text)
            } else {
                None
            }
        };
        let last = self.items(Some(&info), &Paging::newest(16))?.entries.into_iter().find_map(said);
        Ok((info.end.ok_or(Error::Closed)?, last.unwrap_or_default()))
    }

    /// A page of its turns.
    pub fn turns(&self, paging: &Paging) -> Result<Page<TurnInfo>> {
        self.history().turns(paging)
    }

    /// One of its turns.
    pub fn turn(&self, id: TurnId) -> Result<TurnInfo> {
        self.history().turn(id)
    }

    /// A page of the items of `turn`, or of all turns, in the order in which they began.
    pub fn items(&self, turn: Option<&TurnInfo>, paging: &Paging) -> Result<Page<Item>> {
        self.history().items(turn, paging)
    }

    /// A page of its receipts, oldest first, those of reverted turns included.
    pub fn receipts(&self, paging: &Paging) -> Result<Page<Receipt>> {
        self.history().receipts(paging)
    }

    /// What `turn` changed in the workspace. `None` if it ran nothing that could write.
    pub fn diff(&self, turn: TurnId) -> Result<Option<Diff>> {
        Ok(self.history().diff(&self.turn(turn)?)?.map(|(_, diff)| diff))
    }

    /// The whole of an output or a result that was cut, by the id that the cut names.
    pub fn output(&self, id: &str) -> Result<String> {
        self.store().kept_output(self.id, id)
    }

    /// The bytes of a picture in one of its items.
    pub fn image(&self, image: &Image) -> Result<Vec<u8>> {
        Ok(self.store().blob(image.digest())?)
    }

    /// Its sub-agents and theirs, parents first.
    pub fn descendants(&self) -> Result<Vec<ThreadInfo>> {
        let root = self.info()?.lineage.map_or(self.id, |lineage| lineage.root);
        let members = self.store().members(root)?.into_iter().map(|(id, _)| id);
        let mut agents = self.runtime.services().observer.infos(members)?;
        agents.sort_by_key(|agent| {
            (agent.lineage.as_ref().map(|lineage| lineage.depth), agent.created_at)
        });
        let mut ours = std::collections::HashSet::from([self.id]);
        agents.retain(|agent| {
            agent.lineage.as_ref().is_some_and(|lineage| ours.contains(&lineage.parent))
                && ours.insert(agent.id)
        });
        Ok(agents)
    }
}
