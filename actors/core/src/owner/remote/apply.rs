//! How each fact changes the state.

use super::{
    RemoteFact,
    state::{Open, Tasks},
};
use crate::{
    owner::{CallFact, Fact, State, call},
    tools::{Action, ExecutorAction},
    types::*,
};

/// A task begins and ends with a call, so this sees all facts.
pub(in crate::owner) fn apply(state: &mut State, fact: &Fact) {
    match (fact, &mut state.tasks.open) {
        (Fact::Remote(RemoteFact::Reserved { cost }), _) => state.thread.summary.reserved = *cost,
        (Fact::Call(call, CallFact::Opened { action, .. }), _) => {
            if let Action::Executor(ExecutorAction::RunTask(run)) = &**action {
                let open = Open {
                    call: *call,
                    authority: run.task.authority.clone().into(),
                    cursor: Default::default(),
                    controls: Default::default(),
                    usage: Default::default(),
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
            state.thread.summary.reserved = Usd::ZERO;
        }
        _ => {}
    }
}
