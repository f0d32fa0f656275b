//! The turn loop: given a state, the next few facts that need nothing from the world.

use super::{
    Phase, Step, Turn, TurnFact,
    bounds::{end, start},
    budget, compaction, repetition, retrying, sampling, skills, spending,
    state::Diffing,
};
use crate::{
    Error, Result,
    owner::{
        Context, Fact, OperationResult, PromptFact, State, call,
        fact::warning,
        goal,
        hooks::{self, HooksOutcome},
        job,
    },
    types::*,
};

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some(turn) = &state.turn else { return Vec::new() };
    if let Some(request) = turn.later_calls().next() {
        return call::open_next(state, turn.id, request, cx);
    }
    if state.calls.blocking(turn.id).next().is_some() {
        return Vec::new();
    }
    match (&turn.step, turn.steers.first()) {
        // A change of model or tools voids the request that is under way.
        (Step::Running { .. }, _) if !state.prompt.is_system_current => {
            sampling::sample_again(state, cx)
        }
        (Step::Running { .. } | Step::Ending { diff: Diffing::Running { .. }, .. }, _) => {
            Vec::new()
        }
        (_, Some(message)) => admit(state, turn, message, cx),
        (Step::Ending { end, diff, .. }, None) => wind_up(state, turn, end, *diff, cx),
        (Step::Answered, None) if state.calls.holds_back_turns() => Vec::new(),
        (Step::Answered, None) => finish(state, turn, cx),
        (Step::Backoff { until, .. }, None) if cx.now < *until => Vec::new(),
        (Step::Unanswered | Step::Calling { .. } | Step::Backoff { .. }, None) => {
            ask_model(state, turn, cx)
        }
    }
}

/// Puts a message into the prompt, unless a hook will not have it.
fn admit(state: &State, turn: &Turn, message: &Submission, cx: &Context<'_>) -> Vec<Fact> {
    let dropped = Fact::from(TurnFact::Dropped { message: message.id });
    match hooks::for_message(state, message, cx) {
        HooksOutcome::Held(_) if turn.ending().is_some() => {
            vec![dropped, warning("the turn ended before its hooks saw a message; send that again")]
        }
        HooksOutcome::Held(facts) => facts,
        HooksOutcome::Doubted(why) | HooksOutcome::Barred(why) => {
            let words = format!("a hook refused the message: {why}");
            let is_all = turn.step == Step::Answered && turn.steers.len() == 1;
            let told =
                if is_all { end(state, TurnEnd::Failed(words)) } else { vec![warning(words)] };
            [vec![dropped], told].concat()
        }
        HooksOutcome::Clear => {
            let Submission { id, key, content } = message.clone();
            Fact::whole_item(Item::new(id, turn.id, Body::UserMessage { content, key }))
        }
    }
}

fn finish(state: &State, turn: &Turn, cx: &Context<'_>) -> Vec<Fact> {
    let objection = turn.answer(state).and_then(|answer| {
        super::schema::correct(state, turn, &answer).or_else(|| hooks::at_stop(state, &answer, cx))
    });
    objection.unwrap_or_else(|| end(state, TurnEnd::Completed))
}

fn ask_model(state: &State, turn: &Turn, cx: &Context<'_>) -> Vec<Fact> {
    let enter = |phase| Fact::from(TurnFact::Entered { phase });
    if state.calls.holds_back_turns() {
        Vec::new()
    } else if let Some(budget) = budget::exhausted(state, turn, cx) {
        end(state, TurnEnd::BudgetSpent(budget))
    } else if retrying::is_time_to_come_back(turn, cx) {
        vec![TurnFact::Resumed.into()]
    } else if let Some(refusal) = spending::refusal(state, turn, cx) {
        end(state, refusal)
    } else if let Some(facts) = job::before_sampling(state).filter(|_| !turn.options.compaction) {
        facts
    } else if let Some(facts) =
        repetition::check(state, turn).or_else(|| spending::warn(state, turn, cx))
    {
        facts
    } else if compaction::is_due(state, turn) {
        hooks::before_compaction(state, turn, cx).unwrap_or_else(|| {
            let item = Item::new(cx.fresh(), turn.id, Body::Compaction);
            vec![Fact::ItemStarted(item), enter(Phase::Summarise)]
        })
    } else if state.prompt.is_system_current {
        let first = hooks::at_start(state, cx).or_else(|| skills::read_named(state, turn, cx));
        first.unwrap_or_else(|| vec![enter(Phase::Sample)])
    } else {
        vec![enter(Phase::Gather)]
    }
}

fn wind_up(
    state: &State,
    turn: &Turn,
    end: &TurnEnd,
    diff: Diffing,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let mut facts = sampling::abandon_response(state, cx);
    if *end == TurnEnd::Interrupted {
        for fact in &mut facts {
            if let Fact::ItemEnded(Item { id, body: Body::AgentMessage(text), .. }) = fact {
                *text = (cx.text_so_far)(*id).unwrap_or_default();
            }
        }
        facts.extend(call::stop_sessions(state, |call, _| call.turn == Some(turn.id)));
    }
    if diff == Diffing::NotBegun && !turn.writes.is_empty() {
        facts.push(TurnFact::Entered { phase: Phase::Diff }.into());
    } else {
        facts.push(TurnFact::Ended { end: end.clone() }.into());
    }
    facts
}

/// Says `text` to the model, in the running turn, which then goes on.
pub(in crate::owner) fn tell(state: &State, text: String, cx: &Context<'_>) -> Vec<Fact> {
    let Some(turn) = state.active_turn() else { return Vec::new() };
    Fact::whole_item(Item::new(cx.fresh(), turn, Body::Report { agent: None, text }))
}

/// Starts a turn that goes on from the last, and so owes an answer of the same form.
pub(in crate::owner) fn follow_up(state: &State, id: TurnId) -> Fact {
    let output_schema = state.thread.last_options.output_schema.clone();
    TurnFact::Started {
        id,
        options: TurnOptions { output_schema, ..TurnOptions::default() }.into(),
    }
    .into()
}

/// Puts the request's message into the running turn, or else into a new one.
pub(in crate::owner) fn take(state: &State, request: UserRequest, cx: &Context<'_>) -> Vec<Fact> {
    let UserRequest { submission, options, .. } = request;
    let of_goal = match &options.goal {
        Some(goal) => goal::set(state, goal, true, cx)
            .unwrap_or_else(|error| vec![warning(error.to_string())]),
        None => goal::take_up(state, cx),
    };
    let started = state.turn.is_none().then(|| start(Json::default(), cx));
    started
        .into_iter()
        .chain([TurnFact::Steered { submission, options }.into()])
        .chain(of_goal)
        .collect()
}

/// Nothing starts another turn until the user speaks again. A workflow is first let clean up.
pub(in crate::owner) fn interrupt(state: &State) -> Vec<Fact> {
    let at_once = || {
        [end(state, TurnEnd::Interrupted), vec![crate::owner::ThreadFact::Paused.into()]].concat()
    };
    crate::owner::workflow::cancel(state).unwrap_or_else(at_once)
}

pub(in crate::owner) fn running(state: &State, expected: Option<TurnId>) -> Result<&Turn> {
    let turn = state.turn.as_ref().ok_or(Error::NoActiveTurn)?;
    match expected {
        Some(expected) if expected != turn.id => Err(Error::WrongTurn { expected, found: turn.id }),
        _ => Ok(turn),
    }
}

pub(in crate::owner) fn take_result(
    state: &State,
    result: OperationResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let Some(turn) = &state.turn else { return Vec::new() };
    let is_summarising = turn.phase() == Some(Phase::Summarise);
    match result {
        OperationResult::Gathered { system_prompt, warnings } => {
            let mut facts: Vec<_> = warnings.into_iter().map(warning).collect();
            facts.extend(compaction::fit_to(state, &system_prompt));
            facts.push(PromptFact::Gathered { system_prompt: system_prompt.into() }.into());
            facts
        }
        OperationResult::Drafting { id, body } => {
            vec![Fact::ItemStarted(Item::new(id, turn.id, body))]
        }
        OperationResult::Responded { response, .. } if is_summarising => {
            compaction::finish(state, Ok(response), cx)
        }
        OperationResult::Responded { response, drafts } => {
            sampling::respond(state, turn, response, &drafts, cx)
        }
        OperationResult::Faulted(fault)
            if is_summarising && !retrying::is_worth_repeating(state, turn, &fault) =>
        {
            compaction::finish(state, Err(fault), cx)
        }
        OperationResult::Faulted(fault) => sampling::fault(state, turn, &fault, cx),
        OperationResult::Rejected { fault, suspect, probes } => [
            spending::used_by_probes(state, probes, cx),
            sampling::rejected(state, turn, &fault, suspect, cx),
        ]
        .concat(),
        OperationResult::Diffed { diff, uncertain } => {
            vec![TurnFact::Diffed { diff, uncertain }.into()]
        }
        OperationResult::Inspected { .. }
        | OperationResult::Yielded { .. }
        | OperationResult::WantsHost(_)
        | OperationResult::Workflow(_)
        | OperationResult::News { .. }
        | OperationResult::Finished(_) => Vec::new(),
    }
}
