//! What the file of a tool has to say.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Action;
use crate::{
    governor::Reach,
    types::{Body, SandboxMode, SessionId, Subject, ToolCall, ToolSource, ToolSpec},
};

/// A call whose arguments are understood.
pub trait Tool {
    /// What it asks for.
    fn access(&self, scope: &Scope<'_>) -> Access;

    /// How it goes on after a crash between its intent and its receipt.
    fn recover(&self) -> Recover {
        Recover::Repeat
    }

    /// What it does to the workspace, given this sandbox.
    fn writes(&self, _sandbox: SandboxMode) -> Writes {
        Writes::Nothing
    }

    /// Whether an executor must look at the world before it can be judged.
    fn needs_inspection(&self) -> bool {
        false
    }

    /// The name that rules and receipts know it by, if no model named it so.
    fn name(&self) -> Option<&'static str> {
        None
    }

    /// What its item and its receipt say in place of arguments, if no model gave any.
    fn summary(&self) -> String {
        String::new()
    }

    /// Whether it is part of the running turn, although the model did not ask for it.
    fn joins_turn(&self) -> bool {
        false
    }

    /// Whose files it works on.
    fn place(&self) -> Place<'_> {
        Place::Workspace
    }

    /// Its item, as it starts.
    fn body(&self, request: &ToolCall) -> Body {
        tool_body(ToolSource::BuiltIn, request)
    }

    /// What a person is shown when asked to allow it. `body` is that of its item.
    fn subject(&self, request: &ToolCall, _body: &Body) -> Subject {
        Subject::Tool { name: request.name.clone(), arguments: request.arguments.clone() }
    }

    /// What "accept for this thread" covers, beside the sandbox.
    fn grant(&self, request: &ToolCall) -> String {
        format!("tool {}", request.name)
    }
}

/// Whose files a call works on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place<'a> {
    /// The thread's own.
    Workspace,
    /// Those of this folder, which the thread's checkout is made from.
    Source(&'a Path),
    /// The scratch copy of this folder.
    Scratch(&'a Path),
}

/// What a thread allows by itself.
pub struct Scope<'a> {
    /// Its own sandbox.
    pub sandbox: SandboxMode,
    /// The sandbox of each of its sessions.
    pub session_sandbox: &'a dyn Fn(SessionId) -> Option<SandboxMode>,
}

/// What a call asks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Access {
    /// What it can change.
    pub reach: Reach,
    /// `None` if it touches nothing outside the runtime.
    pub sandbox: Option<SandboxMode>,
    /// Whether it waits for the calls before it, and holds back those after it.
    pub is_exclusive: bool,
}

impl Access {
    /// For a call that touches nothing outside the runtime.
    pub const INTERNAL: Self = Self { reach: Reach::Harmless, sandbox: None, is_exclusive: true };

    /// For a call that changes what `sandbox` lets it.
    pub fn within(sandbox: SandboxMode) -> Self {
        let is_exclusive = sandbox > SandboxMode::ReadOnly;
        Self { reach: Reach::Writes, sandbox: Some(sandbox), is_exclusive }
    }

    /// For a call that changes files, which in a read-only thread is an escalation.
    pub fn to_write(scope: &Scope<'_>) -> Self {
        Self::within(scope.sandbox.max(SandboxMode::WorkspaceWrite))
    }

    /// The same, side by side with other calls.
    pub fn shared(self) -> Self {
        Self { is_exclusive: false, ..self }
    }
}

/// How a call goes on after a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recover {
    /// It has a spool, which says how far it came.
    FromSpool,
    /// Carrying it out again finishes it, or does no harm.
    Repeat,
    /// It leaves no trace, so its outcome is unknown.
    Unknown,
}

/// What a call does to the workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    /// Nothing.
    Nothing,
    /// The changes that its inspection planned.
    AsPlanned,
    /// Anything. Only snapshots and the times of files can tell what.
    Unseen,
}

impl Writes {
    /// Those of a program that runs in `sandbox`.
    pub fn of_program(sandbox: SandboxMode) -> Self {
        if sandbox == SandboxMode::ReadOnly { Self::Nothing } else { Self::Unseen }
    }
}

pub(super) fn tool_body(source: ToolSource, request: &ToolCall) -> Body {
    let name = request.name.clone();
    let arguments = request.arguments.clone();
    Body::Tool { source, name, arguments, result: Vec::new() }
}

pub(super) fn delegation_body(request: &ToolCall, message: Option<&str>) -> Body {
    let tool = request.name.clone();
    let message = message.map(String::from);
    Body::Delegation { tool, agents: Vec::new(), message }
}

/// A path as a model wrote it. Only a shell gives `~` a meaning, and a folder of that name is a trap.
pub fn path_in(cwd: &Path, path: &Path) -> Result<PathBuf, String> {
    if path.starts_with("~") {
        return Err(format!(
            "{} starts with ~, which only a shell expands; give the whole path",
            path.display()
        ));
    }
    Ok(cwd.join(path))
}

/// What a thread must have for a tool to be of use to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Nothing.
    Nothing,
    /// Room for sub-agents.
    Delegation,
    /// More tools than its prompt describes.
    ManyTools,
    /// A way to some host.
    Network,
    /// A sandbox, and a person who may be asked to widen it.
    Sandbox,
    /// A user, and no parent.
    User,
}

/// The arguments of a tool that models are offered. The docs of their fields are written for the model.
pub(super) trait Arguments: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const DESCRIPTION: &str;
    const NEEDS: Need = Need::Nothing;

    fn action(self, cwd: &Path) -> Result<Action, String>;
}

pub(super) struct Offer {
    pub spec: ToolSpec,
    pub needs: Need,
    action: fn(Value, &Path) -> Result<Action, String>,
}

impl Offer {
    pub fn of<A: Arguments>() -> Self {
        let mut spec = ToolSpec::of::<A>(A::NAME, A::DESCRIPTION);
        spec.source = ToolSource::BuiltIn;
        simplify(&mut spec.parameters);
        let action = |arguments, cwd: &Path| {
            A::deserialize(arguments)
                .map_err(|error: serde_json::Error| error.to_string())?
                .action(cwd)
        };
        Self { spec, needs: A::NEEDS, action }
    }

    pub fn parse(&self, mut arguments: Map<String, Value>, cwd: &Path) -> Result<Action, String> {
        let required = self.spec.parameters["required"].as_array();
        let is_required = |name: &str| required.is_some_and(|names| names.contains(&name.into()));
        // Small models fill optional arguments with "" and null.
        arguments.retain(|name, value| !value.is_null() && (*value != "" || is_required(name)));
        (self.action)(arguments.into(), cwd)
    }
}

/// Not every provider takes a list of types, and every word costs tokens.
fn simplify(schema: &mut Value) {
    let Value::Object(fields) = schema else { return };
    fields.retain(|key, _| !matches!(key.as_str(), "format" | "default" | "minimum"));
    if let Some(Value::Array(types)) = fields.get("type") {
        fields["type"] = types[0].clone();
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    fields.values_mut().for_each(simplify);
}
