//! The facts with which a turn starts and ends.

use super::TurnFact;
use crate::{
    owner::{Context, Fact, State},
    types::*,
};

pub(in crate::owner) fn start(options: Json<TurnOptions>, cx: &Context<'_>) -> Fact {
    TurnFact::Started { id: cx.fresh(), options }.into()
}

/// Has the running turn end in this way, unless its end is decided already.
pub(in crate::owner) fn end(state: &State, end: TurnEnd) -> Vec<Fact> {
    match &state.turn {
        Some(turn) if turn.ending().is_none() => vec![TurnFact::Ending { end }.into()],
        _ => Vec::new(),
    }
}
