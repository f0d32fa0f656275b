//! How a job has ended, and where it stands. Every front end reads this, and decides nothing.

use super::Step;
use crate::{owner::State, tools::Round, types::*};

impl State {
    /// How its job has ended, and what has become of its work, as far as its log tells.
    pub fn job_status(&self) -> JobStatus {
        let activity = self.activity();
        if activity.is_under_way() {
            let why = format!("{}: {}", activity.state, activity.detail);
            let mut status = JobStatus::new(JobOutcome::UnderWay, why);
            if activity.state == ActivityState::NeedsPerson {
                status.standing = Standing::NeedsPerson;
            }
            return status;
        }
        let mut ended = self.end_of_work();
        if self.thread.writes_in_doubt
            && !activity.detail.is_empty()
            && activity.detail != ended.why
        {
            ended.why = format!("{}; {}", ended.why, activity.detail);
        }
        let standing = self.standing_after(&ended);
        if let Some(obstacle) =
            self.job.obstacle.as_ref().filter(|_| standing == Standing::InConflict)
        {
            let words = obstacle.to_string();
            ended.why = format!("{}; but {}", ended.why, words.lines().next().unwrap_or_default());
        }
        JobStatus { standing, ..ended }
    }

    /// How its work has ended, as the end of one long turn. `None` if it has had no turn.
    pub fn end_of_run(&self) -> Option<TurnEnd> {
        let last_end = self.summary().last_end.clone()?;
        Some(match last_end {
            TurnEnd::Completed => self.end_of_work().into_turn_end(),
            other => other,
        })
    }

    fn standing_after(&self, ended: &JobStatus) -> Standing {
        let job = &self.job;
        match ended.outcome {
            _ if job.discarded_at.is_some() => Standing::Discarded,
            _ if job.merged_into.is_some() && job.has_changes() == Some(true) => Standing::Merged,
            JobOutcome::Done if job.has_changes() == Some(false) => Standing::Unchanged,
            JobOutcome::Done if job.obstacle.is_some() => Standing::InConflict,
            JobOutcome::Done if job.worktree.is_some() => Standing::Ready,
            _ => ended.standing,
        }
    }

    /// How its work has ended, given that it has.
    pub(in crate::owner) fn end_of_work(&self) -> JobStatus {
        let goal = self.goal();
        let reason = |otherwise: &str| {
            goal.as_ref().and_then(|goal| goal.reason.clone()).unwrap_or_else(|| otherwise.into())
        };
        let (outcome, why) = match (&self.summary().last_end, &goal) {
            (None, _) => (JobOutcome::NotStarted, "it has had no turn".into()),
            (Some(end @ TurnEnd::BudgetSpent(_)), _) => (JobOutcome::BudgetSpent, end.to_string()),
            (Some(end @ (TurnEnd::ModelFailed(..) | TurnEnd::Failed(_))), _) => {
                (JobOutcome::Failed, end.to_string())
            }
            (Some(TurnEnd::Interrupted), _) => (JobOutcome::Stopped, "someone stopped it".into()),
            (_, Some(goal)) if goal.status == GoalStatus::Blocked && goal.is_unproven => {
                (JobOutcome::Unproven, reason("its check proves nothing"))
            }
            (_, Some(goal)) if goal.status == GoalStatus::Blocked => {
                (JobOutcome::Blocked, reason("its goal is blocked"))
            }
            (_, Some(goal)) if goal.status == GoalStatus::BudgetLimited => {
                (JobOutcome::BudgetSpent, reason("its goal's budget is spent"))
            }
            (_, Some(goal)) if goal.status != GoalStatus::Complete => {
                (JobOutcome::Stopped, "its goal is paused".into())
            }
            _ if self.thread.stopped_waiting => (JobOutcome::Stopped, "someone stopped it".into()),
            _ => self.end_of_completed_work(),
        };
        let spent_limit = self.thread.spent_limit.filter(|_| outcome == JobOutcome::BudgetSpent);
        JobStatus { spent_limit, ..JobStatus::new(outcome, why) }
    }

    fn end_of_completed_work(&self) -> (JobOutcome, String) {
        let job = &self.job;
        if let Some(worktree) = job.worktree().filter(|_| job.stage() == Some(WorktreeStage::Kept))
        {
            return (JobOutcome::Failed, worktree.diff);
        }
        if !self.has_completed_goal() {
            return (JobOutcome::Done, "the model ended its work; no check was set".into());
        }
        let has_other_files =
            job.evidence.proven.zip(job.work()).is_some_and(|(proven, work)| proven != work.digest);
        if job.is_unchecked || has_other_files {
            let why = "not checked: files changed after the check last passed";
            return (JobOutcome::Unproven, why.into());
        }
        let why = match (job.evidence.before, job.evidence.failed_before, job.has_changes()) {
            (None, ..) => "its check passed",
            (_, true, Some(false)) => "its check failed before and passes now, but no file changed",
            (_, true, _) => "its check failed before, and passes now",
            (_, false, Some(false)) => "nothing was changed, and its check passed all along",
            (_, false, _) => "its check passed all along, which shows only that nothing broke",
        };
        (JobOutcome::Done, why.into())
    }

    /// Whether all that it does is to remove or collect what a merge has left.
    pub fn is_tidying_up(&self) -> bool {
        let is_idle = self.turn.is_none() && !self.job.is_merging();
        is_idle && self.calls.open.iter().any(|call| call.is_job_step())
    }

    /// What the runtime is doing for its job, for people.
    pub(in crate::owner) fn job_step_in_words(&self) -> Option<&'static str> {
        Some(match self.job.step? {
            Step::SetUp => "setting up its checkout",
            Step::Collect(_) => "finding what changed",
            Step::Copy(Round::Merged) => "merging with your files in a scratch copy",
            Step::Copy(_) => "making a scratch copy",
            Step::Check(Round::Before, _) => "running its check before the work",
            Step::Check(Round::Work, _) => "running its check",
            Step::Check(Round::Original, _) => "running its check as you wrote it",
            Step::Check(Round::Hidden, _) => "running its hidden check",
            Step::Check(Round::Merged, _) => "running its check on the merged files",
            Step::TryMerge => "comparing its work with your files",
            Step::Describe => "writing the commit's message",
            Step::Commit => "committing, with your hooks",
            Step::Write => "writing your files",
            Step::Rebase => "moving its work onto your files",
        })
    }
}
