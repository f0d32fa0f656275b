//! Starting and steering work.

use selvedge::{Placement, Submission, Thread};
use serde_json::{Value, json};

use super::{
    Connection, Outcome, Reply,
    wire::{self, params::*},
};

fn started(thread: &Thread, turn: selvedge::TurnId) -> Value {
    // A re-sent request may name a turn that has been reverted since.
    let gone = |_| wire::Turn::new(turn, Some(selvedge::TurnEnd::Interrupted), None, None);
    json!({ "turn": thread.turn(turn).map_or_else(gone, |info| wire::Turn::from(&info)) })
}

pub async fn start(client: &Connection, params: TurnStart) -> Outcome<Reply> {
    let (thread, info) = client.thread(params.thread_id)?;
    let resolved = client.resolve(Some(&info.settings), &params.overrides)?;
    let mut message =
        params.said.message(&resolved.settings.cwd)?.budget(params.budget.unwrap_or_default());
    if let Some(schema) = params.output_schema {
        message = message.output_schema(schema);
    }
    client.configure(&thread, &info.settings, resolved).await?;
    let held_back = Some(client.hold_back(&thread).await?);
    Ok(Reply { result: started(&thread, thread.send(message).await?), held_back, then: None })
}

pub async fn steer(client: &Connection, params: TurnSteer) -> Outcome {
    let (thread, info) = client.thread(params.thread_id)?;
    Ok(json!({
        "turnId": thread.steer(params.expected_turn_id, params.said.message(&info.settings.cwd)?).await?,
    }))
}

pub async fn interrupt(client: &Connection, params: TurnInterrupt) -> Outcome {
    let turn = params.turn_id.filter(|id| !id.is_empty()).map(|id| id.parse()).transpose()?;
    Ok(client.thread(params.thread_id)?.0.interrupt(turn).await.map(|()| json!({}))?)
}

pub async fn compact(client: &Connection, params: OfThread) -> Outcome {
    Ok(json!({ "turnId": client.thread(params.thread_id)?.0.compact().await? }))
}

fn queued(submission: Submission, thread: &Thread) -> Value {
    json!({
        "id": submission.id,
        "clientUserMessageId": submission.key.unwrap_or_default(),
        "input": wire::Input::all(submission.content, thread),
    })
}

pub async fn queue_add(client: &Connection, params: QueueAdd) -> Outcome {
    let (thread, info) = client.thread(params.thread_id)?;
    let mut submission = json!({
        "clientUserMessageId": params.said.client_user_message_id.clone().unwrap_or_default(),
        "input": params.said.input,
    });
    submission["id"] = match thread.enqueue(params.said.message(&info.settings.cwd)?).await? {
        Placement::Queued(id) | Placement::Started(id, _) => json!(id),
        _ => Value::Null,
    };
    Ok(json!({ "queuedSubmission": submission }))
}

pub async fn queue_list(client: &Connection, params: OfThread) -> Outcome {
    let (thread, _) = client.thread(params.thread_id)?;
    Ok(json!({
        "data": Value::from_iter(thread.queue().await?.into_iter().map(|it| queued(it, &thread))),
        "nextCursor": null,
    }))
}

pub async fn queue_update(client: &Connection, params: QueueUpdate) -> Outcome {
    let ((thread, info), id) = (client.thread(params.thread_id)?, params.queued_submission_id);
    let key = thread
        .queue()
        .await?
        .into_iter()
        .find(|queued| queued.id == id)
        .and_then(|queued| queued.key);
    let result = json!({
        "queuedSubmission": {
            "id": id,
            "clientUserMessageId": key.unwrap_or_default(),
            "input": params.said.input,
        },
    });
    Ok(thread.edit_queued(id, params.said.message(&info.settings.cwd)?).await.map(|()| result)?)
}

pub async fn queue_delete(client: &Connection, params: QueueDelete) -> Outcome {
    Ok(json!({
        "deleted": client.thread(params.thread_id)?.0.remove_queued(params.queued_submission_id).await?,
    }))
}

pub async fn queue_reorder(client: &Connection, params: QueueReorder) -> Outcome {
    Ok(client
        .thread(params.thread_id)?
        .0
        .reorder_queue(params.queued_submission_ids)
        .await
        .map(|()| json!({}))?)
}

pub async fn queue_start(client: &Connection, params: QueueStart) -> Outcome<Reply> {
    let (thread, _) = client.thread(params.thread_id)?;
    let held_back = Some(client.hold_back(&thread).await?);
    Ok(Reply {
        result: started(&thread, thread.start_queued(params.queued_submission_id).await?),
        held_back,
        then: None,
    })
}

pub async fn terminals(client: &Connection, params: OfThread) -> Outcome {
    let terminals = client.thread(params.thread_id)?.0.terminals().await?;
    let data = terminals.iter().map(|it| {
        json!({
            "itemId": it.item,
            "processId": it.session.to_string(),
            "command": it.command,
            "cwd": it.cwd,
        })
    });
    Ok(json!({ "data": Value::from_iter(data), "nextCursor": null }))
}

pub async fn stop_terminal(client: &Connection, params: TerminalStop) -> Outcome {
    let session = params
        .process_id
        .parse()
        .map_err(|_| format!("{:?} is not the id of a terminal", params.process_id))?;
    Ok(
        json!({ "terminated": client.thread(params.thread_id)?.0.stop_terminal(Some(session)).await? }),
    )
}

pub async fn stop_terminals(client: &Connection, params: OfThread) -> Outcome {
    Ok(client.thread(params.thread_id)?.0.stop_terminal(None).await.map(|_| json!({}))?)
}

pub async fn approvals(client: &Connection, _: Nothing) -> Outcome {
    let own = |info: selvedge::ThreadInfo| {
        info.asks
            .into_iter()
            .filter(move |ask| ask.thread == info.id)
            .map(move |ask| wire::Approval::of(ask, info.id))
    };
    Ok(
        json!({ "data": client.server.runtime.unfinished()?.into_iter().flat_map(own).collect::<Vec<_>>() }),
    )
}

pub async fn answer(client: &Connection, params: ApprovalAnswer) -> Outcome {
    Ok(json!({
        "taken": client.thread(params.thread_id)?.0.answer(params.approval_id, wire::answer_of(params.verdict)?).await?,
    }))
}
