//! What the user and the model can do to a goal.

use super::GoalFact;
use crate::{
    Result, invalid,
    owner::{Context, Fact, State, input::note},
    text::abridge,
    tools::UpdateGoal,
    types::{Goal, GoalStatus},
};

const MAX_OBJECTIVE_BYTES: usize = 256 << 10;
const MAX_CHECKS: usize = 32;
const MAX_CHECK_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 2000;

/// How the goal will be judged.
fn terms(goal: &Goal) -> String {
    let checks: String = goal.checks.iter().map(|check| format!("\n$ {check}")).collect();
    let done = match checks.as_str() {
        "" => "When it is fully reached, call update_goal with complete.".into(),
        _ => format!(
            "Each time that you end your turn these are run, and it is reached only when they pass:{checks}"
        ),
    };
    format!("{done}\nIf you cannot get there without the user, call update_goal with blocked.")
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
    let goal = state.goal().map(|goal| Goal { status, reason, updated_at: cx.now, ..goal });
    goal.into_iter().map(|goal| GoalFact::Updated { goal: goal.into() }.into()).collect()
}

fn check(goal: &Goal) -> Result<()> {
    let is_script =
        |it: &String| (1..=MAX_CHECK_BYTES).contains(&it.trim().len()) && !it.contains('\0');
    if !(1..=MAX_OBJECTIVE_BYTES).contains(&goal.objective.trim().len()) {
        invalid(format!(
            "an objective has 1 to {MAX_OBJECTIVE_BYTES} bytes; put the rest in a file and name that"
        ))
    } else if goal.checks.len() > MAX_CHECKS || !goal.checks.iter().all(is_script) {
        invalid(format!(
            "a goal has up to {MAX_CHECKS} checks, each of 1 to {MAX_CHECK_BYTES} bytes; is a variable unset?"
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
    let earlier = state
        .goal()
        .filter(|it| (&it.objective, &it.checks) == (&wanted.objective, &wanted.checks));
    let has_passed = earlier.as_ref().is_some_and(|it| it.status == GoalStatus::Complete);
    if wanted.status == GoalStatus::Complete && !wanted.checks.is_empty() && !has_passed {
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
        GoalStatus::Active | GoalStatus::Complete => false,
    };
    if is_waiting { moved(state, GoalStatus::Active, None, cx) } else { Vec::new() }
}

/// Its budget in words, if that is spent.
pub(in crate::owner) fn exhausted(state: &State) -> Option<String> {
    let most = state.active_goal()?.goal.token_budget?;
    (state.goal()?.tokens_used >= most).then(|| format!("the goal's budget of {most} tokens"))
}

/// The facts, and words for the model.
pub(in crate::owner) fn update(
    state: &State,
    request: &UpdateGoal,
    cx: &Context<'_>,
) -> std::result::Result<(Vec<Fact>, &'static str), &'static str> {
    let goal = &state.active_goal().ok_or("There is no goal.")?.goal;
    if let Some(why) = &request.blocked_by {
        let reason = format!("the model says: {}", abridge(why, MAX_REASON_BYTES));
        Ok((moved(state, GoalStatus::Blocked, Some(reason), cx), "Noted. End your turn."))
    } else if goal.checks.is_empty() {
        Ok((moved(state, GoalStatus::Complete, None, cx), "Noted."))
    } else {
        Ok((Vec::new(), "Its checks decide that. They are run when you end your turn."))
    }
}
