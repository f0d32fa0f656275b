//! Loads threads, routes messages to them, and restarts them from the log.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{restarts::Restarts, send_later, thread};
use crate::{Error, event::ThreadId, observer::Feed, world::World};

const QUARANTINE: Duration = Duration::from_secs(300);
const MAX_HELD_MESSAGES: usize = 4096;

pub(crate) struct Supervisor;

pub(crate) enum Message {
    Route(ThreadId, thread::Message),
    /// The thread has been idle long enough to be unloaded.
    Idle(ThreadId),
    /// It has found work since it said so.
    Stay(ThreadId),
    Restart(ThreadId),
    Loaded(oneshot::Sender<Vec<ThreadId>>),
}

pub(crate) struct Threads {
    world: Arc<World>,
    slots: HashMap<ThreadId, Slot>,
    by_actor: HashMap<ActorId, ThreadId>,
}

struct Slot {
    life: Life,
    /// Messages that wait for an actor to take them.
    held: Vec<thread::Message>,
    restarts: Restarts,
    last_chance: Option<String>,
    feed: Arc<Feed>,
}

enum Life {
    Running(ActorRef<thread::Message>),
    Retiring(ActorRef<thread::Message>),
    /// Dead until the timer restarts it. With a cause, it is quarantined and refuses messages.
    Down {
        _timer: AbortOnDropHandle<()>,
        cause: Option<String>,
    },
}

impl Actor for Supervisor {
    type Msg = Message;
    type State = Threads;
    type Arguments = Arc<World>;

    async fn pre_start(
        &self,
        _: ActorRef<Message>,
        world: Arc<World>,
    ) -> Result<Threads, ActorProcessingErr> {
        Ok(Threads { world, slots: HashMap::new(), by_actor: HashMap::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        threads: &mut Threads,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Route(id, message) => threads.route(&myself, id, message).await,
            Message::Restart(id) => threads.start(&myself, id).await,
            Message::Idle(id) => {
                if let Some(slot) = threads.slots.get_mut(&id)
                    && let Life::Running(actor) = &slot.life
                {
                    drop(actor.cast(thread::Message::Retire));
                    slot.life = Life::Retiring(actor.clone());
                }
            }
            Message::Stay(id) => {
                if let Some(slot) = threads.slots.get_mut(&id)
                    && let Life::Retiring(actor) = &slot.life
                {
                    slot.run(actor.clone());
                }
            }
            Message::Loaded(reply) => drop(reply.send(threads.slots.keys().copied().collect())),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        threads: &mut Threads,
    ) -> Result<(), ActorProcessingErr> {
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
            (None, Life::Retiring(_)) if slot.held.is_empty() => drop(threads.slots.remove(&id)),
            (None, _) => threads.start(&myself, id).await,
            (Some(cause), _) => slot.crashed(&myself, id, &cause),
        }
        Ok(())
    }
}

impl Threads {
    async fn route(&mut self, myself: &ActorRef<Message>, id: ThreadId, message: thread::Message) {
        if !self.slots.contains_key(&id) {
            let feed = match self.world.feed(id) {
                Ok(feed) => feed,
                Err(error) => return message.refuse(error),
            };
            let life =
                Life::Down { _timer: AbortOnDropHandle::new(tokio::spawn(async {})), cause: None };
            self.slots.insert(
                id,
                Slot {
                    life,
                    held: Vec::new(),
                    restarts: Restarts::default(),
                    last_chance: None,
                    feed,
                },
            );
            self.start(myself, id).await;
        }
        let Some(slot) = self.slots.get_mut(&id) else { return };
        match &slot.life {
            Life::Running(actor) => drop(actor.cast(message)),
            Life::Down { cause: Some(cause), .. } => {
                message.refuse(Error::Unavailable(cause.clone()))
            }
            _ if slot.held.len() == MAX_HELD_MESSAGES => message.refuse(Error::Restarted),
            _ => slot.held.push(message),
        }
    }

    async fn start(&mut self, myself: &ActorRef<Message>, id: ThreadId) {
        let Some(slot) = self.slots.get_mut(&id) else { return };
        let seat = thread::Seat {
            id,
            world: self.world.clone(),
            feed: slot.feed.clone(),
            supervisor: myself.clone(),
            last_chance: slot.last_chance.take(),
        };
        match Actor::spawn_linked(None, thread::Thread, seat, myself.get_cell()).await {
            Ok((actor, _)) => {
                self.by_actor.insert(actor.get_id(), id);
                slot.run(actor);
            }
            Err(cause) => slot.crashed(myself, id, &cause.to_string()),
        }
    }
}

impl Slot {
    fn run(&mut self, actor: ActorRef<thread::Message>) {
        self.held.drain(..).for_each(|message| drop(actor.cast(message)));
        self.life = Life::Running(actor);
    }

    fn crashed(&mut self, supervisor: &ActorRef<Message>, id: ThreadId, cause: &str) {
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
        self.life = Life::Down {
            _timer: send_later(
                supervisor.clone(),
                delay.unwrap_or(QUARANTINE),
                Message::Restart(id),
            ),
            cause,
        };
    }
}
