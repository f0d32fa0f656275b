//! Answering the approval or the question that the user names.

use anyhow::{Result, ensure};

use super::{
    flags::Waiting,
    names,
    terminal::note,
    text::{brief, short},
};
use crate::{
    Answer,
    client::Client,
    protocol::{Approval, method, params::Nothing},
};

pub async fn settle(
    client: &mut Client,
    which: Waiting,
    answer: impl FnOnce(&Approval) -> Result<Answer>,
) -> Result<()> {
    let mut waiting = client.call(method::ApprovalList, &Nothing {}).await?.data;
    ensure!(!waiting.is_empty(), "nothing waits for an answer");
    if let Some(typed) = &which.id {
        ensure!(!typed.trim().is_empty(), "the id is empty; is a variable unset?");
        let (by_id, others): (Vec<_>, _) = waiting
            .into_iter()
            .partition(|approval| approval.approval_id.to_string().contains(&typed.to_lowercase()));
        let thread = if by_id.is_empty() { names::thread(client, typed).await.ok() } else { None };
        waiting = by_id
            .into_iter()
            .chain(others.into_iter().filter(|approval| Some(approval.thread_id) == thread))
            .collect();
    }
    let describe = |approval: &Approval| {
        format!("{}  {}", short(approval.approval_id), brief(&approval.title(), 200))
    };
    let approval = names::only(
        waiting,
        &which.id.unwrap_or_default(),
        "approval",
        "selvedge approvals",
        describe,
    )?;
    let answer = answer(&approval)?;
    let done = if matches!(answer, Answer::Replies(_)) {
        "Answered"
    } else if answer.accepts() {
        "Allowed"
    } else {
        "Declined"
    };
    ensure!(client.answer(&approval, answer).await?, "it has just been settled elsewhere");
    note(format_args!("{done} {}", describe(&approval)));
    Ok(())
}
