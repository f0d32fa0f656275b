//! An operation in the hands of whoever does it.

use std::sync::Arc;

use futures::future::BoxFuture;
use selvedge_core::{
    owner::{CallResult, Operation, OperationKind, OperationResult},
    types::{SandboxMode, ThreadId},
};
use selvedge_storage::Committed;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::Services;
use crate::{
    confinement::Confinement, host::model_cache::ModelCache, observer::Feed, workspace::Workspace,
};

/// Hands a result to the operation's thread at once. The future ends when the result is committed.
pub(crate) type Reporter = dyn Fn(OperationOutput) -> BoxFuture<'static, ()> + Send + Sync;

pub(crate) struct RunningOperation {
    /// Only the log can make one, so nothing is done before the facts behind it are synced.
    pub operation: Committed<Operation>,
    pub thread: ThreadId,
    pub services: Arc<Services>,
    pub feed: Arc<Feed>,
    /// Whether it is certain that no one has begun this operation before.
    pub is_first_attempt: bool,
    /// Fires when the operation is to be cut short. Its result is still wanted.
    pub stop: CancellationToken,
    /// Fires when its result is no longer wanted.
    pub superseded: CancellationToken,
    pub report: Box<Reporter>,
    pub span: Span,
    pub model_cache: ModelCache,
}

impl RunningOperation {
    pub fn confinement(&self) -> Confinement {
        let operation = &self.operation;
        let mut confinement =
            self.services.confinement(operation.settings.clone(), operation.checkout);
        confinement.own_tmp = Some(self.services.home.temporary_of(self.thread).join("tmp"));
        match &operation.kind {
            OperationKind::Inspect(intent) | OperationKind::Perform(intent) => {
                // A confined command mounts its own, which is quicker.
                let mounts_its_own =
                    intent.spool().is_some() && intent.sandbox == SandboxMode::WorkspaceWrite;
                if mounts_its_own {
                    confinement
                } else {
                    confinement.for_call(&intent.request.arguments)
                }
            }
            _ => confinement,
        }
    }

    pub fn agent_host(&self, model_cache: ModelCache) -> crate::AgentHost {
        self.services.agent_host(self.thread, self.operation.settings.clone(), model_cache)
    }

    pub fn workspace(&self) -> Workspace {
        self.services.workspace_within(self.thread, self.confinement())
    }

    /// Whether its checkout has been removed, so that its paths would lead to the user's own files.
    pub fn lacks_checkout(&self) -> bool {
        let is_in_home = self.operation.settings.cwd.starts_with(self.services.home.worktrees());
        self.operation.checkout.is_some() && !is_in_home && self.confinement().checkout.is_none()
    }
}

/// A result, with the blobs that it names.
pub(crate) struct OperationOutput {
    pub result: OperationResult,
    pub blobs: Vec<Vec<u8>>,
}

impl From<OperationResult> for OperationOutput {
    fn from(result: OperationResult) -> Self {
        Self { result, blobs: Vec::new() }
    }
}

impl From<CallResult> for OperationOutput {
    fn from(result: CallResult) -> Self {
        OperationResult::from(result).into()
    }
}
