//! `selvedge report`: one screen on a job, or a few lines on each since yesterday.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::schedule;
use crate::{
    cli::ui::{
        names,
        render::Styles,
        terminal::{note, say, say_json},
        text::{brief, count, short},
        time, usage,
    },
    client::Client,
    job::{ChangedFile, JobOutcome, Standing},
    protocol::{
        Receipt,
        job::{Check, Report, Sample},
        method,
        params::{Nothing, ThreadList},
    },
};

const MAX_THREADS: usize = 500;
const MAX_FILES: usize = 8;
const MAX_CALLS: usize = 3;
const WIDTH: usize = 100;

#[derive(Args)]
pub struct ReportArgs {
    /// A name or a piece of an id; . is the latest of this folder. Without one, all since yesterday
    thread: Option<String>,
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Form,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Text,
    #[value(alias = "md")]
    Markdown,
    Json,
}

/// A label, its line, and lines beneath that.
struct Row(&'static str, String, Vec<String>);

fn outcome(report: &Report) -> Row {
    let line = match report.status.outcome {
        JobOutcome::UnderWay => format!("none yet; {}", report.status.why),
        outcome => format!("{outcome}: {}", report.status.why),
    };
    Row("Outcome", line, Vec::new())
}

/// Only where it says more than the outcome.
fn standing(report: &Report) -> Option<Row> {
    use Standing::*;
    let standing = report.status.standing;
    let says_more = matches!(standing, Unchanged | Ready | InConflict | Merged | Discarded);
    says_more.then(|| Row("Standing", standing.to_string(), Vec::new()))
}

/// The end of its output is beneath one that failed.
fn check(label: &'static str, check: &Check, remark: &str) -> Row {
    let result = match check.receipt.exit_code {
        Some(0) => "passed".into(),
        Some(code) => format!("exited with {code}"),
        None => check.receipt.outcome.to_string(),
    };
    let shown = if check.receipt.exit_code == Some(0) { 0 } else { 5 };
    let lines = &check.last_lines[check.last_lines.len().saturating_sub(shown)..];
    Row(label, format!("{} {result}{remark}", brief(&check.receipt.summary, 60)), lines.to_vec())
}

/// What the verdict rests on.
fn evidence(report: &Report) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Some(before) = &report.check_before {
        let Row(label, line, _) = check("Before", before, "");
        rows.push(Row(label, line, Vec::new()));
    }
    if let Some(last) = &report.last_check {
        rows.push(check("Check", last, &format!(" ({} in all)", count(report.checks_run, "run"))));
    }
    let changed = &report.changed_check_files;
    if !changed.is_empty() {
        let line = format!("it changed {} of the check", count(changed.len(), "file"));
        rows.push(Row("Tests", line, at_most(MAX_FILES, changed.clone())));
    }
    if let Some(original) = &report.original_check {
        rows.push(check("Original", original, " without those changes"));
    }
    if let Some(hidden) = &report.hidden_check {
        rows.push(check("Hidden", hidden, ""));
    }
    if !report.changed_dependencies.is_empty() {
        let folders = report.changed_dependencies.join(", ");
        rows.push(Row(
            "Caution",
            format!("its pass may rest on changes to {folders}, which no merge brings"),
            Vec::new(),
        ));
    }
    rows
}

fn at_most(most: usize, mut lines: Vec<String>) -> Vec<String> {
    let more = lines.len().saturating_sub(most);
    lines.truncate(most);
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}

pub fn describe_file(file: &ChangedFile) -> String {
    let remark = if file.is_ignored { "  (git ignores it)" } else { "" };
    format!("{}  +{} -{}{remark}", file.path, file.added, file.removed)
}

pub fn sum_of_files(report: &Report) -> String {
    let added: usize = report.files.iter().map(|file| file.added).sum();
    let removed: usize = report.files.iter().map(|file| file.removed).sum();
    let place = match report.is_merged {
        Some(true) => ", merged",
        Some(false) => ", not merged",
        None => "",
    };
    match report.files.len() {
        0 if report.status.outcome == JobOutcome::UnderWay => "counted when a turn ends".into(),
        0 => "none changed".into(),
        changed => format!("{changed} changed, +{added} -{removed}{place}"),
    }
}

fn files(report: &Report) -> Row {
    let mut lines = at_most(MAX_FILES, report.files.iter().map(describe_file).collect());
    lines.extend(report.skipped.iter().take(2).map(|words| format!("not covered: {words}")));
    Row("Files", sum_of_files(report), lines)
}

fn spent(report: &Report) -> Row {
    let agents = if report.agents > 0 {
        format!(", {}", count(report.agents, "sub-agent"))
    } else {
        String::new()
    };
    let work =
        format!("{}, {}{agents}", time::span(report.turns_ms), count(report.calls, "tool call"));
    Row("Spent", format!("{work}, {}", usage::describe(&report.tokens)), Vec::new())
}

fn calls(label: &'static str, sample: &Sample) -> Option<Row> {
    let describe = |receipt: &Receipt| {
        let hosts = receipt
            .hosts
            .iter()
            .filter(|traffic| traffic.refused.is_some())
            .map(|traffic| traffic.host.as_str());
        let hosts = Some(Vec::from_iter(hosts).join(", ")).filter(|names| !names.is_empty());
        format!("{}: {}", brief(&receipt.summary, 60), hosts.unwrap_or(receipt.outcome.to_string()))
    };
    let lines = sample.first.iter().take(MAX_CALLS).map(describe).collect();
    (sample.count > 0).then(|| Row(label, count(sample.count, "call"), lines))
}

fn rows(report: &Report) -> Vec<Row> {
    let restarts = (report.restarts > 0).then(|| {
        Row(
            "Restarts",
            format!("taken up again {}", count(report.restarts as usize, "time")),
            Vec::new(),
        )
    });
    let mut rows = vec![outcome(report)];
    rows.extend(standing(report));
    rows.extend(evidence(report));
    let rest = [
        Some(files(report)),
        Some(spent(report)),
        calls("Refused", &report.refused),
        calls("Unknown", &report.unknown),
        restarts,
        Some(Row("Next", report.next.join(" && "), Vec::new())),
    ];
    rows.extend(rest.into_iter().flatten());
    rows
}

fn escaped(text: &str) -> String {
    let with_slash = |c: char| "\\`*_[]<>&~|#!".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(with_slash).collect()
}

fn show(report: &Report, form: Form, in_short: bool) -> Result<()> {
    let title = format!("{}  {}", short(report.thread.id), brief(report.thread.title(), 70));
    match form {
        Form::Json => return say_json(report),
        Form::Markdown => say(format_args!("## {}\n", escaped(&title)))?,
        Form::Text => say(Styles::stdout().on(title).bold())?,
    }
    for Row(label, line, beneath) in rows(report) {
        let line = brief(&line, if in_short { WIDTH } else { 4 * WIDTH });
        let beneath = beneath.iter().filter(|_| !in_short).map(|line| brief(line, WIDTH));
        if form == Form::Markdown {
            say(format_args!("- **{label}:** {}", escaped(&line)))?;
            beneath.into_iter().try_for_each(|line| say(format_args!("  - {}", escaped(&line))))?;
        } else {
            say(format_args!("  {label:9}{line}"))?;
            beneath
                .into_iter()
                .try_for_each(|line| say(Styles::stdout().on(format!("{:13}{line}", "")).dim()))?;
        }
    }
    if in_short { say("") } else { Ok(()) }
}

pub async fn run(client: &mut Client, args: ReportArgs) -> Result<()> {
    let form = if args.json { Form::Json } else { args.format };
    if let Some(name) = args.thread {
        let id = names::thread(client, &name).await?;
        return show(&client.call(method::ThreadReport, &id.into()).await?, form, false);
    }
    let since = time::midnight(1)?.as_second().unsigned_abs();
    let latest = ThreadList { sort_key: Some("updated_at".into()), ..Default::default() };
    let mut threads = client.list(method::ThreadList, latest, MAX_THREADS).await?;
    threads.retain(|thread| {
        thread.activity.is_under_way()
            || thread.updated_at >= since && thread.last_turn_status.is_some()
    });
    match threads.len() {
        0 => note("No thread has worked since yesterday."),
        MAX_THREADS => {
            note(format_args!("These are the latest {MAX_THREADS} threads; name any other."))
        }
        _ => {}
    }
    for thread in threads.iter().rev() {
        show(&client.call(method::ThreadReport, &thread.id.into()).await?, form, true)?;
    }
    let schedules = client.call(method::ScheduleList, &Nothing {}).await?.data;
    for failing in
        schedules.iter().filter(|schedule| schedule.paused.is_some() && schedule.failures > 0)
    {
        note(format_args!(
            "Schedule {}. {}",
            schedule::title(failing),
            schedule::standing(failing)
        ));
    }
    Ok(())
}
