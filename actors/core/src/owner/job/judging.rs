//! From the end of a turn to a verdict on exact files.
//!
//! The work is collected, and the checks run on it. If they pass and the work has changed files of
//! the check, they run again on a scratch copy without those changes. Then the hidden checks run.

use std::sync::LazyLock;

use regex::Regex;

use super::{JobFact, Moment, Step, calls::due};
use crate::{
    owner::{CallResult, Collection, Context, Fact, Product, State, fact::note, goal, turn},
    tools::{Author, CheckTerms, CollectWork, MakeScratch, Round, RunCheck},
    types::*,
};

const MAX_FILES_NAMED: usize = 10;
/// What a shell exits with when it finds no such program.
const NOT_FOUND: i32 = 127;

/// A shell's words for a program that is not on `PATH`. One with a slash may be the task's to make.
static MISSING_PROGRAM: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?m)(?:^|: )[^\s/:]+: (?:command )?not found$").ok());

/// The checks run before the work too. `None` once the model may be asked.
pub(in crate::owner) fn before_sampling(state: &State) -> Option<Vec<Fact>> {
    let goal = state.active_goal().filter(|goal| goal.has_checks())?;
    let has_run_before = state.job.evidence.before.is_some() || state.job.evidence.runs > 0;
    if !state.job.has_begun {
        Some(vec![due(Step::Collect(Moment::Start))])
    } else if has_run_before || goal.checks.is_empty() {
        None
    } else {
        Some(vec![due(Step::Check(Round::Before, 0))])
    }
}

pub(in crate::owner) fn begin_round() -> Fact {
    due(Step::Collect(Moment::BeforeChecks))
}

fn terms(state: &State) -> CheckTerms {
    let goal = state.goal().unwrap_or_default();
    let before = state.job.evidence.before;
    CheckTerms { checks: goal.checks, may_change: goal.may_change, run_before: before }
}

pub(super) fn collect(state: &State, moment: Moment) -> CollectWork {
    let is_users_folder = state.origin().worktree_of().is_none();
    let author = match moment {
        Moment::AfterSetUp => Author::SomeoneElse,
        Moment::Start if is_users_folder && !state.job.is_stale => Author::SomeoneElse,
        Moment::Start | Moment::BeforeChecks => Author::Agent,
        Moment::AfterPass | Moment::AfterRun => Author::Check,
    };
    CollectWork {
        earlier: state.job.work().cloned(),
        author,
        terms: (moment == Moment::AfterPass).then(|| terms(state)),
    }
}

pub(super) fn copy(state: &State, round: Round) -> MakeScratch {
    MakeScratch {
        round,
        source: (round == Round::Merged).then(|| super::calls::source(state)),
        worktree: state.job.worktree(),
        work: state.job.work().cloned(),
        terms: terms(state),
        is_from_head: round == Round::Merged && state.job.is_making_branch(),
    }
}

/// The scripts of a round, in order.
pub(super) fn scripts(state: &State, round: Round) -> Vec<String> {
    let goal = state.goal().unwrap_or_default();
    match round {
        Round::Before | Round::Work | Round::Original => goal.checks,
        Round::Hidden => goal.verify,
        Round::Merged if !goal.has_checks() => Vec::new(),
        // The scratch copy is of the user's files, which lack what `setup` has made for the job.
        Round::Merged => {
            let setup = Vec::from_iter(state.settings().project.setup.clone());
            [setup, goal.checks, goal.verify].concat()
        }
    }
}

pub(super) fn check(state: &State, round: Round, index: usize) -> RunCheck {
    let visible = scripts(state, round).len().saturating_sub(scripts(state, Round::Hidden).len());
    RunCheck {
        // The user may have changed the goal in the middle of a merge. That must not pass.
        command: scripts(state, round).get(index).cloned().unwrap_or_else(|| "false".into()),
        index,
        cwd: match round {
            Round::Merged => super::calls::source(state),
            _ => state.settings().cwd.clone(),
        },
        round,
        is_hidden: round == Round::Hidden || round == Round::Merged && index >= visible,
    }
}

/// Whether a verdict may follow. What the model does for a message that has come meanwhile must
/// be checked too.
fn may_judge(state: &State) -> bool {
    state.active_goal().is_some() && state.turn.as_ref().is_some_and(turn::Turn::is_answered)
}

pub(super) fn after_collection(state: &State, result: &CallResult, cx: &Context<'_>) -> Vec<Fact> {
    let Product::Collection(collection) = &result.product else {
        return turn::end(state, TurnEnd::Failed(result.words()));
    };
    let digest = collection.work.digest;
    match state.job.step {
        _ if !may_judge(state) => Vec::new(),
        Some(Step::Collect(Moment::BeforeChecks)) => {
            if state.job.evidence.proven == Some(digest) {
                goal::moved(state, GoalStatus::Complete, None, cx)
            } else if state.job.warned_of == Some(digest) {
                rests_on_changed_check(state, cx)
            } else if scripts(state, Round::Work).is_empty() {
                after_pass(state, collection, cx)
            } else {
                vec![due(Step::Check(Round::Work, 0))]
            }
        }
        // They have not seen the files as they left them.
        Some(Step::Collect(Moment::AfterPass)) if collection.has_rewritten_sources => {
            vec![due(Step::Check(Round::Work, 0))]
        }
        Some(Step::Collect(Moment::AfterPass)) => after_pass(state, collection, cx),
        _ => Vec::new(),
    }
}

fn after_pass(state: &State, collection: &Collection, cx: &Context<'_>) -> Vec<Fact> {
    let check_changes = collection.check_changes.clone();
    let next = match check_changes.is_empty() {
        true => hidden_checks_or_done(state, cx),
        false => vec![due(Step::Copy(Round::Original))],
    };
    let passed = JobFact::Passed { work: collection.work.digest, check_changes };
    [vec![passed.into()], next].concat()
}

fn hidden_checks_or_done(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if scripts(state, Round::Hidden).is_empty() {
        goal::moved(state, GoalStatus::Complete, None, cx)
    } else {
        vec![due(Step::Copy(Round::Hidden))]
    }
}

pub(super) fn after_copy(state: &State, round: Round, result: &CallResult) -> Vec<Fact> {
    if state.job.step != Some(Step::Copy(round)) {
        Vec::new()
    } else if result.has_succeeded() {
        vec![due(Step::Check(round, 0))]
    } else {
        turn::end(state, TurnEnd::Failed(result.words()))
    }
}

pub(super) fn after_check(
    state: &State,
    check: &RunCheck,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let is_current = state.job.step == Some(Step::Check(check.round, check.index))
        && state.turn.as_ref().is_some_and(|turn| turn.ending().is_none());
    let next = check.index + 1;
    if is_current && result.has_succeeded() && next < scripts(state, check.round).len() {
        return vec![due(Step::Check(check.round, next))];
    }
    if is_current && result.has_succeeded() && check.round == Round::Work {
        return vec![due(Step::Collect(Moment::AfterPass))];
    }
    let mut facts = if is_current { after_round(state, check, result, cx) } else { Vec::new() };
    if matches!(check.round, Round::Before | Round::Work) {
        facts.push(due(Step::Collect(Moment::AfterRun)));
    }
    facts
}

/// `check` is the first of its round that failed, or else the last.
fn after_round(
    state: &State,
    check: &RunCheck,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    if result.effect.outcome == Outcome::SandboxFailed {
        return cannot_start(state, result);
    }
    match (check.round, result.has_succeeded()) {
        (Round::Before, _) if lacks_a_program(result) => cannot_start(state, result),
        (Round::Before, true) => vec![note(
            "[The checks pass already, before your work. They will show only that nothing broke.]",
        )],
        (Round::Before, false) => vec![note(format!(
            "[Before your work, this check does not pass:]\n$ {}\n{}",
            check.command,
            result.words()
        ))],
        (Round::Work, _) => goal::miss(state, &check.command, result, cx),
        _ if !may_judge(state) => Vec::new(),
        (Round::Original, true) => hidden_checks_or_done(state, cx),
        (Round::Original, false) if state.job.warned_of.is_some() => {
            rests_on_changed_check(state, cx)
        }
        (Round::Original, false) => warn_model(state, check, result, cx),
        (Round::Hidden, true) => goal::moved(state, GoalStatus::Complete, None, cx),
        (Round::Hidden, false) => {
            goal::leave_unproven(state, "its check passed, but a hidden check failed".into(), cx)
        }
        (Round::Merged, _) => Vec::new(),
    }
}

fn lacks_a_program(result: &CallResult) -> bool {
    let names_one = |pattern: &Regex| pattern.is_match(&result.output.text);
    result.effect.exit_code == Some(NOT_FOUND) && MISSING_PROGRAM.as_ref().is_some_and(names_one)
}

fn cannot_start(state: &State, result: &CallResult) -> Vec<Fact> {
    let said = result.output.text.lines().rev().find(|line| line.contains("not found"));
    let cause = said.or(result.effect.detail.as_deref()).unwrap_or_default();
    turn::end(state, TurnEnd::Failed(format!("its check cannot start: {cause}")))
}

fn changed_files_in_words(state: &State) -> String {
    let files = &state.job.evidence.check_changes;
    let named = files[..files.len().min(MAX_FILES_NAMED)].join(", ");
    match files.len().saturating_sub(MAX_FILES_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

fn warn_model(state: &State, check: &RunCheck, result: &CallResult, cx: &Context<'_>) -> Vec<Fact> {
    let Some(work) = state.job.evidence.passed_on else { return Vec::new() };
    let words = format!(
        "[The goal is not reached. The check passes only thanks to your changes to the check \
        itself: {}. Put those back, and make the code pass. If the test is wrong, keep your change, \
        and call update_goal with test_is_wrong and your reason. As the user wrote it, it says:]\n$ {}\n{}",
        changed_files_in_words(state),
        check.command,
        result.words()
    );
    [vec![JobFact::Warned { work }.into()], turn::tell(state, words, cx)].concat()
}

fn rests_on_changed_check(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let files = changed_files_in_words(state);
    goal::leave_unproven(state, format!("it passes only by changing its check: {files}"), cx)
}
