//! The owner of one thread: decide, commit, then tell and act.

use std::{cell::Cell, io::ErrorKind, sync::Arc, time::Duration};

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use selvedge_sandbox::failpoint;
use selvedge_storage::{Batch, Lease, Scan};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::{aftermath::Aftermath, crew::Crew, send_later, supervisor};
use crate::{
    Error, Placement, Result,
    event::{Letter, Millis, SpoolId, ThreadId, TurnId},
    governor::Governor,
    observer::{
        Feed,
        history::History,
        index::{self, Indexer, Row},
    },
    owner::{self, Context, Input, Route, State},
    tree::Tree,
    world::{World, lock},
};

const MAX_DEFERRED: usize = 64;
const LETTERS_AT_ONCE: usize = 64;
/// Timers do not count time that the machine sleeps, so they look at the clock this often.
const LONGEST_TIMER: Duration = Duration::from_secs(60);
const FULL_DISK_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Thread;

pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

type Look = Box<dyn FnOnce(Result<&State>) + Send>;

pub(crate) enum Message {
    /// With the blobs that the input names.
    Tell(Box<Input>, Vec<Vec<u8>>, Option<Reply<Ack>>),
    Look(Look),
    /// There may be letters.
    Mail,
    Alarm,
    /// A back-off is over.
    Redeploy,
    /// The user has said what becomes of a held thread.
    Release(Box<Input>, Reply<Ack>),
    Erase(Reply<()>),
    Retire,
}

/// What came of an input.
#[derive(Debug, Default)]
pub(crate) struct Ack {
    pub changed: bool,
    pub placement: Option<Placement>,
    pub started: Option<TurnId>,
}

impl Message {
    pub fn refuse(self, error: Error) {
        match self {
            Self::Tell(_, _, Some(reply)) | Self::Release(_, reply) => drop(reply.send(Err(error))),
            Self::Erase(reply) => drop(reply.send(Err(error))),
            Self::Look(look) => look(Err(error)),
            _ => {}
        }
    }
}

#[derive(Clone)]
pub(crate) struct Seat {
    pub id: ThreadId,
    pub world: Arc<World>,
    pub feed: Arc<Feed>,
    pub supervisor: ActorRef<supervisor::Message>,
    /// The cause of the last crash, if one more means quarantine.
    pub last_chance: Option<String>,
}

impl Seat {
    /// Has `recipient` look for letters.
    pub fn nudge(&self, recipient: ThreadId) {
        drop(self.supervisor.cast(supervisor::Message::Route(recipient, Message::Mail)));
    }
}

pub(crate) struct Owner {
    seat: Seat,
    myself: ActorRef<Message>,
    span: Span,
    lease: Option<Lease>,
    state: State,
    crew: Crew,
    tree: Option<Arc<Tree>>,
    alarm: Option<(Millis, AbortOnDropHandle<()>)>,
    last_active: Millis,
    /// Requests that wait for the turn to end.
    deferred: Vec<Message>,
}

type Handled = std::result::Result<(), ActorProcessingErr>;

impl Actor for Thread {
    type Msg = Message;
    type State = Owner;
    type Arguments = Seat;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        seat: Seat,
    ) -> std::result::Result<Owner, ActorProcessingErr> {
        let span = tracing::info_span!(parent: None, "thread", id = %seat.id);
        let (crew, state) = (Crew::new(seat.clone(), myself.clone()), State::default());
        Ok(Owner {
            seat,
            myself,
            span,
            lease: None,
            state,
            crew,
            tree: None,
            alarm: None,
            last_active: crate::now(),
            deferred: Vec::new(),
        })
    }

    /// Loading is here, not in `pre_start`, so that the supervisor neither waits for it nor misses its failure.
    async fn post_start(&self, _: ActorRef<Message>, owner: &mut Owner) -> Handled {
        let span = owner.span.clone();
        Ok(Box::pin(owner.load().instrument(span)).await?)
    }

    async fn handle(&self, _: ActorRef<Message>, message: Message, owner: &mut Owner) -> Handled {
        let span = owner.span.clone();
        Ok(Box::pin(owner.handle_and_retry(message).instrument(span)).await?)
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        owner: &mut Owner,
    ) -> Handled {
        if let Some(input) = owner.crew.bury(event)? {
            myself
                .cast(Message::Tell(Box::new(input), Vec::new(), None))
                .map_err(|_| Error::Closed)?;
        }
        Ok(())
    }
}

impl Owner {
    async fn load(&mut self) -> Result<()> {
        let (log, thread) = (&self.seat.world.log, self.seat.id);
        self.lease = Some(log.lease(thread.stream()).await?);
        self.state = History { log, thread }
            .replay(index::checkpoint(log, thread).unwrap_or_default(), u64::MAX)?;
        self.crew.assume_begun_up_to(self.state.seq);
        self.seat.feed.publish(&self.state);
        if let Some(cause) = self.seat.world.hold_on(thread) {
            self.seat.feed.set_unavailable(cause);
            return Ok(());
        }
        // What keeps crashing it is most likely its turn.
        if let Some(cause) = &self.seat.last_chance {
            self.tell(Input::Abort(format!("its thread keeps crashing: {cause}")), Vec::new())
                .await?
                .ok();
        }
        self.tell(Input::Restarted, Vec::new()).await?.ok();
        self.read_mail().await
    }

    async fn handle_and_retry(&mut self, message: Message) -> Result<()> {
        let seq = self.state.seq;
        self.handle(message).await?;
        if self.state.seq != seq {
            for message in std::mem::take(&mut self.deferred) {
                self.handle(message).await?;
            }
        }
        self.set_alarm();
        Ok(())
    }

    async fn handle(&mut self, message: Message) -> Result<()> {
        failpoint("thread.handle");
        match (message, self.seat.world.hold_on(self.seat.id)) {
            (Message::Look(look), _) => look(
                Some(&self.state)
                    .filter(|state| state.exists())
                    .ok_or(Error::NoSuchThread(self.seat.id)),
            ),
            (Message::Release(input, reply), _) => {
                lock(&self.seat.world.held).remove(&self.seat.id);
                // It may have rung, unheard, meanwhile.
                self.alarm = None;
                drop(reply.send(self.tell(*input, Vec::new()).await?));
                self.read_mail().await?;
            }
            (message, Some(cause)) => message.refuse(Error::Unavailable(cause)),
            (message, _) if self.must_wait(&message) && self.deferred.len() < MAX_DEFERRED => {
                self.deferred.push(message)
            }
            (Message::Tell(input, blobs, reply), _) => {
                let outcome = self.tell(*input, blobs).await?;
                match (reply, outcome) {
                    (Some(reply), outcome) => drop(reply.send(outcome)),
                    (None, Err(error)) => tracing::warn!(%error, "a result was refused"),
                    (None, Ok(_)) => {}
                }
            }
            (Message::Mail, _) => self.read_mail().await?,
            (Message::Redeploy, _) => {
                self.crew.end_back_off();
                self.tell(Input::Tick, Vec::new()).await?.ok();
            }
            (Message::Alarm, _) => {
                self.alarm = None;
                self.tell(Input::Tick, Vec::new()).await?.ok();
                if self.may_unload() {
                    drop(self.seat.supervisor.cast(supervisor::Message::Idle(self.seat.id)));
                }
            }
            (Message::Erase(reply), _) if self.state.is_unfinished() => {
                drop(reply.send(Err(Error::Busy)))
            }
            (Message::Erase(reply), _) => drop(reply.send(Ok(self.erase().await?))),
            (Message::Retire, _) if self.may_unload() => {
                if self.state.origin.ephemeral {
                    self.erase().await?;
                }
                self.myself.stop(None);
            }
            (Message::Retire, _) => {
                drop(self.seat.supervisor.cast(supervisor::Message::Stay(self.seat.id)))
            }
        }
        Ok(())
    }

    fn must_wait(&self, message: &Message) -> bool {
        match message {
            Message::Erase(_) => self.state.is_unfinished(),
            Message::Tell(input, ..) => {
                matches!(**input, Input::Submit(_, Route::Start(_)))
                    && self.state.is_between_turns()
            }
            _ => false,
        }
    }

    /// The outer error is the actor's own failure; the inner one is a refusal.
    async fn tell(&mut self, input: Input, blobs: Vec<Vec<u8>>) -> Result<Result<Ack>> {
        if let Input::Submit(submission, _) = &input
            && let Some(key) = &submission.key
            && let Some((digest, placement)) =
                index::placement(&self.seat.world.log, self.seat.id, key)?
        {
            let reused = Error::Invalid(format!(
                "the key {key:?} was used for another message; use a new key"
            ));
            return Ok(if digest == index::fingerprint(submission)? {
                Ok(Ack { placement: Some(placement), ..Ack::default() })
            } else {
                Err(reused)
            });
        }
        self.commit(vec![(input, None)], blobs).await
    }

    async fn read_mail(&mut self) -> Result<()> {
        loop {
            let scan = Scan { limit: LETTERS_AT_ONCE, ..Scan::all(self.seat.id.bytes()) };
            let letters = self.seat.world.log.scan::<Letter>(index::MAIL, scan)?;
            if letters.is_empty() {
                return Ok(());
            }
            self.commit(
                letters
                    .into_iter()
                    .map(|(key, letter)| (Input::Letter(letter), Some(key)))
                    .collect(),
                Vec::new(),
            )
            .await??;
        }
    }

    fn indexer<'a>(&self, world: &'a World) -> Result<Indexer<'a>> {
        let batch = Batch::new(self.lease.as_ref().ok_or(Error::Closed)?);
        Ok(Indexer { log: &world.log, thread: self.seat.id, batch, wants_checkpoint: false })
    }

    /// The state runs ahead of the log only in here. If the commit fails, the actor dies with it.
    async fn commit(
        &mut self,
        inputs: Vec<(Input, Option<Vec<u8>>)>,
        blobs: Vec<Vec<u8>>,
    ) -> Result<Result<Ack>> {
        let world = self.seat.world.clone();
        let (row_before, spools_before, seq_before) =
            (Row::of(&self.state), self.state.spools(), self.state.seq);
        let (mut indexer, mut aftermath) = (self.indexer(&world)?, Aftermath::default());
        for (input, letter) in inputs {
            letter.iter().for_each(|key| indexer.take_letter(key));
            if let Err(refusal) = self.step(input, &mut indexer, &mut aftermath)? {
                self.set_alarm();
                return Ok(Err(refusal));
            }
        }
        let changed = self.state.seq != seq_before;
        blobs.into_iter().filter(|_| changed).for_each(|blob| indexer.batch.put_blob(blob));
        let (batch, spools) = (indexer.finish(row_before, &self.state)?, self.state.spools());
        for spool in spools.iter().filter(|spool| !spools_before.contains(spool)) {
            issue_ticket(&world, *spool).await?;
            failpoint("thread.after_ticket");
        }
        failpoint("thread.before_commit");
        let work = world.log.commit(batch, self.crew.wanted(&self.state)).await?;
        failpoint("thread.after_commit");

        self.seat.feed.publish(&self.state);
        let ack = Ack { changed, placement: aftermath.placement, started: aftermath.started };
        aftermath.released =
            spools_before.into_iter().filter(|spool| !spools.contains(spool)).collect();
        aftermath.carry_out(&self.seat, &self.state, self.tree.as_deref())?;
        self.crew.deploy(&self.state, work).await?;
        if changed {
            self.last_active = crate::now();
        }
        self.set_alarm();
        Ok(Ok(ack))
    }

    fn step(
        &mut self,
        input: Input,
        indexer: &mut Indexer<'_>,
        aftermath: &mut Aftermath,
    ) -> Result<Result<()>> {
        let world = &self.seat.world;
        if self.tree.is_none()
            && (self.state.origin.lineage.is_some() || self.state.is_delegating())
        {
            self.tree = Some(world.tree(
                self.state.origin.lineage.as_ref().map_or(self.seat.id, |lineage| lineage.root),
            )?);
        }
        let (guardrails, grants) = (world.guardrails(), lock(&world.grants).clone());
        let cx = Context {
            thread: self.seat.id,
            now: crate::now(),
            seed: Cell::new(crate::random()),
            guardrails: &guardrails,
            governor: Governor {
                rules: &guardrails.rules,
                grants: &grants,
                host: world.policy.as_deref(),
            },
            worktrees: &world.worktrees(),
            tree_tokens: self.tree.as_ref().map_or(0, |tree| tree.tokens()),
        };
        let mut indexed = Ok(());
        let decided = owner::step(&mut self.state, input, &cx, |state, record| {
            indexed = std::mem::replace(&mut indexed, Ok(()))
                .and_then(|()| indexer.record(state, record));
            aftermath.note(state, record);
        });
        indexed.map(|()| decided)
    }

    async fn erase(&mut self) -> Result<()> {
        let world = self.seat.world.clone();
        let (batch, relatives) = self.indexer(&world)?.erase(&self.state)?;
        world.log.commit(batch, ()).await?;
        relatives.into_iter().for_each(|relative| self.seat.nudge(relative));
        self.tree.iter().for_each(|tree| tree.release(self.seat.id));
        self.state = State::default();
        self.seat.feed.end(Error::NoSuchThread(self.seat.id));
        drop(self.myself.cast(Message::Alarm));
        Ok(())
    }

    fn unload_at(&self) -> Millis {
        let patience = if self.state.exists() {
            self.seat.world.guardrails().unload_after
        } else {
            Duration::ZERO
        };
        self.last_active.saturating_add(patience.as_millis() as u64)
    }

    fn may_unload(&self) -> bool {
        let needed = self.state.is_unfinished()
            || self.state.exists() && self.seat.feed.is_followed()
            || self.state.origin.ephemeral && self.state.has_busy_children()
            || !self.deferred.is_empty();
        !needed && self.unload_at() <= crate::now()
    }

    fn set_alarm(&mut self) {
        let now = crate::now();
        let unloading = (!self.state.is_unfinished()).then(|| self.unload_at().max(now + 1000));
        let Some(due) = self.state.alarm().or(unloading) else { return };
        if self.alarm.as_ref().is_none_or(|alarm| due < alarm.0) {
            let delay = Duration::from_millis(due.saturating_sub(now)).min(LONGEST_TIMER);
            self.alarm = Some((
                now + delay.as_millis() as u64,
                send_later(self.myself.clone(), delay, Message::Alarm),
            ));
        }
    }
}

async fn issue_ticket(world: &World, id: SpoolId) -> Result<()> {
    let spool = world.sandbox.spool(&id.to_string());
    loop {
        match spool.issue() {
            // No intent names it yet, so no runner has seen it.
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) =>
            {
                spool.remove()
            }
            other => return Ok(other?),
        }
        tokio::time::sleep(FULL_DISK_PAUSE).await;
    }
}
