use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Content, Digest, FileDiff, ItemId, Receipt, SessionId, ThreadId, ToolSource, TurnId,
    ids::OutputId, images,
};

/// One message, command, patch or tool call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Its id.
    pub id: ItemId,
    /// The turn that started it.
    pub turn: TurnId,
    /// What it is.
    pub body: Body,
    /// Whether it was cut short, and so never entered the prompt.
    pub abandoned: bool,
    /// Present once a call has ended.
    #[serde(with = "super::json")]
    pub receipt: Option<Box<Receipt>>,
}

/// What an item is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Body {
    /// What the user said.
    #[non_exhaustive]
    UserMessage {
        /// Text and pictures.
        content: Vec<Content>,
        /// The idempotency key that came with it.
        key: Option<String>,
    },
    /// A background result, as the model was told it.
    #[non_exhaustive]
    Report {
        /// The sub-agent that it came from; `None` for a terminal.
        agent: Option<ThreadId>,
        /// The words.
        text: String,
    },
    /// What the model said.
    AgentMessage(String),
    /// The model's reasoning.
    Reasoning(String),
    /// A shell command.
    #[non_exhaustive]
    Command {
        /// The script.
        command: String,
        /// Where it ran.
        cwd: PathBuf,
        /// Its number as a background terminal, if it became one.
        session: Option<SessionId>,
        /// Clean text, with the middle cut out if it is long.
        output: String,
        /// Names the uncut output, if `output` is cut.
        full_output: Option<OutputId>,
    },
    /// A patch or an edit.
    FileChange(Vec<FileDiff>),
    /// A picture that the model looked at.
    ImageView(PathBuf),
    /// A call of a tool that handles sub-agents.
    #[non_exhaustive]
    Delegation {
        /// The tool.
        tool: String,
        /// The sub-agents concerned.
        agents: Vec<ThreadId>,
        /// What they were told.
        message: Option<String>,
    },
    /// A call of any other tool.
    #[non_exhaustive]
    Tool {
        /// Who provides it.
        source: ToolSource,
        /// Its name.
        name: String,
        /// As the model wrote them.
        arguments: String,
        /// What the model was told.
        result: Vec<Content>,
    },
    /// The prompt was shortened.
    Compaction,
}

impl Item {
    pub(crate) fn new(id: ItemId, turn: TurnId, body: Body) -> Self {
        Self { id, turn, body, abandoned: false, receipt: None }
    }

    /// The text that deltas add up to, for the kinds of item that have deltas.
    pub fn streamed_text(&self) -> Option<&str> {
        match &self.body {
            Body::AgentMessage(text)
            | Body::Reasoning(text)
            | Body::Command { output: text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn blobs(&self) -> Vec<Digest> {
        match &self.body {
            Body::UserMessage { content, .. } | Body::Tool { result: content, .. } => {
                images(content).collect()
            }
            Body::Command { full_output, .. } => {
                let coloured =
                    self.receipt.as_ref().and_then(|receipt| receipt.effect.coloured_output);
                full_output.iter().chain(&coloured).map(|output| output.0).collect()
            }
            _ => Vec::new(),
        }
    }
}
