//! Word of every thread that changes, for a client that shows them all.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::sync::broadcast::{
    Receiver,
    error::{RecvError, TryRecvError},
};
use tokio_util::task::AbortOnDropHandle;

use super::Outcome;
use crate::{
    Error, Runtime, ThreadId,
    app_server::{connection::Connection, outbox::Outbox},
    protocol::{Notification, Update, params::Nothing, replies::Empty},
};

/// A thread that changes often is told of no more often than this.
const PAUSE: Duration = Duration::from_millis(150);

pub async fn start(client: &Connection, _: Nothing) -> Outcome<Empty> {
    let runtime = client.server.runtime.clone();
    let telling = tell(runtime.changes(), runtime, client.outbox.clone());
    *client.watching.lock() = Some(AbortOnDropHandle::new(tokio::spawn(telling)));
    Ok(Empty {})
}

/// The threads that have changed, or `None` if some were missed.
async fn next(changes: &mut Receiver<ThreadId>) -> Result<Option<BTreeSet<ThreadId>>, RecvError> {
    let mut changed = match changes.recv().await {
        Err(RecvError::Lagged(_)) => None,
        first => Some(BTreeSet::from([first?])),
    };
    loop {
        match changes.try_recv() {
            Ok(id) => changed.iter_mut().for_each(|changed| _ = changed.insert(id)),
            Err(TryRecvError::Lagged(_)) => changed = None,
            Err(TryRecvError::Empty | TryRecvError::Closed) => return Ok(changed),
        }
    }
}

async fn tell(mut changes: Receiver<ThreadId>, runtime: Runtime, outbox: Arc<Outbox>) {
    while let Ok(changed) = next(&mut changes).await {
        if changed.is_none() {
            outbox.notify(Notification::new(ThreadId::default(), None, Update::Missed {})).await;
        }
        for id in changed.into_iter().flatten() {
            let thread = match runtime.thread(id).info() {
                Ok(info) if !info.ephemeral => {
                    Some(Box::new(super::describe_as_of_now(&runtime, info).await))
                }
                Err(Error::NoSuchThread(_)) => None,
                _ => continue,
            };
            outbox.notify(Notification::new(id, None, Update::Changed { thread })).await;
        }
        tokio::time::sleep(PAUSE).await;
    }
}
