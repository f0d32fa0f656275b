use serde::{Deserialize, Serialize};

use super::Role;
use super::{Digest, ModelName, Recovery, ToolSource};
use std::{collections::BTreeMap, path::PathBuf};

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1500;

/// A piece of a message or of a tool's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(String),
    /// A picture.
    Image(Image),
}

impl Content {
    /// All the text in `content`, a line apart.
    pub fn text_of(content: &[Self]) -> String {
        let texts = content.iter().map(|piece| match piece {
            Self::Text(text) => text,
            Self::Image(_) => "[image]",
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// A stored picture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Its media type.
    pub mime: String,
    pub(crate) digest: Digest,
}

/// The pictures in `content`.
pub fn images(content: &[Content]) -> impl Iterator<Item = Digest> {
    content.iter().filter_map(|piece| {
        if let Content::Image(image) = piece { Some(image.digest) } else { None }
    })
}

/// One entry of a prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Entry {
    /// What the user, or the runtime in the user's place, said.
    User(Vec<Content>),
    /// A model's whole response.
    #[non_exhaustive]
    Assistant {
        /// The model that made it.
        model: ModelName,
        /// What it said and called, in order.
        parts: Vec<Part>,
    },
    /// The result of one call of the response before.
    #[non_exhaustive]
    Result {
        /// The id that the call has in the prompt.
        call: String,
        /// What the model is told.
        content: Vec<Content>,
        /// Whether the call did not succeed.
        failed: bool,
    },
}

impl Entry {
    /// An entry in the user's voice.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Content::Text(text.into())])
    }

    /// The content of a user's entry or of a result.
    pub fn content(&self) -> &[Content] {
        match self {
            Self::User(content) | Self::Result { content, .. } => content,
            Self::Assistant { .. } => &[],
        }
    }

    /// The parts of a model's entry.
    pub fn parts(&self) -> &[Part] {
        if let Self::Assistant { parts, .. } = self { parts } else { &[] }
    }

    /// The calls in a model's entry.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts()
            .iter()
            .filter_map(|part| if let Said::Call(call) = &part.said { Some(call) } else { None })
    }

    /// A rough count of tokens.
    pub fn weight(&self) -> u64 {
        let content = self.content().iter().map(|piece| match piece {
            Content::Text(text) => text.len() / BYTES_PER_TOKEN,
            Content::Image(_) => TOKENS_PER_IMAGE,
        });
        content.map(|tokens| tokens as u64 + 4).chain(self.parts().iter().map(Part::weight)).sum()
    }
}

/// A piece of a model's response.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// What it means.
    pub said: Said,
    /// The provider's own form of it, as JSON, for sending back to the same model.
    pub verbatim: Option<String>,
}

/// What a part of a response means.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Said {
    /// Words for the user.
    Text(String),
    /// The model's reasoning, as far as the provider shows it.
    Reasoning(String),
    /// A call of a tool.
    Call(ToolCall),
}

impl Part {
    pub(crate) fn weight(&self) -> u64 {
        let bytes = match &self.said {
            Said::Text(text) | Said::Reasoning(text) => text.len(),
            Said::Call(call) => call.name.len() + call.arguments.len(),
        };
        (bytes / BYTES_PER_TOKEN) as u64 + 4
    }
}

impl From<Said> for Part {
    fn from(said: Said) -> Self {
        Self { said, verbatim: None }
    }
}

/// A model's call of a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs it with its result. One that is empty, odd or used before is replaced.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Meant to be a JSON object.
    pub arguments: String,
}

impl ToolCall {
    /// A call as a model made it.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// The fixed start of a prompt: the instructions and the tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SystemPrompt {
    /// Names the instructions and the tools' descriptions.
    pub blob: Digest,
    /// A rough count of their tokens.
    pub weight: u64,
    /// The tools that may be called.
    pub tools: Vec<OfferedTool>,
    /// Whether a provider of tools was not available, and is to be asked again at the next turn.
    pub is_partial: bool,
    /// The context windows of the thread's model and its fallbacks, where they are known.
    #[serde(default)]
    pub windows: Vec<(ModelName, u64)>,
    /// The file of each skill that it lists, by name.
    #[serde(default)]
    pub skills: BTreeMap<String, PathBuf>,
    /// The roles that the project's own files describe.
    #[serde(default)]
    pub roles: BTreeMap<String, Role>,
    /// What it says of the date, the platform and git.
    #[serde(default, alias = "situation")]
    pub environment_context: Option<String>,
}

impl SystemPrompt {
    /// One that lists no skill or role.
    pub fn new(blob: Digest, weight: u64, tools: Vec<OfferedTool>) -> Self {
        Self {
            blob,
            weight,
            tools,
            is_partial: false,
            windows: Default::default(),
            skills: Default::default(),
            roles: Default::default(),
            environment_context: None,
        }
    }
}

/// What the owner needs to know of a tool in the system prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OfferedTool {
    /// The name that the model knows it by.
    pub name: String,
    /// Who provides it.
    pub source: ToolSource,
    /// What becomes of a call that a crash cut short.
    pub recovery: Recovery,
    /// Whether it changes nothing.
    pub read_only: bool,
}

impl Image {
    /// Names a picture of this type, whose bytes are stored apart.
    pub fn of(mime: &str, bytes: &[u8]) -> Self {
        Self { mime: mime.into(), digest: blake3::hash(bytes) }
    }

    /// The hash that its bytes are stored under.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}
