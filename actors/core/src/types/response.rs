use std::time::Duration;

use super::{FaultKind, Part, Usage, Usd};

/// A piece of a streamed response.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Chunk {
    /// More of the message, to show at once.
    Text(String),
    /// More of the reasoning, to show at once.
    Reasoning(String),
    /// The whole response.
    Done(Response),
}

/// A whole response.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Response {
    /// What the model said and called.
    pub parts: Vec<Part>,
    /// What that cost.
    pub usage: Usage,
    /// How it ended.
    pub ending: Ending,
    /// Its cost, if the provider reports that.
    pub cost: Option<Usd>,
    /// How many tokens the conversation has now, if `usage` is not that of one request.
    pub context_tokens: Option<u64>,
    /// What the user should know of it.
    pub warnings: Vec<String>,
}

/// How a response ended. Unless that is normally or at the output limit, nothing of it is used.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The model ended it.
    #[default]
    Normal,
    /// The output limit cut it short. Its text is then continued, and its calls are not made.
    OutputLimit,
    /// The provider refused, in these words. The turn fails.
    Refused(String),
    /// The context window is full. The prompt is compacted.
    WindowFull,
    /// In a way that is not known to be normal. The model is asked again.
    Unknown(String),
}

impl Response {
    /// A response of these parts.
    pub fn new(parts: impl IntoIterator<Item = impl Into<Part>>) -> Self {
        Self { parts: parts.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// A failed attempt at a response.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Fault {
    /// What can be done about it.
    pub kind: FaultKind,
    /// The provider's words.
    pub message: String,
    /// How long the provider says to wait.
    pub retry_after: Option<Duration>,
    /// What more is known.
    pub cause: Option<Cause>,
}

/// What lies behind a [`Fault`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// No connection could be made.
    Unreachable,
    /// This model will not answer, though another may: the credit is spent, or it is retired.
    Unavailable,
    /// The provider works, and its answer is of no use.
    Garbled,
}

impl Fault {
    /// A fault with no time to wait.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, cause: None }
    }

    /// The same, with its cause.
    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }
}
