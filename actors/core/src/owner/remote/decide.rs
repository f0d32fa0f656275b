//! What goes out to the worker.

use super::{
    RemoteFact,
    import::resolved,
    state::{Delegated, Open},
};
use crate::{
    Result, invalid,
    owner::{
        Context, Fact, State, call,
        turn::{self, Step, Turn},
    },
    text::abridge,
    tools::RunTask,
    types::*,
};

const MAX_EARLIER_BYTES: usize = 256 << 10;

fn order(control: Control) -> Fact {
    RemoteFact::Ordered { control: control.into() }.into()
}

fn authority(state: &State, cx: &Context<'_>) -> Authority {
    Authority::of(&state.authority(), cx.governor.rules)
}

/// Why a thread with `settings` can send no work away, if that is so.
pub(in crate::owner) fn obstacle(settings: &Settings, cx: &Context<'_>) -> Option<String> {
    if settings.lease.is_some() {
        Some("work that has been sent to this machine is not sent on".into())
    } else if settings.project.hooks.iter().any(|hook| hook.event.is_guard()) {
        Some(
            "hooks that guard this thread cannot run on another machine; use rules, which go along"
                .into(),
        )
    } else {
        (cx.agents.fleet_obstacle)()
    }
}

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let Some((remote, turn)) = state.origin().remote.as_ref().zip(state.turn.as_ref()) else {
        return Vec::new();
    };
    if let Some(open) = &state.tasks.open {
        return pass_on(state, turn, open, cx);
    }
    let is_free = state.calls.open.is_empty() && turn.steers.is_empty();
    if turn.step == Step::Unanswered && is_free {
        begin(state, turn, remote, cx)
    } else {
        Vec::new()
    }
}

fn pass_on(state: &State, turn: &Turn, open: &Open, cx: &Context<'_>) -> Vec<Fact> {
    if open.controls.last().is_some_and(|control| **control == Control::Interrupt) {
        Vec::new()
    } else if turn.ending().is_some() {
        vec![order(Control::Interrupt)]
    } else if authority(state, cx) != *open.authority {
        vec![order(Control::Narrow { authority: Box::new(authority(state, cx)) })]
    } else if let Some(Submission { id, key, content }) = turn.steers.first().cloned() {
        let said = order(Control::Say { text: Content::text_of(&content) });
        [Fact::whole_item(Item::new(id, turn.id, Body::UserMessage { content, key })), vec![said]]
            .concat()
    } else {
        Vec::new()
    }
}

/// A worker starts afresh, so what was said before comes along as text.
fn message(state: &State, turn: &Turn) -> String {
    let (earlier, own) =
        state.prompt.entries.split_at(turn.first_entry.min(state.prompt.entries.len()));
    let own =
        Vec::from_iter(own.iter().map(|entry| Content::text_of(entry.content()))).join("\n\n");
    let earlier: String = earlier.iter().map(|entry| turn::describe(entry)).collect();
    match (own.as_str(), abridge(&earlier, MAX_EARLIER_BYTES)) {
        (_, earlier) if earlier.is_empty() => own,
        ("", earlier) => format!("[Go on from here:]\n{earlier}"),
        (_, earlier) => format!("{own}\n\n[What was said before that:]\n{earlier}"),
    }
}

fn begin(state: &State, turn: &Turn, remote: &Remote, cx: &Context<'_>) -> Vec<Fact> {
    let settings = state.settings();
    if let Some(obstacle) = obstacle(settings, cx) {
        return turn::end(state, TurnEnd::Failed(obstacle));
    }
    if let Some(budget) = turn::exhausted(state, turn, cx) {
        return turn::end(state, TurnEnd::BudgetSpent(budget));
    }
    let spent = state.summary().usage.known_cost;
    let of_tree = settings.thread_budget.cost.map(|most| {
        most.saturating_sub(cx.spending.rest_of_tree + spent).share(remote.shares.max(1))
    });
    if let (Some(most), Some(Usd::ZERO)) = (settings.thread_budget.cost, of_tree) {
        return turn::end(state, TurnEnd::BudgetSpent(format!("the thread's budget of {most}")));
    }
    let left_today = cx
        .spending
        .max_today
        .map(|most| most.saturating_sub(cx.spending.today_without_own_reservation));
    let share = match (of_tree, left_today) {
        (Some(wanted), Some(left)) => Some(wanted.min(left)),
        // Some of the day's budget stays for other work.
        (None, Some(left)) => Some(left.share(remote.shares.max(2))),
        (_, None) => of_tree,
    };
    if share == Some(Usd::ZERO) {
        return turn::end(state, TurnEnd::BudgetSpent("the day's budget".into()));
    }
    let task = Task {
        remote: remote.clone(),
        message: message(state, turn),
        subfolder: state.job.worktree().map(|worktree| worktree.subfolder).unwrap_or_default(),
        goal: state.goal().filter(|goal| goal.status == GoalStatus::Active),
        output_schema: turn.options.output_schema.clone(),
        turn_budget: turn.options.budget.or(settings.turn_budget),
        thread_budget: turn::left_to_thread(state, cx),
        share,
        extra_instructions: settings.extra_instructions.clone(),
        authority: authority(state, cx),
    };
    let reserved = task.share.map(|share| RemoteFact::Reserved { cost: spent + share }.into());
    reserved
        .into_iter()
        .chain([call::open(
            cx.fresh(),
            CallOrigin::Runtime,
            RunTask { task: Box::new(task) }.into(),
        )])
        .collect()
}

pub(in crate::owner) fn answer(state: &State, id: AskId, answer: Answer) -> Result<Vec<Fact>> {
    let is_open = state.turn.as_ref().is_some_and(|turn| turn.ending().is_none());
    let Some(ask) = state.asks().iter().find(|ask| ask.id == id && is_open) else {
        return Ok(Vec::new());
    };
    let sent = match (answer.clone(), matches!(ask.subject, Subject::Questions(_))) {
        (Answer::Decline | Answer::Cancel, _) => Answer::Decline,
        (Answer::DeclineBecause(_), _) => answer.clone(),
        (sent @ Answer::Replies(_), true)
        | (sent @ (Answer::Accept | Answer::AcceptForSession), false) => sent,
        (_, true) => return invalid("this is a question; answer it, or decline"),
        (Answer::Replies(_), false) => return invalid("this is an approval; accept or decline it"),
        // Nobody here may grant anything for good on a worker.
        (Answer::AcceptPrefix(_) | Answer::AcceptHost, false) => Answer::AcceptForSession,
    };
    let stopped = if answer == Answer::Cancel { turn::interrupt(state) } else { Vec::new() };
    Ok([
        resolved(state, id, Some(answer)),
        vec![order(Control::Answer { ask: id, answer: sent })],
        stopped,
    ]
    .concat())
}

impl State {
    /// Whether it has a task that waits for a worker or for a person.
    pub(in crate::owner) fn task_waits(&self) -> bool {
        self.tasks.open.is_some() && (self.tasks.attempts == 0 || !self.asks().is_empty())
    }

    pub(in crate::owner) fn delegated(&self, call: CallId) -> Option<Delegated> {
        let open = self.tasks.open.as_ref().filter(|open| open.call == call)?;
        Some(Delegated {
            cursor: open.cursor,
            controls: open.controls.clone(),
            worktree: self.job.worktree()?,
        })
    }
}
