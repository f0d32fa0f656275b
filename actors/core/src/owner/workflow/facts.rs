use serde::{Deserialize, Serialize};

/// Something that became true of a workflow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum WorkflowFact {
    /// The thread runs the code that has this name, on this JSON.
    Started { name: String, input: String },
    /// Its code has taken in every receipt, and only waits.
    Suspended,
    /// Its code cannot go on, for this reason.
    Stalled { cause: String },
    /// It is tried again.
    Resumed,
    /// This JSON waits for a step with this name.
    Signalled { name: String, value: String },
    /// The oldest signal with this name has reached its step.
    SignalTaken { name: String },
    /// It is to clean up and end.
    Cancelled,
}
