//! Making threads, and changing them.

use super::{Connection, Outcome, Reply, history};
use crate::{
    Budget, Fork, NewThread, Paging, Settings, Thread, ThreadId,
    app_server::settings::at_source,
    config::NO_MODEL,
    protocol::{Notification, RpcError, Update, params::*, replies::*},
};

fn with_budget(settings: Settings, budget: Option<Budget>) -> Settings {
    let mut patch = selvedge_core::types::Patch::default();
    patch.limit_thread(budget.unwrap_or_default());
    patch.applied_to(&settings)
}

impl Connection {
    pub(super) fn settings_for_new(&self, overrides: &Overrides) -> Outcome<Settings> {
        self.check_folder(overrides.cwd.as_deref())?;
        let settings = self.resolve(None, overrides)?;
        if settings.model.name.is_empty() { Err(RpcError::refused(NO_MODEL)) } else { Ok(settings) }
    }

    pub(super) async fn configure(
        &self,
        id: ThreadId,
        overrides: &Overrides,
        budget: Option<Budget>,
    ) -> Outcome<Thread> {
        let changes = !overrides.is_empty() || budget.is_some();
        let _lock = self.server.settings_locks.hold(id, changes).await;
        let thread = self.server.runtime.thread(id);
        let info = thread.info()?;
        let wanted = with_budget(self.resolve_for(&info, overrides)?, budget);
        if wanted != *info.settings {
            thread.configure(wanted).await?;
        }
        Ok(thread)
    }

    /// Subscribes, and describes the thread as it is at the point where the live events begin.
    async fn open(
        &self,
        thread: &Thread,
        after: Option<u64>,
        with_turns: bool,
    ) -> Outcome<Reply<Opened>> {
        let room = if with_turns { Some(self.room_for_bulk().await?) } else { None };
        let events = thread.subscribe(after)?;
        let last_seq = events.last_seq();
        let info = thread.info()?;
        let settings = &*info.settings;
        let mut result = Opened {
            model: settings.model.name.clone(),
            model_provider: settings.model.provider.clone(),
            reasoning_effort: settings.effort.clone(),
            cwd: settings.cwd.clone(),
            approval_policy: settings.approval,
            approvals_reviewer: "user".into(),
            sandbox: settings.into(),
            last_seq,
            thread: self.describe(info),
        };
        if with_turns {
            result.thread.turns = history::all_turns(thread, last_seq).await?;
        }
        Ok(Reply { result, held_back: Some(self.follow(thread, events).await?), room, then: None })
    }

    async fn announce(&self, thread: &Thread, with_turns: bool) -> Outcome<Reply<Opened>> {
        let reply = self.open(thread, None, with_turns).await?;
        let started = Update::ThreadStarted { thread: Box::new(self.describe(thread.info()?)) };
        Ok(Reply { then: Some(Notification::new(thread.id(), None, started)), ..reply })
    }
}

fn backwards_cursors(thread: &Thread, as_of: Option<u64>) -> Outcome<BackwardsCursors> {
    let mut newest = Paging::newest(1);
    newest.as_of = as_of;
    Ok(BackwardsCursors {
        turns_backwards_cursor: thread.turns(&newest)?.first,
        items_backwards_cursor: thread.items(None, &newest)?.first,
    })
}

/// This machine need not know the worker's model, or any.
fn on_worker(client: &Connection, label: String, params: &ThreadStart) -> Outcome<NewThread> {
    let overrides = Overrides { model: None, model_provider: None, ..params.overrides.clone() };
    client.check_folder(overrides.cwd.as_deref())?;
    let mut settings = with_budget(client.resolve(None, &overrides)?, params.budget);
    let model = params.overrides.model.clone();
    let remote = selvedge_core::types::Remote {
        label,
        model,
        is_once: params.once == Some(true),
        shares: 1,
    };
    settings.model = remote.shown_model();
    Ok(NewThread::from(settings).remote(remote))
}

pub async fn start(client: &Connection, params: ThreadStart) -> Outcome<Reply<Opened>> {
    let new = match params.on.clone() {
        Some(label) => on_worker(client, label, &params)?,
        None => with_budget(client.settings_for_new(&params.overrides)?, params.budget).into(),
    };
    let mut new = new
        .worktree(params.worktree == Some(true))
        .ephemeral(params.ephemeral == Some(true))
        .idempotency_key(params.idempotency_key.unwrap_or_default());
    if let Some(commit) = params.from {
        new = new.worktree_from(commit);
    }
    client.announce(&client.server.runtime.start(new).await?, false).await
}

pub async fn resume(client: &Connection, params: ThreadResume) -> Outcome<Reply<Resumed>> {
    let overrides = client.adopting(params.overrides);
    let thread = client.configure(params.thread_id, &overrides, params.budget).await?;
    let with_turns = !params.exclude_turns.unwrap_or(params.after_seq.is_some());
    let mut reply = client.open(&thread, params.after_seq, with_turns).await?;
    let as_of = Some(reply.result.last_seq);
    let cursors = backwards_cursors(&thread, as_of)?;
    let mut initial_turns_page = None;
    if let Some(page) = params.initial_turns_page {
        if reply.room.is_none() {
            reply.room = Some(client.room_for_bulk().await?);
        }
        initial_turns_page = Some(history::turns_page(&thread, &page, as_of)?);
    }
    Ok(reply.map(|opened| Resumed { opened, cursors, initial_turns_page }))
}

pub async fn fork(client: &Connection, params: ThreadFork) -> Outcome<Reply<Opened>> {
    let source = client.server.runtime.thread(params.thread_id);
    let overrides = client.adopting(params.start.overrides);
    let settings = client.resolve(Some(&at_source(&source.info()?)), &overrides)?;
    let mut fork = Fork::default();
    fork.before = params.before_turn_id;
    fork.through = params.last_turn_id;
    fork.settings = Some(with_budget(settings, params.start.budget));
    fork.ephemeral = params.start.ephemeral == Some(true);
    fork.idempotency_key = params.start.idempotency_key;
    client.announce(&source.fork(fork).await?, params.exclude_turns != Some(true)).await
}

pub async fn unsubscribe(client: &Connection, params: OfThread) -> Outcome<Unsubscribed> {
    let status = if client.unfollow(params.thread_id) {
        "unsubscribed"
    } else if client.server.runtime.is_loaded(params.thread_id) {
        "notSubscribed"
    } else {
        "notLoaded"
    };
    Ok(Unsubscribed { status: status.into() })
}

pub async fn update_settings(client: &Connection, params: ThreadSettings) -> Outcome<Empty> {
    client.configure(params.thread_id, &params.overrides, None).await?;
    Ok(Empty {})
}

pub async fn rename(client: &Connection, params: ThreadName) -> Outcome<Empty> {
    client.thread(params.thread_id)?.rename(&params.name).await?;
    Ok(Empty {})
}

pub async fn archive(client: &Connection, params: OfThread) -> Outcome<Empty> {
    client.thread(params.thread_id)?.set_archived(true).await?;
    Ok(Empty {})
}

pub async fn unarchive(client: &Connection, params: OfThread) -> Outcome<OneThread> {
    let thread = client.thread(params.thread_id)?;
    thread.set_archived(false).await?;
    Ok(OneThread { thread: client.describe(thread.info()?) })
}

pub async fn delete(client: &Connection, params: OfThread) -> Outcome<Empty> {
    client.thread(params.thread_id)?.delete().await?;
    super::clear_search(client).await?;
    Ok(Empty {})
}

pub async fn stop(client: &Connection, params: OfThread) -> Outcome<Empty> {
    client.thread(params.thread_id)?.stop_tree().await?;
    Ok(Empty {})
}

pub async fn revert(client: &Connection, params: ThreadRevert) -> Outcome<Reverted> {
    let thread = client.thread(params.thread_id)?;
    let mut restored_files = Vec::new();
    if params.restore_files == Some(true) {
        let turns = Paging::default().all(|paging| thread.turns(paging))?;
        let ids = turns.iter().map(|turn| turn.id);
        let doomed: Vec<_> = ids.skip_while(|id| *id != params.before_turn_id).collect();
        restored_files = thread.undo_turns(&doomed).await?.restored;
    }
    thread.revert(params.before_turn_id).await?;
    Ok(Reverted {
        thread: client.describe(thread.info()?),
        restored_files,
        cursors: backwards_cursors(&thread, None)?,
    })
}

pub async fn undo(client: &Connection, params: ThreadUndo) -> Outcome<Undone> {
    let thread = client.thread(params.turn.thread_id)?;
    let dry_run = params.dry_run == Some(true);
    // All that a job with a checkout has left in the user's files is its merge.
    let (turn_id, undone, skipped) = if params.redo == Some(true) {
        (Default::default(), thread.redo(dry_run).await?, Vec::new())
    } else if thread.info()?.worktree_of.is_some() && params.turn.turn_id.is_none() {
        (Default::default(), thread.undo_merge(dry_run).await?, Vec::new())
    } else {
        let (turn_id, diff) = history::diff_of(&thread, params.turn.turn_id)?
            .ok_or_else(|| RpcError::refused("no turn of this thread has changed a file"))?;
        let undone = if dry_run {
            thread.preview_undo(&[turn_id]).await?
        } else {
            thread.undo_turns(&[turn_id]).await?
        };
        (turn_id, undone, diff.skipped)
    };
    Ok(Undone {
        turn_id,
        restored_files: undone.restored,
        uncertain_files: undone.uncertain,
        not_restored_files: undone.not_restored,
        restores_history: undone.restores_history,
        copies: undone.copies,
        skipped,
    })
}
