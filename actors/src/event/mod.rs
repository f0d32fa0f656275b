//! What is stored. A new variant goes at the end of its enum, and like any other change needs a new
//! format number. Only what is stored as JSON text can gain fields without one.

mod action;
pub(crate) mod as_json;
mod ask;
mod change;
mod ids;
mod item;
mod letter;
mod prompt;
mod receipt;
mod settings;
mod turn;

use std::sync::Arc;

use selvedge_storage::Digest;
use serde::{Deserialize, Serialize};

pub use self::{
    action::*, as_json::Json, ask::*, change::*, ids::*, item::*, letter::*, prompt::*, receipt::*,
    settings::*, turn::*,
};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// One entry of a thread's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// When it was decided.
    pub at: Millis,
    /// The turn that it belongs to.
    pub turn: Option<TurnId>,
    /// What became true.
    pub fact: Fact,
}

/// Something that became true of a thread.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    /// The thread exists, with this origin.
    Created(Json<Origin>),
    /// These are its settings from now on.
    Configured(Json<Settings>),
    /// It has a name.
    Named(String),
    /// It was archived, or brought back.
    Archived(bool),
    /// The model is to be told this before it next answers.
    Noted(String),
    /// Something went wrong that costs no turn.
    Warned(String),
    /// A message joined the queue, or replaced the one with its id.
    Queued(Submission),
    /// A message left the queue.
    Unqueued(ItemId),
    /// The queue has this order.
    Reordered(Vec<ItemId>),
    /// Nothing starts a turn until the user speaks again.
    Paused,
    /// A turn began.
    TurnStarted(TurnId, Json<Goal>),
    /// A message waits to enter the turn's prompt.
    Steered(Submission),
    /// The turn began a piece of work.
    Entered(Phase),
    /// The instructions and tools that the model gets are fixed.
    Briefed(Briefing),
    /// An item began.
    ItemStarted(Item),
    /// An item ended. For a call, this is the receipt.
    ItemEnded(Item),
    /// The model answered, whole.
    Responded(Arc<Entry>),
    /// A model call used tokens.
    Used(#[serde(with = "as_json")] TokenUsage),
    /// A model call failed and will be made again.
    Faulted(Retry),
    /// The next call of the response was understood.
    Began(ItemId, Json<Action>),
    /// The call is ready to be judged, and would make these changes.
    Inspected(Vec<Change>),
    /// The governor, or whoever it asked, let the call go ahead.
    Permitted(Permit),
    /// Someone is asked, by this thread or by one of its descendants.
    Asked(#[serde(with = "as_json")] Ask),
    /// The asking is over. With no answer, it was withdrawn.
    Resolved(AskId, Option<Answer>),
    /// The call is about to touch the world, through this spool if it is a command.
    Intended(Option<SpoolId>),
    /// The call's command goes on as this session.
    Detached(SessionId),
    /// The model has seen a session's output up to this byte.
    SessionRead(SessionId, u64),
    /// A session is to be stopped.
    SessionStopping(SessionId),
    /// A session is over, and this is what the model has not yet been told of it.
    SessionEnded(SessionId, String),
    /// The model gets the call's result.
    Returned(Arc<Entry>),
    /// The model set out its plan.
    Planned(#[serde(with = "as_json")] Plan),
    /// The prompt was replaced.
    Rewritten(Vec<Arc<Entry>>),
    /// The turn that began at this position, and all later ones, are out of the history.
    Reverted(u64),
    /// The turn changed these files.
    Diffed(Diff),
    /// The turn is to end in this way.
    Ending(TurnEnd),
    /// The turn ended.
    TurnEnded(TurnEnd),
    /// A letter is on its way to that thread.
    Posted(ThreadId, Letter),
    /// The parent has given this thread a task.
    Tasked(String),
    /// A background result is in the inbox.
    Received(Report),
    /// These results left the inbox for the prompt.
    Delivered(Vec<ItemId>),
    /// The parent has closed this thread.
    Closed,
    /// The thread's worktree is in this state.
    Worktree(Worktree),
    /// The turn goes on after a crash. The time since the last record was not worked.
    Resumed,
}

impl Fact {
    /// The blobs that must last as long as this fact.
    pub fn blobs(&self) -> Vec<Digest> {
        let of_prompt = |prompt: &[Arc<Entry>]| {
            prompt.iter().flat_map(|entry| images(entry.content())).collect()
        };
        match self {
            Self::Queued(submission) | Self::Steered(submission) => {
                images(&submission.content).collect()
            }
            Self::Briefed(briefing) => vec![briefing.blob],
            Self::ItemEnded(item) => item.blobs(),
            Self::Inspected(changes) => changes
                .iter()
                .flat_map(|it| [it.before, it.after])
                .flatten()
                .map(|it| it.digest)
                .collect(),
            Self::Returned(entry) => images(entry.content()).collect(),
            Self::Rewritten(prompt) | Self::Posted(_, Letter::Spawn { prompt, .. }) => {
                of_prompt(prompt)
            }
            Self::Diffed(diff) => {
                diff.changes.iter().filter_map(|it| it.before).map(|it| it.digest).collect()
            }
            _ => Vec::new(),
        }
    }
}
