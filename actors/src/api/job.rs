//! A thread as a job: its goal, where it stands, and the wait for its end.

use std::path::Path;

use selvedge_core::types::Attention;
use selvedge_core::{
    Error, Result,
    owner::{Input, State},
    types::*,
};

use super::{Runtime, Thread};
use crate::{
    observer::{Paging, Query, ThreadInfo},
    workspace::Markers,
};

impl Runtime {
    /// The jobs that a person would look over, the latest first: all that are not settled, and the
    /// latest that are. Of a schedule's runs only the last is listed, and those whose work awaits a merge.
    pub fn board(&self) -> Result<Vec<ThreadInfo>> {
        const MAX_SETTLED: usize = 30;
        let mut jobs = Vec::new();
        let mut settled = 0;
        let mut schedules = std::collections::HashSet::new();
        for (id, job) in self.services().observer.rows_by_update()? {
            let is_latest_run = job.origin.run_of.is_none_or(|schedule| schedules.insert(schedule));
            let is_listed = match job.job.attention() {
                Attention::Settled => {
                    is_latest_run
                        && settled < MAX_SETTLED
                        && job.job.standing != Standing::NotStarted
                }
                Attention::UnderWay => true,
                _ => is_latest_run || job.job.awaits_merge(),
            };
            if is_listed {
                settled += usize::from(job.job.attention() == Attention::Settled);
                jobs.push(id);
            }
        }
        self.services().observer.infos(jobs)
    }

    /// The jobs of the repository that `folder` is in that are not yet dealt with, oldest first:
    /// those under way, and those whose checkout holds work that is neither merged nor discarded.
    pub fn open_jobs(&self, folder: &Path) -> Result<Vec<ThreadInfo>> {
        let folder = folder.canonicalize()?;
        let top_of = |folder: &Path| selvedge_sandbox::repository_top(folder).map(Path::to_owned);
        let top = top_of(&folder);
        let under = Some(top.clone().unwrap_or(folder));
        let query = Query { by_creation: true, under, ..Query::default() };
        let mut jobs = Paging::default().all(|paging| self.list(&query, paging))?;
        jobs.retain(|job| {
            let is_open = match job.job.standing {
                Standing::UnderWay | Standing::NeedsPerson => true,
                Standing::NotStarted
                | Standing::Unchanged
                | Standing::Merged
                | Standing::Discarded => false,
                _ => job.worktree_of.is_some(),
            };
            // A repository inside this one is another project.
            is_open && top_of(job.worktree_of.as_ref().unwrap_or(&job.settings.cwd)) == top
        });
        jobs.sort_by_key(|job| (job.created_at, job.id));
        Ok(jobs)
    }
}

impl Thread {
    /// Its goal.
    pub async fn goal(&self) -> Result<Option<Goal>> {
        self.look(State::goal).await
    }

    /// Sets its goal, and has it work on that by itself. With the objective and checks that it
    /// has, this changes only the status and the budget. With `settings`, it has those from now on.
    pub async fn set_goal(&self, goal: Goal, settings: Option<Settings>) -> Result<()> {
        let settings = settings.map(|new| self.runtime.services().checked(new)).transpose()?;
        if goal.status == GoalStatus::Active {
            self.refuse_what_cannot_work(settings.as_ref(), Some(&goal)).await?;
        }
        let input = Input::SetGoal { goal: Box::new(goal), settings: settings.map(Box::new) };
        self.tell(input, Vec::new()).await.map(drop)
    }

    /// Returns whether it had one.
    pub async fn clear_goal(&self) -> Result<bool> {
        Ok(self.tell(Input::ClearGoal, Vec::new()).await?.changed)
    }

    /// How its job has ended, and what has become of its work.
    ///
    /// [`ThreadInfo::job`] says as much as the thread's own log tells. This also looks at its
    /// sub-agents, and at whether its work still fits the user's files.
    pub async fn status(&self) -> Result<JobStatus> {
        let mut status = self.info()?.job;
        if status.outcome != JobOutcome::UnderWay
            && let Some(busy) = self.busy_descendant()?
        {
            return Ok(busy.job);
        }
        if status.standing == Standing::Ready
            && let Some(obstacle) = self.obstacle_to_merge().await?
        {
            status.standing = Standing::InConflict;
            status.why = format!("{}; but {obstacle}", status.why);
        }
        Ok(status)
    }

    fn busy_descendant(&self) -> Result<Option<ThreadInfo>> {
        Ok(self.descendants()?.into_iter().find(|agent| agent.activity.is_under_way()))
    }

    async fn obstacle_to_merge(&self) -> Result<Option<String>> {
        let state = self.state_at(u64::MAX).await?;
        let (Some(source), Some(work)) = (state.origin().worktree_of(), state.job().work()) else {
            return Ok(None);
        };
        let workspace = self.workspace_at(&state, Some(source));
        let sandbox = state.settings().sandbox.max(SandboxMode::WorkspaceWrite);
        let planning = async {
            workspace.plan_merge(sandbox, workspace.stored_work(work)?, Markers::No).await
        };
        Ok(match planning.await {
            Ok(planned) if planned.conflicts.is_empty() => None,
            Ok(planned) => Some(MergeEnd::Conflict { files: planned.conflicts }.to_string()),
            Err(cause) => Some(cause),
        })
    }

    /// Waits until nothing more will wake it or any of its sub-agents, and says how it has ended.
    /// [`status`](Self::status) then says more.
    pub async fn wait(&self) -> Result<Activity> {
        loop {
            let activity = self.wait_for_itself().await?;
            match self.busy_descendant()? {
                None => return Ok(activity),
                Some(agent) => match self.runtime.thread(agent.id).wait_for_itself().await {
                    Ok(_) | Err(Error::NoSuchThread(_)) => {}
                    Err(error) => return Err(error),
                },
            }
        }
    }

    async fn wait_for_itself(&self) -> Result<Activity> {
        let feed = self.runtime.services().observer.feed(self.id)?;
        let mut changes = feed.live.subscribe();
        // Loading it takes up whatever it has left.
        self.look(|_| ()).await?;
        let at_rest = changes.wait_for(|live| {
            live.end.is_some() || !live.status.overrule(live.activity()).is_under_way()
        });
        let live = at_rest.await.map_err(|_| Error::Closed)?;
        live.end.clone().map_or(Ok(live.status.overrule(live.activity())), Err)
    }
}
