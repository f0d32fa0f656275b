use serde::{Deserialize, Serialize};

use crate::{owner::turn::Spent, text::start_of, types::*};

const PREVIEW_BYTES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Thread {
    pub origin: Json<Origin>,
    pub settings: Json<Settings>,
    pub summary: Summary,
    pub queue: Vec<UserRequest>,
    pub paused: bool,
    /// Whether it was paused while no turn ran and something would have woken it.
    pub stopped_waiting: bool,
    pub spent: Spent,
    /// The schedules that wait for word of its end.
    pub serves: Vec<crate::types::ThreadId>,
    /// What the model said last.
    pub last_message: String,
    /// What its latest whole response used.
    pub last_call: Usage,
    /// The providers that have answered it.
    pub proven_providers: Vec<String>,
    /// Those of its last turn, for a retry.
    pub last_options: Json<TurnOptions>,
    /// When a command last ended that may have written files, which nobody syncs.
    pub last_unsynced_write: Option<Millis>,
    /// Whether the machine has gone down after such a command, since the latest turn began.
    pub writes_in_doubt: bool,
    /// Which limit ended its last turn, if one did.
    pub spent_limit: Option<crate::types::SpentLimit>,
}

/// The part of the state that lists show. It is stored in an index.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// When the thread was made.
    pub created_at: Millis,
    /// When a turn last began or ended.
    pub updated_at: Millis,
    /// When it last took in a message that was not a schedule's; 0 if it has not.
    pub last_message_at: Millis,
    /// The position of its settings.
    pub settings_seq: u64,
    /// Its name.
    pub name: Option<String>,
    /// The start of its first message.
    pub preview: String,
    /// Whether it is archived.
    pub archived: bool,
    /// Whether its parent has closed it.
    pub closed: bool,
    /// The tokens that it has used.
    pub usage: Usage,
    /// How its latest finished turn ended.
    pub last_end: Option<TurnEnd>,
    /// The approvals and questions that wait, those of its descendants included.
    pub asks: Vec<Ask>,
    /// How often its work has been taken up again after a crash or a stop.
    pub restarts: u32,
    /// The most that it can have cost when its task on another machine ends.
    #[serde(alias = "pledged")]
    pub reserved: crate::types::Usd,
    /// What its tree had cost when a person last spoke.
    pub cost_when_attended: Usd,
    /// How many tokens it had used then.
    pub tokens_when_attended: u64,
}

impl Thread {
    pub fn has_worked(&self, provider: &str) -> bool {
        self.proven_providers
            .iter()
            .chain(&self.origin.proven_providers)
            .any(|proven| proven == provider)
    }
}

impl Summary {
    /// What its tree's limit counts for it.
    pub fn counted_cost(&self) -> crate::types::Usd {
        self.usage.known_cost.max(self.reserved)
    }

    /// What its task on another machine may still spend.
    pub fn unspent_reservation(&self) -> crate::types::Usd {
        self.reserved.saturating_sub(self.usage.known_cost)
    }

    pub(in crate::owner) fn offer_preview(&mut self, message: &[Content]) {
        if self.preview.is_empty() {
            self.preview = start_of(Content::text_of(message).trim(), PREVIEW_BYTES).into();
        }
    }
}
