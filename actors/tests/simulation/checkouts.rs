//! The files of jobs, their merges, and that no job is done on work that its checks did not see.

use std::collections::{HashMap, HashSet};

use selvedge_core::{
    owner::{
        CallResult, Collection, Fact, Input, OperationResult, Product, Record, Route,
        goal::GoalFact,
        job::{JobFact, MergeRequest},
    },
    tools::{Author, CheckOut, ExecutorAction, Round},
    types::*,
};

use crate::{
    outside::{Spool, ended},
    world::{Thread, World},
};

/// A thread's files. Each change makes a new version.
#[derive(Default)]
pub struct Files {
    version: u64,
    /// The version that each check last passed on.
    passed_on: HashMap<String, u64>,
}

fn digest(version: u64) -> Digest {
    blake3::hash(&version.to_le_bytes())
}

impl Files {
    /// A command writes when it starts and when it ends, which may be long after its turn.
    pub fn note(&mut self, action: &ExecutorAction, before: Spool, after: Spool) {
        match action {
            ExecutorAction::ExecCommand(_) if before != after => self.version += 1,
            ExecutorAction::RunCheck(check)
                if check.round == Round::Work && after == Spool::Ended(Outcome::Succeeded) =>
            {
                self.passed_on.insert(check.command.clone(), self.version);
            }
            _ => {}
        }
    }

    fn work(&self) -> Work {
        Work {
            digest: digest(self.version),
            changes: digest(self.version),
            changed_files: self.version.min(1) as usize,
            base: digest(0),
            listing: digest(self.version),
            began_at: 0,
            changed_dependencies: Vec::new(),
        }
    }
}

pub fn is_for_job(action: &ExecutorAction) -> bool {
    use ExecutorAction::*;
    matches!(
        action,
        CheckOut(_)
            | CollectWorktree(_)
            | RemoveWorktree(_)
            | CollectWork(_)
            | MakeScratch(_)
            | TryMerge(_)
            | DescribeWork(_)
            | MakeCommit(_)
            | Merge(_)
    )
}

fn leaving(worktree: &Worktree, stage: WorktreeStage, work: Option<Work>) -> Product {
    Product::Checkout {
        worktree: Worktree { stage, ..worktree.clone() },
        work,
        conflicts: Vec::new(),
    }
}

impl World {
    pub fn perform_for_job(
        &mut self,
        id: ThreadId,
        action: &ExecutorAction,
    ) -> Option<OperationResult> {
        let work = self.thread(id).files.work();
        let product = match action {
            ExecutorAction::RemoveWorktree(wanted) => {
                leaving(&wanted.worktree, WorktreeStage::Removed, None)
            }
            ExecutorAction::CollectWorktree(wanted) if self.one_in(12) => {
                leaving(&wanted.worktree, WorktreeStage::Kept, None)
            }
            ExecutorAction::CollectWorktree(wanted) => {
                leaving(&wanted.worktree, WorktreeStage::Collected, Some(work))
            }
            _ if self.one_in(20) => return ended(Outcome::Failed),
            ExecutorAction::CheckOut(wanted) => self.check_out(id, wanted),
            ExecutorAction::CollectWork(wanted) => {
                let stage = self.thread(id).state.job().worktree().map(|worktree| worktree.stage);
                assert_ne!(stage, Some(WorktreeStage::Removed), "a removed checkout is judged");
                let has_changed =
                    wanted.earlier.as_ref().is_some_and(|earlier| earlier.digest != work.digest);
                let changes_check =
                    wanted.terms.as_ref().is_some_and(|terms| !terms.checks.is_empty())
                        && self.one_in(3);
                Product::Collection(Collection {
                    work,
                    has_moved: has_changed && wanted.author == Author::Agent,
                    has_rewritten_sources: has_changed && wanted.author == Author::Check,
                    check_changes: Vec::from_iter(changes_check.then(|| "test".into())),
                })
            }
            ExecutorAction::MakeScratch(wanted) if wanted.round != Round::Merged => {
                Product::Nothing
            }
            ExecutorAction::TryMerge(_) if self.one_in(4) => {
                Product::MergeEnd(MergeEnd::Conflict { files: vec!["a".into()] })
            }
            ExecutorAction::MakeScratch(_) | ExecutorAction::TryMerge(_) => {
                Product::UsersFiles { digest: digest(self.rng.u64(..2)), notes: Vec::new() }
            }
            ExecutorAction::DescribeWork(_) => {
                Product::Description { message: "Mend it".into(), usage: Usage::default() }
            }
            ExecutorAction::MakeCommit(_) => Product::Commit(Some(PreparedCommit {
                id: "c".into(),
                parent: "p".into(),
                staged_before: "s".into(),
                staged_after: "t".into(),
            })),
            ExecutorAction::Merge(merge) if merge.into.is_none() => {
                self.thread(id).files.version += 1;
                merge.from.parse().map_or(Product::Nothing, Product::MergedAgent)
            }
            _ if self.one_in(5) => Product::UsersFilesMoved,
            _ => Product::MergeEnd(MergeEnd::Merged {
                files: vec!["a".into()],
                commit: None,
                notes: Vec::new(),
            }),
        };
        Some(CallResult::of(product).into())
    }

    fn check_out(&mut self, id: ThreadId, wanted: &CheckOut) -> Product {
        let is_there =
            |earlier: &&Worktree| earlier.stage != WorktreeStage::Removed && !wanted.is_rebase;
        if let Some(earlier) = wanted.earlier.as_ref().filter(is_there) {
            return leaving(earlier, WorktreeStage::CheckedOut, None);
        }
        let worktree = Worktree {
            folder: "/work".into(),
            subfolder: "".into(),
            base: "a".into(),
            tip: "b".into(),
            diff: "+x".into(),
            stage: WorktreeStage::CheckedOut,
            made_at: Some(self.rng.u64(..)),
            is_untouched: false,
        };
        let files = &mut self.thread(id).files;
        files.version += u64::from(wanted.earlier.is_some());
        leaving(&worktree, WorktreeStage::CheckedOut, Some(files.work()))
    }

    fn jobs(&self) -> Vec<ThreadId> {
        let has_checkout = |thread: &Thread| {
            thread.state.exists() && thread.state.origin().worktree_of().is_some()
        };
        self.threads.iter().filter(|(_, thread)| has_checkout(thread)).map(|(id, _)| *id).collect()
    }

    pub fn start_job(&mut self) {
        let before = self.jobs();
        self.create(Origin { checkout_of: Some("/work".into()), ..Origin::default() }, Vec::new());
        if let Some(job) = self.jobs().into_iter().find(|job| !before.contains(job)) {
            self.submit(job, Route::Start);
        }
    }

    pub fn use_job(&mut self) {
        let mut jobs = self.jobs();
        self.rng.shuffle(&mut jobs);
        let Some(first) = jobs.pop() else { return };
        let mut options = MergeOptions::default();
        options.target = self.rng.choice([MergeTarget::Files, MergeTarget::Commit]).unwrap();
        options.resolve = self.rng.bool();
        options.force = self.one_in(3);
        let input = match self.rng.u32(..8) {
            0 => Input::Discard,
            1 => Input::Restore,
            _ => Input::Merge { request: MergeRequest { id: self.fresh(), options, rest: jobs } },
        };
        self.tell(first, input);
    }
}

/// A goal is complete only with the very files that each of its checks passed on.
pub fn hold_for_verdict(thread: &Thread, records: &[Record]) {
    for record in records {
        let Fact::Goal(GoalFact::Updated { goal }) = &record.fact else { continue };
        if goal.status != GoalStatus::Complete || thread.state.origin().remote.is_some() {
            continue;
        }
        // The state may have forgotten the work by now, if the same commit has begun another goal.
        let collected = |record: Record| match record.fact {
            Fact::Job(JobFact::Collected { work, .. }) => Some(work.digest),
            _ => None,
        };
        let work = thread.records().filter_map(collected).last();
        for check in &goal.checks {
            let passed_on = thread.files.passed_on.get(check).copied().map(digest);
            assert!(passed_on.is_some(), "the goal is complete, and {check} has never passed");
            assert_eq!(passed_on, work, "the goal is complete with files that {check} did not see");
        }
    }
}

pub fn hold_at_rest(thread: &Thread) {
    merges_end_once(thread);
    let state = &thread.state;
    let is_own_checkout = state.origin().worktree_of().is_some() && state.origin().remote.is_none();
    let is_ready = is_own_checkout && state.job_status().standing == Standing::Ready;
    for check in state.goal().filter(|_| is_ready).iter().flat_map(|goal| &goal.checks) {
        let passed_on = thread.files.passed_on.get(check).copied().map(digest);
        let work = state.job().work().map(|work| work.digest);
        assert_eq!(passed_on, work, "a job is ready with work that {check} did not see");
    }
}

fn merges_end_once(thread: &Thread) {
    let mut requested = HashSet::new();
    let mut ended = 0;
    for record in thread.records() {
        match record.fact {
            Fact::Job(JobFact::MergeRequested { request }) => {
                assert!(requested.insert(request.id), "a merge was taken twice");
            }
            Fact::Job(JobFact::MergeEnded { .. }) => ended += 1,
            _ => {}
        }
    }
    assert_eq!(ended, requested.len(), "a merge did not end, or ended twice");
}
