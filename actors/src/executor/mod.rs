//! Touching the world, and saying what happened. Nothing here knows of approval or prompts.

mod brief;
mod command;
pub(crate) mod confinement;
mod diff;
mod edit;
mod foreign;
pub mod patch;
pub(crate) mod reading;
pub(crate) mod snapshot;
mod transaction;
pub(crate) mod undo;
mod worktree;

use std::sync::Arc;

pub(crate) use brief::Brief;
use selvedge_storage::Committed;
use tokio_util::sync::CancellationToken;

use crate::{
    event::{Action, Delegate, Outcome, Recovery, ThreadId},
    observer::Feed,
    owner::{Done, Finished, Intent, Owed, Work},
    world::World,
};

/// Work that has been handed out.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub world: Arc<World>,
    pub thread: ThreadId,
    pub feed: Arc<Feed>,
    pub owed: Committed<Owed>,
    /// Whether it is certain that no one has begun this work before.
    pub first_attempt: bool,
    pub stop: CancellationToken,
}

/// A result, with the blobs that it names.
pub(crate) struct Product(pub Done, pub Vec<Vec<u8>>);

impl<T: Into<Done>> From<T> for Product {
    fn from(done: T) -> Self {
        Self(done.into(), Vec::new())
    }
}

pub(crate) async fn execute(job: &Assignment) -> crate::Result<Product> {
    Ok(match &job.owed.work {
        Work::Brief => brief::gather(job).await?,
        Work::Inspect(intent) => inspect(job, intent).await?,
        Work::Perform(intent) => perform(job, intent).await?,
        Work::Watch(intent) => command::watch(job, intent).await?,
        Work::Diff(turn) => diff::of_turn(job, *turn).await,
        Work::Checkout(earlier) => worktree::check_out(job, earlier.as_ref()).await.into(),
        Work::Harvest(worktree) => worktree::harvest(job, worktree).await.into(),
        Work::Discard(worktree) => worktree::discard(job, worktree).await.into(),
        Work::Sample(_) | Work::Summarise(..) | Work::Consult(_) => {
            Done::Impossible("an executor was given the turn's own work".into()).into()
        }
    })
}

async fn inspect(job: &Assignment, intent: &Intent) -> crate::Result<Product> {
    let verdict = match &*intent.action {
        Action::Edit(edit) => return Ok(edit::plan(job, edit).await),
        Action::Foreign(source, recovery) => foreign::ready(job, intent, source, *recovery).await,
        Action::Delegate(Delegate::Spawn(_)) => {
            let tree = job.world.tree(
                job.owed.origin.lineage.as_ref().map_or(job.thread, |lineage| lineage.root),
            )?;
            tree.admit(
                job.thread,
                ThreadId(intent.caller.idempotency_key.0),
                job.world.guardrails().max_agents,
            )
        }
        _ => Ok(()),
    };
    Ok(match verdict {
        Ok(()) => Done::Inspected(Vec::new(), Vec::new()).into(),
        Err(cause) => Finished::saying(Outcome::Failed, format!("Not run: {cause}")).into(),
    })
}

async fn perform(job: &Assignment, intent: &Intent) -> crate::Result<Product> {
    let leaves_no_trace = match &*intent.action {
        Action::Foreign(_, recovery) => *recovery == Recovery::Unknown,
        Action::Type(typing) => !typing.chars.is_empty(),
        _ => false,
    };
    if leaves_no_trace && !job.first_attempt {
        return Ok(unknown("the runtime stopped during the call").into());
    }
    if intent.first_write {
        snapshot::take_baseline(job, intent.caller.turn).await;
    }
    Ok(match &*intent.action {
        Action::Exec(exec) => command::run(job, intent, exec).await?,
        Action::Type(typing) => command::type_at(job, intent, typing).await?.into(),
        Action::Edit(_) => edit::carry_out(job, intent).await?.into(),
        Action::ViewImage(path) => reading::view_image(job, path.clone()).await,
        Action::ReadOutput(id, offset) => reading::page_for_model(job, id, *offset).into(),
        Action::Foreign(source, recovery) => foreign::call(job, intent, source, *recovery).await,
        _ => Finished::saying(Outcome::Failed, "This call has nothing to carry out.").into(),
    })
}

fn unknown(cause: &str) -> Finished {
    let words = format!(
        "The outcome is unknown: {cause}. It may or may not have taken effect, and was not \
            tried again. Check before you repeat it."
    );
    Finished::saying(Outcome::Unknown, words)
}
