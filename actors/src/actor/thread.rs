//! The actor of one thread: its mailbox, and its life from loading to unloading.

use std::time::Duration;

use ractor::{Actor, ActorRef, SupervisionEvent};
use selvedge_core::{
    Error, Result,
    owner::{Input, Route},
};
use selvedge_sandbox::failpoint;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::{Handled, ToSupervisor, ToThread, context::ThreadContext, send_later, writer::Writer};

const MAX_DEFERRED: usize = 64;
const SHORTEST_IDLE_CHECK: Duration = Duration::from_secs(1);

pub(super) struct ThreadActor;

pub(super) struct Loaded {
    writer: Writer,
    myself: ActorRef<ToThread>,
    span: Span,
    last_active: Instant,
    idle_check: Option<AbortOnDropHandle<()>>,
    /// Requests that wait for the work in hand to end.
    deferred: Vec<ToThread>,
}

impl Actor for ThreadActor {
    type Msg = ToThread;
    type State = Loaded;
    type Arguments = ThreadContext;

    async fn pre_start(&self, myself: ActorRef<ToThread>, cx: ThreadContext) -> Handled<Loaded> {
        Ok(Loaded {
            span: tracing::info_span!(parent: None, "thread", id = %cx.id),
            writer: Writer::new(cx, myself.clone()),
            myself,
            last_active: Instant::now(),
            idle_check: None,
            deferred: Vec::new(),
        })
    }

    /// Loading is here, not in `pre_start`, so that the supervisor neither waits for it nor misses its failure.
    async fn post_start(&self, _: ActorRef<ToThread>, thread: &mut Loaded) -> Handled {
        let span = thread.span.clone();
        Ok(Box::pin(thread.load().instrument(span)).await?)
    }

    async fn handle(
        &self,
        _: ActorRef<ToThread>,
        message: ToThread,
        thread: &mut Loaded,
    ) -> Handled {
        let span = thread.span.clone();
        Ok(Box::pin(thread.handle_and_retry(message).instrument(span)).await?)
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<ToThread>,
        event: SupervisionEvent,
        thread: &mut Loaded,
    ) -> Handled {
        if let Some(input) = thread.writer.dispatcher.on_child_exit(event)? {
            myself.cast(ToThread::tell(input)).map_err(|_| Error::Closed)?;
        }
        Ok(())
    }
}

impl Loaded {
    fn cx(&self) -> &ThreadContext {
        &self.writer.cx
    }

    fn hold(&self) -> Option<String> {
        self.cx().services.observer.hold_on(self.cx().id)
    }

    async fn load(&mut self) -> Result<()> {
        self.writer.load().await?;
        if let Some(cause) = self.hold() {
            self.cx().feed.set_unavailable(cause);
            return Ok(());
        }
        // What keeps crashing it is most likely its turn.
        if let Some(cause) = &self.cx().last_chance {
            let cause = format!("its thread keeps crashing: {cause}");
            self.writer.tell_quietly(Input::Abort { cause }).await?;
        }
        self.writer.tell_quietly(Input::Restarted).await?;
        self.writer.read_mail().await?;
        self.schedule_idle_check();
        Ok(())
    }

    async fn handle_and_retry(&mut self, message: ToThread) -> Result<()> {
        let seq = self.writer.state.seq;
        self.handle(message).await?;
        if self.writer.state.seq != seq {
            self.last_active = Instant::now();
            if self.writer.state.is_parked() {
                self.idle_check = None;
            }
            for message in std::mem::take(&mut self.deferred) {
                self.handle(message).await?;
            }
        }
        self.schedule_idle_check();
        Ok(())
    }

    async fn handle(&mut self, message: ToThread) -> Result<()> {
        failpoint("thread.handle");
        let id = self.cx().id;
        let state = &self.writer.state;
        match (message, self.hold()) {
            (ToThread::Look(look), _) if state.exists() => look(Ok(state)),
            (ToThread::Look(look), _) => look(Err(Error::NoSuchThread(id))),
            (ToThread::Release { input, reply }, _) => {
                self.cx().services.observer.release(id);
                // Its check may have come, unheard, meanwhile.
                self.idle_check = None;
                drop(reply.send(self.writer.tell(*input, Vec::new()).await?));
                self.writer.read_mail().await?;
            }
            (message, Some(cause)) => message.refuse(Error::Unavailable(cause)),
            (message, None) if self.must_wait(&message) && self.deferred.len() < MAX_DEFERRED => {
                self.deferred.push(message)
            }
            (ToThread::Tell { input, blobs, reply }, None) => {
                match (self.writer.tell(*input, blobs).await?, reply) {
                    (outcome, Some(reply)) => drop(reply.send(outcome)),
                    (Err(error), None) => tracing::error!(%error, "an input was refused"),
                    (Ok(_), None) => {}
                }
            }
            (ToThread::Wake, None) => {
                self.writer.read_mail().await?;
                self.writer.tell_quietly(Input::Tick).await?;
            }
            (ToThread::Redeploy, None) => {
                self.writer.dispatcher.end_back_off();
                self.writer.tell_quietly(Input::Tick).await?;
            }
            (ToThread::Erase(reply), None) if state.is_unfinished() => {
                drop(reply.send(Err(Error::Busy)))
            }
            (ToThread::Erase(reply), None) => {
                self.writer.erase().await?;
                drop(self.myself.cast(ToThread::CheckIdle));
                drop(reply.send(Ok(())));
            }
            (ToThread::CheckIdle, None) => {
                self.idle_check = None;
                if self.may_unload() {
                    self.cx().tell_supervisor(ToSupervisor::Idle(id));
                }
            }
            (ToThread::Retire, None) if self.may_unload() => self.retire().await?,
            (ToThread::Retire, None) => self.cx().tell_supervisor(ToSupervisor::Stay(id)),
        }
        Ok(())
    }

    fn must_wait(&self, message: &ToThread) -> bool {
        let state = &self.writer.state;
        match message {
            ToThread::Erase(_) => state.is_unfinished(),
            ToThread::Tell { input, .. } => match **input {
                Input::Submit { route: Route::Start, .. } | Input::Retry { .. } => {
                    state.is_between_turns()
                }
                Input::Call { .. } | Input::Revert { .. } => {
                    state.turn().is_none() && state.is_between_turns()
                }
                _ => false,
            },
            _ => false,
        }
    }

    async fn retire(&mut self) -> Result<()> {
        if self.writer.state.origin().ephemeral {
            self.writer.erase().await?;
        }
        self.cx().waker.watch_commands(self.cx().id, self.writer.state.calls().spools());
        self.myself.stop(None);
        Ok(())
    }

    fn time_until_unloading(&self) -> Duration {
        if !self.writer.state.exists() || self.writer.state.is_parked() {
            return Duration::ZERO;
        }
        self.cx().services.guardrails().unload_after.saturating_sub(self.last_active.elapsed())
    }

    fn may_unload(&self) -> bool {
        let state = &self.writer.state;
        let is_followed = state.exists() && self.cx().feed.is_followed();
        // Unloading deletes it.
        let must_last =
            state.origin().ephemeral && (state.is_unfinished() || state.has_busy_children());
        let is_needed =
            state.needs_actor() || is_followed || must_last || !self.deferred.is_empty();
        !is_needed && self.time_until_unloading().is_zero()
    }

    fn schedule_idle_check(&mut self) {
        if self.idle_check.is_none() && !self.writer.state.needs_actor() {
            let delay = self.time_until_unloading().max(SHORTEST_IDLE_CHECK);
            self.idle_check = Some(send_later(self.myself.clone(), delay, ToThread::CheckIdle));
        }
    }
}
