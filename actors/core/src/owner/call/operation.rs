//! What a call asks for, waits for, and still owes the world.

use super::{
    CallFact,
    state::{Call, Stage},
};
use crate::{
    owner::{Fact, Intent, Means, OperationId, OperationKind, Program, State, Wait},
    tools::{Access, Action, ExecutorAction, OwnerAction, Scope},
    types::*,
};

/// What `action` asks for, of this thread as it is now.
pub(super) fn access(state: &State, action: &Action) -> Access {
    let session_sandbox = |id| Some(state.calls.session(id)?.permit()?.sandbox);
    action
        .tool()
        .access(&Scope { sandbox: state.authority().sandbox, session_sandbox: &session_sandbox })
}

impl Call {
    pub(super) fn fact(&self, fact: CallFact) -> Fact {
        Fact::Call(self.id, fact)
    }

    /// What it waits for, if it does nothing else.
    pub(in crate::owner) fn wait(&self) -> Option<Wait> {
        match (&self.stage, &*self.action) {
            (Stage::Asking { ask, .. }, _) => Some(Wait::Person(ask.id)),
            (Stage::Permitted { .. }, Action::Owner(OwnerAction::WaitAgent(wait))) => {
                Some(Wait::Time(self.opened_at + wait.timeout_ms))
            }
            (Stage::Permitted { .. }, Action::Owner(OwnerAction::Sleep(sleep))) => {
                Some(Wait::Time(self.opened_at + sleep.ms))
            }
            (Stage::Permitted { .. }, Action::Owner(OwnerAction::HostStep(step))) => {
                Some(Wait::Time(self.opened_at + step.timeout_ms()?))
            }
            (Stage::Session { spool, session, .. }, _) if !session.is_stopping => {
                Some(Wait::Command(*spool))
            }
            _ => None,
        }
    }

    /// How the turn that waits for it is to end, once that is decided.
    pub(in crate::owner) fn turn_ending<'a>(&self, state: &'a State) -> Option<&'a TurnEnd> {
        state.turn.as_ref().filter(|turn| Some(turn.id) == self.blocked_turn())?.ending()
    }

    pub(in crate::owner) fn operation(&self, state: &State) -> Option<(OperationId, bool)> {
        let stop = match &self.stage {
            // A workflow's own operation carries out its steps.
            Stage::Intended { .. } if self.action.step().is_some() => return None,
            Stage::Intended { .. }
                if state.is_suspended()
                    && self.turn.is_some()
                    && self.turn_ending(state).is_none() =>
            {
                return None;
            }
            // The check of a merge, which the user may have stopped.
            Stage::Intended { .. } if self.origin == CallOrigin::Check && self.turn.is_none() => {
                !state.job.is_merging()
            }
            Stage::Inspecting | Stage::Intended { .. } => self.turn_ending(state).is_some(),
            Stage::Session { session, .. } => session.is_stopping,
            Stage::Judging | Stage::Asking { .. } | Stage::Permitted { .. } | Stage::Settled => {
                return None;
            }
        };
        Some((OperationId::Call { id: self.id, since: self.since }, stop))
    }

    fn means(&self, state: &State) -> Means {
        let typed_at = self.action.typing().and_then(|typing| state.calls.session(typing.session));
        if let Some(Stage::Session { spool, session, .. }) = typed_at.map(|call| &call.stage) {
            return Means::Typing { spool: *spool, read_to: session.read_to };
        }
        if let Some(spool) = self.spool() {
            return Means::Program(Program {
                spool,
                neighbours: state.calls.sessions().filter_map(|(call, _)| call.spool()).collect(),
                hosts: state.calls.hosts.clone(),
                host_answers: self.host_answers.clone(),
            });
        }
        if let Some(delegated) = state.delegated(self.id) {
            return Means::Task(delegated);
        }
        match (&*self.action, &state.prompt.system) {
            (Action::Executor(ExecutorAction::SearchTools(_)), Some(system)) => {
                Means::Tools { system_prompt: system.blob }
            }
            _ if self.changes.is_empty() => Means::Nothing,
            _ => {
                Means::Changes(self.changes.iter().map(|planned| planned.change.clone()).collect())
            }
        }
    }

    pub(in crate::owner) fn work(&self, state: &State, thread: ThreadId) -> Option<OperationKind> {
        let sandbox = self.permit().map(|permit| permit.sandbox);
        let intent = Intent {
            caller: Caller {
                thread,
                turn: self.turn.unwrap_or_default(),
                idempotency_key: self.id,
            },
            request: self.request.clone(),
            action: self.action.clone(),
            sandbox: sandbox
                .or(access(state, &self.action).sandbox)
                .unwrap_or(SandboxMode::ReadOnly),
            means: self.means(state),
            instruction_files: state.prompt.instruction_files.clone(),
            needs_baseline: state
                .turn
                .as_ref()
                .is_some_and(|running| running.writes.is_first_command(self.id)),
        };
        match self.stage {
            Stage::Inspecting => Some(OperationKind::Inspect(intent)),
            Stage::Intended { .. } => Some(OperationKind::Perform(intent)),
            Stage::Session { .. } => Some(OperationKind::Follow(intent)),
            Stage::Judging | Stage::Asking { .. } | Stage::Permitted { .. } | Stage::Settled => {
                None
            }
        }
    }
}
