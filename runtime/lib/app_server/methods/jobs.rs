//! Goals, the wait for a job, and schedules.

use std::time::Duration;

use super::{Connection, Outcome, blocking, turns};
use crate::{
    Goal, ThreadId,
    job::{GoalStatus, NewSchedule, Schedule},
    protocol::{
        self, RpcError,
        job::{self, Cleared, OneGoal, OneSchedule, Waited},
        params::{
            Folder, GoalSet, Nothing, OfSchedule, OfThread, Overrides, ScheduleAdd, ThreadWait,
        },
        replies::{Empty, Listed},
    },
};

/// A request outlasts its connection, so none may wait for ever.
const MAX_WAIT: Duration = Duration::from_secs(30);

pub fn timeout(params: &ThreadWait) -> Duration {
    params.timeout_ms.map_or(MAX_WAIT, Duration::from_millis).min(MAX_WAIT)
}

pub async fn wait(client: &Connection, params: ThreadWait) -> Outcome<Waited> {
    let thread = client.thread(params.thread_id)?;
    if let Ok(ended) = tokio::time::timeout(timeout(&params), thread.wait()).await {
        ended?;
    }
    Ok(Waited { status: thread.status().await?, activity: thread.info()?.activity })
}

pub async fn list(client: &Connection, params: Folder) -> Outcome<Listed<protocol::Thread>> {
    let folder = client.folder().join(params.cwd.unwrap_or_default());
    let runtime = client.server.runtime.clone();
    let jobs = blocking(move || Ok(runtime.open_jobs(&folder)?)).await?;
    Ok(jobs.into_iter().map(|info| client.describe(info)).collect())
}

/// Those that need a person first, then those that are ready, under way and settled.
pub async fn board(client: &Connection, _: Nothing) -> Outcome<Listed<protocol::Thread>> {
    let runtime = client.server.runtime.clone();
    let mut jobs = Vec::new();
    for info in blocking(move || Ok(runtime.board()?)).await? {
        jobs.push(super::describe_as_of_now(&client.server.runtime, info).await);
    }
    jobs.sort_by_key(|job| job.attention);
    Ok(jobs.into_iter().collect())
}

pub async fn goal(client: &Connection, params: OfThread) -> Outcome<OneGoal> {
    let goal = client.thread(params.thread_id)?.goal().await?;
    Ok(OneGoal { goal: goal.map(|goal| job::Goal::of(params.thread_id, goal)) })
}

/// `earlier`, with what the request names. A new objective after a finished goal starts afresh.
fn amended(earlier: Option<Goal>, params: GoalSet) -> Outcome<Goal> {
    let earlier =
        earlier.filter(|goal| goal.status != GoalStatus::Complete || params.objective.is_none());
    if earlier.is_none() && params.objective.is_none() {
        return Err(RpcError::refused("the thread has no goal; give an objective"));
    }
    let mut goal = earlier.unwrap_or_default();
    let has_new_budget = goal.status == GoalStatus::BudgetLimited && params.token_budget.is_some();
    let has_new_checks =
        params.checks.is_some() || params.verify.is_some() || params.may_change.is_some();
    let goes_on = params.objective.is_some() || has_new_checks || has_new_budget;
    goal.status = params.status.unwrap_or(if goes_on { GoalStatus::Active } else { goal.status });
    goal.objective = params.objective.unwrap_or(goal.objective);
    goal.checks = params.checks.unwrap_or(goal.checks);
    goal.verify = params.verify.unwrap_or(goal.verify);
    goal.may_change = params.may_change.unwrap_or(goal.may_change);
    goal.token_budget = params.token_budget.unwrap_or(goal.token_budget);
    Ok(goal)
}

pub async fn set_goal(client: &Connection, params: GoalSet) -> Outcome<OneGoal> {
    let thread = client.thread(params.thread_id)?;
    let (settings, _lock) = client.settings_for_turn(&thread, &Overrides::default(), false).await?;
    thread.set_goal(amended(thread.goal().await?, params)?, settings).await?;
    goal(client, thread.id().into()).await
}

pub async fn clear_goal(client: &Connection, params: OfThread) -> Outcome<Cleared> {
    Ok(Cleared { cleared: client.thread(params.thread_id)?.clear_goal().await? })
}

fn describe(schedule: &Schedule) -> Outcome<OneSchedule> {
    Ok(OneSchedule { schedule: schedule.info()?.into() })
}

impl Connection {
    fn schedule(&self, id: ThreadId) -> Schedule {
        self.server.runtime.schedule(id)
    }
}

pub async fn add_schedule(client: &Connection, params: ScheduleAdd) -> Outcome<OneSchedule> {
    let when = params.times.try_into()?;
    let mut request = params.request;
    let overrides = std::mem::take(&mut request.overrides);
    let settings = match params.thread_id {
        Some(_) if params.worktree == Some(true) || params.from.is_some() => {
            return Err(RpcError::refused(
                "a thread keeps its own folder; leave out the thread or the worktree",
            ));
        }
        Some(id) => client.resolve_for(&client.thread(id)?.info()?, &overrides)?,
        None => client.settings_for_new(&overrides)?,
    };
    let key = request.said.client_user_message_id.take().unwrap_or_default();
    let message = turns::message(request, &settings)?;
    let mut new = NewSchedule::new(when, settings, message)
        .worktree(params.worktree == Some(true))
        .idempotency_key(key);
    if let Some(commit) = params.from {
        new = new.worktree_from(commit);
    }
    if let Some(thread) = params.thread_id {
        new = new.in_thread(thread);
    }
    let schedule = client.server.runtime.add_schedule(new).await?;
    // Last, so that a request which is refused changes nothing.
    let finishing = async {
        if let Some(name) = params.name {
            schedule.rename(&name).await?;
        }
        if let Some(thread) = params.thread_id {
            client.configure(thread, &overrides, None).await?;
        }
        Outcome::Ok(())
    };
    if let Err(refusal) = finishing.await {
        schedule.remove().await?;
        return Err(refusal);
    }
    describe(&schedule)
}

pub async fn schedules(client: &Connection, _: Nothing) -> Outcome<Listed<job::Schedule>> {
    let runtime = client.server.runtime.clone();
    blocking(move || Ok(runtime.schedules()?.into_iter().map(Into::into).collect())).await
}

pub async fn pause_schedule(client: &Connection, params: OfSchedule) -> Outcome<OneSchedule> {
    let schedule = client.schedule(params.schedule_id);
    schedule.pause().await?;
    describe(&schedule)
}

pub async fn resume_schedule(client: &Connection, params: OfSchedule) -> Outcome<OneSchedule> {
    let schedule = client.schedule(params.schedule_id);
    schedule.resume().await?;
    describe(&schedule)
}

pub async fn run_schedule(client: &Connection, params: OfSchedule) -> Outcome<OneSchedule> {
    let schedule = client.schedule(params.schedule_id);
    schedule.run().await?;
    describe(&schedule)
}

pub async fn remove_schedule(client: &Connection, params: OfSchedule) -> Outcome<Empty> {
    client.schedule(params.schedule_id).remove().await?;
    Ok(Empty {})
}
