use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::Host;
use crate::{governor::Decision, tools::Action, types::*};

/// Something that became true of one call. Its receipt is in the end of its item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum CallFact {
    /// It was understood. If the model wants it, it is the next call of the response.
    Opened { origin: CallOrigin, action: Json<Action> },
    /// It is ready to be judged, and would make these changes.
    Inspected { changes: Vec<PlannedChange> },
    /// Someone is asked. With `escalates`, they are asked for more than the thread's own sandbox.
    Asked { ask: Json<Ask>, escalates: bool },
    /// An approval or question was answered, or withdrawn if the answer is `None`.
    Resolved { ask: AskId, answer: Option<Answer> },
    /// The answer also holds for every command that starts with these words, in any thread.
    GrantedForGood { prefix: Vec<String>, decision: Decision },
    /// The governor, or whoever it asked, let it go ahead.
    Permitted { permit: Permit },
    /// It is about to touch the world, through this spool if it is a command.
    Intended { spool: Option<SpoolId> },
    /// Its command goes on as this session.
    Detached { session: SessionId },
    /// The model has seen its session's output up to this byte.
    SessionRead { to: u64 },
    /// Its session is to be stopped.
    SessionStopping,
    /// Its session is over, and this is what the model has not yet been told of it.
    SessionEnded { unread: String },
    /// The model gets its result.
    Returned { entry: Arc<Entry> },
    /// Someone is asked about a host that its command wants.
    HostAsked { ask: Json<Ask> },
    /// That host is settled.
    HostAnswered { host: Host, grant: HostGrant },
}

/// Who may reach a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HostGrant {
    /// Not this command.
    Refused,
    /// This command.
    Command,
    /// Every command of the thread.
    Thread,
    /// Every command of the project.
    Project,
}

impl CallFact {
    pub(in crate::owner) fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Inspected { changes } => {
                let versions = changes
                    .iter()
                    .flat_map(|planned| [planned.change.before, planned.change.after]);
                versions.flatten().map(|version| version.digest).collect()
            }
            Self::Returned { entry } => images(entry.content()).collect(),
            Self::Opened { .. }
            | Self::Asked { .. }
            | Self::Resolved { .. }
            | Self::GrantedForGood { .. }
            | Self::Permitted { .. }
            | Self::Intended { .. }
            | Self::Detached { .. }
            | Self::SessionRead { .. }
            | Self::HostAsked { .. }
            | Self::HostAnswered { .. }
            | Self::SessionStopping
            | Self::SessionEnded { .. } => Vec::new(),
        }
    }
}
