//! The flags that make a run a job, and what its end means for a command.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use selvedge::{
    Activity, ActivityState, JobOutcome, ThreadId,
    client::Client,
    protocol::{job::Report, method, params::Request},
};

use super::{
    note,
    text::{brief, short},
};

pub const FAILED: u8 = 3;
pub const BUDGET_SPENT: u8 = 4;
const BLOCKED: u8 = 5;
const UNPROVEN: u8 = 6;
pub const TIMED_OUT: u8 = 124;
pub const INTERRUPTED: u8 = 130;

#[derive(Args, Default)]
pub struct Job {
    /// Go on until this command exits with 0; may be repeated
    #[arg(long, value_name = "COMMAND")]
    until: Vec<String>,
    /// The same, with the project's usual check
    #[arg(long)]
    check: bool,
    /// Once the other checks pass, run this on a scratch copy; no model sees it or its output
    #[arg(long, value_name = "COMMAND")]
    verify: Vec<String>,
    /// Changing the tests or their config at this path is part of the task; may be repeated
    #[arg(long, value_name = "PATH")]
    may_change: Vec<PathBuf>,
    /// Work in a checkout of its own, which `selvedge merge` brings back
    #[arg(long, conflicts_with_all = ["latest", "thread"])]
    pub worktree: bool,
    /// The same, from this commit, branch or tag, and without your uncommitted changes
    #[arg(long, value_name = "REF", conflicts_with_all = ["latest", "thread"])]
    pub from: Option<String>,
    /// Have a worker of the fleet with this label do it; the changes come back as a worktree's
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["latest", "thread"])]
    pub on: Option<String>,
    /// With --on: if its worker is lost, end as unknown and do not try again
    #[arg(long, requires = "on")]
    pub once: bool,
    /// Accept only an answer that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
}

impl Job {
    /// Whether these flags ask for more than one turn's work.
    pub fn is_asked_for(&self) -> bool {
        let has_goal = self.check || !self.until.is_empty() || !self.verify.is_empty();
        has_goal || self.worktree || self.from.is_some() || self.on.is_some()
    }

    pub fn add_to(&self, request: Request) -> Result<Request> {
        for (flag, commands) in [("--until", &self.until), ("--verify", &self.verify)] {
            let is_empty = commands.iter().any(|command| command.trim().is_empty());
            ensure!(!is_empty, "{flag} is empty; is a variable unset?");
        }
        let schema = self.output_schema.as_ref().map(|path| {
            let read = || -> Result<_> {
                Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?)
            };
            read().with_context(|| format!("{} cannot be read as a JSON Schema", path.display()))
        });
        Ok(Request {
            until: Some(self.until.clone()),
            usual_check: Some(self.check),
            verify: Some(self.verify.clone()),
            may_change: Some(self.may_change.clone()),
            output_schema: schema.transpose()?,
            ..request
        })
    }
}

/// Waits until nothing more will wake the thread or its tree.
pub async fn come_to_rest(client: &mut Client, id: ThreadId) -> Result<Report> {
    let mut last_told: Option<Activity> = None;
    let mention_asks = |activity: &Activity| {
        if activity.state == ActivityState::NeedsPerson && last_told.as_ref() != Some(activity) {
            let what = brief(&activity.detail, 100);
            note(format_args!("{} needs you: {what}; see `selvedge approvals`", short(id)));
            last_told = Some(activity.clone());
        }
    };
    client.wait_for_job(id, mention_asks).await?;
    client.call(method::ThreadReport, &id.into()).await
}

/// The exit status, and words for one that is not 0.
pub fn verdict(report: &Report) -> (u8, Option<String>) {
    let (status, words) = match report.status.outcome {
        JobOutcome::Done => return (0, None),
        JobOutcome::BudgetSpent => (BUDGET_SPENT, "has stopped"),
        JobOutcome::Blocked => (BLOCKED, "is blocked"),
        JobOutcome::Stopped => (INTERRUPTED, "has stopped"),
        JobOutcome::Unproven => (UNPROVEN, "is unproven"),
        JobOutcome::NotStarted => (FAILED, "has not started"),
        JobOutcome::UnderWay => (FAILED, "has been given more work"),
        _ => (FAILED, "failed"),
    };
    let why = brief(&report.status.why, 400);
    (status, Some(format!("The job {} {words}: {why}", short(report.thread.id))))
}
