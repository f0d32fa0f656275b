//! What a sub-agent does for its parent, and what any thread does with a message from its tree.

use super::{AgentFact, AgentMessage, Report, ReportingAgent, inbox::MAX_TASK_BYTES};
use crate::{
    owner::{
        Context, Fact, JobFact, PromptFact, State, ThreadFact, call,
        job::{self, Step},
        thread,
        turn::{self, Turn},
    },
    text::abridge,
    types::*,
};

pub(in crate::owner) fn proceed(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    if state.calls.holds_back_turns() {
        return Vec::new();
    }
    let Some(lineage) = &state.origin().lineage else { return Vec::new() };
    if state.agents.owed.unanswered.is_empty() || state.turn.is_some() {
        Vec::new()
    } else if has_failed(state) && !state.thread.paused && state.queue().is_empty() {
        halt(state, AgentMessage::Halt)
    } else if state.is_settled() {
        let message = AgentMessage::Result { report: report(state, cx).into() };
        vec![AgentFact::Posted { to: lineage.parent, message }.into()]
    } else {
        Vec::new()
    }
}

fn has_failed(state: &State) -> bool {
    !matches!(state.summary().last_end, None | Some(TurnEnd::Completed | TurnEnd::Interrupted))
}

fn report(state: &State, cx: &Context<'_>) -> Report {
    let owed = &state.agents.owed;
    let attempts = match state.tasks.attempts {
        0 | 1 => String::new(),
        count => format!(
            "[A worker was lost, so there were {count} attempts. What it did outside its workspace may have been done more than once.]\n\n"
        ),
    };
    let answer = format!("{attempts}{}{}", owed.earlier_answers, state.thread.last_message);
    let text = match state.job.worktree() {
        Some(Worktree { stage: WorktreeStage::Kept, diff: why, .. }) => {
            format!("[{why}]\n\n{answer}")
        }
        Some(Worktree { base, tip, diff, .. }) if !diff.is_empty() => {
            let by_git = match base == tip {
                true => String::new(),
                false => format!(
                    "\nTo apply them yourself, run at the top of the repository: git diff --binary {base} {tip} | git apply"
                ),
            };
            format!("merge_agent brings its changes in.{by_git}\n\n{answer}\n\n{diff}")
        }
        _ => answer,
    };
    let end = state.end_of_run().filter(|_| has_failed(state) || !state.thread.paused);
    Report {
        id: cx.fresh(),
        agent: Some(ReportingAgent { id: cx.thread, tasks: owed.tasks_given }),
        task: owed.unanswered.join("\nThen: "),
        end: end.unwrap_or(TurnEnd::Interrupted),
        text,
        has_changes: owed.has_changes,
        usage: state.summary().usage,
    }
}

fn post_to_all(recipients: impl Iterator<Item = ThreadId>, message: &AgentMessage) -> Vec<Fact> {
    recipients.map(|to| AgentFact::Posted { to, message: message.clone() }.into()).collect()
}

pub(in crate::owner) fn tell_ancestors(state: &State, message: AgentMessage) -> Vec<Fact> {
    post_to_all(state.origin().ancestors().into_iter(), &message)
}

/// Stops all of the thread's work, and sends `message` to its children.
pub(in crate::owner) fn halt(state: &State, message: AgentMessage) -> Vec<Fact> {
    let mut facts = turn::end(state, TurnEnd::Interrupted);
    facts.push(ThreadFact::Paused.into());
    facts.extend(call::stop_sessions(state, |_, _| true));
    facts.extend(post_to_all(state.children(), &message));
    facts
}

pub(in crate::owner) fn receive(
    state: &State,
    message: AgentMessage,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let close = || [halt(state, AgentMessage::Close), vec![AgentFact::Closed.into()]].concat();
    match message {
        AgentMessage::Spawn { .. } if state.exists() => Vec::new(),
        AgentMessage::Spawn { origin, settings, prompt } => {
            let known = PromptFact::Rewritten { entries: prompt }.into();
            [thread::beginning(origin, settings), vec![known]].concat()
        }
        _ if !state.exists() => Vec::new(),
        AgentMessage::Merge { request } => job::request_merge(state, request),
        AgentMessage::Merged { is_merged } => vec![JobFact::MergedByParent { is_merged }.into()],
        AgentMessage::Rebase if state.origin().worktree_of().is_some() && !state.has_job() => {
            vec![job::due(Step::Rebase)]
        }
        AgentMessage::Rebase => Vec::new(),
        AgentMessage::Task { text, interrupt } => take_task(state, text, interrupt, cx),
        AgentMessage::Request { request } => {
            let task =
                abridge(&Content::text_of(&request.submission.content), MAX_TASK_BYTES).into();
            vec![AgentFact::Tasked { task }.into(), ThreadFact::Queued { request }.into()]
        }
        AgentMessage::Narrow { parent } => {
            thread::impose(state, Settings::clone(state.settings()).within(&parent).into())
        }
        AgentMessage::Run { schedule, request } => {
            crate::owner::schedule::serve(state, schedule, request, cx)
        }
        AgentMessage::RunEnded { failure } => crate::owner::schedule::run_ended(state, failure),
        AgentMessage::Halt => halt(state, AgentMessage::Halt),
        AgentMessage::Close => close(),
        AgentMessage::Gone { child } => post_to_all([child].into_iter(), &AgentMessage::Close),
        AgentMessage::Orphaned => {
            let origin = Origin { ephemeral: true, ..Origin::clone(state.origin()) }.into();
            [close(), vec![ThreadFact::Created { origin }.into()]].concat()
        }
        AgentMessage::Result { report } => vec![AgentFact::Received { report }.into()],
        AgentMessage::Asked { ask } => vec![AgentFact::DescendantAsked { ask }.into()],
        AgentMessage::Resolved { ask, .. } if state.asks().iter().all(|open| open.id != ask) => {
            Vec::new()
        }
        AgentMessage::Resolved { ask, answer } => {
            vec![AgentFact::DescendantResolved { ask, answer }.into()]
        }
    }
}

fn take_task(state: &State, text: String, interrupt: bool, cx: &Context<'_>) -> Vec<Fact> {
    let mut facts = if interrupt { turn::end(state, TurnEnd::Interrupted) } else { Vec::new() };
    facts.push(AgentFact::Tasked { task: abridge(&text, MAX_TASK_BYTES).into() }.into());
    let request =
        Submission { id: cx.fresh(), key: None, content: vec![Content::Text(text)] }.into();
    if !interrupt && state.turn.as_ref().is_some_and(Turn::takes_input) {
        facts.extend(turn::take(state, request, cx));
    } else {
        facts.push(ThreadFact::Queued { request }.into());
    }
    facts
}
