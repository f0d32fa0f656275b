use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Budget, Content, ItemId, Json, Millis, ModelName, Settings};

/// A message on its way into a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Submission {
    /// The id that its item will have.
    pub id: ItemId,
    /// The sender's idempotency key.
    pub key: Option<String>,
    /// Text and pictures.
    pub content: Vec<Content>,
}

/// How a turn is to be carried out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnOptions {
    /// Whether it only compacts the prompt.
    pub compaction: bool,
    /// Limits that replace the thread's own for a turn.
    pub budget: Budget,
    /// The JSON Schema of the final answer.
    pub output_schema: Option<Value>,
    /// Whether its sandbox is read-only, whatever the thread's is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// The goal that its message sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<super::Goal>,
}

/// A message with all that was asked for along with it. It takes effect whole or not at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UserRequest {
    /// The message.
    pub submission: Submission,
    /// For the turn that it starts or joins.
    pub options: Json<TurnOptions>,
    /// The thread's settings from that turn on.
    pub settings: Option<Json<Settings>>,
}

impl From<Submission> for UserRequest {
    fn from(submission: Submission) -> Self {
        Self { submission, options: Json::default(), settings: None }
    }
}

/// A failed model call, and what is done about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retry {
    /// The kind of failure.
    pub kind: FaultKind,
    /// The provider's words.
    pub message: String,
    /// When the next attempt is made.
    pub at: Millis,
    /// The model that takes over, if one does.
    pub fallback: Option<ModelName>,
    /// Whether the provider is down, and worth waiting for.
    #[serde(default)]
    pub is_outage: bool,
    /// Whether the quick attempts are used up, and the turn waits for long.
    #[serde(default)]
    pub is_parked: bool,
}

/// Why a model call failed, by what can be done about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FaultKind {
    /// Trying again may work.
    Transient,
    /// Trying again later will work.
    RateLimited,
    /// The prompt is too long.
    ContextLength,
    /// The key is missing, wrong or out of credit.
    Unauthorized,
    /// The provider will not take this request.
    Rejected,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TurnEnd {
    /// The model finished.
    Completed,
    /// Someone stopped it.
    Interrupted,
    /// The budget that is described ran out.
    BudgetSpent(String),
    /// The model could not be made to answer.
    ModelFailed(FaultKind, String),
    /// The runtime could not go on, for this reason.
    Failed(String),
}

impl std::fmt::Display for TurnEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Completed => f.write_str("completed"),
            Self::Interrupted => f.write_str("interrupted"),
            Self::BudgetSpent(budget) => write!(f, "{budget} is spent"),
            Self::ModelFailed(_, cause) | Self::Failed(cause) => f.write_str(cause),
        }
    }
}

impl Submission {
    /// A message with this id, and perhaps an idempotency key.
    pub fn new(id: ItemId, key: Option<String>, content: Vec<Content>) -> Self {
        Self { id, key, content }
    }
}

impl Retry {
    /// A failed model call that is made again at the time `at`, perhaps with another model.
    pub fn new(kind: FaultKind, message: String, at: Millis, fallback: Option<ModelName>) -> Self {
        Self { kind, message, at, fallback, is_outage: false, is_parked: false }
    }
}
