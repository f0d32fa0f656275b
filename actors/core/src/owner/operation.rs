//! What a state still owes the world. Recovery is asking this again.

use std::sync::Arc;

use super::{State, call_result::CallResult, turn::WriteLog};
use crate::{
    tools::{Action, Place},
    types::{Digest, Host, *},
};

/// Something that an actor is to do, with all that it needs.
#[derive(Debug, Clone)]
pub struct Operation {
    /// Goes back with the result, so that a stale one can be told.
    pub id: OperationId,
    /// The turn whose actor it runs under, if any.
    pub turn: Option<TurnId>,
    /// Whether it is to be cut short.
    pub stop: bool,
    /// The thread's settings.
    pub settings: Json<Settings>,
    /// The thread's origin.
    pub origin: Json<Origin>,
    /// The checkout whose files it works on. With none, it works on the user's.
    pub checkout: Option<CheckoutId>,
    /// What to do.
    pub kind: OperationKind,
}

/// Names an operation. `since` is the position of the record that called for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the type's line covers the fields")]
pub enum OperationId {
    /// A step of the running turn.
    Turn { since: u64 },
    /// A stage of a call.
    Call { id: CallId, since: u64 },
}

impl OperationId {
    /// The position of the record that called for it.
    pub fn since(self) -> u64 {
        let (Self::Turn { since } | Self::Call { since, .. }) = self;
        since
    }
}

/// What an operation is.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum OperationKind {
    /// Gather instructions and tools. An earlier `environment_context` is used again, so that the
    /// provider's prompt cache stays valid.
    Gather { environment_context: Option<String> },
    /// Ask the model.
    Sample(Sampling),
    /// Have the model summarise this transcript.
    Summarise { model: ModelName, transcript: String },
    /// Find what the turn changed.
    Diff { turn: TurnId, writes: WriteLog },
    /// Find out, without effect, whether a call can be made and what it would change.
    Inspect(Intent),
    /// Make a call.
    Perform(Intent),
    /// Follow a session to its end.
    Follow(Intent),
}

/// One request to a model.
#[derive(Debug, Clone)]
pub struct Sampling {
    /// The model.
    pub model: ModelName,
    /// The fixed start of the prompt.
    pub system_prompt: Json<SystemPrompt>,
    /// The rest.
    pub entries: Vec<Arc<Entry>>,
    /// The turn's options.
    pub options: Json<TurnOptions>,
    /// The start of the message, which the output limit cut from its rest.
    pub cut_text: String,
    /// The tools of the system prompt that are not to be sent.
    pub refused_tools: Vec<String>,
    /// The tools that may be why the request is rejected.
    pub untried_tools: Vec<String>,
    /// Whether the entries may be.
    pub has_suspect_entries: bool,
}

/// What in a request its provider will not take.
#[derive(Debug, Clone, PartialEq)]
pub enum RejectionCause {
    /// The schemas of these tools.
    Tools(Vec<String>),
    /// Something about the entries: without them it is accepted.
    Conversation,
    /// What the entries say.
    ProjectInstructions,
    /// Nothing that can be repaired.
    Unknown,
}

/// A call, as an executor knows it.
#[derive(Debug, Clone)]
pub struct Intent {
    /// Who makes it.
    pub caller: Caller,
    /// As the model made it.
    pub request: ToolCall,
    /// What it asks for.
    pub action: Json<Action>,
    /// The sandbox to run it in.
    pub sandbox: SandboxMode,
    /// Whether it is the first of its turn whose writes only a snapshot can show.
    pub needs_baseline: bool,
    /// The instruction files that the model has been given already.
    pub instruction_files: Vec<std::path::PathBuf>,
    /// What only its kind of call needs.
    pub means: Means,
}

/// What one kind of call needs, beside its action.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Means {
    /// Most calls need nothing more.
    Nothing,
    /// It runs a program.
    Program(Program),
    /// It types at the session in this spool, whose output the model has seen up to this byte.
    Typing { spool: SpoolId, read_to: u64 },
    /// It makes the changes that its inspection planned.
    Changes(Vec<Change>),
    /// It searches the tools of the system prompt in this blob.
    Tools { system_prompt: Digest },
    /// It follows a task on another machine, which has come this far.
    Task(super::remote::Delegated),
}

/// Where a call's program runs, and what it may reach.
#[derive(Debug, Clone)]
pub struct Program {
    /// Its spool.
    pub spool: SpoolId,
    /// The spools of the thread's sessions, whose loopback it shares.
    pub neighbours: Vec<SpoolId>,
    /// The hosts that were allowed for the thread.
    pub hosts: Vec<Host>,
    /// Whether each host that it has wanted is allowed.
    pub host_answers: Vec<(Host, bool)>,
}

impl Intent {
    /// Its program, if it runs one.
    pub fn program(&self) -> Option<&Program> {
        if let Means::Program(program) = &self.means { Some(program) } else { None }
    }

    /// Its own spool, or that of the session that it types at.
    pub fn spool(&self) -> Option<SpoolId> {
        match self.means {
            Means::Program(Program { spool, .. }) | Means::Typing { spool, .. } => Some(spool),
            _ => None,
        }
    }

    /// The changes that its inspection planned, if any.
    pub fn changes(&self) -> &[Change] {
        if let Means::Changes(changes) = &self.means { changes } else { &[] }
    }
}

/// What came of an operation.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum OperationResult {
    /// The instructions and tools, with warnings.
    Gathered { system_prompt: SystemPrompt, warnings: Vec<String> },
    /// The model has begun a message or its reasoning. The operation goes on.
    Drafting { id: ItemId, body: Body },
    /// The provider rejected the request. Finding out why took this many small ones that it accepted.
    Rejected { fault: Fault, suspect: RejectionCause, probes: u64 },
    /// The model answered. Its drafts, if any were announced, have these ids.
    Responded { response: Response, drafts: Vec<ItemId> },
    /// The model did not.
    Faulted(Fault),
    /// What the turn changed, and the files of which it is not certain that the turn did.
    Diffed { diff: Diff, uncertain: Vec<std::path::PathBuf> },
    /// The call can be made, and would make these changes.
    Inspected { changes: Vec<PlannedChange>, diffs: Vec<FileDiff> },
    /// The command still runs, having written this, up to this byte.
    Yielded { output: String, read_to: u64 },
    /// The command wants this host. The operation goes on.
    WantsHost(Host),
    /// A workflow's code has come this far. The operation goes on.
    Workflow(super::workflow::Progress),
    /// A worker has told of its task. The operation goes on.
    News { cursor: Cursor, news: Box<News> },
    /// The call ended.
    Finished(Box<CallResult>),
}

impl From<CallResult> for OperationResult {
    fn from(result: CallResult) -> Self {
        Self::Finished(Box::new(result))
    }
}

impl State {
    /// Every operation that is owed, with whether it is to be cut short.
    pub fn operations(&self) -> impl Iterator<Item = (OperationId, bool)> {
        let of_turn = self.turn.iter().filter_map(|turn| turn.operation());
        of_turn.chain(self.calls.open.iter().filter_map(|call| call.operation(self)))
    }

    /// The operation that `id` names, if it is still owed.
    pub fn operation(&self, thread: ThreadId, id: OperationId) -> Option<Operation> {
        let (_, stop) = self.operations().find(|(owed, _)| *owed == id)?;
        let (turn, work) = match id {
            OperationId::Turn { .. } => (self.active_turn(), self.turn.as_ref()?.work(self)?),
            OperationId::Call { id, .. } => {
                let call = self.calls.get(id)?;
                (call.blocked_turn(), call.work(self, thread)?)
            }
        };
        let origin = self.origin().clone();
        let place = match &work {
            OperationKind::Inspect(intent) | OperationKind::Perform(intent) => {
                intent.action.tool().place()
            }
            _ => Place::Workspace,
        };
        let in_folder = |folder: &std::path::Path| {
            Json::from(Settings { cwd: folder.into(), ..Settings::clone(self.settings()) })
        };
        let (settings, checkout) = match place {
            Place::Workspace => {
                (self.settings().clone(), origin.checkout_owner(thread).map(CheckoutId::Own))
            }
            Place::Source(folder) => (in_folder(folder), origin.within.map(CheckoutId::Own)),
            Place::Scratch(folder) => (in_folder(folder), Some(CheckoutId::Scratch(thread))),
        };
        Some(Operation { id, turn, stop, settings, origin, checkout, kind: work })
    }
}
