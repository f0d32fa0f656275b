use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::{Value, json};

use crate::{
    Entry, Model, Request, Response, Said,
    model::{Chunk, Fault, ToolCall},
};

type Script = dyn Fn(&Request) -> Result<Response, Fault> + Send + Sync;

/// A model that follows a script, for demos and tests.
#[derive(Clone)]
pub struct ScriptedModel(Arc<Script>);

impl ScriptedModel {
    /// Answers each user message with `steps`, one for each request, and then says "done".
    /// It reads its place off the prompt, so a crash or a retry does not move it.
    pub fn new(steps: impl IntoIterator<Item = Said>) -> Self {
        let steps: Vec<_> = steps.into_iter().collect();
        Self::from_fn(move |request| {
            let since_user = request
                .entries
                .iter()
                .rev()
                .take_while(|entry| !matches!(***entry, Entry::User(_)));
            let taken =
                since_user.filter(|entry| matches!(***entry, Entry::Assistant { .. })).count();
            Ok(Response::new([steps.get(taken).cloned().unwrap_or_else(|| Self::say("done"))]))
        })
    }

    /// Answers each request as `script` says.
    pub fn from_fn(
        script: impl Fn(&Request) -> Result<Response, Fault> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(script))
    }

    /// A step that ends the turn with these words.
    pub fn say(text: &str) -> Said {
        Said::Text(text.into())
    }

    /// A step that calls a tool.
    pub fn call(tool: &str, arguments: Value) -> Said {
        Said::Call(ToolCall::new("", tool, arguments.to_string()))
    }

    /// A step that runs a command.
    pub fn shell(command: &str) -> Said {
        Self::call("exec_command", json!({ "cmd": command }))
    }
}

impl Model for ScriptedModel {
    fn respond(&self, request: Request) -> BoxStream<'static, Result<Chunk, Fault>> {
        stream::iter([self.0(&request).map(Chunk::Done)]).boxed()
    }
}
