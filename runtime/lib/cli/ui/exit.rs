//! What the end of a job means for a command: its exit status, and a line that says why.

use anyhow::Result;

use super::{
    terminal::note,
    text::{brief, short},
};
use crate::{
    ThreadId,
    client::Client,
    history::{Activity, ActivityState},
    job::JobOutcome,
    protocol::{job::Report, method},
};

pub const FAILED: u8 = 3;
pub const BUDGET_SPENT: u8 = 4;
const BLOCKED: u8 = 5;
const UNPROVEN: u8 = 6;
pub const TIMED_OUT: u8 = 124;
pub const INTERRUPTED: u8 = 130;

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
