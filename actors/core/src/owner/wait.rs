//! What a thread waits for. A wait is in the state and needs no actor: whatever ends it comes as an input.

use super::{OperationId, State, call::Call};
use crate::types::{AskId, Millis, SpoolId};

/// One thing that a thread waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// The answer to this approval or question.
    Person(AskId),
    /// This time.
    Time(Millis),
    /// A result of one of its sub-agents.
    Child,
    /// The end of the command that has this spool.
    Command(SpoolId),
}

impl State {
    /// All that it waits for.
    pub fn waits(&self) -> impl Iterator<Item = Wait> {
        let times = self.turn.iter().flat_map(|turn| turn.timers(self));
        let times = times
            .chain(self.schedule.as_ref().and_then(|schedule| schedule.timer()))
            .map(Wait::Time);
        let children = self.has_busy_children().then_some(Wait::Child);
        times.chain(children).chain(self.calls.open.iter().filter_map(Call::wait))
    }

    /// When the state next changes by the clock alone.
    pub fn wake_at(&self) -> Option<Millis> {
        let times =
            self.waits().filter_map(|wait| if let Wait::Time(at) = wait { Some(at) } else { None });
        times.min()
    }

    /// Whether it does more than wait, and so has to be in memory.
    pub fn needs_actor(&self) -> bool {
        self.operations().any(|(operation, _)| match operation {
            OperationId::Turn { .. } => true,
            OperationId::Call { id, .. } => {
                self.calls.get(id).is_some_and(|call| call.wait().is_none())
            }
        })
    }
}
