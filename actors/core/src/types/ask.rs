use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AskId, FileDiff, ItemId, Millis, SandboxMode, ThreadId, TurnId};

/// An approval or a question that a turn waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ask {
    /// Its id.
    pub id: AskId,
    /// The thread that asks, which may be a descendant of the one being followed.
    pub thread: ThreadId,
    /// The turn that waits.
    pub turn: TurnId,
    /// The call that waits.
    pub item: ItemId,
    /// Since when.
    pub at: Millis,
    /// What is asked.
    pub subject: Subject,
    /// Why.
    pub reason: String,
    /// The sandbox that the call would get.
    pub sandbox: SandboxMode,
    /// The start of the task of the sub-agent that asks, if one does.
    #[serde(default)]
    pub task: Option<String>,
    /// The project in which an answer for good would hold. With none, it holds everywhere.
    #[serde(default)]
    pub project: Option<PathBuf>,
}

/// What is asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Subject {
    /// Leave to run a command.
    #[non_exhaustive]
    Command {
        /// The script.
        command: String,
        /// Where it would run.
        cwd: PathBuf,
        /// A prefix that could be allowed for good.
        prefix: Option<Vec<String>>,
    },
    /// Leave to change files.
    FileChange(Vec<FileDiff>),
    /// Leave to call another tool.
    #[non_exhaustive]
    Tool {
        /// Its name.
        name: String,
        /// Its arguments, as JSON.
        arguments: String,
    },
    /// The model's questions.
    Questions(Vec<Question>),
    /// Leave for a running command to reach a host.
    #[non_exhaustive]
    Host {
        /// Its name or address.
        name: String,
        /// Its port.
        port: u16,
        /// The script.
        command: String,
    },
}

/// A question for the user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// Pairs it with its answer.
    pub id: String,
    /// A label of a word or two.
    #[serde(default)]
    pub header: String,
    /// The question.
    pub question: String,
    /// Suggested answers.
    #[serde(default)]
    pub options: Vec<Choice>,
}

/// A suggested answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Choice {
    /// The answer.
    pub label: String,
    /// What follows from it.
    #[serde(default)]
    pub description: String,
}

/// The reply to an [`Ask`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Answer {
    /// Go ahead.
    Accept,
    /// Go ahead, and do not ask again in this thread for the same command or tool.
    AcceptForSession,
    /// Go ahead, and allow commands that start with these words from now on, in every thread of
    /// the project. For a thread that has none, as in a host, that is every thread.
    AcceptPrefix(Vec<String>),
    /// No, and the turn goes on.
    Decline,
    /// No, and the turn ends.
    Cancel,
    /// The answers to questions, by their ids.
    Replies(BTreeMap<String, Vec<String>>),
    /// Go ahead, and allow this host and port from now on, as [`AcceptPrefix`](Self::AcceptPrefix) does a command.
    AcceptHost,
    /// No, and the turn goes on. The model is told this reason.
    DeclineBecause(String),
}

impl Answer {
    /// Whether it lets the call go ahead.
    pub fn accepts(&self) -> bool {
        matches!(
            self,
            Self::Accept | Self::AcceptForSession | Self::AcceptPrefix(_) | Self::AcceptHost
        )
    }
}

impl Question {
    /// A question with these suggested answers.
    pub fn new(id: &str, question: &str, options: &[&str]) -> Self {
        let choice = |label: &&str| Choice { label: label.to_string(), description: String::new() };
        Self {
            id: id.into(),
            header: String::new(),
            question: question.into(),
            options: options.iter().map(choice).collect(),
        }
    }
}
