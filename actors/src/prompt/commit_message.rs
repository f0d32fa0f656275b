//! A commit's message for a job's work.

use std::sync::Arc;

use selvedge_core::{
    text::{abridge, start_of},
    tools::DescribeWork,
    types::{Entry, Said, Usage},
};

use super::sampler::respond;
use crate::{host::model::Request, services::operation::RunningOperation};

const INSTRUCTIONS: &str = "Write the commit message for this change, and nothing else. Its subject \
    is one short line. After a blank line, say in a few sentences what was done and why. Follow the \
    style of the repository's latest messages: their prefixes, mood and letter case. Copy none of \
    their trailers or ticket numbers.";
const MAX_PART_BYTES: usize = 4 << 10;
const MAX_DIFF_BYTES: usize = 16 << 10;
const MAX_SUBJECT_BYTES: usize = 72;

/// With what the model used for it. If that cannot be asked, the task stands in.
pub(crate) async fn commit_message(
    running: &RunningOperation,
    work: &DescribeWork,
    diff: &str,
    examples: &str,
) -> (String, Usage) {
    let Some(model) = &work.model else { return (from_task(&work.task), Usage::default()) };
    let text = format!(
        "The latest messages:\n{examples}\nThe task:\n{}\n\nWhat its agent said:\n{}\n\nThe diff:\n{}",
        abridge(&work.task, MAX_PART_BYTES),
        abridge(&work.answer, MAX_PART_BYTES),
        abridge(diff, MAX_DIFF_BYTES),
    );
    let request = Request {
        thread: running.thread,
        model: model.clone(),
        instructions: INSTRUCTIONS.into(),
        entries: vec![Arc::new(Entry::user(text))],
        ..Request::default()
    };
    let Ok(response) = respond(running, request, &mut []).await else {
        return (from_task(&work.task), Usage::default());
    };
    let said = response.parts.iter().filter_map(|part| match &part.said {
        Said::Text(text) => Some(text.as_str()),
        _ => None,
    });
    let said: String = said.collect();
    let lines: Vec<_> = said.trim().lines().filter(|line| !line.starts_with("```")).collect();
    let message = if lines.is_empty() { from_task(&work.task) } else { lines.join("\n") };
    let cost =
        response.cost.or_else(|| running.services.model.info(model).cost_of(&response.usage));
    (start_of(&message, MAX_DIFF_BYTES).into(), response.usage.priced_at(cost))
}

fn from_task(task: &str) -> String {
    let task = task.trim();
    let subject = start_of(task.lines().next().unwrap_or_default(), MAX_SUBJECT_BYTES);
    if subject == task {
        task.into()
    } else {
        format!("{subject}\n\n{}", abridge(task, MAX_PART_BYTES))
    }
}
