//! What is true of a thread, and what comes next. Nothing here touches the world: time and ids
//! are inputs.

mod apply;
mod budget;
mod calls;
mod compaction;
mod decide;
mod delegation;
mod receipts;
mod sampling;
mod sessions;
mod state;
mod turn;
mod work;

use std::{cell::Cell, path::Path};

pub use apply::apply;
pub use decide::{Input, Route, decide};
pub(crate) use delegation::MAX_REPORT_BYTES;
pub use state::State;
pub(crate) use state::{Open, Summary};
pub use work::{Done, Finished, Intent, Owed, Sampling, Ticket, Work};

use crate::{
    Guardrails, Result,
    event::{Fact, Millis, Record, ThreadId},
    governor::Governor,
};

/// What a decision may depend on, beside the state.
pub struct Context<'a> {
    /// The thread.
    pub thread: ThreadId,
    /// The time.
    pub now: Millis,
    /// The source of new ids. It advances with each.
    pub seed: Cell<u128>,
    /// The runtime's limits and roles.
    pub guardrails: &'a Guardrails,
    /// Its rules.
    pub governor: Governor<'a>,
    /// The folder in which worktrees are made.
    pub worktrees: &'a Path,
    /// What the sub-agents of this thread's tree have used.
    pub tree_tokens: u64,
}

impl Context<'_> {
    fn fresh<Id: From<u128>>(&self) -> Id {
        let seed = self.seed.replace(self.seed.get().wrapping_add(1));
        let mut bits = [0; 16];
        blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bits);
        u128::from_le_bytes(bits).into()
    }
}

/// Decides on `input`, then goes on for as long as something follows without the world's help.
/// `before` sees each record with the state that it is about to change.
pub fn step(
    state: &mut State,
    input: Input,
    cx: &Context<'_>,
    mut before: impl FnMut(&State, &Record),
) -> Result<()> {
    let mut facts = decide(state, input, cx)?;
    loop {
        for fact in facts {
            let turn = match &fact {
                Fact::TurnStarted(turn, _) => Some(*turn),
                Fact::ItemEnded(item) => Some(item.turn),
                _ => state.active_turn(),
            };
            let record = Record { at: cx.now, turn, fact };
            before(state, &record);
            apply(state, &record);
        }
        facts = turn::proceed(state, cx);
        if facts.is_empty() {
            return Ok(());
        }
    }
}
