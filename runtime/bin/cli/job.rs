//! The flags that make a run a job; `wait` and `merge`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use selvedge::{
    ActivityState, GoalStatus, ThreadId,
    client::{Client, Follower},
    protocol::{
        job::{JobOutcome, Report},
        method,
        params::{Overrides, Request},
    },
};

use super::{
    names, note, say,
    text::{brief, count, safe, short},
    time,
    watch::{BUDGET_SPENT, FAILED, INTERRUPTED},
};

const BLOCKED: u8 = 5;
const TIMED_OUT: u8 = 124;
/// Sub-agents that outlast a stopped root send it no news.
const LOOK_AGAIN: Duration = Duration::from_millis(500);

#[derive(Args, Default)]
pub struct Job {
    /// Go on until this command exits with 0; may be repeated
    #[arg(long, value_name = "COMMAND")]
    until: Vec<String>,
    /// The same, with the project's usual check
    #[arg(long)]
    check: bool,
    /// Work in a checkout of its own, which `selvedge merge` brings back
    #[arg(long, conflicts_with_all = ["latest", "thread"])]
    pub worktree: bool,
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

#[derive(Args)]
pub struct Wait {
    /// Names or pieces of ids; . is the latest thread of this folder
    #[arg(default_value = ".")]
    threads: Vec<String>,
    /// Give up after this long, such as 90s or 2h, with the exit status 124
    #[arg(long, value_name = "TIME", value_parser = time::duration)]
    timeout: Option<Duration>,
}

impl Job {
    pub fn has_goal(&self) -> bool {
        self.check || !self.until.is_empty()
    }

    pub fn add_to(&self, request: Request) -> Result<Request> {
        ensure!(
            self.until.iter().all(|it| !it.trim().is_empty()),
            "--until is empty; is a variable unset?"
        );
        let schema = self.output_schema.as_ref().map(|path| {
            let read = || -> Result<_> {
                Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?)
            };
            read().with_context(|| format!("{} cannot be read as a JSON Schema", path.display()))
        });
        Ok(Request {
            until: Some(self.until.clone()),
            usual_check: Some(self.check),
            output_schema: schema.transpose()?,
            ..request
        })
    }
}

/// Waits until nothing more will wake the thread or its tree.
pub async fn come_to_rest(follower: &mut Follower) -> Result<Report> {
    let (id, mut last_told) = (follower.thread, None);
    loop {
        let activity = follower.client.thread(id).await?.activity;
        if activity.state == ActivityState::NeedsPerson && last_told.as_ref() != Some(&activity) {
            note(format_args!(
                "{} needs you: {}; see `selvedge approvals`",
                short(id),
                brief(&activity.detail, 100)
            ));
            last_told = Some(activity.clone());
        }
        if activity.is_under_way() {
            while !super::watch::may_be_the_end(&follower.next().await?) {}
            continue;
        }
        if !follower.client.descendants(id).await?.iter().any(|it| it.activity.is_under_way()) {
            let report = follower.client.call(method::ThreadReport, &id.into()).await?;
            if report.outcome != JobOutcome::UnderWay {
                return Ok(report);
            }
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

/// The exit status, and words for one that is not 0.
pub fn verdict(report: &Report) -> (u8, Option<String>) {
    let (status, words) = match report.outcome {
        JobOutcome::Done | JobOutcome::UnderWay => return (0, None),
        JobOutcome::Failed => (FAILED, "failed"),
        JobOutcome::BudgetSpent => (BUDGET_SPENT, "has stopped"),
        JobOutcome::Blocked => (BLOCKED, "is blocked"),
        JobOutcome::Stopped => (INTERRUPTED, "has stopped"),
    };
    (
        status,
        Some(format!("The job {} {words}: {}", short(report.thread.id), brief(&report.why, 400))),
    )
}

/// A failed job has none, so that nothing passes for an answer that fits its schema.
pub fn answer(report: &Report) -> Option<&str> {
    let is_cut_short = matches!(
        report.outcome,
        JobOutcome::Failed | JobOutcome::BudgetSpent | JobOutcome::Stopped
    );
    report.answer.as_deref().filter(|_| !is_cut_short)
}

async fn wait_for_each(mut client: Client, threads: &[ThreadId], ended: &mut usize) -> Result<u8> {
    let mut first_failure = None;
    for thread in threads {
        let (mut follower, _) = Follower::new(client, *thread, Overrides::default()).await?;
        let report = come_to_rest(&mut follower).await?;
        client = follower.client;
        client.call(method::ThreadUnsubscribe, &(*thread).into()).await?;
        answer(&report).map_or(Ok(()), |text| say(super::text::safe_answer(text)))?;
        if let (status, Some(words)) = verdict(&report) {
            note(words);
            first_failure.get_or_insert(status);
        }
        *ended += 1;
    }
    Ok(first_failure.unwrap_or(0))
}

pub async fn wait(mut client: Client, wait: Wait) -> Result<ExitCode> {
    let (mut threads, mut ended) = (Vec::new(), 0);
    for name in &wait.threads {
        threads.push(names::thread(&mut client, name).await?);
    }
    // With less, even a thread that has ended could not be looked at.
    let timeout = wait.timeout.unwrap_or(Duration::MAX).max(LOOK_AGAIN);
    match tokio::time::timeout(timeout, wait_for_each(client, &threads, &mut ended)).await {
        Ok(status) => Ok(status?.into()),
        Err(_) => {
            note(format_args!("The time is up, and {} goes on.", short(threads[ended])));
            Ok(TIMED_OUT.into())
        }
    }
}

pub async fn merge(client: &mut Client, name: &str) -> Result<()> {
    let id = names::thread(client, name).await?;
    let files = client.call(method::ThreadMerge, &id.into()).await?.files;
    files.iter().try_for_each(|path| say(safe(&path.to_string_lossy())))?;
    match files.len() {
        0 => note("Nothing to merge: your files hold all of its work."),
        changed => note(format_args!(
            "Merged into {}; `selvedge undo {}` takes it back.",
            count(changed, "file"),
            short(id)
        )),
    }
    let goal = client.call(method::GoalGet, &id.into()).await?.goal;
    if goal.is_some_and(|goal| goal.status != GoalStatus::Complete) {
        note(format_args!(
            "warning: its goal was not reached; see `selvedge report {}`",
            short(id)
        ));
    }
    Ok(())
}
