//! When a thread's own checkout is made, collected, published and removed.

use super::{
    Job, JobFact, Moment, Step,
    calls::{due, open, source},
    merging,
};
use crate::{
    Error, Result, invalid,
    owner::{
        CallResult, Context, Fact, Product, State, call,
        fact::{note, warning},
        goal, thread, turn,
    },
    tools::{CheckOut, CollectWorktree, PublishWork, RemoveWorktree, SetUp},
    types::*,
};

/// How long a discarded job can be taken back.
pub const DISCARD_GRACE_MS: Millis = 7 * 24 * 3600 * 1000;

pub(super) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if state.origin().worktree_of().is_none() {
        return Vec::new();
    }
    let job = &state.job;
    let is_working = state.turn.as_ref().is_some_and(|turn| turn.ending().is_none());
    let Some(worktree) = job.worktree() else {
        return if is_working { open(check_out(state, false), cx) } else { Vec::new() };
    };
    match worktree.stage {
        WorktreeStage::CheckedOut if !state.is_settled() => Vec::new(),
        // A job's sub-agents and terminals work in its folder.
        WorktreeStage::CheckedOut
            if state.origin().lineage.is_none()
                && (state.has_busy_children() || !state.calls.open.is_empty()) =>
        {
            call::stop_sessions(state, |_, _| true)
        }
        WorktreeStage::CheckedOut => collect(state, worktree, cx),
        WorktreeStage::Collected | WorktreeStage::Kept if is_spare(job, &worktree) => {
            open(RemoveWorktree { worktree }, cx)
        }
        _ if is_working => open(check_out(state, false), cx),
        _ if state.turn.is_some() => Vec::new(),
        // The user has undone a turn in it.
        WorktreeStage::Collected if job.is_stale && job.is_unchecked && !state.is_unfinished() => {
            collect(state, worktree, cx)
        }
        _ if job.published != to_publish(job) => publish(state, worktree, cx),
        _ => Vec::new(),
    }
}

pub(in crate::owner) fn lacks_checkout(state: &State) -> bool {
    let is_missing = matches!(state.job.stage(), None | Some(WorktreeStage::Removed));
    is_missing && state.origin().worktree_of().is_some()
}

fn collect(state: &State, worktree: Worktree, cx: &Context<'_>) -> Vec<Fact> {
    open(CollectWorktree { worktree, work: state.job.work().cloned() }, cx)
}

/// Whether nothing would be lost with the checkout that the user has not given up.
fn is_spare(job: &Job, worktree: &Worktree) -> bool {
    // The work of a git worktree is whole once it is collected.
    let is_emptied = worktree.made_at.is_none() || worktree.is_untouched || job.is_in_users_files();
    job.discarded_at.is_some() || worktree.stage == WorktreeStage::Collected && is_emptied
}

/// The work that the user's repository should have a ref for.
fn to_publish(job: &Job) -> Option<Digest> {
    if job.is_in_users_files() || job.discarded_at.is_some() {
        return None;
    }
    match job.work() {
        Some(work) => (work.changed_files > 0).then_some(work.changes),
        None => job
            .worktree
            .as_ref()
            .filter(|_| job.has_changes() == Some(true))
            .map(|worktree| blake3::hash(worktree.tip.as_bytes())),
    }
}

fn publish(state: &State, worktree: Worktree, cx: &Context<'_>) -> Vec<Fact> {
    let job = &state.job;
    let publish = PublishWork {
        source: source(state),
        worktree,
        work: job.work().cloned(),
        wanted: to_publish(job),
    };
    open(publish, cx)
}

pub(super) fn check_out(state: &State, is_rebase: bool) -> CheckOut {
    let job = &state.job;
    let is_given_up = job.is_in_users_files() || job.discarded_at.is_some();
    CheckOut {
        source: source(state),
        earlier: job.worktree().filter(|_| !is_given_up),
        work: job.work().filter(|_| !is_given_up).cloned(),
        from: state.origin().from.clone().filter(|_| !is_rebase && !job.is_in_users_files()),
        is_rebase,
    }
}

/// The thread works in the same subfolder as its source, once the project has been set up there.
pub(super) fn move_in(
    state: &State,
    wanted: &CheckOut,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let Product::Checkout { worktree, conflicts, .. } = &result.product else {
        if wanted.is_rebase && state.job.is_merging() {
            return merging::end(state, MergeEnd::Refused { why: result.words() }, cx);
        }
        return match state.turn {
            Some(_) => turn::end(state, TurnEnd::Failed(result.words())),
            None => warn_of_failure(result),
        };
    };
    let cwd = worktree.folder.join(&worktree.subfolder).components().collect();
    let settings = Settings { cwd, ..Settings::clone(state.settings()) };
    let mut facts = thread::impose(state, settings.into());
    if !conflicts.is_empty() {
        facts.push(note(format!(
            "[Your checkout now has the project's files as they are today, with your work on top. \
            These have conflicts, marked as git marks them where they are text:\n{}\n\
            Resolve each, and keep what both sides meant.]",
            conflicts.join("\n")
        )));
    }
    let earlier = state.job.worktree.as_ref().and_then(|earlier| earlier.made_at);
    let is_new = worktree.made_at.is_some() && worktree.made_at != earlier;
    let has_setup = state.settings().project.setup.is_some() && state.origin().remote.is_none();
    if has_setup && (is_new || state.job.needs_setup) {
        facts.push(due(Step::SetUp));
    }
    if wanted.is_rebase && state.job.is_merging() {
        facts.extend(merging::hand_to_agent(state, cx));
    }
    facts
}

pub(super) fn set_up(state: &State) -> SetUp {
    SetUp {
        command: state.settings().project.setup.clone().unwrap_or_default(),
        cwd: state.settings().cwd.clone(),
        source: source(state),
    }
}

pub(super) fn after_setup(state: &State, result: &CallResult) -> Vec<Fact> {
    let mut facts = Vec::new();
    // What it made is not the job's work, even if it failed half way.
    if state.job.work.is_some() {
        facts.push(due(Step::Collect(Moment::AfterSetUp)));
    }
    if !result.has_succeeded() {
        let cause = format!("the project's set-up command failed. {}", result.words());
        facts.extend(turn::end(state, TurnEnd::Failed(cause)));
    }
    facts
}

/// A terminal may have changed a file after the checks passed. Then they run again.
pub(super) fn after_collection(state: &State, result: &CallResult, cx: &Context<'_>) -> Vec<Fact> {
    let Product::Checkout { work: Some(work), .. } = &result.product else {
        return warn_of_failure(result);
    };
    let job = &state.job;
    let is_void = job.evidence.proven.is_some_and(|proven| proven != work.digest);
    if is_void && !job.is_unchecked && !state.thread.paused && state.has_completed_goal() {
        goal::moved(state, GoalStatus::Active, None, cx)
    } else {
        Vec::new()
    }
}

/// The ref is a convenience: the work is safe without it, so it is not tried again.
pub(super) fn after_publishing(wanted: &PublishWork, result: &CallResult) -> Vec<Fact> {
    let mut facts = vec![JobFact::Published { work: wanted.wanted }.into()];
    if wanted.wanted.is_some() {
        facts.extend(warn_of_failure(result));
    }
    facts
}

pub(super) fn warn_of_failure(result: &CallResult) -> Vec<Fact> {
    if result.has_succeeded() { Vec::new() } else { vec![warning(result.words())] }
}

pub(in crate::owner) fn discard(state: &State) -> Result<Vec<Fact>> {
    if state.origin().worktree_of().is_none() {
        return invalid("it worked in your own folder; `selvedge undo` takes its changes back");
    }
    if state.activity().is_under_way() {
        return invalid("it is still at work; stop it first, with `selvedge interrupt --tree`");
    }
    if state.job.is_in_users_files() {
        return invalid("its work is merged; `selvedge undo` takes that back");
    }
    if state.job.discarded_at.is_some() {
        return Ok(Vec::new());
    }
    let told = note("[The user has discarded all your work so far. Your checkout is a new one.]");
    Ok(vec![JobFact::Discarded { is_discarded: true }.into(), told])
}

pub(in crate::owner) fn restore(state: &State, cx: &Context<'_>) -> Result<Vec<Fact>> {
    let Some(discarded_at) = state.job.discarded_at else {
        return invalid("it has no discarded work");
    };
    if cx.now > discarded_at + DISCARD_GRACE_MS {
        return invalid("it was discarded more than a week ago, and its work is gone");
    }
    if state.is_unfinished() {
        return Err(Error::Busy);
    }
    let told = note("[The user has taken that back: your work is in your checkout again.]");
    Ok(vec![JobFact::Discarded { is_discarded: false }.into(), told])
}
