//! How a call has ended, as its executor tells it.

use crate::{
    text::abridge,
    types::{Digest, InstructionFile, *},
};

const MAX_DETAIL_BYTES: usize = 2000;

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
    /// The instruction files that the model now needs.
    pub instruction_files: Vec<InstructionFile>,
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
            instruction_files: Vec::new(),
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
