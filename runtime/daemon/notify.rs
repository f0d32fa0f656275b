//! Runs the user's `notify` command when an approval waits, or a turn that nobody follows ends.

use std::{process::Stdio, time::Duration};

use futures::StreamExt;
use selvedge::{Notice, NoticeKind};
use serde_json::{Value, json};
use tokio::{process::Command, sync::broadcast::error::RecvError};

use crate::app_server::{Server, wire};

const DEADLINE: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 8;

pub async fn run(server: &Server) {
    let notices = futures::stream::unfold(server.runtime.notices(), async |mut notices| {
        match notices.recv().await {
            Err(RecvError::Closed) => None,
            notice => Some((
                notice
                    .inspect_err(|error| tracing::warn!(%error, "notifications were skipped"))
                    .ok(),
                notices,
            )),
        }
    });
    notices
        .filter_map(async |notice| notice)
        .for_each_concurrent(AT_ONCE, |notice| tell(server, notice))
        .await;
}

fn describe(server: &Server, notice: Notice) -> Option<Value> {
    let info = server.runtime.thread(notice.thread).info().ok()?;
    let (kind, message) = match notice.kind {
        NoticeKind::Asked(ask) => {
            let approval = wire::Approval::of(*ask, info.id);
            ("approval-requested", format!("Waiting for you: {}", approval.title()))
        }
        NoticeKind::TurnEnded(end) if !notice.followed => {
            ("agent-turn-complete", format!("The turn ended: {end}"))
        }
        _ => return None,
    };
    let message: String = message.chars().take(1000).collect();
    Some(json!({
        "type": kind,
        "thread-id": info.id,
        "title": info.name.unwrap_or(info.preview),
        "cwd": info.settings.cwd,
        "message": message,
    }))
}

async fn tell(server: &Server, notice: Notice) {
    let config = server.config();
    let Some((program, arguments)) = config.notify.split_first() else { return };
    let Some(event) = describe(server, notice) else { return };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .arg(event.to_string())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    config.guardrails().secret_env.iter().for_each(|name| _ = command.env_remove(name));
    match tokio::time::timeout(DEADLINE, command.status()).await {
        Ok(Ok(status)) if status.success() => {}
        failure => tracing::warn!(?failure, program, "the notify command failed"),
    }
}
