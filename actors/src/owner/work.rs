//! What a state still owes the world. Recovery is asking this again.

use std::sync::Arc;

use super::state::{Call, Stage, State, Turn};
use crate::{Caller, Fault, Response, event::*};

/// A piece of work, and all that is needed to do it.
#[derive(Debug, Clone)]
pub struct Owed {
    /// Goes back with the result, so that a stale one can be told.
    pub step: Ticket,
    /// Whether it is to be cut short.
    pub stop: bool,
    /// The thread's settings.
    pub settings: Json<Settings>,
    /// The thread's origin.
    pub origin: Json<Origin>,
    /// What to do.
    pub work: Work,
}

/// Names one piece of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ticket {
    /// The turn's work that the record at this position set.
    Turn(u64),
    /// Watching this session.
    Session(SessionId),
    /// The work on a worktree that follows the record at this position.
    Worktree(u64),
}

/// What to do.
#[derive(Debug, Clone)]
pub enum Work {
    /// Make the worktree, from this one if there has been one.
    Checkout(Option<Worktree>),
    /// Gather instructions and tools.
    Brief,
    /// Ask the model.
    Sample(Sampling),
    /// Have the model summarise this transcript.
    Summarise(ModelName, String),
    /// Find out, without effect, whether a call can be made and what it would change.
    Inspect(Intent),
    /// Put an approval before the host's handler.
    Consult(Box<Ask>),
    /// Make a call.
    Perform(Intent),
    /// Find what this turn changed.
    Diff(TurnId),
    /// Follow a session to its end.
    Watch(Intent),
    /// Commit the worktree's files.
    Harvest(Worktree),
    /// Remove the worktree.
    Discard(Worktree),
}

/// One request to a model.
#[derive(Debug, Clone)]
pub struct Sampling {
    /// The model.
    pub model: ModelName,
    /// The fixed start of the prompt.
    pub briefing: Briefing,
    /// The rest.
    pub prompt: Vec<Arc<Entry>>,
    /// What the turn is for.
    pub goal: Json<Goal>,
}

/// A call, as an executor knows it.
#[derive(Debug, Clone)]
pub struct Intent {
    /// Who makes it.
    pub caller: Caller,
    /// As the model made it.
    pub request: ToolCall,
    /// What it asks for.
    pub action: Json<Action>,
    /// The sandbox to run it in.
    pub sandbox: SandboxMode,
    /// Its own spool, or that of the session that it types at.
    pub spool: Option<SpoolId>,
    /// How much of that session's output the model has seen.
    pub read_to: u64,
    /// The spools of the thread's sessions.
    pub neighbours: Vec<SpoolId>,
    /// The changes that an edit makes.
    pub changes: Vec<Change>,
    /// Whether the workspace is still as the turn found it.
    pub first_write: bool,
}

/// What came of a piece of work.
#[derive(Debug, Clone)]
pub enum Done {
    /// The worktree is in this state, with a warning if something went wrong.
    Worktree(Worktree, Option<String>),
    /// The instructions and tools, with warnings.
    Briefed(Briefing, Vec<String>),
    /// The model has begun a message or its reasoning.
    Drafting(ItemId, Body),
    /// The model answered. Its drafts, if any were announced, have these ids.
    Responded(Response, Vec<ItemId>),
    /// The model did not.
    Faulted(Fault),
    /// The call can be made.
    Inspected(Vec<Change>, Vec<FileDiff>),
    /// The host's handler answered.
    Answered(Answer),
    /// The call ended.
    Finished(Box<Finished>),
    /// The command still runs, having written this, up to this byte.
    Yielded(String, u64),
    /// What the turn changed.
    Diffed(Diff),
    /// The work cannot be done, for this reason.
    Impossible(String),
}

/// The end of a call.
#[derive(Debug, Clone)]
pub struct Finished {
    /// For the receipt.
    pub effect: Effect,
    /// For the model.
    pub result: Vec<Content>,
    /// A command's output, for its item.
    pub output: String,
    /// Names that output uncut.
    pub full_output: Option<OutputId>,
    /// The last bytes of that output, as they came.
    pub raw_tail: Vec<u8>,
}

impl Finished {
    /// An end that these words describe, to the model and in the receipt.
    pub fn saying(outcome: Outcome, words: impl Into<String>) -> Self {
        let words = words.into();
        let detail =
            (outcome != Outcome::Succeeded).then(|| crate::text::abridge(&words, 2000).into());
        let effect = Effect { detail, ..outcome.into() };
        Self {
            effect,
            result: vec![Content::Text(words)],
            output: String::new(),
            full_output: None,
            raw_tail: Vec::new(),
        }
    }
}

impl From<Finished> for Done {
    fn from(finished: Finished) -> Self {
        Self::Finished(Box::new(finished))
    }
}

impl State {
    /// The tickets of all that is owed, each with whether it is to be cut short.
    pub fn tickets(&self) -> impl Iterator<Item = (Ticket, bool)> {
        let turn = self.turn.as_ref().filter(|turn| turn.has_work());
        let stops = |turn: &Turn| turn.ending.is_some();
        turn.map(|turn| (Ticket::Turn(turn.step), stops(turn))).into_iter().chain(self.chores())
    }

    pub(crate) fn chores(&self) -> impl Iterator<Item = (Ticket, bool)> {
        let due = |(_, worktree): &&(u64, Worktree)| match worktree.stage {
            WorktreeStage::CheckedOut => super::delegation::is_settled(self),
            stage => stage == WorktreeStage::Harvested,
        };
        let worktree =
            self.worktree.iter().filter(due).map(|(seq, _)| (Ticket::Worktree(*seq), false));
        self.sessions
            .iter()
            .map(|session| (Ticket::Session(session.id), session.stopping))
            .chain(worktree)
    }

    /// The work that `step` names, if it is still owed.
    pub fn owed(&self, thread: ThreadId, step: Ticket) -> Option<Owed> {
        let (_, stop) = self.tickets().find(|ticket| ticket.0 == step)?;
        let worktree = self.worktree.as_ref().map(|(_, worktree)| worktree.clone());
        let work = match step {
            Ticket::Turn(_) => self.turn_work(thread, self.turn.as_ref()?, worktree)?,
            Ticket::Session(id) => {
                self.session(id).map(|it| Work::Watch(self.intent(thread, it.turn, &it.call)))?
            }
            Ticket::Worktree(_) if self.worktree_stage() == Some(WorktreeStage::CheckedOut) => {
                Work::Harvest(worktree?)
            }
            Ticket::Worktree(_) => Work::Discard(worktree?),
        };
        Some(Owed {
            step,
            stop,
            settings: self.settings.clone(),
            origin: self.origin.clone(),
            work,
        })
    }

    fn turn_work(&self, thread: ThreadId, turn: &Turn, worktree: Option<Worktree>) -> Option<Work> {
        if let Some(call) = &turn.call {
            return Some(match &call.stage {
                Stage::Inspecting => Work::Inspect(self.intent(thread, turn.id, call)),
                Stage::Asking(ask) => Work::Consult(ask.clone()),
                _ => Work::Perform(self.intent(thread, turn.id, call)),
            });
        }
        Some(match turn.phase? {
            Phase::Checkout => Work::Checkout(worktree),
            Phase::Brief => Work::Brief,
            Phase::Sample => {
                let (model, briefing) = (self.model().clone(), self.briefing.clone()?);
                Work::Sample(Sampling {
                    model,
                    briefing,
                    prompt: self.prompt.clone(),
                    goal: turn.goal.clone(),
                })
            }
            Phase::Summarise => {
                Work::Summarise(self.model().clone(), super::compaction::transcript(self))
            }
            Phase::Diff => Work::Diff(turn.id),
        })
    }

    fn intent(&self, thread: ThreadId, turn: TurnId, call: &Call) -> Intent {
        let typed_at = if let Action::Type(typing) = &*call.action {
            self.session(typing.session)
        } else {
            None
        };
        Intent {
            caller: Caller { thread, turn, idempotency_key: call.id },
            request: call.request.clone(),
            action: call.action.clone(),
            sandbox: call.permit().map_or(self.settings.sandbox, |permit| permit.sandbox),
            spool: typed_at.map_or(call, |session| &session.call).spool(),
            read_to: typed_at.map_or(0, |session| session.read_to),
            neighbours: self.sessions.iter().filter_map(|session| session.call.spool()).collect(),
            changes: call.changes.clone(),
            first_write: matches!(call.stage, Stage::Intended { first_write: true, .. }),
        }
    }

    /// When the state next changes by the clock alone.
    pub fn alarm(&self) -> Option<Millis> {
        let turn = self.turn.as_ref().filter(|turn| turn.ending.is_none())?;
        [turn.retry_at, super::delegation::wait_deadline(turn), super::budget::deadline(self, turn)]
            .into_iter()
            .flatten()
            .min()
    }
}

impl Turn {
    fn has_work(&self) -> bool {
        // A call that stays permitted is one that waits for sub-agents.
        self.call
            .as_ref()
            .map_or(self.phase.is_some(), |call| !matches!(call.stage, Stage::Permitted(_)))
    }
}
