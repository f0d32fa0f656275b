//! From the end of one turn to the next round.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    GoalFact,
    decide::{exhausted, moved, statement},
    state::GoalState,
};
use crate::{
    owner::{CallResult, Context, Fact, State, job, turn},
    types::{Body, Digest, GoalStatus, Item, TurnEnd, TurnId},
};

/// Rounds in a row in which no file changes, and the check says the same.
const MAX_STALLS: u32 = 3;
/// Rounds in a row in which no file changes. A check may wait for something outside, or merely
/// print a new seed each time.
const MAX_IDLE_ROUNDS: u32 = 8;
const GO_ON: &str = "[The goal is not marked as reached. Go on with it, or call update_goal.]";

/// Times, dates, addresses and the ids of threads, which differ between two runs of the same thing.
static PASSING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let times = r"[0-9][0-9.,]* ?(ns|µs|us|ms|s|secs?|seconds?|m|min|minutes?)(?-u:\b)|[0-9]+m[0-9.]+s|duration_ms:? [0-9.]+";
    let others = r"[0-9]+:[0-9]{2}:[0-9]{2}[0-9.,]*|[0-9]{4}-[0-9]{2}-[0-9]{2}|0x[0-9a-f]{6,}|\([0-9]+\) panicked";
    Regex::new(&format!("{times}|{others}")).ok()
});

/// Tests that run side by side end in any order, so the order of lines does not count either.
fn output_digest(result: &CallResult) -> Digest {
    let text = &result.output.text;
    let plain = PASSING.as_ref().map_or(text.into(), |passing| passing.replace_all(text, ""));
    let mut lines: Vec<_> = plain.lines().collect();
    lines.sort_unstable();
    blake3::hash(format!("{:?} {lines:?}", result.effect.exit_code).as_bytes())
}

fn stalls_after(goal: &GoalState, digest: Digest) -> u32 {
    match (goal.has_moved, goal.last_output_digest == Some(digest)) {
        (true, _) => 0,
        (false, true) => goal.stalls + 1,
        (false, false) => 1,
    }
}

fn tell(turn: TurnId, text: String, cx: &Context<'_>) -> Vec<Fact> {
    Fact::whole_item(Item::new(cx.fresh(), turn, Body::Report { agent: None, text }))
}

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let is_idle = state.turn.is_none() && !state.calls.holds_back_turns();
    match state.goal.as_ref().filter(|_| is_idle && state.active_goal().is_some()) {
        Some(goal) => between_turns(state, goal, cx),
        None => Vec::new(),
    }
}

fn between_turns(state: &State, goal_state: &GoalState, cx: &Context<'_>) -> Vec<Fact> {
    let stop = |status, reason: String| moved(state, status, Some(reason), cx);
    match state.summary().last_end.as_ref().filter(|_| goal_state.is_tried) {
        // The queue has the user's next word, which would take the goal up again.
        _ if !state.queue().is_empty() && !state.thread.paused => return Vec::new(),
        Some(end @ TurnEnd::BudgetSpent(_)) => {
            return stop(GoalStatus::BudgetLimited, end.to_string());
        }
        Some(end) if *end != TurnEnd::Completed => {
            return stop(GoalStatus::Paused, end.to_string());
        }
        _ if state.thread.paused => {
            return stop(GoalStatus::Paused, TurnEnd::Interrupted.to_string());
        }
        _ if state.awaits_more() => return Vec::new(),
        Some(_) | None => {}
    }
    let id = cx.fresh();
    let start = turn::follow_up(state, id);
    // A worker runs the checks of a task itself.
    if goal_state.is_tried && goal_state.goal.has_checks() && state.origin().remote.is_none() {
        // A turn makes a missing checkout anew, and the next one is then the round.
        return if job::lacks_checkout(state) {
            vec![start]
        } else {
            vec![start, job::begin_round()]
        };
    } else if let Some(budget) = exhausted(state) {
        return stop(GoalStatus::BudgetLimited, format!("{budget} is spent"));
    } else if !goal_state.is_tried {
        return [vec![start], tell(id, statement(&goal_state.goal), cx)].concat();
    }
    let digest = blake3::hash(b"");
    match stalls_after(goal_state, digest) {
        MAX_STALLS.. => stop(
            GoalStatus::Blocked,
            format!("the model did nothing in {MAX_STALLS} turns in a row"),
        ),
        stalls => {
            let missed = GoalFact::Missed { output_digest: digest, stalls }.into();
            [vec![start, missed], tell(id, GO_ON.into(), cx)].concat()
        }
    }
}

/// The check `command` has failed. The model is told, unless it is getting nowhere.
pub(in crate::owner) fn miss(
    state: &State,
    command: &str,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let Some((goal_state, turn)) = state.goal.as_ref().zip(state.turn.as_ref()) else {
        return Vec::new();
    };
    let digest = output_digest(result);
    let stalls = stalls_after(goal_state, digest);
    let idle_rounds = if goal_state.has_moved { 0 } else { goal_state.idle_rounds + 1 };
    let stuck = if stalls >= MAX_STALLS {
        Some(format!("in the same way {stalls} times"))
    } else {
        (idle_rounds >= MAX_IDLE_ROUNDS).then(|| format!("{idle_rounds} times"))
    };
    if let Some(how_often) = stuck.filter(|_| turn.is_answered()) {
        let reason = format!("`{command}` failed {how_often}, and no file was changed in between");
        return moved(state, GoalStatus::Blocked, Some(reason), cx);
    }
    let output = result.words();
    let words = format!(
        "[The goal is not reached: its check failed. Go on with it.]\n$ {command}\n{output}"
    );
    [vec![GoalFact::Missed { output_digest: digest, stalls }.into()], tell(turn.id, words, cx)]
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Outcome;

    #[test]
    fn times_and_order_do_not_count_and_numbers_do() {
        let of = |text: &str| {
            let mut result = CallResult::saying(Outcome::Failed, "");
            result.output.text = text.into();
            output_digest(&result)
        };
        let first = of("a ok\nb (41) panicked\n2 failed in 0.31s at 10:02:03 (12 ms)");
        assert_eq!(first, of("b (57) panicked\na ok\n2 failed in 11.2s at 10:02:44 (9 ms)"));
        assert_ne!(first, of("a ok\nb (41) panicked\n1 failed in 0.31s at 10:02:03 (12 ms)"));
    }
}
