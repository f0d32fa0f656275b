use std::time::Duration;

use selvedge_core::{
    Result,
    owner::{CallResult, CommandOutput, Intent, OperationResult},
    text::{abridge, clean, clean_with_colours, pointer},
    tools::{DEFAULT_OUTPUT_BYTES, ExecCommand},
    types::{Content, Effect, Outcome, OutputId},
};
use selvedge_sandbox::{Command, Output, Spool, Tier};

use super::program::{self, Ended, shell, spool_of};
use crate::services::operation::{OperationOutput, RunningOperation};

const MAX_ITEM_OUTPUT_BYTES: usize = 64 << 10;

const SANDBOX_HINT: &str = "\nThe sandbox may be the cause: it closes the network, most of ~ with the user's \
    keys, and writing outside the workspace.";
/// What programs say when they meet the sandbox.
const SIGNS_OF_SANDBOX: [&str; 8] = [
    "Read-only file system",
    "Permission denied",
    "Network is unreachable",
    "Could not resolve",
    "failure in name resolution",
    "failed to write commit object",
    "EAI_AGAIN",
    "EROFS",
];

fn may_be_the_sandbox(effect: &Effect, output: &str) -> bool {
    let is_confined =
        effect.enforced.as_ref().is_some_and(|enforced| enforced.tier != Tier::Unconfined);
    let misses_users_file = |line: &str| {
        let is_users =
            std::env::home_dir().is_some_and(|home| line.contains(&*home.to_string_lossy()));
        line.contains("No such file") && (is_users || line.contains("../"))
    };
    let has_sign = || {
        SIGNS_OF_SANDBOX.iter().any(|sign| output.contains(sign))
            || output.lines().any(misses_users_file)
    };
    is_confined && effect.outcome == Outcome::Failed && has_sign()
}

/// Follows it to its end, or until it has run for `timeout`.
pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    exec: &ExecCommand,
    timeout: Duration,
) -> Result<OperationOutput> {
    Ok(
        match program::follow(running, intent, || describe(running, intent, exec), timeout).await? {
            Some(ended) => conclude(running, ended, exec.max_output_bytes),
            None => so_far(&spool_of(running, intent), 0, exec.max_output_bytes)?.into(),
        },
    )
}

fn describe(running: &RunningOperation, intent: &Intent, exec: &ExecCommand) -> Command {
    let argv = [shell(), if exec.login { "-lc" } else { "-c" }, "--", &exec.command];
    let mut command = program::command(running, intent, argv.map(String::from).into());
    let timeout = exec.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    command.limits.deadline = command.limits.deadline.min(timeout);
    Command { cwd: exec.cwd.clone(), tty: exec.tty, ..command }
}

pub(super) fn text_of(output: &Output) -> String {
    match output.gap {
        0 => clean(&output.head),
        gap => format!(
            "{}\n[... {gap} bytes were not kept ...]\n{}",
            clean(&output.head),
            clean(&output.tail)
        ),
    }
}

pub(super) fn so_far(spool: &Spool, from: u64, max_bytes: usize) -> Result<OperationResult> {
    let output = spool.output(from)?;
    Ok(OperationResult::Yielded {
        output: [vec![abridge(&text_of(&output), max_bytes).into()], super::hosts::refusals(spool)]
            .concat()
            .join("\n"),
        read_to: output.end,
    })
}

/// The result of a program whose output the model reads, up to `max_bytes`.
pub(super) fn conclude(
    running: &RunningOperation,
    ended: Ended,
    max_bytes: usize,
) -> OperationOutput {
    let Ended { mut effect, output } = ended;
    let text = text_of(&output);
    // What is stopped on a full disk must fit the store's reserve.
    let has_room = !running.stop.is_cancelled() || running.services.store.log.check_room().is_ok();
    let keeps_whole = has_room && text.len() > max_bytes.min(DEFAULT_OUTPUT_BYTES);
    let whole = keeps_whole.then(|| OutputId::of(&text));
    let coloured = clean_with_colours(&output.head).filter(|_| has_room && output.gap == 0);
    effect.coloured_output = coloured.as_deref().map(OutputId::of);
    let rest = whole.filter(|_| text.len() > max_bytes).map(pointer).unwrap_or_default();
    let status = effect.status_line();
    let shown = abridge(&text, max_bytes);
    let has_started = effect.duration_ms.is_some() || effect.outcome == Outcome::Unknown;
    let hint = if may_be_the_sandbox(&effect, &shown) { SANDBOX_HINT } else { "" };
    let words =
        if has_started { format!("{status}{hint}\nOutput:\n{shown}{rest}") } else { status };
    let content = vec![Content::Text(words)];
    let last = if output.gap > 0 { &output.tail } else { &output.head };
    let output = CommandOutput {
        text: abridge(&text, MAX_ITEM_OUTPUT_BYTES).into(),
        whole,
        raw_tail: last[last.len().saturating_sub(MAX_ITEM_OUTPUT_BYTES)..].to_vec(),
        errors: String::new(),
    };
    let result =
        CallResult { content, output, effect, ..CallResult::saying(Outcome::Succeeded, "") }.into();
    let kept = keeps_whole.then_some(text).into_iter().chain(coloured);
    OperationOutput { result, blobs: kept.map(String::into_bytes).collect() }
}
