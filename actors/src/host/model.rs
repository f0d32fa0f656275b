//! What the runtime needs of a language model.

use std::{collections::HashMap, sync::Arc};

use futures::{future::BoxFuture, stream::BoxStream};
use selvedge_core::types::{
    Chunk, Digest, Entry, Fault, Image, ModelInfo, ModelName, ThreadId, ToolSpec,
};
use serde_json::Value;

use super::{agent::AgentHost, model_cache::ModelCache};

/// A language model. The runtime owns the retries, so make one attempt.
pub trait Model: Send + Sync + 'static {
    /// Streams a response, which counts only if it ends with [`Chunk::Done`].
    fn respond(&self, request: Request) -> BoxStream<'static, Result<Chunk, Fault>>;

    /// What is known of `model`. It must be quick. A limit in dollars needs its prices.
    fn info(&self, _model: &ModelName) -> ModelInfo {
        ModelInfo::default()
    }

    /// Finds out more for [`info`](Self::info), as by asking a server, before `model` is first used.
    fn discover<'a>(&'a self, _model: &'a ModelName) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// After how long a silent response fails, if that is known. People are shown it.
    fn silence_timeout(&self, _model: &ModelName) -> Option<std::time::Duration> {
        None
    }

    /// Why `model` cannot work, if that can be known before it is asked. The work is then refused.
    fn obstacle<'a>(
        &'a self,
        _model: &'a ModelName,
        _host: &'a AgentHost,
    ) -> BoxFuture<'a, Option<String>> {
        Box::pin(async { None })
    }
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
    pub(crate) model_cache: ModelCache,
    pub(crate) agent_host: Option<AgentHost>,
}

impl Request {
    /// Takes out the place for a model that is another agent's program.
    pub fn take_agent_host(&mut self) -> Option<AgentHost> {
        self.agent_host.take()
    }

    /// Where the model can keep work from one request of the thread to the next.
    pub fn model_cache(&self) -> &ModelCache {
        &self.model_cache
    }

    /// The bytes of a picture in `entries`. The oldest are left out where there are too many.
    pub fn image(&self, image: &Image) -> Option<&[u8]> {
        self.images.get(&image.digest()).map(Vec::as_slice)
    }
}
