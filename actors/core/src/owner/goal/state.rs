use serde::{Deserialize, Serialize};

use super::GoalFact;
use crate::{
    owner::{AgentFact, CallFact, Fact, JobFact, State, TurnFact, turn::Spent},
    types::{CallOrigin, Digest, Goal, GoalStatus, Json},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct GoalState {
    pub(super) goal: Json<Goal>,
    /// What the thread had spent when `goal` was last brought up to date.
    pub(super) mark: Spent,
    /// Whether a turn has ended since the goal was last set or taken up.
    pub(super) is_tried: bool,
    /// Whether a file has changed since the last round, or for a goal with no check, a call was made.
    pub(super) has_moved: bool,
    pub(super) last_said: Option<Digest>,
    /// How many rounds in a row have changed nothing, and have failed in the same way.
    pub(super) stalls: u32,
    /// How many rounds in a row have changed nothing.
    pub(super) idle_rounds: u32,
}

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

impl State {
    /// Its goal, with what has gone into that so far.
    pub fn goal(&self) -> Option<Goal> {
        let GoalState { goal, mark, .. } = self.goal.as_ref()?;
        let spent = self.thread.spent;
        Some(Goal {
            tokens_used: goal.tokens_used + spent.tokens.saturating_sub(mark.tokens),
            ms_used: goal.ms_used + spent.ms.saturating_sub(mark.ms),
            ..Goal::clone(goal)
        })
    }

    pub(in crate::owner) fn goal_status(&self) -> Option<GoalStatus> {
        self.goal.as_ref().map(|pursued| pursued.goal.status)
    }

    pub(in crate::owner) fn active_goal(&self) -> Option<&Goal> {
        let goal = &*self.goal.as_ref()?.goal;
        (goal.status == GoalStatus::Active).then_some(goal)
    }

    /// Whether it has a goal with checks, and that is complete.
    pub(in crate::owner) fn has_completed_goal(&self) -> bool {
        let goal = self.goal.as_ref().map(|pursued| &pursued.goal);
        goal.is_some_and(|goal| goal.status == GoalStatus::Complete && goal.has_checks())
    }
}
