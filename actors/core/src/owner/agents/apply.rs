use super::{AgentFact, AgentMessage, Agents, Child};
use crate::{
    owner::State,
    text::start_of,
    types::{Ask, ThreadId},
};

const TASK_PREVIEW_BYTES: usize = 200;

pub(in crate::owner) fn apply(state: &mut State, fact: &AgentFact) {
    let agents = &mut state.agents;
    let summary = &mut state.thread.summary;
    match fact {
        AgentFact::Posted { to, message: AgentMessage::RunEnded { .. } } => {
            state.thread.serves.retain(|schedule| schedule != to)
        }
        AgentFact::Posted { to, message: AgentMessage::Merged { is_merged } } => {
            if let Some(child) = agents.child_mut(*to) {
                child.merged_at = is_merged.then_some(state.seq);
            }
        }
        AgentFact::Posted { to, message } => post(agents, *to, message),
        AgentFact::Tasked { task } => {
            agents.owed.tasks_given += 1;
            agents.owed.unanswered.push(task.clone());
        }
        AgentFact::Received { report } => {
            if let Some(agent) = report.agent
                && let Some(child) = agents.child_mut(agent.id)
            {
                child.tasks_answered = agent.tasks;
            }
            agents.owed.has_changes |= report.has_changes;
            agents.inbox.push(report.clone());
        }
        AgentFact::Delivered { reports } => {
            agents.inbox.retain(|report| !reports.contains(&report.id))
        }
        AgentFact::DescendantAsked { ask } => summary.asks.push(Ask::clone(ask)),
        AgentFact::DescendantResolved { ask, .. } => {
            summary.asks.retain(|waiting| waiting.id != *ask)
        }
        AgentFact::Closed => {
            summary.closed = true;
            agents.owed.unanswered.clear();
        }
        AgentFact::WorktreeChanged { .. } => {}
    }
}

fn post(agents: &mut Agents, to: ThreadId, message: &AgentMessage) {
    match message {
        AgentMessage::Spawn { .. } => {
            agents.children.push(Child { id: to, ..Child::default() });
            agents.has_had_children = true;
        }
        AgentMessage::Task { text, .. } => {
            if let Some(child) = agents.child_mut(to) {
                child.tasks_given += 1;
                child.task = start_of(text, TASK_PREVIEW_BYTES).into();
            }
        }
        AgentMessage::Request { .. } => {
            if let Some(child) = agents.child_mut(to) {
                child.tasks_given += 1;
            }
        }
        AgentMessage::Close => agents.children.retain(|child| child.id != to),
        AgentMessage::Result { .. } => {
            agents.owed.unanswered.clear();
            agents.owed.earlier_answers.clear();
            agents.owed.has_changes = false;
        }
        AgentMessage::Narrow { .. }
        | AgentMessage::Halt
        | AgentMessage::Merge { .. }
        | AgentMessage::Merged { .. }
        | AgentMessage::Rebase
        | AgentMessage::Asked { .. }
        | AgentMessage::Resolved { .. }
        | AgentMessage::Gone { .. }
        | AgentMessage::Run { .. }
        | AgentMessage::RunEnded { .. }
        | AgentMessage::Orphaned => {}
    }
}
