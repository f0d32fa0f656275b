use serde::{Deserialize, Serialize};

use crate::types::*;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Tasks {
    pub(super) open: Option<Open>,
    /// Of the latest task.
    pub attempts: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Open {
    pub call: CallId,
    pub cursor: Cursor,
    pub controls: Vec<Json<Control>>,
    /// As the worker was last told it.
    pub authority: Json<Authority>,
    /// Of the latest attempt.
    pub usage: Usage,
}

/// What the executor of a task needs beside it.
#[derive(Debug, Clone)]
pub struct Delegated {
    /// What has been imported.
    pub cursor: Cursor,
    /// All that its worker is to be told.
    pub controls: Vec<Json<Control>>,
    /// The checkout whose files it gets.
    pub worktree: Worktree,
}
