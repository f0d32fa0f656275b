use super::ThreadFact;
use crate::{
    Error, Result, invalid,
    owner::{
        AgentFact, AgentMessage, Context, Fact, Phase, Route, State, TurnFact, agents, call,
        fact::{note, warning},
        turn,
    },
    tools::UserCommand,
    types::*,
};

const MAX_WAITING_REQUESTS: usize = 256;

pub(in crate::owner) fn create(
    state: &State,
    origin: Origin,
    settings: Settings,
    past: Vec<Fact>,
) -> Result<Vec<Fact>> {
    if !state.exists() {
        return Ok([beginning(origin.into(), settings.into()), past].concat());
    }
    if origin.fingerprint != state.origin().fingerprint {
        return invalid("the idempotency key was used for another request; use a new key");
    }
    Ok(Vec::new())
}

pub(in crate::owner) fn beginning(origin: Json<Origin>, settings: Json<Settings>) -> Vec<Fact> {
    vec![ThreadFact::Created { origin }.into(), ThreadFact::Configured { settings }.into()]
}

fn check_authority(state: &State, wanted: &Settings) -> Result<()> {
    let own = state.settings();
    if state.origin().checkout_of.is_some() && wanted.cwd != own.cwd {
        return invalid("the thread works in a worktree, so its folder cannot be changed");
    }
    let widens = wanted.cwd != own.cwd || wanted.clone().within(own) != *wanted;
    if state.origin().lineage.is_some() && widens {
        return invalid(
            "a sub-agent's folder and authority come from its parent; change the parent's",
        );
    }
    Ok(())
}

pub(in crate::owner) fn reconfigure(state: &State, settings: Json<Settings>) -> Result<Vec<Fact>> {
    check_authority(state, &settings)?;
    Ok(impose(state, settings))
}

/// Changes the settings of the queued requests too. The later word wins: a request must not bring
/// back what the user has taken away since it was queued.
pub(in crate::owner) fn impose(state: &State, settings: Json<Settings>) -> Vec<Fact> {
    let mut facts = Vec::new();
    for queued in state.queue() {
        let Some(asked_for) = &queued.settings else { continue };
        let changed = Patch::between(state.settings(), &settings).applied_to(asked_for);
        if changed != **asked_for {
            let request = UserRequest { settings: Some(changed.into()), ..queued.clone() };
            facts.push(ThreadFact::Queued { request }.into());
        }
    }
    [configure(state, settings), facts].concat()
}

fn configure(state: &State, settings: Json<Settings>) -> Vec<Fact> {
    if settings == *state.settings() {
        return Vec::new();
    }
    let mut facts = vec![ThreadFact::Configured { settings: settings.clone() }.into()];
    // What is being gathered is for the old settings.
    if state.turn.as_ref().is_some_and(|turn| turn.phase() == Some(Phase::Gather)) {
        facts.push(TurnFact::Entered { phase: Phase::Gather }.into());
    }
    let environment = settings.describe_sandbox();
    if environment != state.settings().describe_sandbox() && state.prompt.system.is_some() {
        facts.push(note(format!("[The environment has changed.]\n{environment}")));
    }
    for to in state.children() {
        let message = AgentMessage::Narrow { parent: settings.clone() };
        facts.push(AgentFact::Posted { to, message }.into());
    }
    facts
}

pub(in crate::owner) fn submit(
    state: &State,
    request: UserRequest,
    route: Route,
    cx: &Context<'_>,
) -> Result<Vec<Fact>> {
    let steers = state.turn.as_ref().map_or(0, |turn| turn.steers.len());
    if state.queue().len() + steers >= MAX_WAITING_REQUESTS {
        return invalid(format!(
            "{MAX_WAITING_REQUESTS} messages are waiting already; let the thread catch up"
        ));
    }
    if let Some(settings) = &request.settings {
        check_authority(state, settings)?;
    }
    if let Some(goal) = &request.options.goal {
        crate::owner::goal::set(state, goal, true, cx)?;
    }
    match route {
        Route::Queue => return Ok(vec![ThreadFact::Queued { request }.into()]),
        Route::Steer(id) if !turn::running(state, Some(id))?.takes_input() => {
            return Err(Error::NoActiveTurn);
        }
        Route::Start if state.is_between_turns() => return Err(Error::Busy),
        Route::Steer(_) | Route::Start => {}
    }
    let configured = request.settings.clone().map(|settings| impose(state, settings));
    let warnings = left_out(state, &request);
    Ok([configured.unwrap_or_default(), turn::take(state, request, cx), warnings].concat())
}

pub(in crate::owner) fn run_command(
    state: &State,
    id: CallId,
    command: String,
    timeout_ms: Option<u64>,
    cx: &Context<'_>,
) -> Result<Vec<Fact>> {
    if state.calls.get(id).is_some() {
        return Ok(Vec::new());
    }
    if state.is_between_turns() || state.turn.is_none() && state.origin().worktree_of().is_some() {
        return invalid(
            "the thread's folder is not there for a command just now; try while it works",
        );
    }
    let cwd = state.settings().cwd.clone();
    let started = state.turn.is_none().then(|| turn::start(Json::default(), cx));
    let opened = call::open(id, CallOrigin::User, UserCommand { command, cwd, timeout_ms }.into());
    let mut facts = Vec::from_iter(started);
    facts.push(opened);
    // What the command changes must be checked too.
    if state.has_completed_goal() {
        facts.extend(crate::owner::goal::take_up(state, cx));
    }
    Ok(facts)
}

/// Each turn that the user starts says what of the project it goes without.
fn left_out(state: &State, request: &UserRequest) -> Vec<Fact> {
    let project = &request.settings.as_ref().unwrap_or(state.settings()).project;
    let is_told = state.turn.is_none() && state.origin().lineage.is_none();
    project.warnings.iter().filter(|_| is_told).map(warning).collect()
}

/// The queued request with this id, or the first.
pub(in crate::owner) fn queued(state: &State, id: Option<ItemId>) -> Result<&UserRequest> {
    let found = state.queue().iter().find(|queued| id.is_none_or(|id| id == queued.submission.id));
    found.ok_or_else(|| Error::Invalid("that message is not in the queue".into()))
}

pub(in crate::owner) fn edit_queued(
    state: &State,
    id: ItemId,
    content: Vec<Content>,
) -> Result<Vec<Fact>> {
    let mut request = queued(state, Some(id))?.clone();
    request.submission.content = content;
    Ok(vec![ThreadFact::Queued { request }.into()])
}

pub(in crate::owner) fn unqueue(state: &State, id: ItemId) -> Vec<Fact> {
    if queued(state, Some(id)).is_ok() {
        vec![ThreadFact::Unqueued { id }.into()]
    } else {
        Vec::new()
    }
}

pub(in crate::owner) fn reorder(state: &State, order: Vec<ItemId>) -> Result<Vec<Fact>> {
    let names_all = state.queue().iter().all(|queued| order.contains(&queued.submission.id));
    if !names_all || order.len() != state.queue().len() {
        return invalid("the new order must name each queued message once");
    }
    Ok(vec![ThreadFact::Reordered { order }.into()])
}

pub(in crate::owner) fn start_queued(
    state: &State,
    request: &UserRequest,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let mut facts = vec![ThreadFact::Unqueued { id: request.submission.id }.into()];
    if let Some(settings) = &request.settings {
        facts.extend(configure(state, settings.clone()));
    }
    facts.extend(turn::take(state, request.clone(), cx));
    facts.extend(left_out(state, request));
    facts
}

/// What an idle thread does next. The user's input goes first.
pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let is_busy = state.turn.is_some() || state.calls.holds_back_turns();
    if is_busy || state.thread.paused || state.summary().closed {
        return Vec::new();
    }
    match state.queue().first() {
        Some(request) => start_queued(state, request, cx),
        None => agents::deliver_as_turn(state, cx),
    }
}

/// A receipt is synced, and the files of the command that it speaks of are not.
pub(in crate::owner) fn doubt_writes(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(written) = state.thread.last_unsynced_write else { return Vec::new() };
    if !cx.unsynced.iter().any(|time| time.contains(&written)) {
        return Vec::new();
    }
    let words = "The machine went down soon after this thread's commands ran. If its power was \
        cut, files that they wrote may be missing, empty or old, although they succeeded.";
    vec![
        ThreadFact::WritesInDoubt.into(),
        warning(format!("{words} Check them before you rely on them.")),
        note(format!("[{words} Check those files before you go on.]")),
    ]
}
