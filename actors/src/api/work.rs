//! What a thread and its sub-agents have changed, turn by turn and as a whole.

use std::{collections::BTreeMap, path::Path};

use selvedge_core::{
    Error, Result, invalid,
    owner::{CallFact, Fact, State, TurnFact},
    text::start_of,
    tools::{Action, ExecutorAction, Merge},
    types::{
        Body, CheckoutId, Content, Diff, Item, Outcome, Receipt, Settings, ThreadId, TurnId,
        WorktreeStage,
    },
};

use super::Thread;
use crate::{
    sync::blocking,
    workspace::{RenderedDiff, Workspace},
};

const MAX_PROMPT_BYTES: usize = 200;

/// What one turn changed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TurnChanges {
    /// The turn.
    pub turn: TurnId,
    /// The start of the message that it worked on.
    pub prompt: String,
    /// Whether it still runs, and so may change more.
    pub is_running: bool,
    /// When it ended, or else now, in milliseconds since the Unix epoch.
    pub at: u64,
    /// What changed.
    pub diff: Diff,
    /// Whether that has been taken back.
    pub is_undone: bool,
}

/// What the log of one thread says of its changes.
#[derive(Default)]
pub(super) struct Changes {
    /// By their positions.
    diffs: BTreeMap<u64, TurnChanges>,
    /// The first message of the latest turn that had one, and that turn. A goal's rounds have none.
    prompt: String,
    prompt_turn: Option<TurnId>,
    /// The sub-agents that it has merged, as the model named them.
    merged_agents: Vec<String>,
    /// The latest merge of it into the user's files, unless that has been undone.
    pub merge: Option<UsersMerge>,
    /// The undos of turns that stand: the position of each one's plan, and those of its diffs.
    pub undos: Vec<(u64, Vec<u64>)>,
    /// The contents that a running turn's diff names.
    unstored: Vec<Vec<u8>>,
    /// The call that was opened last, and the position of its plan.
    latest: Option<(ExecutorAction, u64)>,
}

pub(super) struct UsersMerge {
    /// The position of its plan.
    pub plan: u64,
    pub commit: Option<String>,
}

impl Changes {
    fn take(&mut self, seq: u64, record: selvedge_core::owner::Record) {
        match record.fact {
            Fact::Turn(TurnFact::Diffed { diff, .. }) => {
                let turn = record.turn.unwrap_or_default();
                let prompt = self.prompt.clone();
                let changes = TurnChanges {
                    turn,
                    prompt,
                    is_running: false,
                    at: record.at,
                    diff,
                    is_undone: false,
                };
                self.diffs.insert(seq, changes);
            }
            Fact::ItemStarted(Item { body: Body::UserMessage { content, .. }, .. })
                if self.prompt_turn != record.turn =>
            {
                self.prompt = start_of(Content::text_of(&content).trim(), MAX_PROMPT_BYTES).into();
                self.prompt_turn = record.turn;
            }
            Fact::Call(_, CallFact::Opened { action, .. }) => {
                if let Action::Executor(
                    action @ (ExecutorAction::Undo(_) | ExecutorAction::Merge(_)),
                ) = &*action
                {
                    self.latest = Some((action.clone(), 0));
                }
            }
            Fact::Call(_, CallFact::Inspected { changes }) if !changes.is_empty() => {
                if let Some((_, plan)) = &mut self.latest {
                    *plan = seq;
                }
            }
            Fact::ItemEnded(item) => {
                if let Some(receipt) = &item.receipt {
                    self.take_receipt(receipt);
                }
            }
            _ => {}
        }
    }

    fn set_undone(&mut self, positions: &[u64], is_undone: bool) {
        for position in positions {
            self.diffs.entry(*position).and_modify(|turn| turn.is_undone = is_undone);
        }
    }

    fn take_receipt(&mut self, receipt: &Receipt) {
        if !["merge", "merge_agent", "undo"].contains(&receipt.tool.as_str()) {
            return;
        }
        let has_changed =
            receipt.effect.outcome == Outcome::Succeeded && !receipt.effect.files.is_empty();
        match self.latest.take().filter(|_| has_changed) {
            Some((ExecutorAction::Merge(Merge { into: None, from, .. }), _)) => {
                self.merged_agents.push(from.to_lowercase());
            }
            Some((ExecutorAction::Merge(Merge { commit, .. }), plan)) => {
                self.merge = Some(UsersMerge { plan, commit: commit.map(|commit| commit.id) });
            }
            Some((ExecutorAction::Undo(undo), _)) if undo.folder.is_some() => {
                self.merge.take_if(|merge| undo.diffs.contains(&merge.plan));
            }
            Some((ExecutorAction::Undo(undo), plan)) => {
                match self.undos.pop_if(|(earlier, _)| undo.diffs.contains(earlier)) {
                    Some((_, redone)) => self.set_undone(&redone, false),
                    None => {
                        self.set_undone(&undo.diffs, true);
                        self.undos.push((plan, undo.diffs));
                    }
                }
            }
            _ => {}
        }
    }
}

impl Thread {
    /// What each of its turns changed, oldest first. The last may still be running.
    pub async fn changes(&self) -> Result<Vec<TurnChanges>> {
        let mut all = self.changes_up_to_now(self.id).await?;
        Ok(std::mem::take(&mut all.diffs)
            .into_values()
            .filter(|turn| turn.diff != Diff::default())
            .collect())
    }

    /// With those of a running turn, which the log has yet to hold.
    async fn changes_up_to_now(&self, id: ThreadId) -> Result<Changes> {
        let mut changes = self.changes_of(id).await?;
        let thread = self.runtime.thread(id);
        let state = thread.state_at(u64::MAX).await?;
        let Some((turn, writes)) = state.writes_so_far() else { return Ok(changes) };
        let changed = thread.workspace_at(&state, None).diff_so_far(turn, writes.clone()).await?;
        // If the turn has ended meanwhile, its snapshot may have gone while it was compared.
        if thread.turn(turn)?.end.is_some() {
            return self.changes_of(id).await;
        }
        if changes.diffs.values().all(|ended| ended.turn != turn) {
            let prompt = changes.prompt.clone();
            let running = TurnChanges {
                turn,
                prompt,
                is_running: true,
                at: crate::clock::now(),
                diff: changed.diff,
                is_undone: false,
            };
            changes.diffs.insert(u64::MAX, running);
            changes.unstored = changed.originals;
        }
        Ok(changes)
    }

    pub(super) async fn changes_of(&self, id: ThreadId) -> Result<Changes> {
        let store = self.store().clone();
        blocking(move || {
            let mut changes = Changes::default();
            for record in store.records(id, 0) {
                let (seq, record) = record?;
                changes.take(seq, record);
            }
            Ok(changes)
        })
        .await
    }

    /// Its own files, or with `source` those of the folder that its checkout is made from.
    pub(super) fn workspace_at(&self, state: &State, source: Option<&Path>) -> Workspace {
        let mut settings = Settings::clone(state.settings());
        let mut owner = state.origin().checkout_owner(self.id);
        if let Some(source) = source {
            settings.cwd = source.into();
            owner = state.origin().within;
        }
        self.runtime.services().workspace(self.id, settings.into(), owner.map(CheckoutId::Own))
    }

    /// All that it and its sub-agents have changed, as one diff. The work of a sub-agent's
    /// checkout that nobody has merged follows at the end. What is left out is named in `skipped`.
    pub async fn whole_diff(&self) -> Result<Diff> {
        let RenderedDiff { unified, skipped, .. } = self.whole_changes().await?;
        Ok(Diff::new(unified, skipped, Vec::new()))
    }

    /// Its work as a patch that `git apply` takes at the top of the project, binary files included.
    /// It fails for a thread that has neither a checkout nor a goal with a check.
    pub async fn binary_diff(&self) -> Result<Vec<u8>> {
        let state = self.state_at(u64::MAX).await?;
        let job = state.job();
        if job.work().is_none() && job.worktree().is_none() {
            return invalid(
                "it worked in your own folder, so `git diff --binary` shows its changes",
            );
        }
        let workspace = self.workspace_at(&state, state.origin().worktree_of());
        let git = workspace.git();
        let making = async {
            let work = workspace.load_work(job.worktree().as_ref(), job.work()).await?;
            work.lay_out(&git).await.map_err(|error| error.to_string())?;
            Ok(git.binary_diff().await?)
        };
        making.await.map_err(Error::Invalid)
    }

    pub(super) async fn whole_changes(&self) -> Result<RenderedDiff> {
        let mut shared = self.changes_up_to_now(self.id).await?;
        let mut turns = Vec::from_iter(shared.diffs.into_values());
        let mut in_folder = vec![self.id];
        let mut apart = Vec::new();
        for agent in self.descendants()? {
            if !agent.lineage.as_ref().is_some_and(|lineage| in_folder.contains(&lineage.parent)) {
                continue;
            }
            if agent.worktree_of.is_some() {
                apart.push(self.runtime.thread(agent.id));
                continue;
            }
            let own = self.changes_up_to_now(agent.id).await?;
            shared.unstored.extend(own.unstored);
            turns.extend(own.diffs.into_values());
            shared.merged_agents.extend(own.merged_agents);
            in_folder.push(agent.id);
        }
        let mut whole = self.own_changes(turns, shared.unstored).await?;
        apart.retain(|agent| {
            !shared.merged_agents.iter().any(|name| name.contains(&agent.id.short()))
        });
        for agent in apart {
            let theirs = Box::pin(agent.whole_changes()).await?;
            if !theirs.files.is_empty() && !agent.is_merged().await? {
                let id = agent.id.short();
                whole
                    .skipped
                    .push(format!("the work of sub-agent {id} is shown, and is not merged"));
            }
            whole.unified += &theirs.unified;
            whole.files.extend(theirs.files);
            whole.skipped.extend(theirs.skipped);
        }
        Ok(whole)
    }

    /// The work of its checkout, once that is collected. Else the sum of `turns`.
    async fn own_changes(
        &self,
        mut turns: Vec<TurnChanges>,
        unstored: Vec<Vec<u8>>,
    ) -> Result<RenderedDiff> {
        let state = self.state_at(u64::MAX).await?;
        let workspace = self.workspace_at(&state, None);
        let is_collected =
            |stage| matches!(stage, WorktreeStage::Collected | WorktreeStage::Removed);
        match (
            state.job().worktree().filter(|worktree| is_collected(worktree.stage)),
            state.job().work(),
        ) {
            (Some(_), Some(work)) => {
                Ok(workspace.stored_work(work).map_err(Error::Storage)?.show().await?)
            }
            (Some(worktree), None) => Ok(RenderedDiff::of_stored_diff(worktree.diff)),
            (None, _) => {
                turns.retain(|turn| !turn.is_undone);
                turns.sort_by_key(|turn| turn.at);
                workspace
                    .net_diff(turns.into_iter().map(|turn| turn.diff).collect(), unstored)
                    .await
            }
        }
    }
}
