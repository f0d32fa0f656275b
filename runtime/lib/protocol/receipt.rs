use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ItemId, SandboxMode, ThreadId, TurnId,
    history::{CallOrigin, Outcome},
    policy::{Decider, Enforced},
};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub thread_id: ThreadId,
    pub turn_id: TurnId,
    /// Also the call's idempotency key.
    pub item_id: ItemId,
    #[serde(default)]
    pub origin: CallOrigin,
    pub tool: String,
    pub summary: String,
    pub started_at_ms: u64,
    pub ended_at_ms: u64,
    pub permission: Option<SandboxMode>,
    pub allowed: Option<bool>,
    pub decided_by: Option<Decider>,
    pub reason: Option<String>,
    /// `tier`, `landlockAbi` and `gaps`.
    #[schemars(with = "serde_json::Value")]
    pub enforced: Option<Enforced>,
    pub outcome: Outcome,
    pub detail: Option<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub duration_ms: Option<u64>,
    pub output_bytes: u64,
    pub output_digest: Option<String>,
    /// Names the output with its colours, for `thread/output/read`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coloured_output_id: Option<String>,
    pub files: Vec<PathBuf>,
    /// Each has `host`, `connections`, `sent`, `received` and `refused`.
    #[serde(default)]
    #[schemars(with = "Vec<serde_json::Value>")]
    pub hosts: Vec<crate::history::Traffic>,
}

impl From<crate::history::Receipt> for Receipt {
    fn from(receipt: crate::history::Receipt) -> Self {
        let effect = receipt.effect;
        let verdict = receipt.verdict;
        Self {
            thread_id: receipt.thread,
            turn_id: receipt.turn,
            item_id: receipt.call,
            origin: receipt.origin,
            tool: receipt.tool,
            summary: receipt.summary,
            started_at_ms: receipt.started_at,
            ended_at_ms: receipt.ended_at,
            permission: receipt.permission,
            allowed: verdict.as_ref().map(|verdict| verdict.allowed),
            decided_by: verdict.as_ref().map(|verdict| verdict.by),
            reason: verdict.map(|verdict| verdict.reason),
            enforced: effect.enforced,
            outcome: effect.outcome,
            detail: effect.detail,
            exit_code: effect.exit_code,
            signal: effect.signal,
            duration_ms: effect.duration_ms,
            output_bytes: effect.output_bytes,
            output_digest: effect.output_digest,
            coloured_output_id: effect.coloured_output.map(|id| id.to_string()),
            files: effect.files,
            hosts: effect.hosts,
        }
    }
}
