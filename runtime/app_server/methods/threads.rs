//! Making threads, and changing them.

use selvedge::{Budget, Fork, NewThread, Paging, Settings, Thread};
use serde_json::{Value, json};

use super::{
    Connection, Outcome, Reply, history,
    wire::{self, params::*},
};
use crate::app_server::settings::Resolved;

fn with_budget(mut resolved: Resolved, budget: Option<Budget>) -> Resolved {
    resolved.settings.thread_budget =
        budget.unwrap_or_default().or(resolved.settings.thread_budget);
    resolved
}

impl Connection {
    pub(super) async fn configure(
        &self,
        thread: &Thread,
        current: &Settings,
        resolved: Resolved,
    ) -> Outcome<()> {
        resolved
            .servers
            .into_iter()
            .for_each(|servers| self.server.mcp.set(Some(thread.id()), servers));
        if resolved.settings != *current {
            thread.configure(resolved.settings).await?;
        }
        Ok(())
    }

    /// Subscribes, and describes the thread as it is at the point where the live events begin.
    async fn open(&self, thread: &Thread, after: Option<u64>, with_turns: bool) -> Outcome<Reply> {
        let events = thread.subscribe(after)?;
        let (last_seq, info) = (events.last_seq(), thread.info()?);
        let (settings, mut described) = (info.settings.clone(), self.describe(info));
        if with_turns {
            described.turns = history::all_turns(thread, last_seq).await?;
        }
        let mut result = json!({
            "model": settings.model.name,
            "modelProvider": settings.model.provider,
            "reasoningEffort": settings.effort,
            "cwd": settings.cwd,
            "approvalPolicy": settings.approval,
            "approvalsReviewer": "user",
            "sandbox": wire::sandbox_policy(&settings),
            "lastSeq": last_seq,
        });
        result["thread"] = json!(described);
        Ok(Reply { result, held_back: Some(self.follow(thread, events).await?), then: None })
    }

    async fn announce(
        &self,
        thread: &Thread,
        resolved: Resolved,
        with_turns: bool,
    ) -> Outcome<Reply> {
        resolved
            .servers
            .into_iter()
            .for_each(|servers| self.server.mcp.set(Some(thread.id()), servers));
        let mut reply = self.open(thread, None, with_turns).await?;
        reply.then = Some(("thread/started", json!({ "thread": self.describe(thread.info()?) })));
        Ok(reply)
    }
}

fn backwards_cursors(thread: &Thread, as_of: Option<u64>, result: &mut Value) -> Outcome<()> {
    let mut newest = Paging::newest(1);
    newest.as_of = as_of;
    result["turnsBackwardsCursor"] = thread.turns(&newest)?.first.into();
    result["itemsBackwardsCursor"] = thread.items(None, &newest)?.first.into();
    Ok(())
}

pub async fn start(client: &Connection, params: ThreadStart) -> Outcome<Reply> {
    let resolved = with_budget(client.resolve(None, &params.overrides)?, params.budget);
    if resolved.settings.model.name.is_empty() {
        return Err(crate::config::NO_MODEL.to_string().into());
    }
    let new = NewThread::from(resolved.settings.clone()).ephemeral(params.ephemeral == Some(true));
    let thread = client
        .server
        .runtime
        .start(new.idempotency_key(params.idempotency_key.unwrap_or_default()))
        .await?;
    client.announce(&thread, resolved, false).await
}

pub async fn resume(client: &Connection, mut params: ThreadResume) -> Outcome<Reply> {
    let (thread, info) = client.thread(params.thread_id)?;
    let resolved =
        with_budget(client.resolve_adopted(&info.settings, &mut params.overrides)?, params.budget);
    client.configure(&thread, &info.settings, resolved).await?;
    let mut reply = client
        .open(
            &thread,
            params.after_seq,
            !params.exclude_turns.unwrap_or(params.after_seq.is_some()),
        )
        .await?;
    let as_of = reply.result["lastSeq"].as_u64();
    backwards_cursors(&thread, as_of, &mut reply.result)?;
    if let Some(page) = params.initial_turns_page {
        reply.result["initialTurnsPage"] = history::turns_page(&thread, &page, as_of)?;
    }
    Ok(reply)
}

pub async fn fork(client: &Connection, mut params: ThreadFork) -> Outcome<Reply> {
    let (source, info) = client.thread(params.thread_id)?;
    let resolved = with_budget(
        client.resolve_adopted(&info.settings, &mut params.start.overrides)?,
        params.start.budget,
    );
    let mut fork = Fork::default();
    (fork.before, fork.through, fork.settings) =
        (params.before_turn_id, params.last_turn_id, Some(resolved.settings.clone()));
    (fork.ephemeral, fork.idempotency_key) =
        (params.start.ephemeral == Some(true), params.start.idempotency_key);
    client.announce(&source.fork(fork).await?, resolved, params.exclude_turns != Some(true)).await
}

pub async fn unsubscribe(client: &Connection, params: OfThread) -> Outcome {
    let otherwise = if client.server.runtime.is_loaded(params.thread_id) {
        "notSubscribed"
    } else {
        "notLoaded"
    };
    Ok(
        json!({ "status": if client.unfollow(params.thread_id) { "unsubscribed" } else { otherwise } }),
    )
}

pub async fn update_settings(client: &Connection, params: ThreadSettings) -> Outcome {
    let (thread, info) = client.thread(params.thread_id)?;
    client
        .configure(
            &thread,
            &info.settings,
            client.resolve(Some(&info.settings), &params.overrides)?,
        )
        .await
        .map(|()| json!({}))
}

pub async fn rename(client: &Connection, params: ThreadName) -> Outcome {
    Ok(client.thread(params.thread_id)?.0.rename(&params.name).await.map(|()| json!({}))?)
}

pub async fn archive(client: &Connection, params: OfThread) -> Outcome {
    Ok(client.thread(params.thread_id)?.0.set_archived(true).await.map(|()| json!({}))?)
}

pub async fn unarchive(client: &Connection, params: OfThread) -> Outcome {
    let (thread, _) = client.thread(params.thread_id)?;
    thread.set_archived(false).await?;
    Ok(json!({ "thread": client.describe(thread.info()?) }))
}

pub async fn delete(client: &Connection, params: OfThread) -> Outcome {
    client.thread(params.thread_id)?.0.delete().await?;
    client.server.mcp.set(Some(params.thread_id), Default::default());
    super::clear_search(client).await.map(|()| json!({}))
}

pub async fn stop(client: &Connection, params: OfThread) -> Outcome {
    Ok(client.thread(params.thread_id)?.0.stop_tree().await.map(|()| json!({}))?)
}

pub async fn revert(client: &Connection, params: ThreadRevert) -> Outcome {
    let (thread, _) = client.thread(params.thread_id)?;
    let mut restored = Vec::new();
    if params.restore_files == Some(true) {
        let turns = Paging::default().all(|paging| thread.turns(paging))?;
        let doomed: Vec<_> = turns
            .iter()
            .map(|turn| turn.id)
            .skip_while(|id| *id != params.before_turn_id)
            .collect();
        restored = thread.undo(&doomed).await?;
    }
    thread.revert(params.before_turn_id).await?;
    let mut result =
        json!({ "thread": client.describe(thread.info()?), "restoredFiles": restored });
    backwards_cursors(&thread, None, &mut result).map(|()| result)
}

pub async fn undo(client: &Connection, params: OfTurn) -> Outcome {
    let (thread, _) = client.thread(params.thread_id)?;
    let (turn, diff) = history::diff_of(&thread, params.turn_id)?
        .ok_or("no turn of this thread has changed a file".to_string())?;
    Ok(
        json!({ "turnId": turn, "restoredFiles": thread.undo(&[turn]).await?, "skipped": diff.skipped }),
    )
}
