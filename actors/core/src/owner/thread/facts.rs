use serde::{Deserialize, Serialize};

use crate::types::{Digest, ItemId, Json, Origin, Settings, Usd, UserRequest, images};

/// Something that became true of the thread itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum ThreadFact {
    /// It exists, with this origin.
    Created { origin: Json<Origin> },
    /// These are its settings from now on.
    Configured { settings: Json<Settings> },
    /// It has this name.
    Named { name: String },
    /// It was archived, or brought back.
    Archived { archived: bool },
    /// Something went wrong that costs no turn.
    Warned { message: String },
    /// A request joined the queue, or replaced the one with its id.
    Queued { request: UserRequest },
    /// A request left the queue.
    Unqueued { id: ItemId },
    /// The queue has this order.
    Reordered { order: Vec<ItemId> },
    /// Nothing starts a turn until the user speaks again.
    Paused,
    /// The turn that began at the position `first`, and all later ones, are out of the history.
    Reverted { first: u64 },
    /// The machine went down soon after its commands wrote, so their files may be gone.
    WritesInDoubt,
    /// Its work was cut by a crash or a stop, and has been taken up again.
    Restarted,
    /// A person has spoken, when its tree had cost this much.
    Attended { tree_cost: Usd },
}

impl ThreadFact {
    pub(in crate::owner) fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Queued { request } => images(&request.submission.content).collect(),
            Self::Created { .. }
            | Self::Configured { .. }
            | Self::Named { .. }
            | Self::Archived { .. }
            | Self::Warned { .. }
            | Self::Unqueued { .. }
            | Self::Reordered { .. }
            | Self::Attended { .. }
            | Self::Paused
            | Self::Reverted { .. }
            | Self::WritesInDoubt
            | Self::Restarted => Vec::new(),
        }
    }
}
