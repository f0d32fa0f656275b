//! From the user's wish to merge a job, to their files and their branch.
//!
//! What is written has been checked: the attempt notes the digest of the user's files, and the
//! write is refused if they no longer have it.

use super::{
    JobFact, MergeRequest, Step,
    calls::{due, open},
    judging,
};
use crate::{
    owner::{
        AgentFact, AgentMessage, CallResult, Context, Fact, Product, State, fact::note, goal, turn,
    },
    tools::{DescribeWork, ExecutorAction, MakeCommit, Merge, Round, RunCheck, TryMerge},
    types::*,
};

/// An attempt is lost when the agent is asked to resolve, and when the user's files move under it.
const MAX_ATTEMPTS: u32 = 5;
const MERGED: &str =
    "[The user has merged your work. Your checkout is made anew from their files.]";
const RESOLVE: &str = "[Your work could not be merged, since the project has changed meanwhile. \
    Your checkout now has those changes. Make your work fit them, and undo none of them.]";

pub(in crate::owner) fn request_merge(state: &State, request: Json<MergeRequest>) -> Vec<Fact> {
    let job = &state.job;
    let is_known = job.merges.iter().any(|known| known.id == request.id);
    if is_known || job.end_of_merge(request.id).is_some() {
        return Vec::new();
    }
    vec![JobFact::MergeRequested { request }.into()]
}

fn options(state: &State) -> MergeOptions {
    state.job.merges.front().map(|request| request.options.clone()).unwrap_or_default()
}

fn refused(why: impl Into<String>) -> MergeEnd {
    MergeEnd::Refused { why: why.into() }
}

pub(super) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let job = &state.job;
    if !job.is_merging() {
        return Vec::new();
    }
    let is_at_work = state.has_job();
    match (is_at_work, job.attempt.number) {
        (true, 0) => end(state, refused("it is still at work; wait for it"), cx),
        // Its agent is resolving what the last attempt met.
        (true, _) => Vec::new(),
        (false, _) => match obstacle(state) {
            Some(obstacle) => end(state, obstacle, cx),
            None => vec![JobFact::MergeAttempted.into(), due(Step::TryMerge)],
        },
    }
}

/// The end of a merge that need not be tried.
fn obstacle(state: &State) -> Option<MergeEnd> {
    let job = &state.job;
    let JobStatus { outcome, why, .. } = state.end_of_work();
    if state.origin().worktree_of().is_none() {
        Some(refused("it has no checkout, so its changes are in your files already"))
    } else if job.discarded_at.is_some() {
        Some(refused("it was discarded; `selvedge discard --undo` takes that back"))
    } else if job.is_in_users_files() && wants_further_commit(state) {
        Some(refused("its work is in your files already; make the commit or the branch with git"))
    } else if job.is_in_users_files() {
        Some(MergeEnd::Merged { files: Vec::new(), commit: None, notes: Vec::new() })
    } else if job.worktree.is_none() || job.stage() == Some(WorktreeStage::Kept) {
        Some(refused(why))
    } else if outcome != JobOutcome::Done && !options(state).force {
        Some(refused(format!("it is {outcome}, not done: {why}. --force merges it all the same")))
    } else if job.attempt.number >= MAX_ATTEMPTS {
        let words = format!("your files changed under each of {MAX_ATTEMPTS} attempts; try again");
        Some(job.obstacle.as_deref().cloned().unwrap_or_else(|| refused(words)))
    } else {
        None
    }
}

/// Whether the request asks for a commit or a branch that the job's earlier merge has not made.
fn wants_further_commit(state: &State) -> bool {
    let target = options(state).target;
    target.is_commit() && state.job.merged_into.as_ref() != Some(&target)
}

/// Ends the first merge, and hands its queue on.
pub(super) fn end(state: &State, end: MergeEnd, cx: &Context<'_>) -> Vec<Fact> {
    let Some(request) = state.job.merges.front() else { return Vec::new() };
    let mut facts = Vec::new();
    if matches!(&end, MergeEnd::Merged { files, .. } if !files.is_empty()) {
        facts.push(note(MERGED));
    }
    facts.push(JobFact::MergeEnded { end: end.into() }.into());
    [facts, hand_on(request, cx)].concat()
}

fn hand_on(request: &MergeRequest, cx: &Context<'_>) -> Vec<Fact> {
    let mut rest = request.rest.iter().copied().filter(|thread| (cx.thread_exists)(*thread));
    let Some(next) = rest.next() else { return Vec::new() };
    let request = MergeRequest { rest: rest.collect(), ..request.clone() }.into();
    vec![AgentFact::Posted { to: next, message: AgentMessage::Merge { request } }.into()]
}

/// The user has stopped the job. A write that has begun is let finish, so that its end is true.
pub(in crate::owner) fn abandon_merges(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if state.job.step == Some(Step::Write) {
        return Vec::new();
    }
    let stopped = Json::from(refused("it was stopped"));
    let mut facts = Vec::new();
    for request in &state.job.merges {
        facts.push(JobFact::MergeEnded { end: stopped.clone() }.into());
        facts.extend(hand_on(request, cx));
    }
    facts
}

pub(super) fn trial(state: &State) -> TryMerge {
    TryMerge {
        into: super::calls::source(state),
        worktree: state.job.worktree(),
        work: state.job.work().cloned(),
        target: options(state).target,
    }
}

fn task(state: &State) -> String {
    state.goal().map_or_else(|| state.summary().preview.clone(), |goal| goal.objective)
}

pub(super) fn describe(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let may_ask = state.origin().remote.is_none() && turn::may_spend(state, cx);
    let describe = DescribeWork {
        source: super::calls::source(state),
        worktree: state.job.worktree(),
        work: state.job.work().cloned(),
        task: task(state),
        answer: state.thread.last_message.clone(),
        model: may_ask.then(|| state.settings().model.clone()),
    };
    open(describe, cx)
}

pub(super) fn commit(state: &State) -> MakeCommit {
    let MergeOptions { message, target, .. } = options(state);
    MakeCommit {
        source: super::calls::source(state),
        worktree: state.job.worktree(),
        work: state.job.work().cloned(),
        message: message.or(state.job.attempt.message.clone()).unwrap_or_default(),
        target,
    }
}

pub(super) fn write(state: &State, cx: &Context<'_>) -> Merge {
    let attempt = &state.job.attempt;
    Merge {
        from: cx.thread.to_string(),
        into: Some(super::calls::source(state)),
        target: options(state).target,
        users_files: attempt.users_files.filter(|_| runs_checks(state)),
        commit: attempt.commit.as_deref().cloned(),
    }
}

fn runs_checks(state: &State) -> bool {
    let MergeOptions { force, target, .. } = options(state);
    let has_checks = !judging::scripts(state, Round::Merged).is_empty();
    has_checks && !force && target != MergeTarget::FilesWithMarkers
}

/// Whether the merged files are other than those that the checks have passed on.
fn needs_checks(state: &State, users_files: Option<Digest>) -> bool {
    let is_proven = |work: &Work| {
        Some(work.base) == users_files && Some(work.digest) == state.job.evidence.proven
    };
    // A branch lacks the user's uncommitted changes, which the job's checks have had.
    runs_checks(state) && (state.job.is_making_branch() || !state.job.work().is_some_and(is_proven))
}

fn after_checks(state: &State) -> Step {
    let MergeOptions { target, message, .. } = options(state);
    match (target.is_commit() && state.job.has_changes() == Some(true), message) {
        (false, _) => Step::Write,
        (true, None) => Step::Describe,
        (true, Some(_)) => Step::Commit,
    }
}

pub(super) fn conclude(
    state: &State,
    action: &ExecutorAction,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    if state.job.attempt.number == 0 {
        return Vec::new();
    }
    match (action, &result.product) {
        (_, Product::MergeEnd(MergeEnd::Merged { files, commit, .. })) => {
            let notes = state.job.attempt.notes.clone();
            end(state, MergeEnd::Merged { files: files.clone(), commit: commit.clone(), notes }, cx)
        }
        (_, Product::MergeEnd(ended)) => meet(state, ended.clone(), cx),
        // The next attempt follows by itself.
        (_, Product::UsersFilesMoved) => Vec::new(),
        (ExecutorAction::RunCheck(check), _) => after_check(state, check, result, cx),
        (_, Product::UsersFiles { digest: users_files, notes }) => {
            let tried =
                JobFact::MergeTried { users_files: *users_files, notes: notes.clone() }.into();
            let needs_checks = needs_checks(state, Some(*users_files));
            let next = match (action, after_checks(state)) {
                (ExecutorAction::MakeScratch(_), _) if needs_checks => {
                    Step::Check(Round::Merged, 0)
                }
                (ExecutorAction::MakeScratch(_), next) => next,
                (_, Step::Write) if !needs_checks => Step::Write,
                _ => Step::Copy(Round::Merged),
            };
            vec![tried, due(next)]
        }
        (_, Product::Description { message, usage }) => {
            let described = JobFact::Described { message: message.clone(), usage: (*usage).into() };
            vec![described.into(), due(Step::Commit)]
        }
        (_, Product::Commit(None)) => vec![due(Step::Write)],
        (_, Product::Commit(Some(commit))) => {
            vec![JobFact::Committed { commit: commit.clone().into() }.into(), due(Step::Write)]
        }
        _ => end(state, refused(result.effect.detail.clone().unwrap_or_default()), cx),
    }
}

fn after_check(
    state: &State,
    check: &RunCheck,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let next = check.index + 1;
    if !result.has_succeeded() {
        let failed =
            MergeEnd::CheckFailed { command: check.command.clone(), output: result.words() };
        // No model may hear of a hidden check.
        if check.is_hidden { end(state, failed, cx) } else { meet(state, failed, cx) }
    } else if next < judging::scripts(state, Round::Merged).len() {
        vec![due(Step::Check(Round::Merged, next))]
    } else {
        vec![due(after_checks(state))]
    }
}

/// Ends the merge so, or gives what it has met back to the agent.
fn meet(state: &State, met: MergeEnd, cx: &Context<'_>) -> Vec<Fact> {
    let has_attempts = state.job.attempt.number < MAX_ATTEMPTS;
    if !(options(state).resolve && met.can_be_resolved() && has_attempts && !state.summary().closed)
    {
        return end(state, met, cx);
    }
    let mut facts = vec![due(Step::Rebase)];
    // Making the checkout anew finds the conflicts, and names them.
    if !matches!(met, MergeEnd::Conflict { .. }) {
        facts.push(note(format!("[The merge was stopped: {met}]")));
    }
    facts
}

/// Starts the turn in which the agent resolves. Its work is then judged as any other.
pub(super) fn hand_to_agent(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let id = cx.fresh();
    let body = Body::Report { agent: None, text: RESOLVE.into() };
    let mut facts = vec![turn::follow_up(state, id)];
    facts.extend(Fact::whole_item(Item::new(cx.fresh(), id, body)));
    if state.goal().is_some_and(|goal| goal.has_checks()) {
        facts.extend(goal::moved(state, GoalStatus::Active, None, cx));
    }
    facts
}
