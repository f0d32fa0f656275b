//! A thread's child actors, kept in step with the operations that its state owes.

use std::{collections::HashMap, time::Duration};

use futures::FutureExt;
use ractor::{Actor, ActorId, ActorRef, SpawnErr, SupervisionEvent};
use selvedge_core::{
    Error, Result,
    owner::{Input, Operation, OperationId, State},
    types::TurnId,
};
use selvedge_storage::Committed;
use tokio::sync::oneshot;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};
use tracing::Span;

use super::{
    ToThread,
    context::ThreadContext,
    executor::ExecutorActor,
    restarts::Restarts,
    send_later,
    turn::{ToTurn, TurnActor},
};
use crate::{
    host::model_cache::ModelCache,
    services::operation::{OperationOutput, Reporter, RunningOperation},
};

pub(super) struct Dispatcher {
    cx: ThreadContext,
    thread: ActorRef<ToThread>,
    turn: Option<(TurnId, ActorRef<ToTurn>)>,
    dispatched: HashMap<OperationId, Dispatched>,
    /// The operations that records up to this position called for may have been begun.
    begun_up_to: u64,
    restarts: Restarts,
    /// The turn that has already been told to fail for crashing.
    aborted: Option<TurnId>,
    back_off: Option<AbortOnDropHandle<()>>,
    model_cache: ModelCache,
}

/// An operation that is with an actor. Dropping this calls it off.
struct Dispatched {
    actor: ActorId,
    stop: CancellationToken,
    _superseded: DropGuard,
}

impl Dispatcher {
    pub fn new(cx: ThreadContext, thread: ActorRef<ToThread>) -> Self {
        Self {
            cx,
            thread,
            turn: None,
            dispatched: HashMap::new(),
            begun_up_to: 0,
            restarts: Restarts::default(),
            aborted: None,
            back_off: None,
            model_cache: ModelCache::default(),
        }
    }

    pub fn assume_begun_up_to(&mut self, seq: u64) {
        self.begun_up_to = seq;
    }

    pub fn end_back_off(&mut self) {
        self.back_off = None;
    }

    /// The operations that are owed and that nobody has.
    pub fn undispatched(&self, state: &State) -> Vec<Operation> {
        if self.back_off.is_some() {
            return Vec::new();
        }
        let ids =
            state.operations().map(|(id, _)| id).filter(|id| !self.dispatched.contains_key(id));
        ids.filter_map(|id| state.operation(self.cx.id, id)).collect()
    }

    pub async fn deploy(
        &mut self,
        state: &State,
        operations: Committed<Vec<Operation>>,
    ) -> Result<()> {
        let owed = state.operations().collect::<HashMap<_, _>>();
        let turn_had_jobs = self.turn_has_jobs();
        self.dispatched.retain(|id, _| owed.contains_key(id));
        if let Some((_, actor)) = self.turn.take_if(|(turn, _)| Some(*turn) != state.active_turn())
        {
            actor.stop(None);
        }
        let begun_up_to = self.begun_up_to;
        for operation in operations.into_each() {
            self.begun_up_to = self.begun_up_to.max(operation.id.since());
            let is_first_attempt = operation.id.since() > begun_up_to;
            let dispatching = self.dispatch(operation, is_first_attempt);
            dispatching.await.map_err(|error| Error::Unavailable(error.to_string()))?;
        }
        for (_, operation) in self.dispatched.iter().filter(|(id, _)| owed[id]) {
            operation.stop.cancel();
        }
        if turn_had_jobs
            && !self.turn_has_jobs()
            && let Some((_, actor)) = &self.turn
        {
            drop(actor.cast(ToTurn::Rest));
        }
        Ok(())
    }

    fn turn_has_jobs(&self) -> bool {
        let turn = self.turn.as_ref().map(|(_, actor)| actor.get_id());
        self.dispatched.values().any(|operation| Some(operation.actor) == turn)
    }

    async fn dispatch(
        &mut self,
        operation: Committed<Operation>,
        is_first_attempt: bool,
    ) -> std::result::Result<(), SpawnErr> {
        let id = operation.id;
        let turn = operation.turn;
        let stop = CancellationToken::new();
        let superseded = CancellationToken::new();
        if operation.stop {
            stop.cancel();
        }
        let running = Box::new(RunningOperation {
            operation,
            thread: self.cx.id,
            services: self.cx.services.clone(),
            feed: self.cx.feed.clone(),
            is_first_attempt,
            stop: stop.clone(),
            superseded: superseded.clone(),
            report: reporter(self.thread.clone(), id),
            span: Span::current(),
            model_cache: self.model_cache.clone(),
        });
        let actor = match turn {
            Some(turn) => {
                let actor = self.turn_actor(turn).await?;
                drop(actor.cast(ToTurn::Do(running)));
                actor.get_id()
            }
            None => {
                let spawning =
                    Actor::spawn_linked(None, ExecutorActor, running, self.thread.get_cell());
                spawning.await?.0.get_id()
            }
        };
        self.dispatched
            .insert(id, Dispatched { actor, stop, _superseded: superseded.drop_guard() });
        Ok(())
    }

    async fn turn_actor(
        &mut self,
        turn: TurnId,
    ) -> std::result::Result<ActorRef<ToTurn>, SpawnErr> {
        if let Some((_, actor)) = &self.turn {
            return Ok(actor.clone());
        }
        let span = tracing::info_span!("turn", id = %turn);
        let (actor, _) = Actor::spawn_linked(None, TurnActor, span, self.thread.get_cell()).await?;
        self.turn = Some((turn, actor.clone()));
        Ok(actor)
    }

    /// Takes in a child's death, and returns what the owner is to be told of it.
    pub fn on_child_exit(&mut self, event: SupervisionEvent) -> Result<Option<Input>> {
        let (actor, crash) = match event {
            SupervisionEvent::ActorFailed(actor, cause) => {
                (actor.get_id(), Some(cause.to_string()))
            }
            // Only an actor that stopped by itself hands its state back.
            SupervisionEvent::ActorTerminated(actor, None, _) => (actor.get_id(), None),
            _ => return Ok(None),
        };
        self.dispatched.retain(|_, operation| operation.actor != actor);
        let turn = self.turn.take_if(|(_, turn)| turn.get_id() == actor).map(|(turn, _)| turn);
        let kind = if turn.is_some() { "turn" } else { "executor" };
        let delay = match &crash {
            Some(cause) => self.restarts.allow(kind, cause),
            None => Some(Duration::ZERO),
        };
        self.back_off =
            Some(send_later(self.thread.clone(), delay.unwrap_or_default(), ToThread::Redeploy));
        let cause = format!("its {kind} keeps crashing: {}", crash.unwrap_or_default());
        match (delay, turn) {
            (Some(_), turn) => Ok(turn.map(|_| Input::Restarted)),
            (None, Some(turn)) if self.aborted.replace(turn) != Some(turn) => {
                Ok(Some(Input::Abort { cause }))
            }
            (None, _) => Err(Error::Unavailable(cause)),
        }
    }
}

fn reporter(thread: ActorRef<ToThread>, operation: OperationId) -> Box<Reporter> {
    Box::new(move |OperationOutput { result, blobs }| {
        let input = Box::new(Input::Report { operation, result });
        let (reply, committed) = oneshot::channel();
        drop(thread.cast(ToThread::Tell { input, blobs, reply: Some(reply) }));
        committed.map(drop).boxed()
    })
}
