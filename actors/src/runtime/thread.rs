use std::path::PathBuf;

use selvedge_storage::Scan;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::{Runtime, blocking};
use crate::{
    Error, Message, Page, Paging, Result, Subscription, ThreadInfo, TurnInfo,
    actor::{
        supervisor,
        thread::{self as actor, Ack},
    },
    error::invalid,
    event::*,
    executor::{reading, undo},
    observer::{history::History, index, listing},
    owner::{Input, Route, State},
};

const MAX_NAME_BYTES: usize = 1024;

/// A handle to one thread. Whatever a method acknowledges is on disk.
#[derive(Clone)]
pub struct Thread {
    pub(super) runtime: Runtime,
    pub(super) id: ThreadId,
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

/// A command that goes on in the background.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Terminal {
    /// Its number.
    pub session: SessionId,
    /// Its item.
    pub item: ItemId,
    /// Its script.
    pub command: String,
    /// Where it runs.
    pub cwd: PathBuf,
}

impl Ack {
    fn turn(self) -> Result<TurnId> {
        match self.placement {
            Some(Placement::Started(_, turn)) => Ok(turn),
            _ => invalid("a message with this key is in the queue; use a new key"),
        }
    }
}

/// Telling it things.
impl Thread {
    /// The thread's id.
    pub fn id(&self) -> ThreadId {
        self.id
    }

    pub(super) fn post(&self, message: actor::Message) -> Result<()> {
        self.runtime
            .0
            .supervisor
            .cast(supervisor::Message::Route(self.id, message))
            .map_err(|_| Error::Closed)
    }

    pub(super) async fn ask<T>(
        &self,
        message: impl FnOnce(actor::Reply<T>) -> actor::Message,
    ) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        self.post(message(reply))?;
        outcome.await.map_err(|_| Error::Restarted)?
    }

    pub(super) async fn tell(&self, input: Input, blobs: Vec<Vec<u8>>) -> Result<Ack> {
        self.runtime.world().log.check_room()?;
        self.ask(|reply| actor::Message::Tell(Box::new(input), blobs, Some(reply))).await
    }

    async fn order(&self, input: Input) -> Result<()> {
        self.tell(input, Vec::new()).await.map(drop)
    }

    async fn look<T: Send + 'static>(
        &self,
        view: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| {
            actor::Message::Look(Box::new(move |state| drop(reply.send(state.map(view)))))
        })
        .await
    }

    async fn submit(&self, message: Message, route: Route) -> Result<Ack> {
        let (submission, blobs) = message.into_submission()?;
        self.tell(Input::Submit(submission, route), blobs).await
    }

    /// Starts a turn with `message`, or adds it to the turn that is running.
    pub async fn send(&self, message: impl Into<Message>) -> Result<TurnId> {
        let message = message.into();
        let route = Route::Start(message.goal.clone());
        self.submit(message, route).await?.turn()
    }

    /// Adds `message` to `turn`, which must be running.
    pub async fn steer(&self, turn: TurnId, message: impl Into<Message>) -> Result<TurnId> {
        self.submit(message.into(), Route::Steer(turn)).await?.turn()
    }

    /// Has `message` start a turn of its own once the thread is idle.
    pub async fn enqueue(&self, message: impl Into<Message>) -> Result<Placement> {
        self.submit(message.into(), Route::Queue).await?.placement.ok_or(Error::Restarted)
    }

    /// The queue, in order.
    pub async fn queue(&self) -> Result<Vec<Submission>> {
        self.look(|state| state.queue.clone()).await
    }

    /// Replaces what a queued message says.
    pub async fn edit_queued(&self, id: ItemId, message: impl Into<Message>) -> Result<()> {
        let (submission, blobs) = message.into().into_submission()?;
        self.tell(Input::Requeue(id, submission.content), blobs).await.map(drop)
    }

    /// Drops a queued message. Returns whether it was there.
    pub async fn remove_queued(&self, id: ItemId) -> Result<bool> {
        Ok(self.tell(Input::Unqueue(id), Vec::new()).await?.changed)
    }

    /// Puts the queue in this order.
    pub async fn reorder_queue(&self, order: Vec<ItemId>) -> Result<()> {
        self.order(Input::Reorder(order)).await
    }

    /// Starts a turn with this queued message, or the first. For a queue that an interrupt has paused.
    pub async fn start_queued(&self, id: Option<ItemId>) -> Result<TurnId> {
        self.tell(Input::StartQueued(id), Vec::new()).await?.turn()
    }

    /// Ends `turn`, or whichever is running. Nothing starts another until the user speaks again.
    pub async fn interrupt(&self, turn: Option<TurnId>) -> Result<()> {
        self.order(Input::Interrupt(turn)).await
    }

    /// Ends the turn and the background terminals of this thread and of all its descendants.
    pub async fn stop_tree(&self) -> Result<()> {
        self.order(Input::Halt).await
    }

    /// Answers an approval or a question, of this thread or of a descendant. The first answer
    /// wins; a later one returns `false` and does nothing.
    pub async fn answer(&self, ask: AskId, answer: Answer) -> Result<bool> {
        let Some(ask) = self.info()?.asks.into_iter().find(|waiting| waiting.id == ask) else {
            return Ok(false);
        };
        Ok(self
            .runtime
            .thread(ask.thread)
            .tell(Input::Answer(ask.id, answer), Vec::new())
            .await?
            .changed)
    }

    /// Changes the settings, from the next model call or tool call on.
    pub async fn configure(&self, settings: Settings) -> Result<()> {
        self.order(Input::Configure(Box::new(self.runtime.checked(settings)?))).await
    }

    /// Names the thread.
    pub async fn rename(&self, name: &str) -> Result<()> {
        if !(1..=MAX_NAME_BYTES).contains(&name.trim().len()) {
            return invalid(format!("a name has 1 to {MAX_NAME_BYTES} bytes"));
        }
        self.order(Input::Name(name.trim().into())).await
    }

    /// Moves the thread out of the usual list, or back.
    pub async fn set_archived(&self, archived: bool) -> Result<()> {
        self.order(Input::Archive(archived)).await
    }

    /// Starts a turn that shortens the prompt.
    pub async fn compact(&self) -> Result<TurnId> {
        self.tell(Input::Compact, Vec::new()).await?.started.ok_or(Error::Restarted)
    }

    /// The commands that go on in the background.
    pub async fn terminals(&self) -> Result<Vec<Terminal>> {
        let terminal = |item: &Item| match &item.body {
            Body::Command { command, cwd, session, .. } => Some(Terminal {
                session: (*session)?,
                item: item.id,
                command: command.clone(),
                cwd: cwd.clone(),
            }),
            _ => None,
        };
        self.look(move |state| state.open.iter().filter_map(|open| terminal(&open.item)).collect())
            .await
    }

    /// Stops this background terminal, or all. Returns whether any was running.
    pub async fn stop_terminal(&self, session: Option<SessionId>) -> Result<bool> {
        Ok(self.tell(Input::StopSession(session), Vec::new()).await?.changed)
    }

    /// Takes `turn` and all later ones out of the history and the prompt. Files and receipts stay.
    pub async fn revert(&self, turn: TurnId) -> Result<()> {
        let first = self.turn(turn)?.span.0;
        self.order(Input::Revert(first, self.state_at(first - 1).await?.into_prompt_facts())).await
    }

    /// Puts back the files that `turns`, given oldest first, changed, and returns their paths.
    /// If any has been changed since, it does nothing and names them.
    pub async fn undo(&self, turns: &[TurnId]) -> Result<Vec<PathBuf>> {
        if self.look(State::active_turn).await?.is_some() {
            return Err(Error::Busy);
        }
        let diffs =
            turns.iter().filter_map(|turn| self.diff(*turn).transpose()).collect::<Result<_>>()?;
        let restored = undo::undo(self.runtime.world(), &self.info()?.settings, diffs).await?;
        if !restored.is_empty() {
            let names = crate::text::abridge(&format!("{restored:?}"), 2000).into_owned();
            self.order(Input::Note(format!(
                "[The user has undone earlier changes to these files: {names}]"
            )))
            .await?;
        }
        Ok(restored)
    }

    /// Whether neither it nor a descendant has work, queued input or an undelivered result.
    pub(super) async fn is_at_rest(&self) -> Result<bool> {
        for id in self.descendants()?.iter().map(|agent| agent.id).chain([self.id]) {
            if self
                .runtime
                .thread(id)
                .look(|state| {
                    state.is_unfinished() || !state.inbox.is_empty() || !state.queue.is_empty()
                })
                .await?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Stops the thread and its descendants, and removes them with their blobs and index entries.
    pub async fn delete(&self) -> Result<()> {
        self.stop_tree().await?;
        let mut descendants = self.descendants()?;
        descendants.sort_by_key(|agent| {
            std::cmp::Reverse(agent.lineage.as_ref().map(|lineage| lineage.depth))
        });
        for thread in
            descendants.iter().map(|agent| self.runtime.thread(agent.id)).chain([self.clone()])
        {
            thread.stop_tree().await?;
            thread.ask(actor::Message::Erase).await?;
        }
        Ok(())
    }
}

/// Reading it. None of this waits for its actor.
impl Thread {
    pub(super) fn history(&self) -> History<'_> {
        History { log: &self.runtime.world().log, thread: self.id }
    }

    pub(super) async fn state_at(&self, seq: u64) -> Result<State> {
        let thread = self.clone();
        let start = index::checkpoint(self.history().log, self.id)
            .filter(|state| state.seq <= seq)
            .unwrap_or_default();
        blocking(move || thread.history().replay(start, seq)).await
    }

    /// Its name, settings and status.
    pub fn info(&self) -> Result<ThreadInfo> {
        listing::info(self.runtime.world(), self.id)
    }

    /// Its events after the position `after`, or from now on, without a gap or a repeat.
    /// A thread that has a subscriber stays loaded.
    pub fn subscribe(&self, after: Option<u64>) -> Result<Subscription> {
        let world = self.runtime.world();
        index::row(&world.log, self.id)?.ok_or(Error::NoSuchThread(self.id))?;
        let subscription =
            Subscription::new(world.log.clone(), self.id, world.feed(self.id)?, after);
        self.post(actor::Message::Mail).map(|()| subscription)
    }

    /// Waits for `turn` to end. Returns how it did, and the model's last message in it.
    pub async fn finished(&self, turn: TurnId) -> Result<(TurnEnd, String)> {
        let mut info = self.turn(turn)?;
        let feed = self.runtime.world().feed(self.id)?;
        let mut changes = feed.0.subscribe();
        self.post(actor::Message::Mail)?;
        changes.mark_changed();
        while info.end.is_none() {
            changes.changed().await.map_err(|_| Error::Closed)?;
            let present = changes.borrow_and_update().clone();
            present.end.map_or(Ok(()), Err)?;
            if present.turn != Some(turn) {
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
        self.history().diff(&self.turn(turn)?)
    }

    /// The whole of an output or a result that was cut, by the id that the cut names.
    pub fn output(&self, id: &str) -> Result<String> {
        reading::kept_output(self.history().log, self.id, id)
    }

    /// The bytes of a picture in one of its items.
    pub fn image(&self, image: &Image) -> Result<Vec<u8>> {
        Ok(self.history().log.blob(image.digest)?)
    }

    /// Its sub-agents and theirs, parents first.
    pub fn descendants(&self) -> Result<Vec<ThreadInfo>> {
        let root = self.info()?.lineage.map_or(self.id, |lineage| lineage.root);
        let members = self.history().log.keys(index::TREES, Scan::all(root.bytes()))?;
        let mut agents = listing::infos(
            self.runtime.world(),
            members.iter().filter_map(|key| ThreadId::starting(key)),
        )?;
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
