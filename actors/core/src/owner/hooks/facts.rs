use serde::{Deserialize, Serialize};

use crate::tools::HookTrigger;

/// Something that became true of a round of hooks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum HookFact {
    /// A hook will not have it, or with `asks` only if a person allows it.
    Objected { occasion: HookTrigger, reason: String, asks: bool },
}
