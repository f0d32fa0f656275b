//! What the runtime needs of a fleet, and what a worker needs of the runtime.

use std::{collections::HashMap, path::PathBuf, time::Instant};

use futures::future::BoxFuture;
use selvedge_core::types::{
    Activity, Control, Cursor, ItemId, Json, Millis, News, Task, TaskEnd, ThreadId,
};
use tokio::sync::watch;

use crate::clock;

/// Names a task: a thread, and its call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TaskId(pub ThreadId, pub ItemId);

/// A task, and how far it has come.
pub struct Assignment<'a> {
    /// Its id.
    pub id: TaskId,
    /// What is to be done.
    pub task: &'a Task,
    /// The files that go with it.
    pub folder: PathBuf,
    /// All that its worker is to be told.
    pub controls: &'a [Json<Control>],
    /// What has been imported.
    pub cursor: Cursor,
    /// Commits news, with the cursor behind it.
    pub import: &'a (dyn Fn(Cursor, News) -> BoxFuture<'a, ()> + Sync),
    /// Shows what it is doing.
    pub show: &'a (dyn Fn(Activity) + Sync),
}

/// The way to other machines.
pub trait Fleet: Send + Sync + 'static {
    /// Why nothing can be sent, if that is so. It must be quick.
    fn obstacle(&self) -> Option<String>;

    /// Submits the task unless it has been, and follows it to its end. Its changes come as a patch of git's.
    fn follow<'a>(
        &'a self,
        assignment: Assignment<'a>,
    ) -> BoxFuture<'a, Result<(TaskEnd, Vec<u8>), String>>;

    /// Removes the tasks that are no longer open, which fences their workers. It never ends.
    fn tidy<'a>(&'a self, is_open: &'a (dyn Fn(TaskId) -> bool + Sync)) -> BoxFuture<'a, ()>;
}

/// An end on both clocks, since one stands still while the machine sleeps and the other can be set back.
#[derive(Debug, Clone, Copy)]
pub struct Deadline(Instant, Millis);

impl Deadline {
    /// This long from now.
    pub fn after(time: std::time::Duration) -> Self {
        Self(Instant::now() + time, clock::now() + time.as_millis() as Millis)
    }

    fn is_ahead(&self) -> bool {
        Instant::now() < self.0 && clock::now() < self.1
    }
}

/// A thread that works under a lease starts nothing unless that is known to hold. None is stored, so
/// after a restart it waits until its worker has heard from the fleet.
#[derive(Default)]
pub(crate) struct Leases(watch::Sender<HashMap<String, Deadline>>);

impl Leases {
    pub fn set(&self, name: &str, deadline: Option<Deadline>) {
        self.0.send_modify(|all| match deadline {
            Some(deadline) => drop(all.insert(name.into(), deadline)),
            None => drop(all.remove(name)),
        });
    }

    pub async fn hold(&self, name: &str) {
        drop(
            self.0.subscribe().wait_for(|all| all.get(name).is_some_and(Deadline::is_ahead)).await,
        );
    }
}
