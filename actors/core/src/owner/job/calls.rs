//! The facts with which a step of a job falls due, and makes its call.

use std::path::PathBuf;

use super::{JobFact, Step};
use crate::{
    owner::{Context, Fact, State, call},
    tools::{Action, ExecutorAction},
    types::CallOrigin,
};

pub(in crate::owner) fn due(step: Step) -> Fact {
    JobFact::Due { step: step.into() }.into()
}

pub(super) fn open(action: impl Into<Action>, cx: &Context<'_>) -> Vec<Fact> {
    let action = action.into();
    let origin = match action {
        Action::Executor(ExecutorAction::RunCheck(_)) => CallOrigin::Check,
        _ => CallOrigin::Runtime,
    };
    vec![call::open(cx.fresh(), origin, action)]
}

pub(super) fn source(state: &State) -> PathBuf {
    state.origin().worktree_of().unwrap_or(&state.settings().cwd).into()
}
