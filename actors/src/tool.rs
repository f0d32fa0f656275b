//! What the runtime needs of tools that are not built in.

use futures::future::BoxFuture;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Message,
    event::{ItemId, Recovery, Settings, ThreadId, ToolSource, TurnId},
};

/// A tool, as a model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name: up to 64 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Who provides it.
    pub source: ToolSource,
    /// What becomes of a call that a crash cut short.
    pub recovery: Recovery,
}

impl ToolSpec {
    /// A host's tool with these parameters.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        let (name, description) = (name.into(), description.into());
        Self {
            name,
            description,
            parameters,
            source: ToolSource::Host,
            recovery: Recovery::Unknown,
        }
    }

    /// The nearest thing to `name` that every provider takes as a tool's name.
    pub fn plain_name(name: &str) -> String {
        let plain = name
            .trim()
            .chars()
            .take(64)
            .map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' });
        Some(plain.collect::<String>())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| "unnamed".into())
    }

    /// A host's tool whose arguments are an `Arguments`.
    pub fn of<Arguments: JsonSchema>(
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
        schema.remove("title");
        schema.remove("description");
        schema.ensure_object().entry("properties").or_insert(json!({}));
        Self::new(name, description, schema.into())
    }
}

/// Who makes a call.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Caller {
    /// The thread.
    pub thread: ThreadId,
    /// The turn.
    pub turn: TurnId,
    /// The same for every attempt at this call, and for no other call.
    pub idempotency_key: ItemId,
}

/// A call of a tool that is not built in.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Invocation {
    /// Who makes it.
    pub caller: Caller,
    /// Who provides the tool.
    pub source: ToolSource,
    /// The name that the model knows it by.
    pub name: String,
    /// A JSON object.
    pub arguments: Value,
    /// Whether it may be sent a second time.
    pub recovery: Recovery,
}

/// How such a call ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Reply {
    /// It did what was asked.
    Succeeded(Message),
    /// It did not.
    Failed(Message),
    /// Contact was lost, for this reason.
    Unknown(String),
}

/// A provider of tools.
pub trait Toolbox: Send + Sync + 'static {
    /// Whether calls of the tool `name` from `source` come here.
    fn serves(&self, source: &ToolSource, name: &str) -> bool;

    /// The tools for a thread, and a warning for each that should be there and is not.
    fn offers<'a>(
        &'a self,
        thread: ThreadId,
        settings: &'a Settings,
    ) -> BoxFuture<'a, Vec<Result<ToolSpec, String>>>;

    /// Waits until the call could be made. A crash before then leaves nothing in doubt.
    ///
    /// This costs a commit, and is not asked for a tool whose source is the host.
    fn ready<'a>(&'a self, _call: &'a Invocation) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// Makes the call.
    fn call(&self, call: Invocation) -> BoxFuture<'_, Reply>;
}
