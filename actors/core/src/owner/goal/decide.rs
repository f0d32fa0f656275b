//! What the user and the model can do to a goal.

use super::{GoalFact, state::GoalState};
use crate::{
    Result, invalid,
    owner::{Context, Fact, State, fact::note},
    text::abridge,
    tools::UpdateGoal,
    types::{Goal, GoalStatus, JobOutcome},
};

const MAX_OBJECTIVE_BYTES: usize = 256 << 10;
const MAX_CHECKS: usize = 32;
const MAX_MAY_CHANGE: usize = 1024;
const MAX_CHECK_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 2000;

/// How the goal will be judged.
fn terms(goal: &Goal) -> String {
    let checks: String = goal.checks.iter().map(|check| format!("\n$ {check}")).collect();
    let done = match checks.as_str() {
        "" if goal.has_checks() => "End your turn when it is fully reached.".into(),
        "" => "When it is fully reached, call update_goal with complete.".into(),
        _ => format!(
            "Each time that you end your turn these are run, and it is reached only when they pass:{checks}\n{}",
            tests_are_the_users(goal)
        ),
    };
    format!("{done}\nIf you cannot get there without the user, call update_goal with blocked.")
}

fn tests_are_the_users(goal: &Goal) -> String {
    let paths: Vec<_> = goal.may_change.iter().map(|path| path.display().to_string()).collect();
    let but =
        if paths.is_empty() { String::new() } else { format!(", but for {}", paths.join(", ")) };
    format!("They must also pass with the tests and their config as they are now{but}.")
}

/// For the model, with the objective word for word.
pub(in crate::owner) fn statement(goal: &Goal) -> String {
    format!("[The user has set this goal:]\n{}\n[{}]", goal.objective, terms(goal))
}

pub(in crate::owner) fn moved(
    state: &State,
    status: GoalStatus,
    reason: Option<String>,
    cx: &Context<'_>,
) -> Vec<Fact> {
    stop_as(state, &Goal { status, reason, ..Goal::default() }, cx)
}

pub(in crate::owner) fn leave_unproven(
    state: &State,
    reason: String,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let reason = Some(reason);
    let end = Goal { status: GoalStatus::Blocked, reason, is_unproven: true, ..Goal::default() };
    stop_as(state, &end, cx)
}

/// Gives the goal the status of `other`, with its reason.
pub(in crate::owner) fn stop_as(state: &State, other: &Goal, cx: &Context<'_>) -> Vec<Fact> {
    let Some(goal) = state.goal() else { return Vec::new() };
    let goal = Goal {
        status: other.status,
        reason: other.reason.clone(),
        is_unproven: other.is_unproven,
        updated_at: cx.now,
        ..goal
    };
    vec![GoalFact::Updated { goal: goal.into() }.into()]
}

fn check(goal: &Goal) -> Result<()> {
    let is_script = |script: &String| {
        (1..=MAX_CHECK_BYTES).contains(&script.trim().len()) && !script.contains('\0')
    };
    if !(1..=MAX_OBJECTIVE_BYTES).contains(&goal.objective.trim().len()) {
        invalid(format!(
            "an objective has 1 to {MAX_OBJECTIVE_BYTES} bytes; put the rest in a file and name that"
        ))
    } else if goal.checks.len() + goal.verify.len() > MAX_CHECKS
        || !goal.checks.iter().chain(&goal.verify).all(is_script)
    {
        invalid(format!(
            "a goal has up to {MAX_CHECKS} checks, each of 1 to {MAX_CHECK_BYTES} bytes; is a variable unset?"
        ))
    } else if goal.may_change.len() > MAX_MAY_CHANGE {
        invalid(format!(
            "a goal may name {MAX_MAY_CHANGE} paths that may change; name their folders"
        ))
    } else {
        Ok(())
    }
}

/// With `is_said`, the objective is in a message that comes along.
pub(in crate::owner) fn set(
    state: &State,
    wanted: &Goal,
    is_said: bool,
    cx: &Context<'_>,
) -> Result<Vec<Fact>> {
    check(wanted)?;
    if state.origin().lineage.is_some() && !state.origin().is_step {
        return invalid("a sub-agent works for its parent; give the goal to the root of its tree");
    }
    let earlier = state.goal().filter(|earlier| earlier.is_judged_as(wanted));
    let has_passed = earlier.is_some()
        && state.has_completed_goal()
        && state.end_of_work().outcome == JobOutcome::Done;
    if wanted.status == GoalStatus::Complete && wanted.has_checks() && !has_passed {
        return invalid("a goal with a check is complete only when that passes; clear it instead");
    }
    let is_new = earlier.is_none();
    let Goal { tokens_used, ms_used, created_at, .. } =
        earlier.unwrap_or(Goal { created_at: cx.now, ..Goal::default() });
    let goal = Goal {
        tokens_used,
        ms_used,
        created_at,
        updated_at: cx.now,
        reason: None,
        is_unproven: false,
        ..wanted.clone()
    };
    let told = match (is_said, state.turn.is_some() && is_new) {
        (true, _) => Some(format!("[That message is your goal. {}]", terms(&goal))),
        (false, true) => Some(statement(&goal)),
        (false, false) => None,
    };
    Ok([GoalFact::Updated { goal: goal.into() }.into()].into_iter().chain(told.map(note)).collect())
}

pub(in crate::owner) fn clear(state: &State) -> Vec<Fact> {
    let told = state.active_goal().map(|_| note("[The user has cleared the goal.]"));
    state.goal.iter().map(|_| GoalFact::Cleared.into()).chain(told).collect()
}

/// The user has spoken. A goal that they paused themselves stays so.
pub(in crate::owner) fn take_up(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(goal) = state.goal() else { return Vec::new() };
    let is_waiting = match goal.status {
        GoalStatus::Blocked => true,
        GoalStatus::Paused => goal.reason.is_some(),
        GoalStatus::BudgetLimited => goal.token_budget.is_none_or(|most| goal.tokens_used < most),
        // Whatever is done for this message must be checked too.
        GoalStatus::Complete => goal.has_checks(),
        GoalStatus::Active => false,
    };
    if is_waiting { moved(state, GoalStatus::Active, None, cx) } else { Vec::new() }
}

/// Its budget in words, if that is spent.
pub(in crate::owner) fn exhausted(state: &State) -> Option<String> {
    let most = state.active_goal()?.token_budget?;
    (state.goal()?.tokens_used >= most).then(|| format!("the goal's budget of {most} tokens"))
}

/// The facts, and words for the model.
pub(in crate::owner) fn update(
    state: &State,
    request: &UpdateGoal,
    cx: &Context<'_>,
) -> std::result::Result<(Vec<Fact>, &'static str), &'static str> {
    let goal = match (state.active_goal(), state.goal_status()) {
        (Some(goal), _) => goal,
        (None, None) => return Err("There is no goal."),
        (None, Some(GoalStatus::Complete)) => return Err("The goal is complete already."),
        (None, Some(_)) => {
            return Err("The goal has stopped until the user speaks. End your turn.");
        }
    };
    if let Some(why) = &request.blocked_by {
        let why = abridge(why, MAX_REASON_BYTES);
        if request.is_test_wrong {
            let reason = format!("the model says that the test is wrong: {why}");
            return Ok((leave_unproven(state, reason, cx), "Noted. End your turn."));
        }
        let reason = format!("the model says: {why}");
        Ok((moved(state, GoalStatus::Blocked, Some(reason), cx), "Noted. End your turn."))
    } else if !goal.has_checks() {
        Ok((moved(state, GoalStatus::Complete, None, cx), "Noted."))
    } else {
        Ok((Vec::new(), "Its checks decide that. They are run when you end your turn."))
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
        self.goal.as_ref().map(|goal_state| goal_state.goal.status)
    }

    pub(in crate::owner) fn active_goal(&self) -> Option<&Goal> {
        let goal = &*self.goal.as_ref()?.goal;
        (goal.status == GoalStatus::Active).then_some(goal)
    }

    /// Whether it has a goal with checks, and that is complete.
    pub(in crate::owner) fn has_completed_goal(&self) -> bool {
        let goal = self.goal.as_ref().map(|goal_state| &goal_state.goal);
        goal.is_some_and(|goal| goal.status == GoalStatus::Complete && goal.has_checks())
    }
}
