use super::{Schedule, ScheduleFact};
use crate::{
    Result, invalid,
    owner::{AgentFact, AgentMessage, Context, Fact, State, ThreadFact},
    types::{ActivityState, Millis, Origin, Settings, Submission, ThreadId, UserRequest, When},
};

const MAX_FAILURES: u32 = 3;

/// What the user can have a schedule do.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// Fire no more by itself.
    Pause,
    /// Fire again, from its next time on.
    Resume,
    /// Fire now, beside its own times.
    Run,
}

/// The first of its times that is still to come. Those that were missed are not kept.
fn next_time(schedule: &Schedule, cx: &Context<'_>) -> Option<Millis> {
    match (&schedule.routine.when, schedule.runs.next_at?) {
        (_, due) if cx.now < due => Some(due),
        (When::Every(seconds), due) => {
            let period = seconds.saturating_mul(1000).max(1);
            cx.now.checked_add(period - (cx.now - due) % period)
        }
        (When::Cron(pattern, zone), _) => (cx.next_by_cron)(pattern, zone, cx.now),
        (When::At(_), _) => None,
    }
}

fn fire(state: &State, schedule: &Schedule, cx: &Context<'_>) -> Vec<Fact> {
    let routine = &schedule.routine;
    let run = routine.thread.unwrap_or_else(|| cx.fresh());
    let post = |message| Fact::from(AgentFact::Posted { to: run, message });
    let mut facts = vec![ScheduleFact::Fired { run, next_at: next_time(schedule, cx) }.into()];
    if routine.thread.is_none() {
        let mut origin = Origin { run_of: Some(cx.thread), ..Origin::default() };
        let mut settings = Settings::clone(state.settings());
        settings.project = (cx.project_of)(&settings.cwd).unwrap_or(settings.project);
        if routine.worktree {
            let folder = cx.agents.worktrees.join(run.to_string());
            origin.checkout_of = Some(std::mem::replace(&mut settings.cwd, folder));
            origin.from.clone_from(&routine.from);
        }
        facts.push(post(AgentMessage::Spawn {
            origin: origin.into(),
            settings: settings.into(),
            prompt: Vec::new(),
        }));
    }
    let submission = Submission { id: cx.fresh(), key: None, content: routine.content.clone() };
    let request = UserRequest { options: routine.options.clone().into(), ..submission.into() };
    facts.push(post(AgentMessage::Run { schedule: cx.thread, request }));
    facts
}

pub(in crate::owner) fn obey(state: &State, order: Order, cx: &Context<'_>) -> Result<Vec<Fact>> {
    let Some(schedule) = &state.schedule else {
        return invalid("that is a thread, not a schedule");
    };
    Ok(match (order, &schedule.runs.paused) {
        (Order::Pause, None) => {
            vec![ScheduleFact::Paused { reason: "you paused it".into(), by_user: true }.into()]
        }
        (Order::Resume, Some(_)) => {
            let is_once = matches!(schedule.routine.when, When::At(_));
            let next_at = if is_once { schedule.runs.next_at } else { next_time(schedule, cx) };
            vec![ScheduleFact::Resumed { next_at }.into()]
        }
        (Order::Pause | Order::Resume, _) => Vec::new(),
        (Order::Run, _) if schedule.runs.is_running => {
            return invalid("its last run has not ended; wait for that, or interrupt it");
        }
        (Order::Run, _) => fire(state, schedule, cx),
    })
}

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(schedule) = &state.schedule else { return report_end(state) };
    if schedule.runs.is_running
        && schedule.routine.thread.is_some_and(|thread| !(cx.thread_exists)(thread))
    {
        let reason = "its thread has been deleted".into();
        vec![
            ScheduleFact::Ended { has_failed: true }.into(),
            ScheduleFact::Paused { reason, by_user: false }.into(),
        ]
    } else if let Some(next_at) = schedule.skipped_time(cx.now, cx.next_by_cron) {
        vec![ScheduleFact::Rescheduled { next_at }.into()]
    } else if schedule.timer().is_some_and(|due| due <= cx.now) {
        fire(state, schedule, cx)
    } else {
        Vec::new()
    }
}

pub(in crate::owner) fn run_ended(state: &State, failure: Option<String>) -> Vec<Fact> {
    let Some(runs) =
        state.schedule.as_ref().map(|schedule| &schedule.runs).filter(|runs| runs.is_running)
    else {
        return Vec::new();
    };
    let ended = ScheduleFact::Ended { has_failed: failure.is_some() };
    let last_straw = failure.filter(|_| runs.failures + 1 >= MAX_FAILURES && runs.paused.is_none());
    let paused = last_straw.map(|why| ScheduleFact::Paused {
        reason: format!("{MAX_FAILURES} runs in a row failed, the last since {why}"),
        by_user: false,
    });
    [ended].into_iter().chain(paused).map(Fact::from).collect()
}

/// The side of a run.
pub(in crate::owner) fn serve(
    state: &State,
    schedule: ThreadId,
    mut request: UserRequest,
    cx: &Context<'_>,
) -> Vec<Fact> {
    if state.workflow.is_some() {
        let message = AgentMessage::RunEnded {
            failure: Some("its thread is a workflow, which takes no messages".into()),
        };
        return vec![AgentFact::Posted { to: schedule, message }.into()];
    }
    // No client asks for this turn, and so none brings the project's guards up to date.
    let settings = state.settings();
    let folder = state.origin().worktree_of().unwrap_or(&settings.cwd);
    if let Some(project) = (cx.project_of)(folder)
        .filter(|project| *project != settings.project && state.origin().lineage.is_none())
    {
        request.settings = Some(Settings { project, ..Settings::clone(settings) }.into());
    }
    vec![ScheduleFact::Serving { schedule }.into(), ThreadFact::Queued { request }.into()]
}

fn report_end(state: &State) -> Vec<Fact> {
    let Some(schedule) = state.thread.serves.first() else { return Vec::new() };
    let activity = state.activity();
    if activity.is_under_way() {
        return Vec::new();
    }
    let has_failed = matches!(activity.state, ActivityState::Failed | ActivityState::Blocked);
    let message = AgentMessage::RunEnded { failure: has_failed.then_some(activity.detail) };
    vec![AgentFact::Posted { to: *schedule, message }.into()]
}
