//! A user's script that runs on an event.

use std::path::PathBuf;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Digest;

/// A command that runs at some point of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// When.
    pub event: HookEvent,
    /// For which tools, or other causes of the event. Empty for all.
    pub matcher: String,
    /// The script.
    pub command: String,
    /// When it is killed.
    pub timeout_seconds: u64,
    /// Whether it has the thread's sandbox.
    pub is_sandboxed: bool,
    /// The file that names it.
    pub source: PathBuf,
    /// The folder that it belongs to.
    pub folder: PathBuf,
    /// The calls that it is for, as one of Claude Code's permissions, such as `Bash(git *)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The project's scripts that it names, each with the digest of the bytes that were trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<(PathBuf, Digest)>,
    /// The same script with the trusted copies of those, for when one has changed, and their folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_copies: Option<(String, PathBuf)>,
}

/// A point of a turn, by the name that Claude Code and Codex share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookEvent {
    /// Before a thread's first request, and the first after a compaction.
    SessionStart,
    /// Before a message enters the prompt.
    UserPromptSubmit,
    /// Before a call is judged.
    PreToolUse,
    /// After a call has run.
    PostToolUse,
    /// When the model has finished.
    Stop,
    /// The same, in a sub-agent.
    SubagentStop,
    /// Before a compaction.
    PreCompact,
}

impl HookEvent {
    /// Whether its hooks stand guard, so that one which fails lets nothing pass.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::PreToolUse | Self::UserPromptSubmit)
    }
}

impl Hook {
    /// One that runs `command` in the sandbox at each such event, for up to ten minutes.
    pub fn new(event: HookEvent, command: impl Into<String>) -> Self {
        Self {
            event,
            matcher: String::new(),
            command: command.into(),
            timeout_seconds: 600,
            is_sandboxed: true,
            source: PathBuf::new(),
            folder: PathBuf::new(),
            condition: None,
            scripts: Vec::new(),
            with_copies: None,
        }
    }

    /// Stands in for a guard that cannot be run here: a person is asked about each call that it guards.
    pub fn asking(why: &str) -> Self {
        let reason = format!("a guard cannot be enforced here: {why}");
        let reply = serde_json::json!({ "hookSpecificOutput": { "permissionDecision": "ask", "permissionDecisionReason": reason } });
        Self::new(
            HookEvent::PreToolUse,
            format!("printf %s '{}'", reply.to_string().replace('\'', r"'\''")),
        )
    }

    /// What is wrong with its matcher, if anything.
    pub fn fault(&self) -> Option<String> {
        let error = Regex::new(&self.matcher).err().filter(|_| self.matcher != "*")?;
        Some(format!("the matcher {:?} is no regular expression: {error}", self.matcher))
    }

    /// Plain names with `|` between them match exactly. Anything else is a regular expression.
    pub(crate) fn matches(&self, name: &str) -> bool {
        let is_plain = |character: char| character.is_alphanumeric() || "_-|, ".contains(character);
        match self.matcher.trim() {
            "" | "*" => true,
            names if names.chars().all(is_plain) => {
                names.split(['|', ',']).any(|part| part.trim() == name)
            }
            pattern => Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(name)),
        }
    }
}
