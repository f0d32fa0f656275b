//! How each fact changes the state.

use super::{GoalFact, state::GoalState};
use crate::{
    owner::{AgentFact, CallFact, Fact, JobFact, State, TurnFact},
    types::{CallOrigin, GoalStatus},
};

/// Rounds follow from the facts of other machines, so this sees them all.
pub(in crate::owner) fn apply(state: &mut State, fact: &Fact) {
    if let Fact::Goal(GoalFact::Updated { goal }) = fact {
        // A verdict that is void needs the checks, not the model.
        let is_tried = state.has_completed_goal()
            && state.goal.as_ref().is_some_and(|earlier| earlier.goal.is_judged_as(goal));
        let mark = state.thread.spent;
        state.goal = Some(GoalState { goal: goal.clone(), mark, is_tried, ..GoalState::default() });
        state.thread.paused &= goal.status != GoalStatus::Active;
    }
    let Some(pursued) = &mut state.goal else { return };
    match fact {
        Fact::Goal(GoalFact::Cleared) => state.goal = None,
        Fact::Goal(GoalFact::Missed { said, stalls }) => {
            pursued.last_said = Some(*said);
            pursued.stalls = *stalls;
            pursued.idle_rounds = if pursued.has_moved { 0 } else { pursued.idle_rounds + 1 };
            pursued.has_moved = false;
        }
        Fact::Call(_, CallFact::Opened { origin: CallOrigin::Model, .. }) => {
            pursued.has_moved |= !pursued.goal.has_checks();
        }
        Fact::Job(JobFact::Collected { has_moved, .. }) => pursued.has_moved |= has_moved,
        Fact::Agents(AgentFact::Received { report }) => pursued.has_moved |= report.has_changes,
        Fact::Turn(TurnFact::Ended { .. }) => pursued.is_tried = true,
        _ => {}
    }
}
