//! What follows from each thing that a thread can be told.

use super::{
    Context, Done, State, Ticket, calls, compaction, delegation, sampling, sessions, state::Turn,
    turn,
};
use crate::{Error, Result, error::invalid, event::*};

const MAX_WAITING_MESSAGES: usize = 256;

/// Something that a thread is told.
#[derive(Debug, Clone)]
pub enum Input {
    /// Come into being, with this past if it is a fork.
    Create(Origin, Box<Settings>, Vec<Fact>),
    /// Use these settings.
    Configure(Box<Settings>),
    /// Take this name.
    Name(String),
    /// Be archived, or not.
    Archive(bool),
    /// Tell the model this.
    Note(String),
    /// Take this message.
    Submit(Submission, Route),
    /// Change a queued message.
    Requeue(ItemId, Vec<Content>),
    /// Drop a queued message.
    Unqueue(ItemId),
    /// Put the queue in this order.
    Reorder(Vec<ItemId>),
    /// Start a turn with this queued message, or the first.
    StartQueued(Option<ItemId>),
    /// End this turn, or whichever is running.
    Interrupt(Option<TurnId>),
    /// End all work, that of sub-agents too.
    Halt,
    /// Shorten the prompt.
    Compact,
    /// Drop the turns from this position on, and go back to the prompt that these facts give.
    Revert(u64, Vec<Fact>),
    /// Someone answered.
    Answer(AskId, Answer),
    /// Stop this session, or all.
    StopSession(Option<SessionId>),
    /// A letter came.
    Letter(Letter),
    /// Work has a result.
    Done(Ticket, Done),
    /// Whoever was doing the turn's work has died.
    Restarted,
    /// They die too often, for this reason.
    Abort(String),
    /// Time has passed.
    Tick,
}

/// Where a message goes.
#[derive(Debug, Clone)]
pub enum Route {
    /// Into the running turn, or else a new one with this goal.
    Start(Goal),
    /// Into this turn, which must be running.
    Steer(TurnId),
    /// To the end of the queue.
    Queue,
}

/// The facts that follow directly from `input`. None, if it is stale or changes nothing.
pub fn decide(state: &State, input: Input, cx: &Context<'_>) -> Result<Vec<Fact>> {
    let queued = |id: ItemId| state.queue.iter().find(|queued| queued.id == id);
    let not_queued = || Error::Invalid("that message is not in the queue".into());
    let idle = || {
        if state.turn.is_some() || state.worktree_stage() == Some(WorktreeStage::Harvested) {
            Err(Error::Busy)
        } else {
            Ok(())
        }
    };
    Ok(match input {
        Input::Create(origin, ..)
            if state.exists() && origin.fingerprint == state.origin.fingerprint =>
        {
            Vec::new()
        }
        Input::Create(..) if state.exists() => {
            return invalid("the idempotency key was used for another request; use a new key");
        }
        Input::Create(origin, settings, past) => {
            [Fact::Created(origin.into()), Fact::Configured((*settings).into())]
                .into_iter()
                .chain(past)
                .collect()
        }
        Input::Letter(letter) => delegation::receive(state, letter, cx),
        _ if !state.exists() => return Err(Error::NoSuchThread(cx.thread)),
        Input::Configure(settings) => {
            let widens = settings.cwd != state.settings.cwd
                || settings.clone().within(&state.settings) != *settings;
            if state.origin.lineage.is_some() && widens {
                return invalid(
                    "a sub-agent's folder and authority come from its parent; change the parent's",
                );
            }
            configure(state, *settings)
        }
        Input::Name(name) => vec![Fact::Named(name)],
        Input::Archive(archived) if archived == state.summary.archived => Vec::new(),
        Input::Archive(archived) => vec![Fact::Archived(archived)],
        Input::Note(note) => vec![Fact::Noted(note)],
        Input::Submit(submission, route) => submit(state, submission, route, cx)?,
        Input::Requeue(id, content) => {
            vec![Fact::Queued(Submission { content, ..queued(id).ok_or_else(not_queued)?.clone() })]
        }
        Input::Unqueue(id) => queued(id).map(|_| Fact::Unqueued(id)).into_iter().collect(),
        Input::Reorder(order)
            if order.len() == state.queue.len()
                && state.queue.iter().all(|it| order.contains(&it.id)) =>
        {
            vec![Fact::Reordered(order)]
        }
        Input::Reorder(_) => return invalid("the new order must name each queued message once"),
        Input::StartQueued(id) => {
            idle()?;
            turn::start_queued(id.map_or(state.queue.first(), queued).ok_or_else(not_queued)?, cx)
        }
        Input::Interrupt(expected) => {
            running(state, expected)?;
            [turn::interrupt(state), vec![Fact::Paused]].concat()
        }
        Input::Halt => delegation::halt(state, Letter::Halt),
        Input::Compact => idle().map(|()| {
            vec![Fact::TurnStarted(cx.fresh(), Goal { compaction: true, ..Goal::default() }.into())]
        })?,
        Input::Revert(seq, prompt) => {
            idle().map(|()| [vec![Fact::Reverted(seq)], prompt].concat())?
        }
        Input::Answer(id, answer) => calls::answer(state, id, answer, Decider::Person, cx)?,
        Input::StopSession(which) => {
            sessions::stop(state, |session| which.is_none_or(|id| id == session.id))
        }
        Input::Done(ticket, done) if state.tickets().any(|owed| owed.0 == ticket) => {
            take_result(state, ticket, done, cx)?
        }
        Input::Restarted => {
            let was_working = state.turn.as_ref().is_some_and(|turn| !turn.is_waiting());
            was_working
                .then_some(Fact::Resumed)
                .into_iter()
                .chain(sampling::restart(state))
                .collect()
        }
        Input::Abort(cause) => state
            .turn
            .iter()
            .filter(|turn| turn.ending.is_none())
            .map(|_| Fact::Ending(TurnEnd::Failed(cause.clone())))
            .collect(),
        Input::Done(..) | Input::Tick => Vec::new(),
    })
}

fn running(state: &State, expected: Option<TurnId>) -> Result<&Turn> {
    let turn = state.turn.as_ref().ok_or(Error::NoActiveTurn)?;
    match expected {
        Some(expected) if expected != turn.id => Err(Error::WrongTurn { expected, found: turn.id }),
        _ => Ok(turn),
    }
}

pub(super) fn configure(state: &State, settings: Settings) -> Vec<Fact> {
    if settings == *state.settings {
        return Vec::new();
    }
    let told = |it: &Settings| {
        (it.cwd.clone(), it.sandbox, it.network, it.approval, it.writable_roots.clone())
    };
    let (changed, settings) = (told(&settings) != told(&state.settings), Json::from(settings));
    let mut facts = vec![Fact::Configured(settings.clone())];
    // What is being gathered is for the old settings.
    if state.turn.as_ref().is_some_and(|turn| turn.phase == Some(Phase::Brief)) {
        facts.push(Fact::Entered(Phase::Brief));
    }
    if changed && state.briefing.is_some() {
        facts.push(Fact::Noted(format!(
            "[The environment has changed.]\n{}",
            settings.environment()
        )));
    }
    facts.extend(
        state.children.iter().map(|child| Fact::Posted(child.id, Letter::Narrow(settings.clone()))),
    );
    facts
}

fn submit(
    state: &State,
    submission: Submission,
    route: Route,
    cx: &Context<'_>,
) -> Result<Vec<Fact>> {
    if state.summary.closed {
        return invalid("this sub-agent has been closed; fork it to go on from where it was");
    }
    if state.queue.len() + state.turn.as_ref().map_or(0, |turn| turn.steers.len())
        >= MAX_WAITING_MESSAGES
    {
        return invalid(format!(
            "{MAX_WAITING_MESSAGES} messages are waiting already; let the thread catch up"
        ));
    }
    match (route, &state.turn) {
        (Route::Queue, _) => Ok(vec![Fact::Queued(submission)]),
        (Route::Steer(id), _) if running(state, Some(id))?.takes_input() => {
            Ok(vec![Fact::Steered(submission)])
        }
        (Route::Steer(_), _) => Err(Error::NoActiveTurn),
        (Route::Start(_), _) if state.is_between_turns() => Err(Error::Busy),
        (Route::Start(_), Some(_)) => Ok(vec![Fact::Steered(submission)]),
        (Route::Start(goal), None) => {
            Ok(vec![Fact::TurnStarted(cx.fresh(), goal.into()), Fact::Steered(submission)])
        }
    }
}

fn take_result(state: &State, ticket: Ticket, done: Done, cx: &Context<'_>) -> Result<Vec<Fact>> {
    let warnings = |words: Vec<String>| words.into_iter().map(Fact::Warned);
    Ok(match (ticket, done, &state.turn) {
        (_, Done::Worktree(worktree, warning), _) => {
            warnings(warning.into_iter().collect()).chain([Fact::Worktree(worktree)]).collect()
        }
        (Ticket::Session(id), Done::Finished(finished), _) => {
            sessions::end(state, id, *finished, cx)
        }
        (Ticket::Turn(_), done, Some(turn)) => match (done, turn.phase) {
            (Done::Briefed(briefing, words), _) => warnings(words)
                .chain(compaction::fit_to(state, &briefing))
                .chain([Fact::Briefed(briefing)])
                .collect(),
            (Done::Drafting(id, body), _) => vec![Fact::ItemStarted(Item::new(id, turn.id, body))],
            (Done::Responded(response, _), Some(Phase::Summarise)) => {
                compaction::finish(state, Ok(response))
            }
            (Done::Faulted(fault), Some(Phase::Summarise))
                if !sampling::may_pass(state, turn, &fault) =>
            {
                compaction::finish(state, Err(fault))
            }
            (Done::Responded(response, drafts), _) => {
                sampling::respond(state, turn, response, &drafts, cx)
            }
            (Done::Faulted(fault), _) => sampling::fault(state, turn, fault, cx),
            (Done::Diffed(mut diff), _) => {
                let unseen = turn
                    .patched
                    .iter()
                    .filter(|path| diff.changes.iter().all(|change| change.path != **path));
                let unseen: Vec<_> = unseen
                    .filter_map(|path| {
                        path.strip_prefix(&state.settings.cwd).unwrap_or(path).to_str()
                    })
                    .collect();
                diff.skip(&unseen, "patched, but ignored, outside the workspace, or as before");
                vec![Fact::Diffed(diff)]
            }
            (Done::Impossible(cause), _) => vec![Fact::Ending(TurnEnd::Failed(cause))],
            (done, _) => calls::take_result(state, done, cx)?,
        },
        _ => Vec::new(),
    })
}
