//! The library's report of a job, on the wire, with the commands that a person would go on with.

use super::{Connection, Outcome};
use crate::{
    job::{SpentLimit, Standing},
    protocol::{
        job::{Goal, Report},
        params::OfThread,
    },
};

fn next_commands(report: &Report) -> Vec<String> {
    let commands: &[&str] = match report.status.standing {
        Standing::NeedsPerson => &["approvals"],
        Standing::UnderWay => &["attach ID"],
        Standing::Failed => &["retry ID"],
        Standing::OutOfMoney => match report.status.spent_limit {
            Some(SpentLimit::Dollars) => &["retry ID --max-cost DOLLARS"],
            Some(SpentLimit::Seconds) => &["retry ID -c budget.thread.seconds=N"],
            Some(SpentLimit::Tokens) => &["retry ID -c budget.thread.tokens=N"],
            Some(SpentLimit::ModelCalls) => &["retry ID -c budget.thread.model_calls=N"],
            _ => &["retry ID"],
        },
        Standing::NotStarted | Standing::Blocked | Standing::Stopped => {
            &["run --wait --thread ID \"what to do now\""]
        }
        Standing::Ready => &["diff --all ID", "merge ID"],
        Standing::InConflict => &["merge ID --resolve"],
        Standing::Discarded => &["discard --undo ID"],
        _ if report.files.is_empty() => &["show ID"],
        _ => &["diff --all ID"],
    };
    let unknown = (report.unknown.count > 0).then_some(&"receipts ID");
    let id = report.thread.id.short();
    let whole = |words: &&str| format!("selvedge {}", words.replace("ID", &id));
    unknown.into_iter().chain(commands).map(whole).collect()
}

pub async fn read(client: &Connection, params: OfThread) -> Outcome<Report> {
    let thread = client.thread(params.thread_id)?;
    let whole = thread.report().await?;
    let mut report = Report {
        thread: client.describe(thread.info()?),
        status: whole.status,
        goal: whole.goal.map(|goal| Goal::of(thread.id(), goal)),
        checks_run: whole.checks.runs,
        check_before: whole.checks.before.map(Into::into),
        last_check: whole.checks.last.map(Into::into),
        changed_check_files: whole.checks.changed_files,
        original_check: whole.checks.original.map(Into::into),
        hidden_check: whole.checks.hidden.map(Into::into),
        changed_dependencies: whole.checks.changed_dependencies,
        files: whole.files,
        skipped: whole.skipped,
        is_merged: whole.is_merged,
        checkout: whole.checkout,
        tokens: whole.usage.into(),
        turns_ms: whole.turns_ms,
        agents: whole.agents,
        calls: whole.calls,
        refused: whole.refused.into(),
        unknown: whole.unknown.into(),
        restarts: whole.restarts,
        answer: whole.answer,
        next: Vec::new(),
    };
    report.next = next_commands(&report);
    Ok(report)
}
