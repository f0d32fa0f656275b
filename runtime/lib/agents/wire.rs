//! What differs between agents' programs. Each speaks JSON, an object on a line.

use std::{collections::BTreeMap, path::PathBuf};

use selvedge_actors::AgentProgram;
use serde_json::Value;

use crate::{
    Request, Said, Usage,
    model::{Cause, Chunk, Fault, FaultKind, ToolCall},
};

/// One agent's program.
pub(super) struct Agent {
    /// Its name on `PATH`, and in a model's name.
    pub name: &'static str,
    /// The provider whose list prices hold for its models.
    pub vendor: &'static str,
    pub package: &'static str,
    /// The major and the minor number.
    pub oldest_version: [u32; 2],
    pub sign_in: &'static str,
    /// What it puts before the names of our tools.
    pub tool_prefix: &'static str,
    /// Whether it tells a response's tokens only once that response's call has its result.
    pub counts_late: bool,
    pub open: fn(&StartOptions<'_>) -> (AgentProgram, Box<dyn AgentProtocol>),
}

/// Which of the agent's sessions a process works in.
#[derive(Clone, PartialEq)]
pub(super) enum SessionChoice {
    New,
    Resumed(String),
    /// One that the agent does not keep.
    Throwaway,
}

/// All that is settled when the program starts.
pub(super) struct StartOptions<'a> {
    pub request: &'a Request,
    pub instructions: String,
    pub session: SessionChoice,
    pub variables: BTreeMap<String, String>,
}

impl StartOptions<'_> {
    /// `None` leaves the choice to the agent.
    pub fn model(&self) -> Option<&str> {
        Some(&*self.request.model.name).filter(|name| *name != crate::ModelName::AGENTS_OWN)
    }

    pub fn in_home(&self, name: &str) -> PathBuf {
        let home = self.variables.get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        home.unwrap_or_default().join(name)
    }

    /// The folder that `variable` names, or else the usual one in the user's home.
    pub fn own_folder(&self, variable: &str, usual: &str) -> PathBuf {
        self.variables
            .get(variable)
            .filter(|path| path.starts_with('/'))
            .map_or_else(|| self.in_home(usual), Into::into)
    }

    /// The folders of the clouds' credentials, for the clouds that the agent is set up to use.
    pub fn cloud_folders(&self, settings_file: &std::path::Path) -> Vec<PathBuf> {
        let mut words = std::fs::read_to_string(settings_file).unwrap_or_default();
        words.extend(
            self.variables.keys().filter(|name| name.starts_with("CLAUDE_CODE_USE_")).cloned(),
        );
        let words = words.to_lowercase();
        let clouds = [("bedrock", ".aws"), ("vertex", ".config/gcloud"), ("foundry", ".azure")];
        let used = clouds.into_iter().filter(|(cloud, _)| words.contains(cloud));
        let mut folders: Vec<_> = used.map(|(_, folder)| self.in_home(folder)).collect();
        if words.contains("vertex") {
            folders.extend(self.variables.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from));
        }
        folders
    }
}

/// A piece of a message, or of a tool's result.
pub(super) enum Piece {
    Text(String),
    Image { mime: String, base64: String },
}

/// What a line from the program means.
#[derive(Debug, PartialEq)]
pub(super) enum Event {
    Version(String),
    SignedOut,
    /// It takes messages from now on.
    Ready {
        is_on_plan: bool,
    },
    /// The id under which its session can be resumed.
    Session(String),
    /// The model that it really asks.
    Model(String),
    Delta(Chunk),
    /// A whole message, or a whole thought.
    Said(Said),
    /// All that one response has used so far.
    Used {
        response: String,
        usage: Usage,
    },
    /// It waits for this call's result.
    Call(ToolCall),
    /// It has nothing more to do.
    Finished,
    Failed(Fault),
}

/// What comes of a line.
#[derive(Default)]
pub(super) struct LineOutcome {
    pub events: Vec<Event>,
    pub replies: Vec<Value>,
}

/// One program's protocol. It does no I/O.
pub(super) trait AgentProtocol: Send {
    /// The first line to send.
    fn greeting(&self) -> Value;
    fn hear(&mut self, line: &Value, outcome: &mut LineOutcome);
    /// A message, which starts a turn or joins the running one.
    fn message(&mut self, pieces: Vec<Piece>) -> Value;
    /// The result of the latest [`Event::Call`].
    fn result(&mut self, pieces: Vec<Piece>, has_failed: bool) -> Value;
}

/// The usage limit of a plan. `resets_at` is in seconds since the Unix epoch.
pub(super) fn usage_limit(words: &str, resets_at: Option<u64>) -> Fault {
    const IF_UNKNOWN_SECONDS: u64 = 1800;
    // Long enough that the turn is parked, and uses up no retries.
    const SHORTEST_SECONDS: u64 = 61;
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let seconds = resets_at.map_or(IF_UNKNOWN_SECONDS, |at| at.saturating_sub(now));
    let mut fault = Fault::new(FaultKind::RateLimited, words);
    fault.retry_after = Some(std::time::Duration::from_secs(seconds.max(SHORTEST_SECONDS)));
    fault
}

/// A fault that neither waiting nor a change of the prompt can mend.
pub(super) fn refusal(words: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Rejected, words).because(Cause::Unavailable)
}

/// A fault after which the program is started again, a few times.
pub(super) fn mishap(words: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Transient, words).because(Cause::Garbled)
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(u32::MAX.into())
}
