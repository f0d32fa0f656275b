//! What is true of a thread, and what comes next.
//!
//! A thread is several state machines that share one log. Each has a folder with its facts, its state,
//! what it decides and how it applies a fact. They read each other's state; only `apply` changes any.

mod activity;
pub mod agents;
mod apply;
pub mod call;
mod call_result;
mod context;
mod fact;
pub mod goal;
pub mod hooks;
mod input;
pub mod job;
mod operation;
pub mod prompt;
pub mod remote;
pub mod schedule;
mod state;
pub mod thread;
pub mod turn;
mod wait;
pub mod workflow;

pub use self::{
    agents::{AgentFact, AgentMessage, Report},
    apply::apply,
    call::CallFact,
    call_result::{CallResult, Collection, CommandOutput, Product},
    context::{AgentLimits, Context, Spending},
    fact::{Fact, Record},
    input::{Input, Route},
    job::JobFact,
    operation::{
        Intent, Means, Operation, OperationId, OperationKind, OperationResult, Program,
        RejectionCause, Sampling,
    },
    prompt::PromptFact,
    state::{OpenItem, State},
    thread::{Summary, ThreadFact},
    turn::{Phase, TurnFact},
    wait::Wait,
};
use crate::Result;

/// What each machine does by itself, once it can. The first that has anything to say goes first.
const PROCEED: [fn(&State, &Context<'_>) -> Vec<Fact>; 11] = [
    thread::doubt_writes,
    turn::enforce_deadline,
    call::proceed,
    workflow::proceed,
    job::proceed,
    agents::proceed,
    goal::proceed,
    remote::proceed,
    turn::proceed,
    thread::proceed,
    schedule::proceed,
];

/// Decides on `input`, then goes on for as long as something follows without the world's help.
/// `before` sees each record with the state that it is about to change.
///
/// Returns whether the input itself changed anything. A refused one leaves no record.
pub fn step(
    state: &mut State,
    input: Input,
    cx: &Context<'_>,
    mut before: impl FnMut(&State, &Record),
) -> Result<bool> {
    let is_persons_word =
        matches!(input, Input::Submit { .. } | Input::Retry { .. } | Input::SetGoal { .. });
    let attended = if is_persons_word { turn::attend(state, cx) } else { Vec::new() };
    let decided = input::decide(state, input, cx)?;
    let changed = !decided.is_empty();
    let mut facts = [turn::discount_standstills(state, cx), attended, decided].concat();
    loop {
        for fact in facts {
            let record = Record { at: cx.now, turn: fact.turn(state), fact };
            before(state, &record);
            apply(state, &record);
        }
        match PROCEED.iter().map(|proceed| proceed(state, cx)).find(|facts| !facts.is_empty()) {
            Some(next) => facts = next,
            None => return Ok(changed),
        }
    }
}
