//! What a state still owes the world. Recovery is asking this again.

use std::sync::Arc;

use super::{State, turn::WriteLog};
use crate::types::{Digest, Guide, Host};
use crate::{
    text::abridge,
    tools::{Action, Place},
    types::*,
};

const MAX_DETAIL_BYTES: usize = 2000;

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
    /// Gather instructions and tools. What was said of the `situation` before is said again, for the cache's sake.
    Gather { situation: Option<String> },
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
pub enum Suspect {
    /// The schemas of these tools.
    Tools(Vec<String>),
    /// Something about the entries: without them it is accepted.
    Conversation,
    /// What the entries say.
    Words,
    /// Nothing that can be mended.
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
    /// Its own spool, or that of the session that it types at.
    pub spool: Option<SpoolId>,
    /// How much of that session's output the model has seen.
    pub read_to: u64,
    /// The spools of the thread's sessions.
    pub neighbours: Vec<SpoolId>,
    /// The changes that its inspection planned.
    pub changes: Vec<Change>,
    /// Whether it is the first of its turn whose writes only a snapshot can show.
    pub needs_baseline: bool,
    /// The blob of the system prompt.
    pub system_prompt: Option<Digest>,
    /// The guides that the model has been given.
    pub guides: Vec<std::path::PathBuf>,
    /// The hosts that were allowed for the thread.
    pub hosts: Vec<Host>,
    /// Whether each host that its command has wanted is allowed.
    pub host_answers: Vec<(Host, bool)>,
    /// How far its task has come, if it has one.
    pub delegated: Option<super::remote::Delegated>,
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
    Rejected { fault: Fault, suspect: Suspect, probes: u64 },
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

/// The end of a call.
#[derive(Debug, Clone)]
pub struct CallResult {
    /// For the receipt.
    pub effect: Effect,
    /// For the model.
    pub content: Vec<Content>,
    /// What a command wrote.
    pub output: CommandOutput,
    /// What it has made for the owner.
    pub product: Product,
    /// The guides that the model now has use for.
    pub guides: Vec<Guide>,
    /// For the user.
    pub warnings: Vec<String>,
}

/// What a call has made for the owner, beside its receipt.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Product {
    /// Most calls make nothing.
    #[default]
    Nothing,
    /// The thread's checkout is in this state, with this work. A new one may have conflicts.
    Checkout { worktree: Worktree, work: Option<Work>, conflicts: Vec<String> },
    /// The job's work has been collected.
    Collection(Collection),
    /// The work fits the user's files, which have this digest. The notes are for the user.
    UsersFiles { digest: Digest, notes: Vec<String> },
    /// They have changed since the attempt at a merge began.
    UsersFilesMoved,
    /// The commit's message, and what the model used for it.
    Description { message: String, usage: Usage },
    /// The commit. There is none if it would be empty.
    Commit(Option<PreparedCommit>),
    /// The attempt at a merge ends so.
    MergeEnd(MergeEnd),
    /// The work of this sub-agent is merged.
    MergedAgent(ThreadId),
    /// How its task on another machine ended.
    Task(TaskEnd),
}

/// What a collection has found.
#[derive(Debug, Clone)]
pub struct Collection {
    /// The work.
    pub work: Work,
    /// Whether the agent has changed a file since the last collection.
    pub has_moved: bool,
    /// Whether a check has changed a file that git sees, and that no check had changed before.
    pub has_rewritten_sources: bool,
    /// The files of the check that the work changes, if the collection was asked for those.
    pub check_changes: Vec<String>,
}

/// What a command wrote.
#[derive(Debug, Clone, Default)]
pub struct CommandOutput {
    /// For its item.
    pub text: String,
    /// Names the text uncut, if it is long.
    pub whole: Option<OutputId>,
    /// The last bytes, as they came.
    pub raw_tail: Vec<u8>,
    /// Its standard error, if that was kept apart.
    pub errors: String,
}

impl CallResult {
    /// An end that these words describe, to the model and in the receipt.
    pub fn saying(outcome: Outcome, words: impl Into<String>) -> Self {
        let words = words.into();
        let mut effect = Effect::from(outcome);
        if outcome != Outcome::Succeeded {
            effect.detail = Some(abridge(&words, MAX_DETAIL_BYTES).into());
        }
        let content = vec![Content::Text(words)];
        Self {
            effect,
            content,
            output: CommandOutput::default(),
            product: Product::Nothing,
            guides: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The end of a call that has made `product`.
    pub fn of(product: Product) -> Self {
        Self { product, ..Self::saying(Outcome::Succeeded, "") }
    }

    /// Whether it did what was asked.
    pub fn has_succeeded(&self) -> bool {
        self.effect.outcome == Outcome::Succeeded
    }

    /// What it says to the model.
    pub fn words(&self) -> String {
        Content::text_of(&self.content)
    }

    /// The end of a call that did nothing, for this reason.
    pub fn not_run(outcome: Outcome, cause: impl std::fmt::Display) -> Self {
        Self::saying(outcome, format!("Not run: {cause}."))
    }

    /// The end of a call that may or may not have taken effect, for this reason.
    pub fn unknown(cause: &str) -> Self {
        let words = format!(
            "The outcome is unknown: {cause}. It may or may not have taken effect, and was not \
            tried again. Check before you repeat it."
        );
        Self::saying(Outcome::Unknown, words)
    }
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
