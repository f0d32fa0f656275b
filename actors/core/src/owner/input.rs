//! What a thread can be told, and which machine decides on it.

use super::{
    AgentMessage, Context, Fact, OperationId, OperationResult, State, ThreadFact, agents, call,
    goal,
    job::{self, MergeRequest},
    remote, schedule, thread, turn, workflow,
};
use crate::{
    Error, Result,
    tools::Action,
    types::{Goal, *},
};

/// Something that a thread is told.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant's line covers its fields")]
pub enum Input {
    /// Come into being, with this past if it is a fork.
    Create { origin: Origin, settings: Box<Settings>, past: Vec<Fact> },
    /// Use these settings.
    Configure { settings: Box<Settings> },
    /// Take this name.
    Name { name: String },
    /// Be archived, or not.
    Archive { archived: bool },
    /// Take this request.
    Submit { request: UserRequest, route: Route },
    /// Change what a queued request says.
    EditQueued { id: ItemId, content: Vec<Content> },
    /// Drop a queued request.
    Unqueue { id: ItemId },
    /// Put the queue in this order.
    Reorder { order: Vec<ItemId> },
    /// Start a turn with this queued request, or the first.
    StartQueued { id: Option<ItemId> },
    /// End this turn, or whichever is running.
    Interrupt { turn: Option<TurnId> },
    /// End all work, that of sub-agents too.
    Halt,
    /// Work towards this goal, perhaps with other settings.
    SetGoal { goal: Box<Goal>, settings: Option<Box<Settings>> },
    /// Have no goal.
    ClearGoal,
    /// Merge its work, and then hand the request on to the jobs after it.
    Merge { request: MergeRequest },
    /// Throw its work away.
    Discard,
    /// Take that back.
    Restore,
    /// As a schedule, do this.
    Schedule { order: schedule::Order },
    /// As a workflow, keep this JSON for a step.
    Signal { name: String, value: String },
    /// As a workflow, clean up and end.
    Cancel,
    /// Shorten the prompt.
    Compact,
    /// Go on now with a turn that waits for its provider or did not complete, perhaps with other settings.
    Retry { settings: Option<Box<Settings>> },
    /// Drop the turns from the position `first` on, and go back to the prompt that these facts give.
    Revert { first: u64, prompt: Vec<Fact> },
    /// Make this call for the user, outside any turn.
    Call { id: CallId, action: Box<Action> },
    /// Run the user's own command, in the running turn or else in one of its own.
    Shell { id: CallId, command: String, timeout_ms: Option<u64> },
    /// Someone answered an approval or a question.
    Answer { ask: AskId, answer: Answer, by: Decider },
    /// Stop this session, or all.
    StopSession { session: Option<SessionId> },
    /// Another thread of its tree wrote.
    Receive { message: AgentMessage },
    /// An operation has a result.
    Report { operation: OperationId, result: OperationResult },
    /// Whoever had its operations has died.
    Restarted,
    /// They die too often, for this reason.
    Abort { cause: String },
    /// Time has passed.
    Tick,
}

/// Where a request goes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    /// Into the running turn, or else a new one.
    Start,
    /// Into this turn, which must be running.
    Steer(TurnId),
    /// To the end of the queue.
    Queue,
}

/// The facts that follow directly from `input`. None, if it is stale or changes nothing.
pub(super) fn decide(state: &State, input: Input, cx: &Context<'_>) -> Result<Vec<Fact>> {
    Ok(match input {
        Input::Create { origin, settings, past } => thread::create(state, origin, *settings, past)?,
        Input::Receive { message } => agents::receive(state, message, cx),
        _ if !state.exists() => return Err(Error::NoSuchThread(cx.thread)),
        Input::Submit { .. } | Input::Shell { .. } | Input::Compact | Input::SetGoal { .. }
            if state.schedule.is_some() =>
        {
            return crate::invalid("that is a schedule; its runs are threads of their own");
        }
        Input::Submit { .. }
        | Input::Shell { .. }
        | Input::Compact
        | Input::SetGoal { .. }
        | Input::Retry { .. }
        | Input::StartQueued { .. }
            if state.summary().closed =>
        {
            return crate::invalid(
                "this sub-agent has been closed; fork it to go on from where it was",
            );
        }
        Input::Retry { .. } if state.is_stalled() => workflow::resume(state),
        Input::Submit { .. }
        | Input::Shell { .. }
        | Input::Compact
        | Input::SetGoal { .. }
        | Input::Retry { .. }
        | Input::Revert { .. }
            if state.workflow.is_some() =>
        {
            return crate::invalid("that is a workflow, which only its code takes further");
        }
        Input::Shell { .. } | Input::Compact if state.origin().remote.is_some() => {
            return crate::invalid("that cannot be done to a thread that works on another machine");
        }
        Input::Answer { ask, answer, .. } if state.origin().remote.is_some() => {
            remote::answer(state, ask, answer)?
        }
        Input::Signal { name, value } => workflow::signal(state, name, value)?,
        Input::Cancel => state.turn.as_ref().and(workflow::cancel(state)).unwrap_or_default(),
        Input::Schedule { order } => schedule::obey(state, order, cx)?,
        Input::SetGoal { goal, settings } => {
            let configured =
                settings.map(|wanted| thread::reconfigure(state, (*wanted).into())).transpose()?;
            [configured.unwrap_or_default(), goal::set(state, &goal, false, cx)?].concat()
        }
        Input::Merge { request } => job::request_merge(state, request.into()),
        Input::Discard => job::discard(state)?,
        Input::Restore => job::restore(state, cx)?,
        Input::ClearGoal => goal::clear(state),
        Input::Configure { settings } => thread::reconfigure(state, (*settings).into())?,
        Input::Name { name } => vec![ThreadFact::Named { name }.into()],
        Input::Archive { archived } if archived == state.summary().archived => Vec::new(),
        Input::Archive { archived } => vec![ThreadFact::Archived { archived }.into()],
        Input::Submit { request, route } => thread::submit(state, request, route, cx)?,
        Input::EditQueued { id, content } => thread::edit_queued(state, id, content)?,
        Input::Unqueue { id } => thread::unqueue(state, id),
        Input::Reorder { order } => thread::reorder(state, order)?,
        Input::StartQueued { id } => {
            ensure_idle(state)?;
            thread::start_queued(state, thread::queued(state, id)?, cx)
        }
        Input::Interrupt { turn } => {
            turn::running(state, turn)?;
            turn::interrupt(state)
        }
        Input::Halt => {
            [agents::halt(state, AgentMessage::Halt), job::abandon_merges(state, cx)].concat()
        }
        Input::Retry { settings } => {
            if state.turn.is_none() {
                ensure_idle(state)?;
            }
            let configured =
                settings.map(|wanted| thread::reconfigure(state, (*wanted).into())).transpose()?;
            [configured.unwrap_or_default(), turn::retry(state, cx)?, goal::take_up(state, cx)]
                .concat()
        }
        Input::Compact => {
            ensure_idle(state)?;
            vec![turn::start(TurnOptions { compaction: true, ..TurnOptions::default() }.into(), cx)]
        }
        Input::Revert { first, prompt } => {
            ensure_idle(state)?;
            [vec![ThreadFact::Reverted { first }.into()], prompt].concat()
        }
        Input::Call { id, action } => {
            ensure_idle(state)?;
            vec![call::open(id, CallOrigin::User, *action)]
        }
        Input::Shell { id, command, timeout_ms } => {
            thread::run_command(state, id, command, timeout_ms, cx)?
        }
        Input::Answer { ask, answer, by } => call::answer(state, ask, answer, by, cx)?,
        Input::StopSession { session } => {
            call::stop_sessions(state, |_, id| session.is_none_or(|wanted| wanted == id))
        }
        Input::Report { operation, .. }
            if !state.operations().any(|(owed, _)| owed == operation) =>
        {
            Vec::new()
        }
        Input::Report { operation: OperationId::Turn { .. }, result } => {
            turn::take_result(state, result, cx)
        }
        Input::Report { operation: OperationId::Call { id, .. }, result } => {
            call::take_result(state, id, result, cx)
        }
        Input::Restarted => {
            let was_cut = Vec::from_iter(state.needs_actor().then(|| ThreadFact::Restarted.into()));
            [
                was_cut,
                thread::doubt_writes(state, cx),
                turn::sample_again(state, cx),
                workflow::resume(state),
            ]
            .concat()
        }
        Input::Abort { cause } => turn::end(state, TurnEnd::Failed(cause)),
        Input::Tick => Vec::new(),
    })
}

fn ensure_idle(state: &State) -> Result<()> {
    if state.turn.is_some() || state.calls.holds_back_turns() { Err(Error::Busy) } else { Ok(()) }
}
