//! Goals, schedules, and the account of a job.

use std::path::PathBuf;

use super::{Receipt, Thread, Tokens};
use crate::{
    ThreadId,
    history::Activity,
    job::{ChangedFile, GoalStatus, JobStatus, MergeEnd, ScheduleInfo, When},
};

const CHECK_LINES: usize = 8;

messages! {
    Goal {
        thread_id: ThreadId,
        objective: String,
        #[schemars(with = "String")]
        status: GoalStatus,
        token_budget: Option<u64>,
        tokens_used: u64,
        time_used_seconds: u64,
        created_at: u64,
        updated_at: u64,
        /// Extension: scripts that must all exit with 0.
        checks: Vec<String>,
        /// Extension: scripts that must pass too, and that no model sees.
        #[serde(default)]
        verify: Vec<String>,
        /// Extension: files of the check whose change is part of the task.
        #[serde(default)]
        may_change: Vec<PathBuf>,
        /// Extension: why it has stopped.
        reason: Option<String>,
    }
    OneGoal { goal: Option<Goal> }
    Cleared { cleared: bool }
    Merged { files: Vec<PathBuf> }
    /// `outcome` is `underWay` if the time was up first.
    Waited { #[serde(flatten)] status: JobStatus, activity: Activity }
    /// `end` is `null` if the time was up first.
    MergeProgress { end: Option<MergeEnd>, activity: Activity }
    /// What `git apply` takes.
    Patch { base64: String }

    /// One of `everySeconds`, `cron` and `atMs`.
    #[derive(Default)]
    Times {
        every_seconds: Option<u64>,
        cron: Option<String>,
        /// For `cron`; by default UTC.
        time_zone: Option<String>,
        at_ms: Option<u64>,
    }
    Schedule {
        id: ThreadId,
        name: Option<String>,
        preview: String,
        cwd: PathBuf,
        #[serde(flatten)]
        times: Times,
        next_at_ms: Option<u64>,
        /// Why it is paused, if it is.
        paused: Option<String>,
        runs: u64,
        last_thread_id: Option<ThreadId>,
        /// Where that run stands.
        last_run: Option<JobStatus>,
        is_running: bool,
        /// How many runs in a row have failed.
        failures: u32,
    }
    OneSchedule { schedule: Schedule }

    /// What a thread and its sub-agents have done. Only `answer` is the model's word.
    Report {
        thread: Thread,
        #[serde(flatten)]
        status: JobStatus,
        goal: Option<Goal>,
        checks_run: usize,
        /// The check before the work.
        check_before: Option<Check>,
        last_check: Option<Check>,
        /// The tests, scripts and config of the check that the work changes.
        changed_check_files: Vec<String>,
        /// The check on the work without those changes.
        original_check: Option<Check>,
        hidden_check: Option<Check>,
        /// Dependency folders that the job has changed, and that no merge brings.
        changed_dependencies: Vec<String>,
        files: Vec<ChangedFile>,
        /// What `files` does not cover, in words.
        skipped: Vec<String>,
        /// `null` for a thread with no worktree.
        is_merged: Option<bool>,
        /// Where the files of its checkout are.
        checkout: Option<PathBuf>,
        tokens: Tokens,
        /// The time of the thread's own turns.
        turns_ms: u64,
        agents: usize,
        calls: usize,
        /// Calls that a rule, a person or the sandbox refused, in whole or in part.
        refused: Sample,
        /// Calls that may or may not have taken effect.
        unknown: Sample,
        restarts: u32,
        answer: Option<String>,
        /// Commands to go on with.
        next: Vec<String>,
    }
    /// `outputId` names the uncut output for `thread/output/read`, if it is long.
    Check { receipt: Receipt, last_lines: Vec<String>, output: String, output_id: Option<String> }
    Sample { count: usize, first: Vec<Receipt> }
}

impl From<crate::job::CheckRun> for Check {
    fn from(run: crate::job::CheckRun) -> Self {
        let lines: Vec<_> = run.output.lines().filter(|line| !line.trim().is_empty()).collect();
        let last_lines = &lines[lines.len().saturating_sub(CHECK_LINES)..];
        let last_lines = last_lines.iter().map(ToString::to_string).collect();
        let output_id = run.full_output.map(|id| id.to_string());
        Self { receipt: run.receipt.into(), last_lines, output: run.output, output_id }
    }
}

impl From<crate::job::Sample> for Sample {
    fn from(sample: crate::job::Sample) -> Self {
        Self { count: sample.count, first: sample.first.into_iter().map(Into::into).collect() }
    }
}

impl Goal {
    /// Whether a turn of its thread is only part of a job. A goal that is reached checks later work too.
    pub fn makes_a_job(&self) -> bool {
        match self.status {
            GoalStatus::Complete => !self.checks.is_empty() || !self.verify.is_empty(),
            GoalStatus::Paused => self.reason.is_some(),
            _ => true,
        }
    }

    pub fn of(thread_id: ThreadId, goal: crate::Goal) -> Self {
        Self {
            thread_id,
            objective: goal.objective,
            status: goal.status,
            token_budget: goal.token_budget,
            tokens_used: goal.tokens_used,
            time_used_seconds: goal.ms_used / 1000,
            created_at: goal.created_at / 1000,
            updated_at: goal.updated_at / 1000,
            checks: goal.checks,
            verify: goal.verify,
            may_change: goal.may_change,
            reason: goal.reason,
        }
    }
}

impl TryFrom<Times> for When {
    type Error = String;

    fn try_from(times: Times) -> Result<Self, String> {
        match (times.every_seconds, times.cron, times.at_ms) {
            (Some(seconds), None, None) => Ok(Self::Every(seconds)),
            (None, Some(pattern), None) => {
                Ok(Self::Cron(pattern, times.time_zone.unwrap_or("UTC".into())))
            }
            (None, None, Some(time)) => Ok(Self::At(time)),
            _ => Err("a schedule has exactly one of everySeconds, cron and atMs".into()),
        }
    }
}

impl From<ScheduleInfo> for Schedule {
    fn from(info: ScheduleInfo) -> Self {
        let none = Times::default();
        let times = match info.when {
            When::Every(seconds) => Times { every_seconds: Some(seconds), ..none },
            When::Cron(pattern, zone) => {
                Times { cron: Some(pattern), time_zone: Some(zone), ..none }
            }
            When::At(time) => Times { at_ms: Some(time), ..none },
            _ => none,
        };
        Self {
            id: info.id,
            name: info.name,
            preview: info.preview,
            cwd: info.cwd,
            times,
            next_at_ms: info.runs.next_at,
            paused: info.runs.paused,
            runs: info.runs.count,
            last_thread_id: info.runs.last,
            last_run: info.last_run,
            is_running: info.runs.is_running,
            failures: info.runs.failures,
        }
    }
}
