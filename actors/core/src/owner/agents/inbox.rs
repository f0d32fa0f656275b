//! Results of background work, on their way into the prompt.

use super::{AgentFact, Report};
use crate::{
    owner::{Context, Fact, State},
    text::{abridge, pointer, start_of},
    types::{Body, Item, Json, OutputId},
};

/// A longer result is cut, and kept in full as a blob.
pub const MAX_REPORT_BYTES: usize = 16 << 10;
pub(super) const MAX_TASK_BYTES: usize = 2000;
/// With the limit on one report, this bounds what one turn or one wait takes in.
pub(super) const MAX_REPORTS_AT_ONCE: usize = 32;

pub(super) fn render(report: &Report) -> String {
    let task = abridge(&report.task, MAX_TASK_BYTES);
    let text = &report.text;
    let Some(agent) = report.sender() else {
        return format!(
            "[From a background terminal, not from the user.]\nCommand: {task}\n{text}"
        );
    };
    let rest =
        if text.len() > MAX_REPORT_BYTES { pointer(OutputId::of(text)) } else { String::new() };
    let end = &report.end;
    let text = start_of(text, MAX_REPORT_BYTES);
    format!(
        "[From sub-agent {agent}, not from the user.]\nTask: {task}\nEnd: {end}\nResult:\n{text}{rest}"
    )
}

pub(super) fn delivered(reports: &[&Json<Report>]) -> Fact {
    AgentFact::Delivered { reports: reports.iter().map(|report| report.id).collect() }.into()
}

pub(in crate::owner) fn deliver_as_turn(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let reports: Vec<_> = state.agents.inbox.iter().take(MAX_REPORTS_AT_ONCE).collect();
    if reports.is_empty() {
        return Vec::new();
    }
    let id = cx.fresh();
    let mut facts = vec![crate::owner::turn::follow_up(state, id), delivered(&reports)];
    for report in reports {
        let body = Body::Report { agent: report.sender(), text: render(report) };
        facts.extend(Fact::whole_item(Item::new(report.id, id, body)));
    }
    facts
}
