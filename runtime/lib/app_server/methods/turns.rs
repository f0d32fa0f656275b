//! Starting and steering work.

use super::{Connection, Outcome, Reply};
use crate::{
    Goal, Message, Settings, Thread, ThreadId, TurnEnd, TurnId,
    app_server::input,
    history::{Placement, Submission},
    protocol::{Approval, Input, RpcError, Turn, editing::ShellCommand, params::*, replies::*},
};

/// A request that is ready to be sent to its thread.
struct Prepared {
    thread: Thread,
    message: Message,
    _lock: Box<dyn Send + Sync>,
}

impl Connection {
    /// The settings for a turn that this client asks for, if they are not the thread's already, and
    /// the lock that keeps them so.
    pub(super) async fn settings_for_turn(
        &self,
        thread: &Thread,
        overrides: &Overrides,
        is_queued: bool,
    ) -> Outcome<(Option<Settings>, Box<dyn Send + Sync>)> {
        let wanted = || -> Outcome<Option<Settings>> {
            let info = thread.info()?;
            let mut settings = self.resolve_for(&info, overrides)?;
            self.bring_up_to_date(&info, is_queued, &mut settings)?;
            Ok((!overrides.is_empty() || settings != *info.settings).then_some(settings))
        };
        let changes = !overrides.is_empty() || self.has_environment() || wanted()?.is_some();
        let lock = self.server.settings_locks.hold(thread.id(), changes).await;
        Ok((if changes { wanted()? } else { None }, lock))
    }

    async fn prepare(&self, id: ThreadId, request: Request, is_queued: bool) -> Outcome<Prepared> {
        let thread = self.server.runtime.thread(id);
        let (settings, _lock) =
            self.settings_for_turn(&thread, &request.overrides, is_queued).await?;
        let message = match settings {
            Some(settings) => message(request, &settings)?.settings(settings),
            None => message(request, &thread.info()?.settings)?,
        };
        Ok(Prepared { thread, message, _lock })
    }
}

/// The goal that a request's checks make of its message.
fn goal_of(request: &Request, settings: &Settings) -> Outcome<Option<Goal>> {
    let mut goal = Goal::new(Input::text_of(&request.said.input));
    if request.usual_check == Some(true) {
        let remedy = "the project names no check, or is not trusted; put `check = \"COMMAND\"` in .selvedge/config.toml and run `selvedge trust`, or use --until";
        goal.checks.push(settings.project.check.clone().ok_or_else(|| RpcError::refused(remedy))?);
    }
    goal.checks.extend(request.until.iter().flatten().cloned());
    goal.verify = request.verify.clone().unwrap_or_default();
    goal.may_change = request.may_change.clone().unwrap_or_default();
    if goal.has_checks() {
        goal.verify.extend(settings.project.verify.clone());
        Ok(Some(goal))
    } else if goal.may_change.is_empty() {
        Ok(None)
    } else {
        Err(RpcError::refused(
            "--may-change is about a check; give that too, with --until or --check",
        ))
    }
}

/// All of a request but its overrides.
pub fn message(request: Request, settings: &Settings) -> Outcome<Message> {
    let goal = goal_of(&request, settings)?;
    let mut message =
        input::message(request.said, &settings.cwd)?.budget(request.budget.unwrap_or_default());
    if let Some(schema) = request.output_schema {
        message = message.output_schema(schema);
    }
    if let Some(goal) = goal {
        message = message.goal(goal);
    }
    Ok(message)
}

pub fn started(thread: &Thread, turn: TurnId) -> OneTurn {
    // A re-sent request may name a turn that has been reverted since.
    let gone = |_| Turn::new(turn, Some(TurnEnd::Interrupted), None, None);
    OneTurn { turn: thread.turn(turn).map_or_else(gone, |info| Turn::from(&info)) }
}

pub async fn start(client: &Connection, params: TurnStart) -> Outcome<Reply<OneTurn>> {
    let Prepared { thread, message, _lock } =
        client.prepare(params.thread_id, params.request, false).await?;
    let held_back = Some(client.hold_back(&thread).await?);
    let turn = thread.send(message).await?;
    Ok(Reply { held_back, ..started(&thread, turn).into() })
}

pub async fn steer(client: &Connection, params: TurnSteer) -> Outcome<TurnNamed> {
    let Prepared { thread, message, _lock } =
        client.prepare(params.thread_id, params.request, false).await?;
    Ok(TurnNamed { turn_id: thread.steer(params.expected_turn_id, message).await? })
}

pub async fn interrupt(client: &Connection, params: TurnInterrupt) -> Outcome<Empty> {
    let turn = params.turn_id.filter(|id| !id.is_empty()).map(|id| id.parse()).transpose()?;
    client.thread(params.thread_id)?.interrupt(turn).await?;
    Ok(Empty {})
}

pub async fn retry(client: &Connection, params: ThreadSettings) -> Outcome<Reply<OneTurn>> {
    let thread = client.server.runtime.thread(params.thread_id);
    let (settings, _lock) = client.settings_for_turn(&thread, &params.overrides, false).await?;
    let held_back = Some(client.hold_back(&thread).await?);
    let turn = thread.retry(settings).await?;
    Ok(Reply { held_back, ..started(&thread, turn).into() })
}

pub async fn compact(client: &Connection, params: OfThread) -> Outcome<TurnNamed> {
    Ok(TurnNamed { turn_id: client.thread(params.thread_id)?.compact().await? })
}

pub async fn queue_add(client: &Connection, params: QueueAdd) -> Outcome<OneQueued> {
    let Said { input, client_user_message_id } = params.request.said.clone();
    let Prepared { thread, message, _lock } =
        client.prepare(params.thread_id, params.request, true).await?;
    let (Placement::Queued(id) | Placement::Started(id, _)) = thread.enqueue(message).await? else {
        return Err(RpcError::internal("the message has no place"));
    };
    let client_user_message_id = client_user_message_id.unwrap_or_default();
    Ok(OneQueued { queued_submission: Queued { id, client_user_message_id, input } })
}

fn listed(submissions: Vec<Submission>, thread: &Thread) -> Listed<Queued> {
    let queued = |submission: Submission| Queued {
        id: submission.id,
        client_user_message_id: submission.key.unwrap_or_default(),
        input: Input::all(submission.content, thread),
    };
    submissions.into_iter().map(queued).collect()
}

pub async fn queue_list(client: &Connection, params: OfThread) -> Outcome<Listed<Queued>> {
    let thread = client.thread(params.thread_id)?;
    Ok(listed(thread.queue().await?, &thread))
}

pub async fn steers(client: &Connection, params: OfThread) -> Outcome<Listed<Queued>> {
    let thread = client.thread(params.thread_id)?;
    Ok(listed(thread.steers().await?, &thread))
}

pub async fn shell(client: &Connection, params: ShellCommand) -> Outcome<Reply<Empty>> {
    let thread = client.thread(params.thread_id)?;
    let (settings, _lock) = client.settings_for_turn(&thread, &Overrides::default(), false).await?;
    if let Some(settings) = settings {
        thread.configure(settings).await?;
    }
    let held_back = Some(client.hold_back(&thread).await?);
    thread.shell(params.command, params.timeout_ms, params.idempotency_key.as_deref()).await?;
    Ok(Reply { held_back, ..Empty {}.into() })
}

pub async fn queue_update(client: &Connection, params: QueueUpdate) -> Outcome<OneQueued> {
    let thread = client.thread(params.thread_id)?;
    let id = params.queued_submission_id;
    let before = thread.queue().await?.into_iter().find(|queued| queued.id == id);
    let queued_submission = Queued {
        id,
        client_user_message_id: before.and_then(|queued| queued.key).unwrap_or_default(),
        input: params.said.input.clone(),
    };
    thread.edit_queued(id, input::message(params.said, &thread.info()?.settings.cwd)?).await?;
    Ok(OneQueued { queued_submission })
}

pub async fn queue_delete(client: &Connection, params: QueueDelete) -> Outcome<Deleted> {
    let thread = client.thread(params.thread_id)?;
    Ok(Deleted { deleted: thread.remove_queued(params.queued_submission_id).await? })
}

pub async fn queue_reorder(client: &Connection, params: QueueReorder) -> Outcome<Empty> {
    client.thread(params.thread_id)?.reorder_queue(params.queued_submission_ids).await?;
    Ok(Empty {})
}

pub async fn queue_start(client: &Connection, params: QueueStart) -> Outcome<Reply<OneTurn>> {
    let thread = client.thread(params.thread_id)?;
    let held_back = Some(client.hold_back(&thread).await?);
    let turn = thread.start_queued(params.queued_submission_id).await?;
    Ok(Reply { held_back, ..started(&thread, turn).into() })
}

pub async fn terminals(client: &Connection, params: OfThread) -> Outcome<Listed<Terminal>> {
    let describe = |terminal: crate::history::Terminal| Terminal {
        item_id: terminal.item,
        process_id: terminal.session.to_string(),
        command: terminal.command,
        cwd: terminal.cwd,
    };
    Ok(client.thread(params.thread_id)?.terminals().await?.into_iter().map(describe).collect())
}

pub async fn stop_terminal(client: &Connection, params: TerminalStop) -> Outcome<Terminated> {
    let unknown = |_| format!("{:?} is not the id of a terminal", params.process_id);
    let session = params.process_id.parse().map_err(unknown)?;
    Ok(Terminated {
        terminated: client.thread(params.thread_id)?.stop_terminal(Some(session)).await?,
    })
}

pub async fn stop_terminals(client: &Connection, params: OfThread) -> Outcome<Empty> {
    client.thread(params.thread_id)?.stop_terminal(None).await?;
    Ok(Empty {})
}

pub async fn approvals(client: &Connection, _: Nothing) -> Outcome<Listed<Approval>> {
    let own = |info: crate::history::ThreadInfo| {
        let asks = info.asks.into_iter().filter(move |ask| ask.thread == info.id);
        asks.map(move |ask| Approval::of(ask, info.id))
    };
    Ok(client.server.runtime.unfinished()?.into_iter().flat_map(own).collect())
}

pub async fn answer(client: &Connection, params: ApprovalAnswer) -> Outcome<Taken> {
    let thread = client.thread(params.thread_id)?;
    Ok(Taken { taken: thread.answer(params.approval_id, params.verdict.try_into()?).await? })
}
