//! A review is a turn that cannot write.

use super::{Outcome, Reply, turns};
use crate::{
    Message, Status,
    app_server::connection::Connection,
    protocol::{
        RpcError,
        editing::{ReviewStart, ReviewStarted, ReviewTarget},
        params::Overrides,
    },
};

const METHOD: &str = "You can read and not write. Read the code around each change. Report only \
    what the author would want to mend: faults first, the worst first, each with its file and line \
    and with the case in which it goes wrong. If you find none, say so.";

fn task(target: ReviewTarget) -> Outcome<String> {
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
    })
}

pub async fn start(client: &Connection, params: ReviewStart) -> Outcome<Reply<ReviewStarted>> {
    let thread = client.thread(params.thread_id)?;
    let message = Message::from(format!("{}\n\n{METHOD}", task(params.target)?)).read_only();
    let key = params.client_user_message_id.unwrap_or_default();
    if thread.info()?.status != Status::Idle && !thread.has_taken(&key)? {
        return Err(crate::Error::Busy.into());
    }
    let (settings, _lock) = client.settings_for_turn(&thread, &Overrides::default(), false).await?;
    let held_back = Some(client.hold_back(&thread).await?);
    let message = settings.into_iter().fold(message.idempotency_key(key), Message::settings);
    let turn = turns::started(&thread, thread.send(message).await?).turn;
    Ok(Reply { held_back, ..ReviewStarted { turn, review_thread_id: thread.id() }.into() })
}
