use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::{Digest, Entry, Json, SystemPrompt};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Prompt {
    /// The system prompt that the entries were last sent under.
    pub system: Option<Json<SystemPrompt>>,
    pub is_system_current: bool,
    pub entries: Vec<Arc<Entry>>,
    /// They cannot enter at once, since a call must be followed by its result.
    pub notes: Vec<String>,
    /// The provider's last count, and an estimate of the rest.
    pub tokens: u64,
    /// How many turns in a row the provider has rejected.
    pub rejections: u32,
    /// Our own estimate of the entries' tokens.
    pub weight: u64,
    /// The most of that which the model has accepted under this system prompt.
    pub accepted_weight: u64,
    pub accepted_system: Option<Digest>,
    pub refused_tools: Vec<String>,
    /// The files that the entries quote.
    pub instruction_files: Vec<std::path::PathBuf>,
    /// What the system prompt says of the date and of git, until that is to be found out afresh.
    pub environment_context: Option<String>,
}

impl Prompt {
    pub fn push(&mut self, entry: Arc<Entry>) {
        self.insert(self.entries.len(), entry);
    }

    /// Results stand in the order of their calls, whichever call ended first.
    pub fn place_result(&mut self, result: Arc<Entry>) {
        let is_result = |entry: &&Arc<Entry>| matches!(***entry, Entry::Result { .. });
        let first = self.entries.len() - self.entries.iter().rev().take_while(is_result).count();
        let rank = |result: &Entry| {
            let Entry::Result { call, .. } = result else { return None };
            self.entries[..first].last()?.calls().position(|made| made.id == *call)
        };
        let own = rank(&result);
        let earlier = self.entries[first..].partition_point(|other| rank(other) <= own);
        self.insert(first + earlier, result);
    }

    pub fn take_in_notes(&mut self) {
        for note in std::mem::take(&mut self.notes) {
            self.push(Arc::new(Entry::user(note)));
        }
    }

    fn insert(&mut self, at: usize, entry: Arc<Entry>) {
        self.tokens = self.tokens.saturating_add(entry.weight());
        self.weight += entry.weight();
        self.entries.insert(at, entry);
    }
}
