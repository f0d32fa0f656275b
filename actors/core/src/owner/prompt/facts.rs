use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::InstructionFile;
use crate::types::{Digest, Entry, Json, SystemPrompt, images};

/// Something that became true of what the model sees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum PromptFact {
    /// The instructions and tools that the model gets are fixed.
    Gathered { system_prompt: Json<SystemPrompt> },
    /// The model is to be told this before it next answers.
    Noted { text: String },
    /// The model answered, whole.
    Responded { entry: Arc<Entry> },
    /// These entries replace all others.
    Rewritten { entries: Vec<Arc<Entry>> },
    /// The same, one for one, because the provider refused something in them.
    Repaired { entries: Vec<Arc<Entry>> },
    /// The provider refuses these tools, so they are not sent.
    ToolsRefused { names: Vec<String> },
    /// The model is to be given this instruction file before it next answers.
    InstructionFileAdded { instruction_file: InstructionFile },
}

impl PromptFact {
    pub(in crate::owner) fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Gathered { system_prompt } => vec![system_prompt.blob],
            Self::Rewritten { entries } | Self::Repaired { entries } => pictures_in(entries),
            Self::Noted { .. }
            | Self::Responded { .. }
            | Self::ToolsRefused { .. }
            | Self::InstructionFileAdded { .. } => Vec::new(),
        }
    }
}

pub(in crate::owner) fn pictures_in(entries: &[Arc<Entry>]) -> Vec<Digest> {
    entries.iter().flat_map(|entry| images(entry.content())).collect()
}
