//! A thread's work as a whole: its goal, all its changes, and merging them.

use std::{collections::BTreeMap, path::PathBuf};

use selvedge_core::{
    Error, Result, invalid,
    owner::{CallFact, Fact, Input, State, TurnFact},
    tools::{Action, ExecutorAction, Merge},
    types::{Diff, Goal, Outcome, Settings, ThreadId, TurnId, WorktreeStage, private},
};

use super::{Thread, Undone};
use crate::sync::blocking;

/// What one turn changed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TurnChanges {
    /// The turn.
    pub turn: TurnId,
    /// When it ended, in milliseconds since the Unix epoch.
    pub at: u64,
    /// What changed.
    pub diff: Diff,
    /// Whether that has been taken back.
    pub is_undone: bool,
}

/// What the log of one thread says of its changes.
#[derive(Default)]
struct Changes {
    /// By their positions.
    diffs: BTreeMap<u64, TurnChanges>,
    /// The arguments of its own merges of sub-agents.
    merged_agents: Vec<String>,
    /// The position of the plan of the user's latest merge of it, unless that has been undone.
    merge: Option<u64>,
}

impl Changes {
    fn undo(&mut self, positions: &[u64]) {
        self.merge.take_if(|plan| positions.contains(plan));
        for position in positions {
            self.diffs.entry(*position).and_modify(|turn| turn.is_undone = true);
        }
    }
}

impl Thread {
    /// What each of its turns changed, oldest first.
    pub async fn changes(&self) -> Result<Vec<TurnChanges>> {
        let all = self.changes_of(self.id).await?.diffs.into_values();
        Ok(all.filter(|turn| turn.diff != Diff::default()).collect())
    }

    /// Its goal.
    pub async fn goal(&self) -> Result<Option<Goal>> {
        self.look(State::goal).await
    }

    /// Sets its goal, and has it work on that by itself. With the objective and checks that it
    /// has, this changes only the status and the budget. With `settings`, it has those from now on.
    pub async fn set_goal(&self, goal: Goal, settings: Option<Settings>) -> Result<()> {
        let settings =
            settings.map(|it| self.runtime.services().checked(it)).transpose()?.map(Box::new);
        self.tell(Input::SetGoal { goal: Box::new(goal), settings }, Vec::new()).await.map(drop)
    }

    /// Returns whether it had one.
    pub async fn clear_goal(&self) -> Result<bool> {
        Ok(self.tell(Input::ClearGoal, Vec::new()).await?.changed)
    }

    fn source(&self) -> Result<PathBuf> {
        let remedy = "the thread has no worktree, so its changes are in your files already";
        self.info()?.worktree_of.ok_or_else(|| Error::Invalid(remedy.into()))
    }

    /// Brings the work of its worktree into the folder that this was made from, by a three-way
    /// merge: all or none, through any crash. Returns the files that changed.
    pub async fn merge(&self) -> Result<Vec<PathBuf>> {
        let merge = Merge { from: self.id.to_string(), into: Some(self.source()?) };
        Ok(self.call(merge.into()).await?.effect.files)
    }

    /// Whether [`merge`](Self::merge) has changed files, and has not been undone.
    pub async fn is_merged(&self) -> Result<bool> {
        Ok(self.changes_of(self.id).await?.merge.is_some())
    }

    /// Takes the latest [`merge`](Self::merge) back, as an undo does a turn. A dry run changes nothing.
    pub async fn undo_merge(&self, dry_run: bool) -> Result<Undone> {
        let Some(plan) = self.changes_of(self.id).await?.merge else {
            return invalid("none of its work is merged, so there is nothing to undo");
        };
        self.undo_at(vec![plan], Some(self.source()?), dry_run).await
    }

    async fn changes_of(&self, id: ThreadId) -> Result<Changes> {
        let store = self.store().clone();
        blocking(move || {
            let (mut changes, mut last_plan) = (Changes::default(), 0);
            let mut undoing = Vec::new();
            for record in store.records(id, 0) {
                let (seq, record) = record?;
                match record.fact {
                    Fact::Turn(TurnFact::Diffed { diff, .. }) => {
                        let turn = record.turn.unwrap_or_default();
                        changes.diffs.insert(
                            seq,
                            TurnChanges { turn, at: record.at, diff, is_undone: false },
                        );
                    }
                    Fact::Call(_, CallFact::Opened { action, .. }) => {
                        if let Action::Executor(ExecutorAction::Undo(undo)) = &*action {
                            undoing.clone_from(&undo.diffs);
                        }
                    }
                    Fact::Call(_, CallFact::Inspected { .. }) => last_plan = seq,
                    Fact::ItemEnded(item) => {
                        let has_changed = |it: &selvedge_core::types::Effect| {
                            it.outcome == Outcome::Succeeded && !it.files.is_empty()
                        };
                        let Some(receipt) = item.receipt.filter(|it| has_changed(&it.effect))
                        else {
                            continue;
                        };
                        match receipt.tool.as_str() {
                            "merge_agent" => {
                                changes.merged_agents.push(receipt.summary.to_lowercase())
                            }
                            "merge" => changes.merge = Some(last_plan),
                            "undo" => changes.undo(&undoing),
                            _ => {}
                        }
                    }
                    _ => {}
                }
            }
            Ok(changes)
        })
        .await
    }

    /// All that it and its sub-agents have changed, as one diff. The work of a sub-agent's
    /// worktree that nobody has merged follows at the end.
    pub async fn whole_diff(&self) -> Result<Diff> {
        let mut shared = self.changes_of(self.id).await?;
        let mut turns = Vec::from_iter(shared.diffs.into_values());
        let (mut in_folder, mut apart) = (vec![self.id], Vec::new());
        for agent in self.descendants()? {
            if !agent.lineage.as_ref().is_some_and(|lineage| in_folder.contains(&lineage.parent)) {
                continue;
            }
            if agent.worktree_of.is_some() {
                apart.push(self.runtime.thread(agent.id));
                continue;
            }
            let own = self.changes_of(agent.id).await?;
            turns.extend(own.diffs.into_values());
            shared.merged_agents.extend(own.merged_agents);
            in_folder.push(agent.id);
        }
        turns.retain(|turn| !turn.is_undone);
        turns.sort_by_key(|turn| turn.at);
        let mut whole = match self.state_at(u64::MAX).await?.worktree() {
            Some(work)
                if matches!(work.stage, WorktreeStage::Collected | WorktreeStage::Removed) =>
            {
                private::diff(work.diff.clone(), Vec::new(), Vec::new())
            }
            _ => {
                self.workspace(None)?
                    .net_diff(turns.into_iter().map(|it| it.diff).collect())
                    .await?
            }
        };
        apart.retain(|agent| !shared.merged_agents.iter().any(|it| it.contains(&agent.id.short())));
        for agent in apart {
            let theirs = Box::pin(agent.whole_diff()).await?;
            if !theirs.unified.is_empty() && !agent.is_merged().await? {
                whole.skipped.push(format!(
                    "the work of sub-agent {} is shown, and is not merged",
                    agent.id.short()
                ));
            }
            whole.unified += &theirs.unified;
        }
        Ok(whole)
    }
}
