//! A thread's child actors, kept in step with what its state owes.

use std::collections::HashMap;

use ractor::{Actor, ActorId, ActorRef, SupervisionEvent};
use selvedge_storage::Committed;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};
use tracing::Span;

use super::{
    executor::{Executor, Order},
    restarts::Restarts,
    send_later,
    thread::{Message, Seat},
    turn,
};
use crate::{
    Error, Result,
    event::TurnId,
    executor::Assignment,
    owner::{Input, Owed, State, Ticket},
};

pub(super) struct Crew {
    seat: Seat,
    thread: ActorRef<Message>,
    turn: Option<(TurnId, ActorRef<turn::Message>)>,
    out: HashMap<Ticket, Out>,
    /// The turn's work up to this position may have been begun.
    begun_up_to: u64,
    restarts: Restarts,
    /// Whether the turn has already been told to fail for crashing.
    aborted: Option<TurnId>,
    back_off: Option<AbortOnDropHandle<()>>,
}

/// Work that is with an actor. Dropping this calls it off.
struct Out {
    actor: ActorId,
    stop: CancellationToken,
    _superseded: DropGuard,
}

impl Crew {
    pub fn new(seat: Seat, thread: ActorRef<Message>) -> Self {
        Self {
            seat,
            thread,
            turn: None,
            out: HashMap::new(),
            begun_up_to: 0,
            restarts: Restarts::default(),
            aborted: None,
            back_off: None,
        }
    }

    pub fn assume_begun_up_to(&mut self, seq: u64) {
        self.begun_up_to = seq;
    }

    pub fn end_back_off(&mut self) {
        self.back_off = None;
    }

    /// The work that is owed and that nobody has.
    pub fn wanted(&self, state: &State) -> Vec<Owed> {
        let unassigned = state
            .tickets()
            .filter(|(ticket, _)| self.back_off.is_none() && !self.out.contains_key(ticket));
        unassigned.filter_map(|(ticket, _)| state.owed(self.seat.id, ticket)).collect()
    }

    pub async fn deploy(&mut self, state: &State, work: Committed<Vec<Owed>>) -> Result<()> {
        let (owed, was_working): (HashMap<_, _>, _) =
            (state.tickets().collect(), self.turn_has_work());
        self.out.retain(|ticket, _| owed.contains_key(ticket));
        if let Some((_, actor)) = self.turn.take_if(|(turn, _)| Some(*turn) != state.active_turn())
        {
            actor.stop(None);
        }
        for at in 0..work.len() {
            self.assign(state, work.derive(|work| work[at].clone()))
                .await
                .map_err(|error| Error::Unavailable(error.to_string()))?;
        }
        self.out.iter().filter(|(ticket, _)| owed[ticket]).for_each(|(_, out)| out.stop.cancel());
        if let Some((_, actor)) =
            self.turn.as_ref().filter(|_| was_working && !self.turn_has_work())
        {
            drop(actor.cast(turn::Message::Rest));
        }
        Ok(())
    }

    fn turn_has_work(&self) -> bool {
        self.out.keys().any(|ticket| matches!(ticket, Ticket::Turn(_)))
    }

    async fn assign(
        &mut self,
        state: &State,
        owed: Committed<Owed>,
    ) -> std::result::Result<(), ractor::SpawnErr> {
        let (ticket, stop, superseded) =
            (owed.step, CancellationToken::new(), CancellationToken::new());
        if owed.stop {
            stop.cancel();
        }
        let first_attempt = matches!(ticket, Ticket::Turn(step) if step > std::mem::replace(&mut self.begun_up_to, step));
        let (world, feed) = (self.seat.world.clone(), self.seat.feed.clone());
        let job = Assignment {
            world,
            thread: self.seat.id,
            feed,
            owed,
            first_attempt,
            stop: stop.clone(),
        };
        let order = Box::new(Order {
            job,
            superseded: superseded.clone(),
            owner: self.thread.clone(),
            span: Span::current(),
        });
        let actor = match (ticket, state.active_turn()) {
            (Ticket::Turn(_), Some(turn)) => {
                let actor = match &self.turn {
                    Some((_, actor)) => actor.clone(),
                    None => {
                        Actor::spawn_linked(
                            None,
                            turn::Turn,
                            tracing::info_span!("turn", id = %turn),
                            self.thread.get_cell(),
                        )
                        .await?
                        .0
                    }
                };
                drop(actor.cast(turn::Message::Do(order)));
                self.turn.insert((turn, actor)).1.get_id()
            }
            _ => {
                Actor::spawn_linked(None, Executor, order, self.thread.get_cell()).await?.0.get_id()
            }
        };
        self.out.insert(ticket, Out { actor, stop, _superseded: superseded.drop_guard() });
        Ok(())
    }

    /// Takes in a child's death, and returns what the owner is to be told of it.
    pub fn bury(&mut self, event: SupervisionEvent) -> Result<Option<Input>> {
        let (actor, crash) = match event {
            SupervisionEvent::ActorFailed(actor, cause) => {
                (actor.get_id(), Some(cause.to_string()))
            }
            // Only an actor that stopped by itself hands its state back.
            SupervisionEvent::ActorTerminated(actor, None, _) => (actor.get_id(), None),
            _ => return Ok(None),
        };
        self.out.retain(|_, out| out.actor != actor);
        let turn = self.turn.take_if(|turn| turn.1.get_id() == actor).map(|turn| turn.0);
        let kind = if turn.is_some() { "turn" } else { "executor" };
        let delay = crash
            .as_ref()
            .map_or(Some(std::time::Duration::ZERO), |cause| self.restarts.allow(kind, cause));
        self.back_off =
            Some(send_later(self.thread.clone(), delay.unwrap_or_default(), Message::Redeploy));
        let cause = format!("its {kind} keeps crashing: {}", crash.unwrap_or_default());
        match (delay, turn) {
            (Some(_), turn) => Ok(turn.map(|_| Input::Restarted)),
            (None, Some(turn)) if self.aborted.replace(turn) != Some(turn) => {
                Ok(Some(Input::Abort(cause)))
            }
            (None, _) => Err(Error::Unavailable(cause)),
        }
    }
}
