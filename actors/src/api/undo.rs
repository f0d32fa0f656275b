use std::path::PathBuf;

use selvedge_core::{
    Error, Result, invalid,
    owner::{Fact, Input, State},
    tools::{Action, Undo},
    types::{CallId, Outcome, Receipt, SandboxMode, TurnId, path_bytes},
};

use super::Thread;

/// What an undo did, or would do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Undone {
    /// The files that are put back.
    pub restored: Vec<PathBuf>,
    /// Those of them that changed while a command ran, and so may hold someone else's work.
    pub uncertain: Vec<PathBuf>,
    /// The files that stay as the turns left them, since no copy of them was kept.
    pub not_restored: Vec<PathBuf>,
    /// Whether git's history, branches or stash are put back too.
    pub restores_history: bool,
    /// The folder that keeps the files as they were before the undo, each under its whole path.
    pub copies: Option<PathBuf>,
}

impl Thread {
    /// Puts back the files that `turns`, given oldest first, changed: all or none, through any crash.
    /// If one has been changed since, it does nothing and names it.
    pub async fn undo_turns(&self, turns: &[TurnId]) -> Result<Undone> {
        self.undo_at(self.diffs_of(turns).await?, None, false).await
    }

    /// What [`undo_turns`](Self::undo_turns) would do. It changes nothing.
    pub async fn preview_undo(&self, turns: &[TurnId]) -> Result<Undone> {
        self.undo_at(self.diffs_of(turns).await?, None, true).await
    }

    /// Takes the latest undo of a turn back. It fails if one of its files has changed since.
    pub async fn redo(&self, dry_run: bool) -> Result<Undone> {
        match self.changes_of(self.id).await?.undos.pop() {
            Some((plan, _)) => self.undo_at(vec![plan], None, dry_run).await,
            None => {
                invalid("no turn of it has been undone; a merge that was undone can be made again")
            }
        }
    }

    /// `diffs` are positions in the log, and `folder` is where they were made, if not in the workspace.
    pub(super) async fn undo_at(
        &self,
        diffs: Vec<u64>,
        folder: Option<PathBuf>,
        dry_run: bool,
    ) -> Result<Undone> {
        let workspace = self.workspace_at(&self.state_at(u64::MAX).await?, folder.as_deref());
        if folder.is_none()
            && self.info()?.worktree_of.is_some()
            && workspace.confinement.checkout.is_none()
        {
            return invalid("its checkout has been removed, so there is no turn to undo in it");
        }
        let (restored, copies) = if dry_run || diffs.is_empty() {
            let sandbox = workspace.confinement.settings.sandbox.max(SandboxMode::WorkspaceWrite);
            let plan = workspace.plan_undo(sandbox, diffs.clone()).await?;
            (
                plan.changes
                    .into_iter()
                    .map(|planned| path_bytes::displayable(&planned.change.path))
                    .collect(),
                None,
            )
        } else {
            let receipt = self.call(Undo { diffs: diffs.clone(), folder }.into()).await?;
            (
                receipt.effect.files,
                Some(workspace.copies_folder(receipt.call)).filter(|copies| copies.exists()),
            )
        };
        Ok(Undone {
            uncertain: workspace.uncertain_among(&restored, &diffs)?,
            not_restored: workspace.lost_in(&diffs)?,
            restores_history: !workspace.lost_history_in(&diffs).is_empty(),
            restored,
            copies,
        })
    }

    /// Makes a call for the user. One that does not succeed is an error, in its own words.
    pub(super) async fn call(&self, action: Action) -> Result<Receipt> {
        let id = crate::random().into();
        let ack = self.tell(Input::Call { id, action: Box::new(action) }, Vec::new()).await?;
        let receipt = self.receipt_of(id, ack.seq_before).await?;
        match receipt.effect.outcome {
            Outcome::Succeeded => Ok(receipt),
            other => invalid(receipt.effect.detail.unwrap_or_else(|| other.to_string())),
        }
    }

    async fn diffs_of(&self, turns: &[TurnId]) -> Result<Vec<u64>> {
        if self.look(State::active_turn).await?.is_some() {
            return Err(Error::Busy);
        }
        let mut positions = Vec::new();
        for turn in turns {
            positions.extend(self.history().diff(&self.turn(*turn)?)?.map(|(seq, _)| seq));
        }
        Ok(positions)
    }

    /// Waits for the receipt of a call that was opened after the position `after`.
    async fn receipt_of(&self, call: CallId, mut after: u64) -> Result<Receipt> {
        let feed = self.runtime.services().observer.feed(self.id)?;
        let mut changes = feed.live.subscribe();
        loop {
            for record in self.store().records(self.id, after) {
                let (seq, record) = record?;
                after = seq;
                if let Fact::ItemEnded(item) = record.fact
                    && let Some(receipt) = item.receipt.filter(|receipt| receipt.call == call)
                {
                    return Ok(*receipt);
                }
            }
            changes.changed().await.map_err(|_| Error::Closed)?;
            if let Some(end) = changes.borrow().end.clone() {
                return Err(end);
            }
        }
    }
}
