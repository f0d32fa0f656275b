//! Runs the user's `notify` command when a person is needed, or a job that nobody follows ends.

use std::{path::PathBuf, process::Stdio, time::Duration};

use futures::StreamExt;
use serde::Serialize;
use tokio::{process::Command, sync::broadcast::error::RecvError};

use crate::{
    ThreadId, TurnEnd,
    app_server::AppServer,
    history::{Activity, Notice, NoticeKind},
    job::{JobOutcome, JobStatus},
    protocol::Approval,
};

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_MESSAGE_CHARS: usize = 1000;
const AT_ONCE: usize = 8;

pub async fn run(server: &AppServer) {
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

/// The command's last argument, as JSON.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Event {
    r#type: &'static str,
    thread_id: ThreadId,
    title: String,
    cwd: PathBuf,
    message: String,
    activity: Activity,
    job: JobStatus,
}

fn describe(server: &AppServer, notice: Notice) -> Option<Event> {
    let info = server.runtime.thread(notice.thread).info().ok()?;
    let (r#type, message) = match notice.kind {
        NoticeKind::Asked(ask) => (
            "approval-requested",
            format!("Waiting for you: {}", Approval::of(*ask, info.id).title()),
        ),
        NoticeKind::JobEnded if !notice.followed => {
            let message = match info.last_end.as_ref()? {
                TurnEnd::Completed if info.job.outcome != JobOutcome::Done => {
                    format!("The job ended, {}: {}", info.job.outcome, info.job.why)
                }
                end => format!("The turn ended: {end}"),
            };
            ("agent-turn-complete", message)
        }
        NoticeKind::SchedulePaused(why) => {
            ("schedule-paused", format!("The schedule has paused: {why}"))
        }
        _ => return None,
    };
    Some(Event {
        r#type,
        thread_id: info.id,
        title: info.name.unwrap_or(info.preview),
        cwd: info.worktree_of.unwrap_or(info.settings.cwd.clone()),
        message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
        activity: info.activity,
        job: info.job,
    })
}

async fn tell(server: &AppServer, notice: Notice) {
    let config = server.config();
    let Some((program, arguments)) = config.notify.split_first() else { return };
    let Some(event) = describe(server, notice) else { return };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .arg(serde_json::json!(event).to_string())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    for name in config.guardrails().secret_env.iter() {
        command.env_remove(name);
    }
    match tokio::time::timeout(DEADLINE, command.status()).await {
        Ok(Ok(status)) if status.success() => {}
        failure => tracing::warn!(?failure, program, "the notify command failed"),
    }
}
