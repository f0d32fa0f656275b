//! What comes back from the worker. It is data: it names nothing of ours, and grants nothing.

use std::sync::Arc;

use super::{RemoteFact, state::Open};
use crate::{
    owner::{
        AgentFact, AgentMessage, CallResult, Context, Fact, Product, PromptFact, State, ThreadFact,
        TurnFact, agents, fact::warning, goal, turn,
    },
    types::*,
};

pub(super) fn resolved(state: &State, ask: AskId, answer: Option<Answer>) -> Vec<Fact> {
    let upwards =
        agents::tell_ancestors(state, AgentMessage::Resolved { ask, answer: answer.clone() });
    [vec![AgentFact::DescendantResolved { ask, answer }.into()], upwards].concat()
}

pub(in crate::owner) fn import(
    state: &State,
    cursor: Cursor,
    news: News,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let Some((open, turn)) = state.tasks.open.as_ref().zip(state.active_turn()) else {
        return Vec::new();
    };
    if cursor.count <= open.cursor.count {
        return Vec::new();
    }
    let News { attempt, worker, items, asks, usage } = news;
    let mut facts = vec![RemoteFact::Imported { cursor, attempt, usage: usage.into() }.into()];
    let is_same_attempt = attempt == state.tasks.attempts;
    if !is_same_attempt && attempt > 1 {
        facts.push(warning(format!(
            "its worker was lost, so {worker:.100} makes attempt {attempt} from the start; what was done outside the workspace may be done again"
        )));
    }
    let last = if is_same_attempt { usage.since(&open.usage) } else { usage };
    if last.total() > 0 {
        let mut total = state.summary().usage;
        total += last;
        facts.push(
            TurnFact::Used {
                usage: TokenUsage { last, total, window: state.window(), context_tokens: None }
                    .into(),
            }
            .into(),
        );
    }
    for item in items.into_iter().filter_map(|item| adopted(item, turn, cx)) {
        facts.extend([
            Fact::ItemStarted(Item { receipt: None, ..item.clone() }),
            Fact::ItemEnded(item),
        ]);
    }
    [facts, follow_asks(state, open, turn, asks, cx)].concat()
}

/// With ids of ours, and without what only the worker's store holds.
fn adopted(mut item: Item, turn: TurnId, cx: &Context<'_>) -> Option<Item> {
    item.id = cx.fresh();
    item.turn = turn;
    match &mut item.body {
        Body::UserMessage { .. } => return None,
        Body::Command { session, full_output, .. } => (*session, *full_output) = (None, None),
        Body::Tool { result, .. } => *result = vec![Content::Text(Content::text_of(result))],
        Body::Delegation { agents, .. } => agents.clear(),
        Body::Report { agent, .. } => *agent = None,
        Body::AgentMessage(_)
        | Body::Reasoning(_)
        | Body::FileChange(_)
        | Body::ImageView(_)
        | Body::Compaction => {}
    }
    if let Some(receipt) = &mut item.receipt {
        receipt.thread = cx.thread;
        receipt.turn = turn;
        receipt.call = item.id;
        receipt.effect.coloured_output = None;
    }
    Some(item)
}

fn follow_asks(
    state: &State,
    open: &Open,
    turn: TurnId,
    waiting: Vec<Ask>,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let gone = state.asks().iter().filter(|known| waiting.iter().all(|ask| ask.id != known.id));
    let mut facts: Vec<_> = gone.flat_map(|ask| resolved(state, ask.id, None)).collect();
    let is_answered = |id| {
        open.controls
            .iter()
            .any(|control| matches!(**control, Control::Answer { ask, .. } if ask == id))
    };
    let is_new =
        |ask: &Ask| !is_answered(ask.id) && state.asks().iter().all(|known| known.id != ask.id);
    let label = state.origin().remote.as_ref().map_or("", |remote| &remote.label);
    for mut ask in waiting.into_iter().filter(is_new) {
        if let Subject::Command { prefix, .. } = &mut ask.subject {
            *prefix = None;
        }
        let ask = Json::from(Ask {
            thread: cx.thread,
            turn,
            item: cx.fresh(),
            reason: format!("on a worker labelled {label}; {}", ask.reason),
            task: state.origin().lineage.as_ref().map(|_| state.summary().preview.clone()),
            project: state.job.worktree().map(|worktree| worktree.folder),
            ..ask
        });
        facts.push(AgentFact::DescendantAsked { ask: ask.clone() }.into());
        facts.extend(agents::tell_ancestors(state, AgentMessage::Asked { ask }));
    }
    facts
}

/// For the receipt of the task's call.
pub(in crate::owner) fn note_attempts(state: &State, effect: &mut Effect) {
    if let count @ 2.. = state.tasks.attempts {
        let earlier = effect.detail.take().map(|detail| detail + "; ").unwrap_or_default();
        effect.detail = Some(format!("{earlier}it took {count} attempts"));
    }
}

/// What follows from the receipt of the task's call.
pub(in crate::owner) fn conclude(
    state: &State,
    result: &CallResult,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let mut facts: Vec<_> =
        state.asks().iter().flat_map(|ask| resolved(state, ask.id, None)).collect();
    let Some(turn) = state.turn.as_ref().filter(|turn| turn.ending().is_none()) else {
        return facts;
    };
    let Product::Task(ended @ TaskEnd { end: Some(end), answer, .. }) = &result.product else {
        return [facts, turn::end(state, TurnEnd::Failed(Content::text_of(&result.content)))]
            .concat();
    };
    if !answer.is_empty() {
        // A revert may have left no message, and a provider refuses a fork that starts with an answer.
        if state.prompt.entries.is_empty() {
            facts.extend(turn::tell(state, "[Go on.]".into(), cx));
        }
        if *answer != state.thread.last_message {
            facts.extend(Fact::whole_item(Item::new(
                cx.fresh(),
                turn.id,
                Body::AgentMessage(answer.clone()),
            )));
        }
        let entry = Entry::Assistant {
            model: state.model().clone(),
            parts: vec![Said::Text(answer.clone()).into()],
        };
        facts.push(PromptFact::Responded { entry: Arc::new(entry) }.into());
    }
    let is_ours =
        |theirs: &&Goal| state.active_goal().is_some_and(|ours| ours.is_judged_as(theirs));
    if let Some(theirs) = ended.goal.as_ref().filter(is_ours) {
        facts.extend(goal::stop_as(state, theirs, cx));
    }
    // Input that crossed with the result gets a task of its own.
    let controls =
        state.tasks.open.iter().flat_map(|open| open.controls.iter().skip(ended.controls_taken));
    for control in controls {
        if let Control::Say { text } = &**control {
            let request = Submission {
                id: cx.fresh(),
                key: None,
                content: vec![Content::Text(text.clone())],
            }
            .into();
            facts.push(ThreadFact::Queued { request }.into());
        }
    }
    [facts, turn::end(state, end.clone())].concat()
}
