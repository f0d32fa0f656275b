//! How each fact changes the state.

use super::{
    HookFact,
    state::{HookRefusal, Hooks, Session},
};
use crate::{
    owner::{Fact, State, call::CallFact, prompt::PromptFact, turn::TurnFact},
    tools::HookTrigger,
    types::{Body, Item},
};

/// Rounds begin and end by the facts of other machines, so this sees them all.
pub(in crate::owner) fn apply(state: &mut State, fact: &Fact) {
    let hooks = &mut state.hooks;
    match fact {
        Fact::Hooks(HookFact::Objected { occasion, reason, asks }) => {
            let reason = reason.clone();
            hooks.refusals.push(HookRefusal { occasion: *occasion, reason, asks: *asks });
        }
        Fact::Call(_, CallFact::Opened { action, .. }) => {
            let Some(run) = action.hook() else { return };
            hooks.rounds.push(run.occasion);
            if run.occasion == HookTrigger::Start {
                hooks.session = Session::UnderWay;
            }
        }
        Fact::Prompt(PromptFact::Responded { .. }) => {
            let was_refused =
                hooks.refusals.iter().any(|refusal| refusal.occasion == HookTrigger::Stop);
            let stops_refused = hooks.stops_refused + u32::from(was_refused);
            *hooks = Hooks { session: Session::UnderWay, stops_refused, ..Hooks::default() };
        }
        Fact::Turn(TurnFact::Started { .. }) => {
            *hooks = Hooks { session: hooks.session, ..Hooks::default() };
        }
        Fact::ItemEnded(Item { body: Body::Compaction, abandoned: false, .. }) => {
            hooks.session = Session::Compacted;
            hooks.rounds.retain(|occasion| *occasion != HookTrigger::Start);
        }
        _ => {}
    }
}
