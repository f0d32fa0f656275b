use std::time::Duration;

use selvedge_core::{
    Result,
    owner::{CallResult, CommandOutput, Intent, OperationResult},
    text::{abridge, clean, clean_with_colours, pointer},
    tools::{DEFAULT_OUTPUT_BYTES, ExecCommand},
    types::{
        Content, Outcome,
        private::{output_id, status_line},
    },
};
use selvedge_sandbox::{Command, Output, Spool};

use super::program::{self, Ended, shell, spool_of};
use crate::operation::{OperationOutput, RunningOperation};

const MAX_ITEM_OUTPUT_BYTES: usize = 64 << 10;

/// Follows it to its end, or until it has run for `patience`.
pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    exec: &ExecCommand,
    patience: Duration,
) -> Result<OperationOutput> {
    Ok(
        match program::follow(running, intent, || describe(running, intent, exec), patience).await?
        {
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
    let whole = keeps_whole.then(|| output_id(&text));
    let coloured = clean_with_colours(&output.head).filter(|_| has_room && output.gap == 0);
    effect.coloured_output = coloured.as_deref().map(output_id);
    let rest = whole.filter(|_| text.len() > max_bytes).map(pointer).unwrap_or_default();
    let (status, shown) = (status_line(&effect), abridge(&text, max_bytes));
    let has_started = effect.duration_ms.is_some() || effect.outcome == Outcome::Unknown;
    let words = if has_started { format!("{status}\nOutput:\n{shown}{rest}") } else { status };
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
