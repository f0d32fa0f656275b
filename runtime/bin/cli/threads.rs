//! Looking at threads, and changing them.

use anyhow::{Result, ensure};
use selvedge::{
    ActivityState, ThreadId,
    client::Client,
    protocol::{
        Body, Thread, Turn, TurnStatus, method,
        params::{Page, ThreadName, ThreadSearch, TurnInterrupt, TurnsList, TurnsPage},
    },
};

use super::{
    args::ThreadCommand,
    names, note,
    prompt::Keyboard,
    render::Ink,
    say,
    screen::rest_of,
    text::{ago, brief, count, safe, short},
};

/// Calls `each` with every turn and all its items, a page at a time.
pub async fn each_turn(
    client: &mut Client,
    thread: ThreadId,
    mut each: impl FnMut(Turn) -> Result<()>,
) -> Result<()> {
    let page = Page { cursor: None, limit: Some(20), sort_direction: Some("asc".into()) };
    let turns = TurnsPage { page, items_view: Some("full".into()) };
    let mut params = TurnsList { thread_id: thread, as_of: None, turns };
    loop {
        let page = client.call(method::TurnsList, &params).await?;
        page.data.into_iter().try_for_each(&mut each)?;
        if page.next_cursor.is_none() {
            return Ok(());
        }
        params.turns.page.cursor = page.next_cursor;
    }
}

pub async fn show(client: &mut Client, name: &str) -> Result<()> {
    let id = names::thread(client, name).await?;
    let (ink, thread) = (Ink::stdout(), client.thread(id).await?);
    let about = format!(
        "{}/{} in {}, {} tokens{}",
        thread.model_provider,
        thread.model,
        thread.cwd.display(),
        thread.total_tokens,
        thread.cost_usd.map(|cost| format!(", {cost}")).unwrap_or_default()
    );
    say(format_args!(
        "{}  {}  {}\n{}",
        thread.id,
        ink.state(&thread.activity),
        ink.on(brief(thread.title(), 60)).bold(),
        ink.on(safe(&about)).dim()
    ))?;
    each_turn(client, id, |turn| {
        say(ink
            .on(format!("\nturn {}, {}", short(turn.id), ago(turn.started_at.unwrap_or_default())))
            .dim())?;
        for item in turn.items_to_read() {
            let text = match &item.body {
                Body::AgentMessage { text } => Some(safe(text.trim_end())),
                Body::CommandExecution { aggregated_output: Some(output), .. }
                    if !output.is_empty() =>
                {
                    Some(ink.on(rest_of(output, 0)).dim().to_string())
                }
                _ => None,
            };
            [ink.heading(item), text, ink.ending(item)].into_iter().flatten().try_for_each(say)?;
        }
        match (turn.error, turn.status) {
            (Some(error), _) => {
                say(ink.on(format!("The turn failed: {}", safe(&error.message))).red())
            }
            (_, TurnStatus::Interrupted) => say(ink.on("The turn was interrupted.").yellow()),
            _ => Ok(()),
        }
    })
    .await?;
    // A failure has been shown with its turn.
    if !thread.activity.detail.is_empty() && thread.activity.state != ActivityState::Failed {
        say(format_args!(
            "\n{}{}",
            ink.state(&thread.activity),
            ink.detail(&thread.activity, 1000)
        ))?;
    }
    thread.pending_approvals.iter().try_for_each(|approval| say(ink.approval(approval)))
}

pub async fn interrupt(client: &mut Client, name: &str, tree: bool) -> Result<()> {
    let id = names::thread(client, name).await?;
    if tree {
        client.call(method::ThreadStop, &id.into()).await?;
    } else {
        client.call(method::TurnInterrupt, &TurnInterrupt { thread_id: id, turn_id: None }).await?;
    }
    note(format_args!(
        "Interrupted {}{}.",
        short(id),
        if tree { " and all its agents" } else { "" }
    ));
    Ok(())
}

pub async fn agents(client: &mut Client, name: &str) -> Result<()> {
    let id = names::thread(client, name).await?;
    let root = client.thread(id).await?.session_id;
    let all = client.descendants(root).await?;
    draw(&client.thread(root).await?, &all, "", "")
}

fn draw(agent: &Thread, all: &[Thread], branch: &str, indent: &str) -> Result<()> {
    let (ink, role) = (
        Ink::stdout(),
        agent.agent_role.as_ref().map(|role| format!("[{}] ", brief(role, 20))).unwrap_or_default(),
    );
    let children: Vec<_> =
        all.iter().filter(|child| child.parent_thread_id == Some(agent.id)).collect();
    say(format_args!(
        "{branch}{}  {}  {}  {role}{}{}",
        short(agent.id),
        ink.state(&agent.activity),
        ink.on(count(agent.total_tokens as usize, "token")).dim(),
        brief(agent.title(), 60),
        if agent.closed { "  (closed)".into() } else { ink.detail(&agent.activity, 60) }
    ))?;
    for approval in
        agent.pending_approvals.iter().filter(|approval| approval.agent_thread_id.is_none())
    {
        let words = format!("? {}  {}", short(approval.approval_id), brief(&approval.title(), 70));
        say(format_args!(
            "{indent}{}{}",
            if children.is_empty() { "   " } else { "│  " },
            ink.on(words).yellow()
        ))?;
    }
    children.iter().zip(1..).try_for_each(|(child, number)| {
        let (twig, line) =
            if number == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        draw(child, all, &format!("{indent}{twig}"), &format!("{indent}{line}"))
    })
}

pub async fn search(client: &mut Client, words: &str, archived: bool) -> Result<()> {
    let params =
        ThreadSearch { search_term: words.into(), archived: Some(archived), ..Default::default() };
    let (ink, hits) = (Ink::stdout(), client.list(method::ThreadSearch, params, 50).await?);
    if hits.is_empty() {
        note("Nothing found.");
    }
    for hit in hits {
        say(format_args!(
            "{}  {}  {}\n  {}",
            short(hit.thread.id),
            ink.on(brief(hit.thread.title(), 60)).bold(),
            ink.on(ago(hit.thread.updated_at)).dim(),
            brief(&hit.snippet, 200)
        ))?;
    }
    Ok(())
}

pub async fn manage(client: &mut Client, command: ThreadCommand) -> Result<()> {
    use ThreadCommand::*;
    let (Name { thread, .. } | Archive { thread } | Unarchive { thread } | Delete { thread, .. }) =
        &command;
    let thread_id = names::thread(client, thread).await?;
    let done = match command {
        Name { name, .. } => {
            client.call(method::NameSet, &ThreadName { thread_id, name }).await?;
            "Named"
        }
        Archive { .. } => {
            client.call(method::ThreadArchive, &thread_id.into()).await?;
            "Archived"
        }
        Unarchive { .. } => {
            client.call(method::ThreadUnarchive, &thread_id.into()).await?;
            "Unarchived"
        }
        Delete { yes, .. } => {
            if !yes && let Some(keyboard) = Keyboard::open() {
                confirm_stopping(client, thread_id, &keyboard).await?;
            }
            client.call(method::ThreadDelete, &thread_id.into()).await?;
            "Deleted"
        }
    };
    note(format_args!("{done} {thread_id}."));
    Ok(())
}

async fn confirm_stopping(client: &mut Client, id: ThreadId, keyboard: &Keyboard) -> Result<()> {
    let mut tree = client.descendants(id).await?;
    // One that cannot be read has no work to lose, and must stay deletable.
    tree.extend(client.thread(id).await);
    let terminals =
        client.call(method::TerminalsList, &id.into()).await.map_or(0, |it| it.data.len());
    if terminals == 0 && !tree.iter().any(|thread| thread.activity.is_under_way()) {
        return Ok(());
    }
    keyboard.discard();
    note(format_args!(
        "Thread {} is still at work. Stop that work, and delete it for good? [y/N]",
        short(id)
    ));
    let answer = keyboard.line().await.unwrap_or_default().to_lowercase();
    ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was deleted");
    Ok(())
}
