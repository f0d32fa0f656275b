//! Loads threads, routes messages to them, and restarts them from the log.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ractor::{Actor, ActorId, ActorRef, SupervisionEvent};
use selvedge_core::{Error, types::ThreadId};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Handled, ToSupervisor, ToThread, Waker, context::ThreadContext, restarts::Restarts, send_later,
    thread::ThreadActor,
};
use crate::{observer::Feed, services::Services};

const QUARANTINE: Duration = Duration::from_secs(300);
const MAX_HELD_MESSAGES: usize = 4096;

pub(crate) struct Supervisor;

pub(crate) struct Threads {
    services: Arc<Services>,
    waker: Arc<Waker>,
    _waking: AbortOnDropHandle<()>,
    slots: HashMap<ThreadId, Slot>,
    by_actor: HashMap<ActorId, ThreadId>,
}

struct Slot {
    life: ActorState,
    /// Messages that wait for an actor to take them.
    held: Vec<ToThread>,
    restarts: Restarts,
    last_chance: Option<String>,
    feed: Arc<Feed>,
}

enum ActorState {
    Starting,
    Running(ActorRef<ToThread>),
    Retiring(ActorRef<ToThread>),
    /// Dead until the timer restarts it. With a cause, it is quarantined and refuses messages.
    Down {
        _timer: AbortOnDropHandle<()>,
        cause: Option<String>,
    },
}

impl Actor for Supervisor {
    type Msg = ToSupervisor;
    type State = Threads;
    type Arguments = Arc<Services>;

    async fn pre_start(
        &self,
        myself: ActorRef<ToSupervisor>,
        services: Arc<Services>,
    ) -> Handled<Threads> {
        let waker = Arc::new(Waker::new(services.clone(), myself));
        let _waking = AbortOnDropHandle::new(tokio::spawn(waker.clone().run()));
        Ok(Threads { services, waker, _waking, slots: HashMap::new(), by_actor: HashMap::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<ToSupervisor>,
        message: ToSupervisor,
        threads: &mut Threads,
    ) -> Handled {
        match message {
            ToSupervisor::Route(id, message) => threads.route(&myself, id, message).await,
            ToSupervisor::Watch(id, spools) => threads.waker.watch_commands(id, spools),
            ToSupervisor::Restart(id) => threads.start(&myself, id).await,
            ToSupervisor::Idle(id) => {
                if let Some(slot) = threads.slots.get_mut(&id)
                    && let ActorState::Running(actor) = &slot.life
                {
                    drop(actor.cast(ToThread::Retire));
                    slot.life = ActorState::Retiring(actor.clone());
                }
            }
            ToSupervisor::Stay(id) => {
                if let Some(slot) = threads.slots.get_mut(&id)
                    && let ActorState::Retiring(actor) = &slot.life
                {
                    slot.run(actor.clone());
                }
            }
            ToSupervisor::Loaded(reply) => {
                drop(reply.send(threads.slots.keys().copied().collect()))
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<ToSupervisor>,
        event: SupervisionEvent,
        threads: &mut Threads,
    ) -> Handled {
        let (actor, crash) = match event {
            SupervisionEvent::ActorTerminated(actor, ..) => (actor, None),
            SupervisionEvent::ActorFailed(actor, cause) => (actor, Some(cause.to_string())),
            _ => return Ok(()),
        };
        let Some((id, slot)) = threads
            .by_actor
            .remove(&actor.get_id())
            .and_then(|id| Some((id, threads.slots.get_mut(&id)?)))
        else {
            return Ok(());
        };
        match (crash, &slot.life) {
            (None, ActorState::Retiring(_)) if slot.held.is_empty() => {
                drop(threads.slots.remove(&id))
            }
            (None, _) => threads.start(&myself, id).await,
            (Some(cause), _) => slot.crashed(&myself, id, &cause),
        }
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.waker.stop();
    }
}

impl Threads {
    async fn route(&mut self, myself: &ActorRef<ToSupervisor>, id: ThreadId, message: ToThread) {
        if !self.slots.contains_key(&id) {
            let feed = match self.services.observer.feed(id) {
                Ok(feed) => feed,
                Err(error) => return message.refuse(error),
            };
            self.slots.insert(
                id,
                Slot {
                    life: ActorState::Starting,
                    held: Default::default(),
                    restarts: Default::default(),
                    last_chance: None,
                    feed,
                },
            );
            self.start(myself, id).await;
        }
        let Some(slot) = self.slots.get_mut(&id) else { return };
        match &slot.life {
            ActorState::Running(actor) => drop(actor.cast(message)),
            ActorState::Down { cause: Some(cause), .. } => {
                message.refuse(Error::Unavailable(cause.clone()))
            }
            _ if slot.held.len() == MAX_HELD_MESSAGES => message.refuse(Error::Restarted),
            _ => slot.held.push(message),
        }
    }

    async fn start(&mut self, myself: &ActorRef<ToSupervisor>, id: ThreadId) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let cx = ThreadContext {
            id,
            services: self.services.clone(),
            waker: self.waker.clone(),
            feed: slot.feed.clone(),
            supervisor: myself.clone(),
            last_chance: slot.last_chance.take(),
        };
        match Actor::spawn_linked(None, ThreadActor, cx, myself.get_cell()).await {
            Ok((actor, _)) => {
                self.by_actor.insert(actor.get_id(), id);
                slot.run(actor);
            }
            Err(cause) => slot.crashed(myself, id, &cause.to_string()),
        }
    }
}

impl Slot {
    fn run(&mut self, actor: ActorRef<ToThread>) {
        self.held.drain(..).for_each(|message| drop(actor.cast(message)));
        self.life = ActorState::Running(actor);
    }

    fn crashed(&mut self, supervisor: &ActorRef<ToSupervisor>, id: ThreadId, cause: &str) {
        let delay = self.restarts.allow("thread", cause);
        self.last_chance = self.restarts.is_spent().then(|| cause.into());
        let cause = delay.is_none().then(|| {
            format!(
                "the thread keeps crashing ({cause}); it is tried again in {} seconds",
                QUARANTINE.as_secs()
            )
        });
        if let Some(cause) = &cause {
            self.feed.set_unavailable(cause.clone());
            self.held
                .drain(..)
                .for_each(|message| message.refuse(Error::Unavailable(cause.clone())));
        }
        self.life = ActorState::Down {
            _timer: send_later(
                supervisor.clone(),
                delay.unwrap_or(QUARANTINE),
                ToSupervisor::Restart(id),
            ),
            cause,
        };
    }
}
