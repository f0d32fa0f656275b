//! When a thread's own checkout is made, collected and removed.

use super::child::is_settled;
use crate::{
    owner::{Context, Fact, State, call, thread},
    tools::{Action, CheckOut, CollectWorktree, RemoveWorktree, SetUp},
    types::{CallOrigin, Settings, Worktree, WorktreeStage},
};

pub(super) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(source) = state.origin().worktree_of() else { return Vec::new() };
    let open = |action: Action| vec![call::open(cx.fresh(), CallOrigin::Runtime, action)];
    let earlier = state.agents.worktree.as_deref();
    match earlier.map(|worktree| (worktree.stage, worktree.clone())) {
        Some((WorktreeStage::CheckedOut, _)) if !is_settled(state) => Vec::new(),
        // A job's sub-agents and terminals work in its folder.
        Some((WorktreeStage::CheckedOut, _))
            if state.origin().lineage.is_none()
                && (state.has_busy_children() || !state.calls.open.is_empty()) =>
        {
            call::stop_sessions(state, |_, _| true)
        }
        Some((WorktreeStage::CheckedOut, worktree)) => open(CollectWorktree { worktree }.into()),
        Some((WorktreeStage::Collected, worktree)) => open(RemoveWorktree { worktree }.into()),
        _ if state.turn.as_ref().is_some_and(|turn| turn.ending().is_none()) => {
            open(CheckOut { source: source.into(), earlier: earlier.cloned() }.into())
        }
        _ => Vec::new(),
    }
}

/// The thread works in the same subfolder as its source, once the project has been set up there.
pub(in crate::owner) fn move_in(
    state: &State,
    worktree: &Worktree,
    source: &std::path::Path,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let cwd: std::path::PathBuf = worktree.folder.join(&worktree.subfolder).components().collect();
    let settings = Settings { cwd: cwd.clone(), ..Settings::clone(state.settings()) };
    let mut facts = thread::impose(state, settings.into());
    let works_here = state.turn.is_some() && state.origin().remote.is_none();
    if let Some(command) = state.settings().project.setup.clone().filter(|_| works_here) {
        let setup = SetUp { command, cwd, source: source.into() };
        facts.push(call::open(cx.fresh(), CallOrigin::Runtime, setup.into()));
    }
    facts
}
