use std::sync::Arc;

use super::state::{Call, Child, Open, Session, Stage, State, Turn};
use crate::{event::*, text::start_of};

const PREVIEW_BYTES: usize = 200;
const MAX_ENDED_SESSIONS: usize = 16;
const MAX_NOTES: usize = 32;

/// Takes in the next record. Live work and replay both come through here.
pub fn apply(state: &mut State, record: &Record) {
    state.seq += 1;
    count_time(state, record);
    apply_to_thread(state, record);
    apply_to_tree(state, &record.fact);
    if let Some(mut turn) = state.turn.take() {
        apply_to_turn(state, &mut turn, &record.fact);
        apply_to_call(state, &mut turn, record);
        state.turn = Some(turn);
    }
}

fn count_time(state: &mut State, record: &Record) {
    let Some(turn) = &mut state.turn else { return };
    let stood_still = turn.is_waiting() || matches!(record.fact, Fact::Resumed);
    let worked = if stood_still { 0 } else { record.at.saturating_sub(turn.counted_to) };
    turn.counted_to = record.at;
    turn.spent.ms += worked;
    state.spent.ms += worked;
}

fn extend_prompt(state: &mut State, entry: Arc<Entry>) {
    state.context_tokens = state.context_tokens.saturating_add(entry.weight());
    state.prompt.push(entry);
}

fn apply_to_thread(state: &mut State, Record { at, fact, .. }: &Record) {
    let summary = &mut state.summary;
    match fact {
        Fact::Created(origin) => {
            (state.origin, summary.created_at, summary.updated_at) = (origin.clone(), *at, *at)
        }
        Fact::Configured(settings) => {
            let briefed = |it: &Settings| {
                (
                    it.model.clone(),
                    it.cwd.clone(),
                    it.instructions.clone(),
                    it.extra_instructions.clone(),
                    it.tools.clone(),
                )
            };
            if briefed(settings) != briefed(&state.settings)
                || settings.client_tools != state.settings.client_tools
            {
                state.is_briefed = false;
            }
            (state.settings, summary.settings_seq) = (settings.clone(), state.seq);
        }
        Fact::Named(name) => summary.name = Some(name.clone()),
        Fact::Archived(archived) => summary.archived = *archived,
        Fact::Noted(note) => {
            state.notes.drain(..state.notes.len().saturating_sub(MAX_NOTES));
            state.notes.push(note.clone());
        }
        Fact::Queued(submission) => {
            match state.queue.iter_mut().find(|queued| queued.id == submission.id) {
                Some(queued) => *queued = submission.clone(),
                None => {
                    state.queue.push(submission.clone());
                    state.paused = false;
                }
            }
        }
        Fact::Unqueued(id) => state.queue.retain(|queued| queued.id != *id),
        Fact::Reordered(order) => {
            state.queue.sort_by_key(|queued| order.iter().position(|id| *id == queued.id))
        }
        Fact::Paused => state.paused = true,
        Fact::TurnStarted(id, goal) => {
            let (id, goal, seq) = (*id, goal.clone(), state.seq);
            state.turn =
                Some(Turn { id, goal, seq, started_at: *at, counted_to: *at, ..Turn::default() });
            summary.updated_at = *at;
            state.last_answer.clear();
            state.is_briefed &= !state.briefing.as_ref().is_some_and(|it| it.is_partial);
        }
        Fact::Steered(_) => state.paused = false,
        Fact::Briefed(briefing) => {
            state.context_tokens =
                briefing.weight + state.prompt.iter().map(|entry| entry.weight()).sum::<u64>();
            (state.briefing, state.is_briefed) = (Some(briefing.clone()), true);
        }
        Fact::ItemStarted(item) => {
            state.open.push(Open { seq: state.seq, item: item.clone(), reverted: false })
        }
        Fact::Reverted(first) => {
            state.open.iter_mut().for_each(|open| open.reverted |= open.seq >= *first)
        }
        Fact::ItemEnded(item) => end_item(state, item),
        Fact::Responded(entry) | Fact::Returned(entry) => extend_prompt(state, entry.clone()),
        Fact::Used(usage) => {
            summary.usage = usage.total;
            state.spent.tokens = usage.total.total();
            if usage.last.input > 0 {
                state.context_tokens = usage.last.total();
            }
        }
        Fact::Asked(ask) => summary.asks.push(ask.clone()),
        Fact::Resolved(id, _) => summary.asks.retain(|ask| ask.id != *id),
        Fact::SessionRead(id, to) => {
            state.sessions.iter_mut().filter(|it| it.id == *id).for_each(|it| it.read_to = *to)
        }
        Fact::SessionStopping(id) => {
            state.sessions.iter_mut().filter(|it| it.id == *id).for_each(|it| it.stopping = true)
        }
        Fact::SessionEnded(id, unread) => {
            state.sessions.retain(|session| session.id != *id);
            state.ended_sessions.push_front((*id, unread.clone()));
            state.ended_sessions.truncate(MAX_ENDED_SESSIONS);
        }
        Fact::Rewritten(prompt) => {
            (state.prompt, state.is_briefed, state.rejections) = (prompt.clone(), false, 0);
            state.context_tokens = prompt.iter().map(|entry| entry.weight()).sum();
        }
        Fact::TurnEnded(end) => {
            let rejected = matches!(end, TurnEnd::ModelFailed(FaultKind::Rejected, _));
            state.rejections = if rejected { state.rejections + 1 } else { 0 };
            (state.turn, summary.last_end, summary.updated_at) = (None, Some(end.clone()), *at);
        }
        _ => {}
    }
}

fn end_item(state: &mut State, item: &Item) {
    state.open.retain(|open| open.item.id != item.id);
    match &item.body {
        Body::UserMessage { content, .. } => {
            if state.summary.preview.is_empty() {
                state.summary.preview =
                    start_of(Content::text_of(content).trim(), PREVIEW_BYTES).into();
            }
            keep_overtaken_answer(state);
            extend_prompt(state, Arc::new(Entry::User(content.clone())));
        }
        Body::Report { text, .. } => extend_prompt(state, Arc::new(Entry::user(text))),
        Body::AgentMessage(text) if !item.abandoned && state.origin.lineage.is_some() => {
            state.last_answer = text.clone()
        }
        _ => {}
    }
}

/// One result answers all the tasks that a sub-agent was given meanwhile.
fn keep_overtaken_answer(state: &mut State) {
    let answer = state.prompt.last().filter(|_| state.duty.unanswered.len() > 1);
    for part in answer.map_or(&[][..], |entry| entry.parts()) {
        if let Said::Text(text) = &part.said {
            state.duty.earlier_answers += &format!("{text}\n\n");
        }
    }
}

fn apply_to_tree(state: &mut State, fact: &Fact) {
    match fact {
        Fact::Posted(to, Letter::Spawn { .. }) => {
            state.children.push(Child { id: *to, ..Child::default() })
        }
        Fact::Posted(to, Letter::Task { message, .. }) => {
            for child in state.children.iter_mut().filter(|child| child.id == *to) {
                child.tasks_given += 1;
                child.task = start_of(message, PREVIEW_BYTES).into();
            }
        }
        Fact::Posted(to, Letter::Close) => state.children.retain(|child| child.id != *to),
        Fact::Posted(_, Letter::Result(_)) => {
            state.duty.unanswered.clear();
            state.duty.earlier_answers.clear();
        }
        Fact::Tasked(task) => {
            state.duty.tasks_given += 1;
            state.duty.unanswered.push(task.clone());
        }
        Fact::Received(report) => {
            if let Some((agent, answered)) = report.agent {
                state
                    .children
                    .iter_mut()
                    .filter(|child| child.id == agent)
                    .for_each(|child| child.tasks_answered = answered);
            }
            state.inbox.push(report.clone());
        }
        Fact::Delivered(ids) => state.inbox.retain(|report| !ids.contains(&report.id)),
        Fact::Closed => {
            state.summary.closed = true;
            state.duty.unanswered.clear();
        }
        Fact::Worktree(worktree) => state.worktree = Some((state.seq, worktree.clone())),
        _ => {}
    }
}

fn apply_to_turn(state: &mut State, turn: &mut Turn, fact: &Fact) {
    match fact {
        Fact::Steered(submission) => turn.steers.push(submission.clone()),
        Fact::ItemEnded(Item {
            id, body: Body::UserMessage { .. } | Body::Report { .. }, ..
        }) => {
            turn.steers.retain(|steer| steer.id != *id);
            turn.needs_answer = true;
        }
        Fact::ItemEnded(Item { receipt: Some(receipt), .. }) => {
            turn.patched.extend(receipt.effect.files.iter().cloned())
        }
        Fact::ItemEnded(Item { body: Body::Compaction, abandoned: false, .. }) => turn.faults = 0,
        Fact::Entered(phase) => {
            (turn.phase, turn.step, turn.retry_at) = (Some(*phase), state.seq, None);
            if matches!(phase, Phase::Sample | Phase::Summarise) {
                turn.spent.model_calls += 1;
                state.spent.model_calls += 1;
            }
            if *phase == Phase::Sample {
                std::mem::take(&mut state.notes)
                    .into_iter()
                    .for_each(|note| extend_prompt(state, Arc::new(Entry::user(note))));
            }
        }
        Fact::Briefed(_) | Fact::Worktree(_) => turn.phase = None,
        Fact::Used(usage) => {
            turn.spent.tokens = turn.spent.tokens.saturating_add(usage.last.total());
            if turn.phase.take() == Some(Phase::Sample) {
                (turn.needs_answer, turn.faults, turn.compactions) =
                    (!turn.pending.is_empty(), 0, 0);
            }
        }
        Fact::Responded(entry) => turn.pending = entry.calls().cloned().collect(),
        Fact::Faulted(retry) => {
            (turn.phase, turn.retry_at) = (None, Some(retry.at));
            turn.overflowed |= retry.kind == FaultKind::ContextLength;
            turn.faults = if retry.fallback.is_some() { 0 } else { turn.faults + 1 };
            turn.fallback = retry.fallback.clone().or(turn.fallback.take());
        }
        Fact::Rewritten(_) => {
            (turn.phase, turn.overflowed, turn.compactions) = (None, false, turn.compactions + 1)
        }
        Fact::Diffed(_) => (turn.phase, turn.diffed) = (None, true),
        Fact::Ending(end) => {
            (turn.phase, turn.retry_at, turn.ending) = (None, None, Some(end.clone()))
        }
        _ => {}
    }
}

fn apply_to_call(state: &mut State, turn: &mut Turn, Record { at, fact, .. }: &Record) {
    if let Fact::Began(id, action) = fact {
        let begin = |request| Call {
            id: *id,
            request,
            action: action.clone(),
            began_at: *at,
            changes: Vec::new(),
            stage: Stage::Inspecting,
        };
        (turn.call, turn.step) = (turn.pending.pop_front().map(begin), state.seq);
    }
    let Some(call) = &mut turn.call else { return };
    match (fact, &call.stage) {
        (Fact::Inspected(changes), _) => {
            (call.changes, call.stage) = (changes.clone(), Stage::Judging)
        }
        (Fact::Asked(ask), _) if ask.item == call.id => {
            call.stage = Stage::Asking(Box::new(ask.clone()))
        }
        (Fact::Resolved(id, Some(Answer::AcceptForSession)), Stage::Asking(ask))
            if ask.id == *id =>
        {
            state.grants.push(call.grant(ask.sandbox))
        }
        (Fact::Permitted(permit), _) => call.stage = Stage::Permitted(permit.clone()),
        (Fact::Intended(spool), Stage::Permitted(permit)) => {
            let may_write = permit.sandbox > SandboxMode::ReadOnly;
            let writes = matches!(*call.action, Action::Foreign(ToolSource::Mcp(..), _))
                || may_write
                    && matches!(*call.action, Action::Exec(_) | Action::Type(_) | Action::Edit(_));
            call.stage = Stage::Intended {
                permit: permit.clone(),
                spool: *spool,
                first_write: writes && !turn.wrote,
            };
            turn.wrote |= writes;
        }
        (Fact::Detached(id), _) => {
            state.last_session = *id;
            state.sessions.push(Session {
                id: *id,
                turn: turn.id,
                call: call.clone(),
                read_to: 0,
                stopping: false,
            });
            for open in state.open.iter_mut().filter(|open| open.item.id == call.id) {
                if let Body::Command { session, .. } = &mut open.item.body {
                    *session = Some(*id);
                }
            }
        }
        (Fact::Returned(_), _) => turn.call = None,
        _ => return,
    }
    turn.step = state.seq;
}
