//! A review is a turn that cannot write.

use super::{Outcome, Reply, turns};
use crate::{
    Message, Thread,
    app_server::connection::Connection,
    history::Status,
    protocol::{
        RpcError,
        editing::{ReviewStart, ReviewStarted, ReviewTarget},
        params::Overrides,
    },
};

const METHOD: &str = "You can read and not write. Read the code around each change. Report only \
    what the author would want to mend: faults first, the worst first, each with its file and line \
    and with the case in which it goes wrong. If you find none, say so.";

const MAX_DIFF_BYTES: usize = 200_000;

async fn task_for_job(job: &Thread) -> Outcome<String> {
    let info = job.info()?;
    let diff = job.whole_diff().await?.unified;
    if diff.is_empty() {
        return Err(RpcError::refused(
            "that job has changed no file, so there is nothing to review",
        ));
    }
    let asked = job.goal().await?.map_or(info.preview, |goal| goal.objective);
    let place = match info.worktree_of {
        Some(_) => format!(
            "The workspace may not have it; `git show refs/selvedge/{}:PATH` gives a file as the job left it.",
            info.id
        ),
        None => "The workspace has it.".into(),
    };
    let shown = &diff[..diff.floor_char_boundary(MAX_DIFF_BYTES)];
    let rest = if shown.len() < diff.len() { "\n(The diff is cut here.)" } else { "" };
    Ok(format!(
        "Review the work of an agent whose task was: {asked}\n\n{place} This is its diff:\n{shown}{rest}"
    ))
}

async fn task(client: &Connection, target: ReviewTarget) -> Outcome<String> {
    let revision = |name: &str| {
        let quoted = shlex::try_quote(name.trim()).ok().map(String::from);
        let is_name = !name.trim().is_empty() && !name.trim().starts_with('-');
        quoted.filter(|_| is_name).ok_or_else(|| format!("{name:?} names no branch or commit"))
    };
    Ok(match target {
        ReviewTarget::UncommittedChanges => {
            "Review the uncommitted changes: `git diff HEAD`, and the untracked files in `git status`.".into()
        }
        ReviewTarget::BaseBranch { branch } => {
            format!("Review what this branch changes: `git diff --merge-base {}`.", revision(&branch)?)
        }
        ReviewTarget::Commit { sha } => format!("Review one commit: `git show {}`.", revision(&sha)?),
        ReviewTarget::Custom { instructions } if instructions.trim().is_empty() => {
            return Err(RpcError::refused("say what is to be reviewed"));
        }
        ReviewTarget::Custom { instructions } => format!("Do this review: {instructions}"),
        ReviewTarget::Job { thread_id } => task_for_job(&client.thread(thread_id)?).await?,
    })
}

pub async fn start(client: &Connection, params: ReviewStart) -> Outcome<Reply<ReviewStarted>> {
    let thread = client.thread(params.thread_id)?;
    let message =
        Message::from(format!("{}\n\n{METHOD}", task(client, params.target).await?)).read_only();
    let key = params.client_user_message_id.unwrap_or_default();
    if thread.info()?.status != Status::Idle && !thread.has_taken(&key)? {
        return Err(crate::Error::Busy.into());
    }
    let (settings, _lock) = client.settings_for_turn(&thread, &Overrides::default(), false).await?;
    let held_back = Some(client.hold_back(&thread).await?);
    let mut message = message.idempotency_key(key);
    if let Some(settings) = settings {
        message = message.settings(settings);
    }
    let turn = turns::started(&thread, thread.send(message).await?).turn;
    Ok(Reply { held_back, ..ReviewStarted { turn, review_thread_id: thread.id() }.into() })
}
