//! Folds one record into the state. Nothing else changes a state.

use std::sync::Arc;

use super::{
    Fact, Record, TurnFact, agents, call, goal, hooks, job, prompt, remote, schedule,
    state::{OpenItem, State},
    thread, turn, workflow,
};
use crate::types::{TurnId, *};

/// Takes in the next record. Live work and replay both come through here.
pub fn apply(state: &mut State, Record { at, fact, .. }: &Record) {
    state.seq += 1;
    turn::count_time(state, *at, fact);
    hooks::apply(state, fact);
    job::apply(state, *at, fact);
    goal::apply(state, fact);
    workflow::apply(state, fact);
    remote::apply(state, fact);
    match fact {
        Fact::Thread(fact) => thread::apply(state, *at, fact),
        Fact::Prompt(fact) => prompt::apply(state, fact),
        Fact::Turn(fact) => turn::apply(state, *at, fact),
        Fact::Call(id, fact) => call::apply(state, *at, *id, fact),
        Fact::Agents(fact) => agents::apply(state, fact),
        Fact::ItemStarted(item) => {
            let is_listed = !fact.is_item_outside_turns();
            state.items.push(OpenItem { seq: state.seq, item: item.clone(), is_listed });
        }
        Fact::ItemEnded(item) => end_item(state, *at, item),
        Fact::Schedule(fact) => schedule::apply(state, fact),
        Fact::Hooks(_) | Fact::Goal(_) | Fact::Job(_) | Fact::Workflow(_) | Fact::Remote(_) => {}
    }
}

fn end_item(state: &mut State, at: Millis, item: &Item) {
    state.items.retain(|open| open.item.id != item.id);
    if let Some(receipt) = &item.receipt {
        call::apply_receipt(state, at, receipt);
    }
    let said = match &item.body {
        Body::UserMessage { content, .. } => {
            state.thread.summary.offer_preview(content);
            // What came before answered something else.
            state.thread.last_message.clear();
            state.agents.keep_overtaken_answer(state.prompt.entries.last());
            Entry::User(content.clone())
        }
        Body::Report { text, .. } => Entry::user(text),
        Body::AgentMessage(text) if !item.abandoned => {
            state.thread.last_message.clone_from(text);
            return;
        }
        Body::Compaction if !item.abandoned => {
            if let Some(turn) = &mut state.turn {
                turn.attempts.faults = 0;
            }
            state.prompt.environment_context = None;
            return;
        }
        _ => return,
    };
    state.prompt.push(Arc::new(said));
    if let Some(turn) = &mut state.turn {
        turn.hear(item.id);
    }
}

impl Fact {
    /// The turn that it belongs to, as the next fact after `state`.
    pub(super) fn turn(&self, state: &State) -> Option<TurnId> {
        match self {
            _ if self.is_item_outside_turns() => None,
            Self::Turn(TurnFact::Started { id, .. }) => Some(*id),
            Self::ItemEnded(item) => Some(item.turn),
            _ => state.active_turn(),
        }
    }
}
