use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    owner::{job::MergeRequest, prompt::pictures_in},
    types::*,
};

/// Something that became true of a thread's place in its tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum AgentFact {
    /// A message is on its way to that thread.
    Posted { to: ThreadId, message: AgentMessage },
    /// Its parent has given it a task.
    Tasked { task: String },
    /// A background result is in the inbox.
    Received { report: Json<Report> },
    /// These results left the inbox for the prompt.
    Delivered { reports: Vec<ItemId> },
    /// A descendant waits for an approval or an answer.
    DescendantAsked { ask: Json<Ask> },
    /// That was answered, or withdrawn if the answer is `None`.
    DescendantResolved { ask: AskId, answer: Option<Answer> },
    /// Its parent has closed it.
    Closed,
    /// A call left its worktree in this state.
    WorktreeChanged { worktree: Json<Worktree> },
}

/// All that threads share. A message is committed with the facts of its sender, and removed in
/// the commit in which its recipient takes it in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum AgentMessage {
    /// Come into being, with this prompt.
    Spawn { origin: Json<Origin>, settings: Json<Settings>, prompt: Vec<Arc<Entry>> },
    /// Do this, and report. With `interrupt`, end the present turn first.
    Task { text: String, interrupt: bool },
    /// Keep within the parent's new settings.
    Narrow { parent: Json<Settings> },
    /// Stop, and have your descendants stop.
    Halt,
    /// The same, for good.
    Close,
    /// To the parent: a result.
    Result { report: Json<Report> },
    /// To each ancestor: a descendant waits for an approval or an answer.
    Asked { ask: Json<Ask> },
    /// To each ancestor: that was answered, or withdrawn if the answer is `None`.
    Resolved { ask: AskId, answer: Option<Answer> },
    /// To the parent: this sub-agent was deleted.
    Gone { child: ThreadId },
    /// To each descendant: the ephemeral root was deleted, and takes its tree with it.
    Orphaned,
    /// From a schedule: queue this, and say when all is done.
    Run { schedule: ThreadId, request: UserRequest },
    /// To a schedule: its run is over, and why it failed if it did.
    RunEnded { failure: Option<String> },
    /// From a workflow: a task, with its goal, budget and schema.
    Request { request: UserRequest },
    /// From the job before it in a queue of merges: it is this one's turn.
    Merge { request: Json<MergeRequest> },
    /// From the parent: it has merged the work, or with `false` has taken that back.
    Merged { is_merged: bool },
    /// From the parent: make the checkout anew from my files, with the work on top.
    Rebase,
}

/// A result of background work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Its id, which its item will have.
    pub id: ItemId,
    /// The sub-agent that it comes from. `None` for a terminal.
    pub agent: Option<ReportingAgent>,
    /// The task or the command.
    pub task: String,
    /// How the work ended.
    pub end: TurnEnd,
    /// The result, in full.
    pub text: String,
    /// Whether the work changed a file.
    #[serde(default)]
    pub has_changes: bool,
    /// All that the sub-agent itself has used.
    #[serde(default)]
    pub usage: Usage,
}

/// The sub-agent behind a report.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ReportingAgent {
    /// Which.
    pub id: ThreadId,
    /// How many tasks it has answered so far, with this report.
    pub tasks: u32,
}

impl Report {
    pub(super) fn sender(&self) -> Option<ThreadId> {
        self.agent.map(|agent| agent.id)
    }
}

impl AgentFact {
    pub(in crate::owner) fn blobs(&self) -> Vec<Digest> {
        match self {
            Self::Posted { message: AgentMessage::Spawn { prompt, .. }, .. } => pictures_in(prompt),
            Self::Posted { .. }
            | Self::Tasked { .. }
            | Self::Received { .. }
            | Self::Delivered { .. }
            | Self::DescendantAsked { .. }
            | Self::DescendantResolved { .. }
            | Self::Closed
            | Self::WorktreeChanged { .. } => Vec::new(),
        }
    }
}
