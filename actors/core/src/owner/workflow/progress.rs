//! How far a workflow's code has come.

use crate::{owner::CallResult, tools::HostStep};

/// What the host's code has come to. Its operation goes on.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Progress {
    /// These steps are to be opened, and the steps at these positions have ended.
    Steps { opened: Vec<HostStep>, ended: Vec<(u64, CallResult)> },
    /// It only waits, having taken in this many receipts.
    Waits { seen: u64 },
    /// It cannot go on.
    Stalls { cause: String },
}
