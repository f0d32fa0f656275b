use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ItemId, ThreadId, TurnId};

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
    /// Whether it changes nothing, so that its calls may run side by side with others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

impl ToolSpec {
    /// A host's tool with these parameters.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        let name = name.into();
        let description = description.into();
        Self {
            name,
            description,
            parameters,
            source: ToolSource::Host,
            recovery: Recovery::Unknown,
            read_only: false,
        }
    }

    /// The nearest thing to `name` that every provider takes as a tool's name.
    pub fn plain_name(name: &str) -> String {
        let plain = name.trim().chars().take(64).map(|character| {
            if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' }
        });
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

/// Who provides a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ToolSource {
    /// Selvedge.
    BuiltIn,
    /// The program that embeds it.
    Host,
    /// A client of the app-server, with the namespace and the name that it knows the tool by.
    Client(Option<String>, String),
    /// An MCP server, with the name that it knows the tool by.
    Mcp(String, String),
}

/// What becomes of a call that a crash cut short.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Recovery {
    /// Its outcome is reported as unknown, and it is not made again.
    #[default]
    Unknown,
    /// It is made again with the same idempotency key. For tools that only read, or that honour the key.
    Retry,
}
