//! What a client needs while a person writes: modes, reviews and the names of files.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Turn;
use crate::ThreadId;

messages! {
    ReviewStart {
        thread_id: ThreadId,
        target: ReviewTarget,
        /// Extension: an idempotency key.
        client_user_message_id: Option<String>,
    }
    ReviewStarted { turn: Turn, review_thread_id: ThreadId }
    ShellCommand {
        thread_id: ThreadId,
        command: String,
        timeout_ms: Option<u64>,
        /// Extension.
        idempotency_key: Option<String>,
    }
    NamedMode { name: String, mode: Mode }
    #[derive(PartialEq)]
    CollaborationMode { mode: Mode, settings: Option<ModeSettings> }

    FileSearch { query: String, roots: Vec<PathBuf> }
    FoundFiles { files: Vec<FoundFile> }

    ConfigWrite { edits: Vec<ConfigEdit> }
    ConfigEdit { key_path: String, value: Value }
    ConfigWritten { status: String, version: String, file_path: PathBuf }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ReviewTarget {
    UncommittedChanges,
    BaseBranch {
        branch: String,
    },
    Commit {
        sha: String,
    },
    Custom {
        instructions: String,
    },
    /// Extension: the work of another thread.
    #[serde(rename_all = "camelCase")]
    Job {
        thread_id: ThreadId,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Plan,
    Default,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModeSettings {
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FoundFile {
    pub root: PathBuf,
    pub path: String,
    pub file_name: String,
    pub match_type: String,
    pub score: u32,
    pub indices: Vec<u32>,
}

impl From<Mode> for CollaborationMode {
    fn from(mode: Mode) -> Self {
        Self { mode, settings: None }
    }
}
