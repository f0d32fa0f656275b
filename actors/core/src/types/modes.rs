//! How far commands may go, and when a person is asked.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a person is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApprovalPolicy {
    /// For everything but reading, and what a rule allows.
    Untrusted,
    /// When a call wants more than the sandbox gives, or a rule says so.
    OnRequest,
    /// Never: what would be asked is refused.
    Never,
}

/// How far commands and patches may go, from least to most.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// Nothing can be written.
    ReadOnly,
    /// The workspace and temporary folders can be written.
    WorkspaceWrite,
    /// No sandbox.
    DangerFullAccess,
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
