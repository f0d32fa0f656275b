//! The account of a job, from its receipts.

use crate::{
    ActivityState, Body, CallOrigin, GoalStatus, Outcome as CallOutcome, Paging, Receipt, Thread,
    ThreadInfo, TurnEnd, TurnId,
    protocol::{
        self,
        job::{self, ChangedFile, Check, JobOutcome, Report, Sample},
        params::OfThread,
    },
};

use super::{Connection, Outcome, blocking};

const MAX_SAMPLE: usize = 20;
const CHECK_LINES: usize = 8;

/// What the receipts of a tree add up to.
#[derive(Default)]
struct Tally {
    calls: usize,
    checks_run: usize,
    last_check: Option<Receipt>,
    refused: Sample,
    unknown: Sample,
}

impl Tally {
    fn add(&mut self, receipt: Receipt) {
        let effect = &receipt.effect;
        let sample = match effect.outcome {
            CallOutcome::Unknown => Some(&mut self.unknown),
            CallOutcome::Refused | CallOutcome::Declined | CallOutcome::SandboxFailed => {
                Some(&mut self.refused)
            }
            _ if effect.hosts.iter().any(|host| host.refused.is_some()) => Some(&mut self.refused),
            _ => None,
        };
        if let Some(sample) = sample {
            sample.count += 1;
            sample.first.extend((sample.count <= MAX_SAMPLE).then(|| receipt.clone().into()));
        }
        self.calls += usize::from(receipt.origin == CallOrigin::Model);
        if receipt.origin == CallOrigin::Check {
            self.checks_run += 1;
            self.last_check = Some(receipt);
        }
    }

    fn of(threads: &[Thread]) -> Outcome<Self> {
        let mut tally = Self::default();
        for thread in threads {
            let mut paging = Paging::default();
            loop {
                let page = thread.receipts(&paging)?;
                page.entries.into_iter().for_each(|receipt| tally.add(receipt));
                paging.cursor = page.next;
                if paging.cursor.is_none() {
                    break;
                }
            }
        }
        Ok(tally)
    }
}

/// What `pick` makes of the newest item that it takes.
fn newest<T>(thread: &Thread, pick: impl Fn(crate::Item) -> Option<T>) -> Outcome<Option<T>> {
    let mut paging = Paging::newest(20);
    loop {
        let page = thread.items(None, &paging)?;
        let found = page.entries.into_iter().find_map(&pick);
        if found.is_some() || page.next.is_none() {
            return Ok(found);
        }
        paging.cursor = page.next;
    }
}

fn last_answer(thread: &Thread) -> Outcome<Option<String>> {
    let found = newest(thread, |item| match item.body {
        Body::AgentMessage(text) if !item.abandoned && !text.is_empty() => Some(Some(text)),
        // What came before answered something else.
        Body::UserMessage { .. } => Some(None),
        _ => None,
    });
    Ok(found?.flatten())
}

fn with_output(thread: &Thread, receipt: Receipt) -> Outcome<Check> {
    let item =
        newest(thread, |item| (item.id == receipt.call).then(|| protocol::Item::of(item, thread)))?;
    let output = match item.map(|item| item.body) {
        Some(protocol::Body::CommandExecution { aggregated_output, .. }) => {
            aggregated_output.unwrap_or_default()
        }
        _ => String::new(),
    };
    let lines = output.lines().filter(|line| !line.trim().is_empty());
    let mut last_lines: Vec<_> = lines.rev().take(CHECK_LINES).map(String::from).collect();
    last_lines.reverse();
    Ok(Check { receipt: receipt.into(), last_lines })
}

fn files_in(diff: &str) -> Vec<ChangedFile> {
    let (mut files, mut is_in_hunks) = (Vec::<ChangedFile>::new(), false);
    for line in diff.lines() {
        if let Some(names) = line.strip_prefix("diff --git ") {
            let path =
                names.rsplit_once(" b/").or(names.rsplit_once(" \"b/")).map_or(names, |it| it.1);
            files.push(ChangedFile {
                path: path.trim_end_matches('"').into(),
                added: 0,
                removed: 0,
            });
            is_in_hunks = false;
        } else if let Some(file) = files.last_mut() {
            is_in_hunks |= line.starts_with("@@");
            file.added += usize::from(is_in_hunks && line.starts_with('+'));
            file.removed += usize::from(is_in_hunks && line.starts_with('-'));
        }
    }
    files
}

fn outcome(
    info: &ThreadInfo,
    agents: &[ThreadInfo],
    goal: Option<&job::Goal>,
    last_turn: Option<TurnId>,
    last_check: Option<&Receipt>,
) -> (JobOutcome, String) {
    if let Some(busy) = [info].into_iter().chain(agents).find(|it| it.activity.is_under_way()) {
        return (
            JobOutcome::UnderWay,
            format!("{}: {}", busy.activity.state, busy.activity.detail),
        );
    }
    let (detail, status) = (info.activity.detail.clone(), goal.map(|goal| goal.status));
    let reason = goal.and_then(|goal| goal.reason.clone()).unwrap_or(detail.clone());
    let has_checks = goal.is_some_and(|goal| !goal.checks.is_empty());
    let said = |words: &str| [words, &detail].join("; ").trim_end_matches("; ").to_owned();
    match (info.activity.state, &info.last_end) {
        (ActivityState::Blocked, _) => (JobOutcome::Blocked, reason),
        (ActivityState::Stopped, _) => (JobOutcome::Stopped, said("someone stopped it")),
        (ActivityState::Failed, Some(end @ TurnEnd::BudgetSpent(_))) => {
            (JobOutcome::BudgetSpent, end.to_string())
        }
        (ActivityState::Failed, Some(TurnEnd::Completed) | None) => {
            (JobOutcome::BudgetSpent, reason)
        }
        (ActivityState::Failed, Some(end)) => (JobOutcome::Failed, end.to_string()),
        (_, None) => (JobOutcome::Done, detail),
        _ if status == Some(GoalStatus::Complete) && has_checks => {
            let is_latest = last_check.is_some_and(|check| Some(check.turn) == last_turn);
            (
                JobOutcome::Done,
                said(if is_latest {
                    "its check passed"
                } else {
                    "it has worked since its check passed"
                }),
            )
        }
        _ => (JobOutcome::Done, said("the model ended its work; no check was set")),
    }
}

fn next_commands(report: &Report) -> Vec<String> {
    let commands: &[&str] = match (report.outcome, report.is_merged) {
        (JobOutcome::UnderWay, _) if !report.thread.pending_approvals.is_empty() => &["approvals"],
        (JobOutcome::UnderWay, _) => &["attach ID"],
        (JobOutcome::Failed, _) => &["retry ID"],
        (JobOutcome::BudgetSpent, _) => &["retry ID --max-cost DOLLARS"],
        (JobOutcome::Blocked | JobOutcome::Stopped, _) => {
            &["run --wait --thread ID \"what to do now\""]
        }
        (JobOutcome::Done, _) if report.files.is_empty() => &["show ID"],
        (JobOutcome::Done, Some(false)) => &["diff --all ID", "merge ID"],
        (JobOutcome::Done, _) => &["diff --all ID"],
    };
    let unknown = (report.unknown.count > 0).then_some(&"receipts ID");
    let id = report.thread.id.short();
    unknown
        .into_iter()
        .chain(commands)
        .map(|words| format!("selvedge {}", words.replace("ID", &id)))
        .collect()
}

pub async fn read(client: &Connection, params: OfThread) -> Outcome<Report> {
    let thread = client.thread(params.thread_id)?;
    let (agents, info) = (thread.descendants()?, thread.info()?);
    let goal = thread.goal().await?.map(|goal| job::Goal::of(info.id, goal));

    // The rest is still worth reading when the folder is gone.
    let (files, skipped) = match thread.whole_diff().await {
        Ok(diff) => (files_in(&diff.unified), diff.skipped),
        Err(error) => (Vec::new(), vec![error.to_string()]),
    };
    let is_merged = if info.worktree_of.is_some() { Some(thread.is_merged().await?) } else { None };
    let tree: Vec<_> =
        [&info].into_iter().chain(&agents).map(|it| client.server.runtime.thread(it.id)).collect();
    let mut usage = info.usage;
    agents.iter().for_each(|agent| usage += agent.usage);
    let restarts = agents.iter().map(|agent| agent.restarts).fold(info.restarts, u32::max);
    let described = client.describe(info.clone());
    blocking(move || {
        let tally = Tally::of(&tree)?;
        let turns = Paging::default().all(|paging| thread.turns(paging))?;
        let (outcome, why) = outcome(
            &info,
            &agents,
            goal.as_ref(),
            turns.last().map(|turn| turn.id),
            tally.last_check.as_ref(),
        );
        let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        let mut report = Report {
            thread: described,
            outcome,
            why,
            goal,
            checks_run: tally.checks_run,
            last_check: tally
                .last_check
                .map(|receipt| with_output(&thread, receipt))
                .transpose()?,
            files,
            skipped,
            is_merged,
            tokens: usage.into(),
            turns_ms: turns
                .iter()
                .map(|turn| turn.ended_at.unwrap_or(now).saturating_sub(turn.started_at))
                .sum(),
            agents: agents.len(),
            calls: tally.calls,
            refused: tally.refused,
            unknown: tally.unknown,
            restarts,
            answer: last_answer(&thread)?,
            next: Vec::new(),
        };
        report.next = next_commands(&report);
        Ok(report)
    })
    .await
}
