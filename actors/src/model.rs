//! What the runtime needs of a language model.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::stream::BoxStream;
use selvedge_storage::Digest;
use serde_json::Value;

use crate::{
    ToolSpec,
    event::{Entry, FaultKind, Image, ModelName, Part, ThreadId, Usage},
};

/// A language model. The runtime owns the retries, so make one attempt.
pub trait Model: Send + Sync + 'static {
    /// Streams a response, which counts only if it ends with [`Chunk::Done`].
    fn respond(&self, request: Request) -> BoxStream<'static, Result<Chunk, Fault>>;
}

/// What a model is asked.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// The thread, which makes a good cache key.
    pub thread: ThreadId,
    /// The model.
    pub model: ModelName,
    /// The system prompt.
    pub instructions: String,
    /// The tools that may be called.
    pub tools: Arc<[ToolSpec]>,
    /// The conversation. Each call is followed by exactly one result.
    pub entries: Vec<Arc<Entry>>,
    /// The reasoning effort.
    pub effort: Option<String>,
    /// The JSON Schema of the final answer.
    pub output_schema: Option<Value>,
    pub(crate) images: HashMap<Digest, Vec<u8>>,
}

impl Request {
    /// The bytes of a picture in `entries`.
    pub fn image(&self, image: &Image) -> Option<&[u8]> {
        self.images.get(&image.digest).map(Vec::as_slice)
    }
}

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
    /// Whether the provider cut it short.
    pub truncated: bool,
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
}

impl Fault {
    /// A fault with no time to wait.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }
}
