use serde::{Deserialize, Serialize};

use super::RemoteFact;
use crate::{
    owner::{CallFact, Fact, State, call},
    tools::{Action, ExecutorAction},
    types::*,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Tasks {
    pub(super) open: Option<Open>,
    /// Of the latest task.
    pub attempts: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Open {
    pub call: CallId,
    pub cursor: Cursor,
    pub controls: Vec<Json<Control>>,
    /// As the worker was last told it.
    pub authority: Json<Authority>,
    /// Of the latest attempt.
    pub usage: Usage,
}

/// What the executor of a task needs beside it.
#[derive(Debug, Clone)]
pub struct Delegated {
    /// What has been imported.
    pub cursor: Cursor,
    /// All that its worker is to be told.
    pub controls: Vec<Json<Control>>,
    /// The checkout whose files it gets.
    pub worktree: Worktree,
}

/// A task begins and ends with a call, so this sees all facts.
pub(in crate::owner) fn apply(state: &mut State, fact: &Fact) {
    match (fact, &mut state.tasks.open) {
        (Fact::Remote(RemoteFact::Pledged { cost }), _) => state.thread.summary.pledged = *cost,
        (Fact::Call(call, CallFact::Opened { action, .. }), _) => {
            if let Action::Executor(ExecutorAction::RunTask(run)) = &**action {
                let (cursor, controls, usage) = Default::default();
                let open = Open {
                    call: *call,
                    authority: run.task.authority.clone().into(),
                    cursor,
                    controls,
                    usage,
                };
                state.tasks = Tasks { open: Some(open), attempts: 0 };
            }
        }
        (Fact::Remote(RemoteFact::Ordered { control }), Some(open)) => {
            if let Control::Narrow { authority } = &**control {
                open.authority = Authority::clone(authority).into();
            }
            open.controls.push(control.clone());
            let id = open.call;
            call::renew(state, id);
        }
        (Fact::Remote(RemoteFact::Imported { cursor, attempt, usage }), Some(open)) => {
            open.cursor = *cursor;
            open.usage = **usage;
            state.tasks.attempts = *attempt;
        }
        (Fact::ItemEnded(item), Some(open)) if item.id == open.call => {
            state.tasks.open = None;
            state.thread.summary.pledged = Usd::ZERO;
        }
        _ => {}
    }
}

impl State {
    /// Whether it has a task that waits for a worker or for a person.
    pub(in crate::owner) fn task_waits(&self) -> bool {
        self.tasks.open.is_some() && (self.tasks.attempts == 0 || !self.asks().is_empty())
    }

    pub(in crate::owner) fn delegated(&self, call: CallId) -> Option<Delegated> {
        let open = self.tasks.open.as_ref().filter(|open| open.call == call)?;
        Some(Delegated {
            cursor: open.cursor,
            controls: open.controls.clone(),
            worktree: self.job.worktree()?,
        })
    }
}
