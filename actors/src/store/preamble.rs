//! The instructions and tools that start a prompt, as they are stored.

use std::sync::Arc;

use parking_lot::Mutex;
use selvedge_core::{
    Error, Result,
    types::{Digest, ToolSpec},
};
use serde::{Deserialize, Serialize};

use super::Store;

/// What the blob of a system prompt holds.
#[derive(Serialize, Deserialize)]
pub(crate) struct Preamble {
    pub instructions: String,
    pub tools: Arc<[ToolSpec]>,
    /// The tools that are in no request, and that a search finds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub searched: Vec<ToolSpec>,
}

/// The one that was read last. A thread's next turn needs it again, and so do its siblings.
pub(super) type LastPreamble = Mutex<Option<(Digest, Arc<Preamble>)>>;

impl Store {
    pub fn preamble(&self, digest: Digest) -> Result<Arc<Preamble>> {
        if let Some((known, preamble)) = &*self.last_preamble.lock()
            && *known == digest
        {
            return Ok(preamble.clone());
        }
        let preamble: Arc<Preamble> = serde_json::from_slice(&self.blob(digest)?)
            .map_err(|error| Error::Storage(error.to_string()))?;
        *self.last_preamble.lock() = Some((digest, preamble.clone()));
        Ok(preamble)
    }
}
