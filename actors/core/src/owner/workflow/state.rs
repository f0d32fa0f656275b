use serde::{Deserialize, Serialize};

use crate::tools::RunWorkflow;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Workflow {
    /// The call that is yet to be opened.
    pub(super) unbegun: Option<RunWorkflow>,
    pub(super) code: Code,
    pub(super) steps_opened: u64,
    pub(super) steps_ended: u64,
    /// Names and values, oldest first.
    pub(super) signals: Vec<(String, String)>,
    pub(super) is_cancelled: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Code {
    #[default]
    Running,
    Suspended,
    Stalled(String),
}
