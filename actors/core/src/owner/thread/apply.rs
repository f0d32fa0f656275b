use super::ThreadFact;
use crate::{
    owner::State,
    types::{ActivityState, Millis, Settings},
};

pub(in crate::owner) fn apply(state: &mut State, at: Millis, fact: &ThreadFact) {
    let thread = &mut state.thread;
    match fact {
        ThreadFact::Created { origin } => {
            thread.origin = origin.clone();
            thread.summary.created_at = at;
            thread.summary.updated_at = at;
        }
        ThreadFact::Configured { settings } => {
            state.prompt.is_system_current &= same_system_prompt(&thread.settings, settings);
            state.prompt.environment_context.take_if(|_| thread.settings.cwd != settings.cwd);
            thread.settings = settings.clone();
            thread.summary.settings_seq = state.seq;
        }
        ThreadFact::Named { name } => thread.summary.name = Some(name.clone()),
        ThreadFact::Archived { archived } => thread.summary.archived = *archived,
        ThreadFact::Warned { .. } => {}
        ThreadFact::Attended { tree_cost } => {
            thread.summary.cost_when_attended = *tree_cost;
            thread.summary.tokens_when_attended = thread.summary.usage.total();
        }
        ThreadFact::Restarted => thread.summary.restarts += 1,
        ThreadFact::Queued { request } => {
            let id = request.submission.id;
            match thread.queue.iter_mut().find(|queued| queued.submission.id == id) {
                Some(queued) => *queued = request.clone(),
                None => {
                    thread.queue.push(request.clone());
                    thread.paused = false;
                }
            }
        }
        ThreadFact::Unqueued { id } => thread.queue.retain(|queued| queued.submission.id != *id),
        ThreadFact::Reordered { order } => thread
            .queue
            .sort_by_key(|queued| order.iter().position(|id| *id == queued.submission.id)),
        ThreadFact::Paused => {
            state.thread.stopped_waiting |= state.activity().state == ActivityState::Waiting;
            state.thread.paused = true;
        }
        ThreadFact::Reverted { first } => {
            for open in &mut state.items {
                open.is_listed &= open.seq < *first;
            }
        }
        ThreadFact::WritesInDoubt => {
            thread.last_unsynced_write = None;
            thread.writes_in_doubt = true;
        }
    }
}

fn same_system_prompt(old: &Settings, new: &Settings) -> bool {
    old.model == new.model
        && old.fallbacks == new.fallbacks
        && old.cwd == new.cwd
        && old.instructions == new.instructions
        && old.extra_instructions == new.extra_instructions
        && old.tools == new.tools
        && old.all_hosts().is_in_use() == new.all_hosts().is_in_use()
        && old.client_tools == new.client_tools
        && old.mcp_servers == new.mcp_servers
        && old.project.mcp_servers == new.project.mcp_servers
        && old.project.roles == new.project.roles
}
