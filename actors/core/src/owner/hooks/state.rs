use serde::{Deserialize, Serialize};

use crate::tools::HookTrigger;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Hooks {
    /// Since the model last responded.
    pub(super) rounds: Vec<HookTrigger>,
    pub(super) refusals: Vec<HookRefusal>,
    pub(super) session: Session,
    /// How often a hook has kept this turn from ending.
    pub(super) stops_refused: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HookRefusal {
    pub occasion: HookTrigger,
    pub reason: String,
    pub asks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Session {
    #[default]
    New,
    Compacted,
    UnderWay,
}
