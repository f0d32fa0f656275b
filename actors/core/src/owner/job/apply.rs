//! How each fact changes the state.

use super::{
    JobFact, Step,
    state::{Attempt, Evidence, Job},
};
use crate::{
    owner::{AgentFact, CallFact, Fact, State, TurnFact, goal::GoalFact, turn::Turn},
    tools::{Action, ExecutorAction, Round},
    types::*,
};

/// A client asks how its merge has ended within seconds.
const MAX_ENDED_MERGES: usize = 8;

/// A job follows from the facts of other machines too. This sees each before they do.
pub(in crate::owner) fn apply(state: &mut State, at: Millis, fact: &Fact) {
    let is_complete = state.has_completed_goal();
    match fact {
        Fact::Job(fact) => apply_own(state, at, fact),
        Fact::Goal(fact) => apply_goal(state, fact),
        Fact::Agents(AgentFact::WorktreeChanged { worktree }) => {
            apply_worktree(&mut state.job, worktree);
        }
        Fact::Agents(AgentFact::Received { report }) => {
            state.job.is_stale = true;
            state.job.is_unchecked |= is_complete && report.has_changes;
        }
        Fact::Call(_, CallFact::Opened { origin, action }) => {
            apply_opened(&mut state.job, *origin, action);
        }
        Fact::ItemEnded(Item { receipt: Some(receipt), .. }) => apply_receipt(state, receipt),
        Fact::Turn(TurnFact::Diffed { diff, .. }) => {
            state.job.is_unchecked |=
                is_complete && diff.has_changes() && !is_judged_by_worker(state);
        }
        Fact::Turn(TurnFact::Ended { .. }) => {
            state.job.step.take_if(|step| step.is_judging() || *step == Step::SetUp);
        }
        _ => {}
    }
}

/// A worker sends its changes and its verdict on them together, in one turn.
fn is_judged_by_worker(state: &State) -> bool {
    let is_of_turn = |(goal, turn): (Goal, &Turn)| goal.updated_at >= turn.started_at;
    state.origin().remote.is_some() && state.goal().zip(state.turn.as_ref()).is_some_and(is_of_turn)
}

fn apply_own(state: &mut State, at: Millis, fact: &JobFact) {
    let job = &mut state.job;
    match fact {
        JobFact::Due { step } => job.step = Some(**step),
        JobFact::Collected { work, .. } => {
            if job.work().is_some_and(|earlier| earlier.digest != work.digest) {
                job.merged_into = None;
                job.obstacle = None;
            }
            job.work = Some(work.clone());
            job.has_begun = true;
            // A terminal or a sub-agent that still runs may write at any time.
            state.job.is_stale = !state.calls.open.is_empty() || state.has_busy_children();
        }
        JobFact::Passed { work, check_changes } => {
            job.evidence.passed_on = Some(*work);
            job.evidence.check_changes.clone_from(check_changes);
            job.evidence.original = None;
            job.evidence.hidden = None;
        }
        JobFact::Warned { work } => job.warned_of = Some(*work),
        JobFact::Published { work } => job.published = *work,
        JobFact::MergeRequested { request } => job.merges.push_back(request.clone()),
        JobFact::MergeAttempted => {
            job.attempt = Attempt { number: job.attempt.number + 1, ..Attempt::default() };
        }
        JobFact::MergeTried { users_files, notes } => {
            job.attempt.users_files = Some(*users_files);
            job.attempt.notes.extend_from_slice(notes);
        }
        JobFact::Described { message, usage } => {
            job.attempt.message = Some(message.clone());
            state.thread.summary.usage += **usage;
        }
        JobFact::Committed { commit } => job.attempt.commit = Some(commit.clone()),
        JobFact::MergeEnded { end } => apply_merge_end(job, end),
        JobFact::MergedByParent { is_merged } => {
            set_merged(job, is_merged.then_some(MergeTarget::Files));
        }
        JobFact::Discarded { is_discarded } => job.discarded_at = is_discarded.then_some(at),
    }
}

fn apply_merge_end(job: &mut Job, end: &Json<MergeEnd>) {
    let Some(request) = job.merges.pop_front() else { return };
    let was_tried = std::mem::take(&mut job.attempt).number > 0;
    job.ended_merges.push_front((request.id, end.clone()));
    job.ended_merges.truncate(MAX_ENDED_MERGES);
    if end.can_be_resolved() {
        job.obstacle = Some(end.clone());
    } else if was_tried && matches!(**end, MergeEnd::Merged { .. }) {
        set_merged(job, Some(request.options.target.clone()));
    }
}

fn set_merged(job: &mut Job, target: Option<MergeTarget>) {
    job.merged_into = target;
    job.obstacle = None;
    let worktree = job.worktree.as_ref().filter(|_| job.is_in_users_files());
    job.merged_tip = worktree.map(|worktree| worktree.tip.clone());
}

fn apply_goal(state: &mut State, fact: &GoalFact) {
    let earlier = state.goal();
    let is_users_folder = state.origin().worktree_of().is_none();
    let job = &mut state.job;
    match fact {
        GoalFact::CheckDue { index } => job.step = Some(Step::Check(Round::Work, *index)),
        GoalFact::Missed { .. } => {}
        GoalFact::Cleared => {
            job.step.take_if(|step| step.is_judging());
            job.evidence = Evidence::default();
        }
        GoalFact::Updated { goal } => {
            job.step.take_if(|step| step.is_judging());
            job.is_unchecked = false;
            if !earlier.as_ref().is_some_and(|earlier| earlier.is_judged_as(goal)) {
                job.evidence = Evidence::default();
                // What was done for a goal that was reached is the user's now.
                if is_users_folder
                    && earlier.is_none_or(|earlier| earlier.status == GoalStatus::Complete)
                {
                    job.work = None;
                }
            }
            if goal.status == GoalStatus::Complete {
                job.evidence.proven = job.evidence.passed_on;
            }
            if goal.status == GoalStatus::Active {
                job.has_begun = false;
                job.warned_of = None;
            }
        }
    }
}

fn apply_worktree(job: &mut Job, worktree: &Json<Worktree>) {
    let earlier = job.worktree.replace(worktree.clone());
    if worktree.made_at.is_none() {
        // A git worktree had a ref as soon as it had work.
        if earlier.is_some_and(|earlier| earlier.tip != worktree.tip) {
            job.merged_into = None;
            job.published = Some(blake3::hash(worktree.tip.as_bytes()));
        }
    } else if earlier.is_none_or(|earlier| earlier.made_at != worktree.made_at) {
        job.needs_setup = true;
        job.discarded_at = None;
        set_merged(job, None);
    }
}

fn apply_opened(job: &mut Job, origin: CallOrigin, action: &Action) {
    match action {
        Action::Executor(ExecutorAction::MakeScratch(_)) => job.has_scratch = true,
        Action::Executor(ExecutorAction::RemoveScratch(_)) => job.has_scratch = false,
        _ => job.is_stale |= matches!(origin, CallOrigin::Model | CallOrigin::Hook),
    }
}

fn apply_receipt(state: &mut State, receipt: &Receipt) {
    let Some(call) = state.calls.get(receipt.call) else { return };
    let Action::Executor(action) = &*call.action else { return };
    let has_succeeded = receipt.effect.outcome == Outcome::Succeeded;
    let has_changed_files = has_succeeded && !receipt.effect.files.is_empty();
    let job = &mut state.job;
    if call.is_job_step() {
        job.step = None;
    }
    match action {
        ExecutorAction::SetUp(_) => job.needs_setup = !has_succeeded,
        ExecutorAction::RunCheck(check) => {
            note_run(&mut job.evidence, check.round, state.seq, receipt.effect.outcome);
        }
        // Formats 1 and 2 made a merge as a call of the user's, with no request.
        ExecutorAction::Merge(_) if call.origin == CallOrigin::User && has_changed_files => {
            set_merged(job, Some(MergeTarget::Files));
        }
        ExecutorAction::Undo(undo) if has_changed_files && undo.folder.is_some() => {
            set_merged(job, None);
        }
        ExecutorAction::Undo(_) if has_changed_files => {
            job.is_unchecked = true;
            job.is_stale = true;
        }
        _ => {}
    }
}

fn note_run(evidence: &mut Evidence, round: Round, position: u64, outcome: Outcome) {
    match round {
        // One that was cut short says nothing of the files, and is run again.
        Round::Before if matches!(outcome, Outcome::Interrupted | Outcome::SandboxFailed) => {}
        Round::Before => {
            evidence.before = Some(position);
            evidence.failed_before = outcome != Outcome::Succeeded;
        }
        Round::Work => {
            evidence.last = Some(position);
            evidence.runs += 1;
            evidence.passed_on = None;
            evidence.proven = None;
        }
        Round::Original => evidence.original = Some(position),
        Round::Hidden => evidence.hidden = Some(position),
        Round::Merged => {}
    }
}
