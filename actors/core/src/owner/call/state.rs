use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{
    tools::{Action, ExecutorAction, OwnerAction},
    types::{Host, *},
};

/// The calls of a thread.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    /// In the order in which they were opened.
    pub(in crate::owner) open: Vec<Call>,
    /// What "accept for this thread" has covered.
    pub(super) grants: Vec<String>,
    /// The last words of the sessions that ended last, newest first.
    pub(super) ended_sessions: VecDeque<(SessionId, String)>,
    pub(super) last_session: SessionId,
    /// The hosts that were allowed for the thread.
    pub(super) hosts: Vec<Host>,
}

/// A call that is open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Its id, which is also its item's and its idempotency key.
    pub id: CallId,
    /// The turn that it is part of.
    pub turn: Option<TurnId>,
    /// Who wants it.
    pub origin: CallOrigin,
    pub(in crate::owner) request: ToolCall,
    pub(in crate::owner) action: Json<Action>,
    pub(super) opened_at: Millis,
    pub(super) is_exclusive: bool,
    /// Empty until it has been inspected.
    pub(in crate::owner) changes: Vec<PlannedChange>,
    pub(super) stage: Stage,
    pub(super) host_ask: Option<Json<Ask>>,
    pub(super) host_answers: Vec<(Host, bool)>,
    /// The position of the record that put it in that stage.
    pub(super) since: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    Inspecting,
    Judging,
    Asking {
        ask: Json<Ask>,
        escalates: bool,
    },
    Permitted {
        permit: Permit,
    },
    Intended {
        permit: Permit,
        spool: Option<SpoolId>,
    },
    Session {
        permit: Permit,
        spool: SpoolId,
        session: Session,
    },
    /// It has its receipt, and the model's result follows at once.
    Settled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Session {
    pub id: SessionId,
    pub read_to: u64,
    pub is_stopping: bool,
}

impl Calls {
    /// The open call with this id.
    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.open.iter().find(|call| call.id == id)
    }

    /// The call that was opened last.
    pub fn last(&self) -> Option<&Call> {
        self.open.last()
    }

    /// The call whose command goes on as this session.
    pub fn session(&self, id: SessionId) -> Option<&Call> {
        self.open.iter().find(|call| call.session().is_some_and(|session| session.id == id))
    }

    /// The calls whose results `turn` waits for.
    pub fn blocking(&self, turn: TurnId) -> impl Iterator<Item = &Call> {
        self.open.iter().filter(move |call| call.blocked_turn() == Some(turn))
    }

    /// The spools that intents name and no receipt has yet released.
    pub fn spools(&self) -> Vec<SpoolId> {
        self.open.iter().filter_map(Call::spool).collect()
    }

    /// Whether a call outside any turn is changing what a turn would work on.
    pub(in crate::owner) fn holds_back_turns(&self) -> bool {
        self.open.iter().any(|call| call.turn.is_none() && call.is_exclusive)
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = (&Call, &Session)> {
        self.open.iter().filter_map(|call| Some((call, call.session()?)))
    }
}

impl Call {
    pub(super) fn permit(&self) -> Option<&Permit> {
        match &self.stage {
            Stage::Permitted { permit }
            | Stage::Intended { permit, .. }
            | Stage::Session { permit, .. } => Some(permit),
            Stage::Inspecting | Stage::Judging | Stage::Asking { .. } | Stage::Settled => None,
        }
    }

    pub(in crate::owner) fn ask(&self) -> Option<&Ask> {
        if let Stage::Asking { ask, .. } = &self.stage {
            Some(ask)
        } else {
            self.host_ask.as_deref()
        }
    }

    pub(super) fn session(&self) -> Option<&Session> {
        if let Stage::Session { session, .. } = &self.stage { Some(session) } else { None }
    }

    pub(super) fn spool(&self) -> Option<SpoolId> {
        match self.stage {
            Stage::Intended { spool, .. } => spool,
            Stage::Session { spool, .. } => Some(spool),
            _ => None,
        }
    }

    /// The turn that waits for its result.
    pub(in crate::owner) fn blocked_turn(&self) -> Option<TurnId> {
        self.turn.filter(|_| self.session().is_none())
    }

    /// Whether it is a session whose end starts a turn.
    pub(in crate::owner) fn wakes_thread(&self) -> bool {
        self.session().is_some() && self.action.command().is_some_and(|command| command.wake)
    }

    pub(in crate::owner) fn is_intended(&self) -> bool {
        matches!(self.stage, Stage::Intended { .. })
    }

    pub(in crate::owner) fn is_sleep(&self) -> bool {
        matches!(*self.action, Action::Owner(OwnerAction::Sleep(_)))
    }

    /// Its script, or else its tool's name.
    pub(in crate::owner) fn title(&self) -> &str {
        self.action.command().map_or(&self.request.name, |command| &command.command)
    }

    /// What a call outside any turn is doing, for people.
    pub(in crate::owner) fn purpose(&self) -> &str {
        match &*self.action {
            Action::Executor(ExecutorAction::CheckOut(_)) => "making its checkout",
            Action::Executor(ExecutorAction::CollectWorktree(_)) => "collecting its work",
            Action::Executor(ExecutorAction::PublishWork(_)) => "publishing its work",
            Action::Executor(ExecutorAction::RemoveWorktree(_)) => "removing its checkout",
            Action::Executor(ExecutorAction::RemoveScratch(_)) => "removing a scratch copy",
            _ => self.title(),
        }
    }

    /// Whether the runtime makes it for the thread's job.
    pub(in crate::owner) fn is_job_step(&self) -> bool {
        let drives_turn = matches!(
            *self.action,
            Action::Executor(ExecutorAction::RunTask(_) | ExecutorAction::RunWorkflow(_))
        );
        matches!(self.origin, CallOrigin::Runtime | CallOrigin::Check) && !drives_turn
    }

    /// What "accept for this thread" covers: what was shown, in the sandbox that was shown.
    pub(super) fn grant(&self, sandbox: SandboxMode, escalates: bool) -> String {
        format!("{sandbox} {escalates} {}", self.action.tool().grant(&self.request))
    }
}
