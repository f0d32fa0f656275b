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
    let Some(goal_state) = &mut state.goal else { return };
    match fact {
        Fact::Goal(GoalFact::Cleared) => state.goal = None,
        Fact::Goal(GoalFact::Missed { output_digest, stalls }) => {
            goal_state.last_output_digest = Some(*output_digest);
            goal_state.stalls = *stalls;
            goal_state.idle_rounds =
                if goal_state.has_moved { 0 } else { goal_state.idle_rounds + 1 };
            goal_state.has_moved = false;
        }
        Fact::Call(_, CallFact::Opened { origin: CallOrigin::Model, .. }) => {
            goal_state.has_moved |= !goal_state.goal.has_checks();
        }
        Fact::Job(JobFact::Collected { has_moved, .. }) => goal_state.has_moved |= has_moved,
        Fact::Agents(AgentFact::Received { report }) => goal_state.has_moved |= report.has_changes,
        Fact::Turn(TurnFact::Ended { .. }) => goal_state.is_tried = true,
        _ => {}
    }
}
