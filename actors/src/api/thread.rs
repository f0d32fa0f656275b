use std::path::PathBuf;

use selvedge_core::{
    Error, Result, invalid,
    owner::{Input, Route, State},
    types::*,
};
use tokio::sync::oneshot;

use super::Runtime;
use crate::{
    Paging,
    actor::{Ack, Reply, ToSupervisor, ToThread},
    host::message::{MAX_KEY_BYTES, Message},
    store::{Placement, failed},
    sync::blocking,
};

const MAX_NAME_BYTES: usize = 1024;
const MAX_COMMAND_BYTES: usize = 64 << 10;
/// A client sends a command again within seconds, so it is among these.
const RECENT_ITEMS: usize = 1000;

/// A handle to one thread. Whatever a method acknowledges is on disk.
#[derive(Clone)]
pub struct Thread {
    pub(super) runtime: Runtime,
    pub(super) id: ThreadId,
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

impl Thread {
    /// The thread's id.
    pub fn id(&self) -> ThreadId {
        self.id
    }

    pub(super) fn post(&self, message: ToThread) -> Result<()> {
        self.runtime
            .0
            .supervisor
            .cast(ToSupervisor::Route(self.id, message))
            .map_err(|_| Error::Closed)
    }

    pub(super) async fn ask<T>(&self, message: impl FnOnce(Reply<T>) -> ToThread) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        self.post(message(reply))?;
        outcome.await.map_err(|_| Error::Restarted)?
    }

    pub(super) async fn tell(&self, input: Input, blobs: Vec<Vec<u8>>) -> Result<Ack> {
        let only_stops = matches!(
            input,
            Input::Interrupt { .. }
                | Input::Cancel
                | Input::Halt
                | Input::StopSession { .. }
                | Input::Unqueue { .. }
        );
        if !only_stops {
            self.runtime.services().store.log.check_room().map_err(failed)?;
        }
        self.ask(|reply| ToThread::Tell { input: Box::new(input), blobs, reply: Some(reply) }).await
    }

    async fn order(&self, input: Input) -> Result<()> {
        self.tell(input, Vec::new()).await.map(drop)
    }

    pub(super) async fn look<T: Send + 'static>(
        &self,
        view: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| ToThread::Look(Box::new(move |state| drop(reply.send(state.map(view))))))
            .await
    }

    async fn submit(&self, message: Message, route: Route) -> Result<Ack> {
        let message = self.runtime.services().check_message(message)?;
        let (request, blobs) = if message.has_pictures() {
            blocking(|| message.into_request()).await?
        } else {
            message.into_request()?
        };
        self.refuse_what_cannot_work(request.settings.as_deref(), request.options.goal.as_ref())
            .await?;
        self.tell(Input::Submit { request, route }, blobs).await
    }

    /// Starts a turn with `message`, or adds it to the turn that is running.
    pub async fn send(&self, message: impl Into<Message>) -> Result<TurnId> {
        self.submit(message.into(), Route::Start).await?.turn()
    }

    /// Adds `message` to `turn`, which must be running.
    pub async fn steer(&self, turn: TurnId, message: impl Into<Message>) -> Result<TurnId> {
        self.submit(message.into(), Route::Steer(turn)).await?.turn()
    }

    /// Has `message` start a turn of its own once the thread is idle.
    pub async fn enqueue(&self, message: impl Into<Message>) -> Result<Placement> {
        self.submit(message.into(), Route::Queue).await?.placement.ok_or(Error::Restarted)
    }

    /// The messages that have joined its turn, and that the model has yet to be given.
    pub async fn steers(&self) -> Result<Vec<Submission>> {
        self.look(|state| state.steers().to_vec()).await
    }

    /// Whether it has taken a message under this idempotency key.
    pub fn has_taken(&self, key: &str) -> Result<bool> {
        Ok(key.len() <= MAX_KEY_BYTES && self.store().placement(self.id, key)?.is_some())
    }

    /// Starts the user's own command, with no sandbox. With an earlier one's `key`, it does nothing.
    pub async fn shell(
        &self,
        command: String,
        timeout_ms: Option<u64>,
        key: Option<&str>,
    ) -> Result<()> {
        if !(1..=MAX_COMMAND_BYTES).contains(&command.trim().len()) || command.contains('\0') {
            return invalid(format!("a command has 1 to {MAX_COMMAND_BYTES} bytes and no NUL"));
        }
        let of_key =
            |key: &str| uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, key.as_bytes()).as_u128();
        let id = key.map_or_else(crate::random, of_key).into();
        let latest = self.items(None, &Paging::newest(RECENT_ITEMS))?.entries;
        if latest.iter().any(|item| item.id == id) {
            return Ok(());
        }
        self.order(Input::Shell { id, command, timeout_ms }).await
    }

    /// The queue, in order.
    pub async fn queue(&self) -> Result<Vec<Submission>> {
        self.look(|state| state.queue().iter().map(|queued| queued.submission.clone()).collect())
            .await
    }

    /// Replaces what a queued message says.
    pub async fn edit_queued(&self, id: ItemId, message: impl Into<Message>) -> Result<()> {
        let (request, blobs) = message.into().into_request()?;
        self.tell(Input::EditQueued { id, content: request.submission.content }, blobs)
            .await
            .map(drop)
    }

    /// Drops a queued message. Returns whether it was there.
    pub async fn remove_queued(&self, id: ItemId) -> Result<bool> {
        Ok(self.tell(Input::Unqueue { id }, Vec::new()).await?.changed)
    }

    /// Puts the queue in this order.
    pub async fn reorder_queue(&self, order: Vec<ItemId>) -> Result<()> {
        self.order(Input::Reorder { order }).await
    }

    /// Starts a turn with this queued message, or the first. For a queue that an interrupt has paused.
    pub async fn start_queued(&self, id: Option<ItemId>) -> Result<TurnId> {
        self.tell(Input::StartQueued { id }, Vec::new()).await?.turn()
    }

    /// Ends `turn`, or whichever is running. Nothing starts another until the user speaks again.
    pub async fn interrupt(&self, turn: Option<TurnId>) -> Result<()> {
        self.order(Input::Interrupt { turn }).await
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
            .tell(Input::Answer { ask: ask.id, answer, by: Decider::Person }, Vec::new())
            .await?
            .changed)
    }

    /// Changes the settings, from the next model call or tool call on.
    pub async fn configure(&self, settings: Settings) -> Result<()> {
        let settings = self.runtime.services().checked(settings)?;
        self.runtime.check_hidden(&settings, &self.info()?.settings.hidden).await?;
        self.order(Input::Configure { settings: Box::new(settings) }).await
    }

    /// Names the thread.
    pub async fn rename(&self, name: &str) -> Result<()> {
        if !(1..=MAX_NAME_BYTES).contains(&name.trim().len()) {
            return invalid(format!("a name has 1 to {MAX_NAME_BYTES} bytes"));
        }
        self.order(Input::Name { name: name.trim().into() }).await
    }

    /// Moves the thread out of the usual list, or back.
    pub async fn set_archived(&self, archived: bool) -> Result<()> {
        self.order(Input::Archive { archived }).await
    }

    /// Starts a turn that shortens the prompt.
    pub async fn compact(&self) -> Result<TurnId> {
        self.tell(Input::Compact, Vec::new()).await?.started.ok_or(Error::Restarted)
    }

    /// Goes on now with a turn that waits for its provider. If the last turn did not complete, goes
    /// on from where that ended, in a new turn. With `settings`, the thread has those from now on.
    pub async fn retry(&self, settings: Option<Settings>) -> Result<TurnId> {
        let settings = settings
            .map(|wanted| self.runtime.services().checked(wanted))
            .transpose()?
            .map(Box::new);
        let running = self.look(State::active_turn).await?;
        self.tell(Input::Retry { settings }, Vec::new())
            .await?
            .started
            .or(running)
            .ok_or(Error::Busy)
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
        self.look(move |state| {
            state.open_items().iter().filter_map(|open| terminal(&open.item)).collect()
        })
        .await
    }

    /// Connects to `port` on the loopback that its running commands share, as to a dev server.
    pub async fn connect(&self, port: u16) -> Result<tokio::net::TcpStream> {
        let services = self.runtime.services();
        for spool in self.look(|state| state.calls().spools()).await? {
            if let Ok(stream) = services.sandbox.reach_in(&services.spool(spool), port).await {
                return Ok(stream);
            }
        }
        invalid(format!("no confined command of the thread listens on port {port}"))
    }

    /// Stops this background terminal, or all. Returns whether any was running.
    pub async fn stop_terminal(&self, session: Option<SessionId>) -> Result<bool> {
        Ok(self.tell(Input::StopSession { session }, Vec::new()).await?.changed)
    }

    /// Takes `turn` and all later ones out of the history and the prompt. Files and receipts stay.
    pub async fn revert(&self, turn: TurnId) -> Result<()> {
        let first = self.turn(turn)?.span.0;
        let prompt = self.state_at(first - 1).await?.into_prompt_facts();
        self.order(Input::Revert { first, prompt }).await
    }

    /// Whether neither it nor a descendant has work, queued input or an undelivered result.
    pub(super) async fn is_at_rest(&self) -> Result<bool> {
        for id in self.descendants()?.iter().map(|agent| agent.id).chain([self.id]) {
            if !self.runtime.thread(id).look(State::is_at_rest).await? {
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
            let state = thread.state_at(u64::MAX).await?;
            thread.ask(ToThread::Erase).await?;
            thread.remove_files(&state).await;
        }
        Ok(())
    }

    /// What fails here is left for `prune`.
    async fn remove_files(&self, state: &State) {
        let workspace = self.workspace_at(state, state.origin().worktree_of());
        // The ref of a sub-agent that worked within a checkout goes with that.
        if state.job().worktree().is_some() && state.origin().within.is_none() {
            drop(workspace.git().set_ref(None).await);
        }
        if state.job().worktree().is_some() || state.job().work().is_some() {
            drop(workspace.remove_checkout().await);
        }
        let home = &self.runtime.services().home;
        drop(std::fs::write(home.deletion_mark(), ""));
        for folder in
            [home.contents_of(self.id), home.temporary_of(self.id), home.agent_of(self.id)]
        {
            drop(blocking(move || Ok(crate::workspace::remove_tree(&folder)?)).await);
        }
    }
}
