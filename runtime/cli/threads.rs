//! Looking at threads, and changing them.

use std::io::IsTerminal;

use anyhow::Result;
use selvedge::ThreadId;
use serde_json::{Value, json};

use super::{
    args::{Format, OfTurn, ThreadCommand},
    names, note, print,
    render::Ink,
    say, say_json,
    screen::rest_of,
    shown,
    text::{ago, brief, count, safe, short},
};
use crate::{
    app_server::wire::{Body, Status, Thread, Turn, TurnStatus},
    client::Client,
};

pub async fn list(client: &mut Client, archived: bool, limit: usize, format: Format) -> Result<()> {
    let (ink, threads) = (
        Ink::stdout(),
        client
            .list::<Thread>(
                "thread/list",
                json!({ "sortKey": "updated_at", "archived": archived }),
                limit,
            )
            .await?,
    );
    if threads.is_empty() {
        note(if archived {
            "No thread is archived."
        } else {
            "No threads yet; start one with `selvedge run \"a task\"`."
        });
    }
    threads.iter().try_for_each(|thread| match format.json {
        true => say_json(thread),
        false => say(format_args!(
            "{}  {:7}  {:11}  {}  {}",
            short(thread.id),
            ink.state(thread),
            ago(thread.updated_at),
            brief(thread.title(), 60),
            ink.on(safe(&thread.cwd.to_string_lossy())).dim()
        )),
    })
}

/// Calls `each` with every turn and all its items, a page at a time.
pub async fn each_turn(
    client: &mut Client,
    thread: ThreadId,
    mut each: impl FnMut(Turn) -> Result<()>,
) -> Result<()> {
    let mut params =
        json!({ "threadId": thread, "itemsView": "full", "sortDirection": "asc", "limit": 20 });
    loop {
        let mut page = client.call("thread/turns/list", params.clone()).await?;
        serde_json::from_value::<Vec<Turn>>(page["data"].take())?
            .into_iter()
            .try_for_each(&mut each)?;
        params["cursor"] = page["nextCursor"].take();
        if params["cursor"].is_null() {
            return Ok(());
        }
    }
}

pub async fn show(client: &mut Client, name: &str) -> Result<()> {
    let id = names::thread(client, name).await?;
    let (ink, thread) = (Ink::stdout(), client.thread(id).await?);
    let about = format!(
        "{}/{} in {}, {} tokens",
        thread.model_provider,
        thread.model,
        thread.cwd.display(),
        thread.total_tokens
    );
    say(format_args!(
        "{}  {}  {}\n{}",
        thread.id,
        ink.state(&thread),
        ink.on(brief(thread.title(), 60)).bold(),
        ink.on(safe(&about)).dim()
    ))?;
    each_turn(client, id, |turn| {
        say(ink
            .on(format!("\nturn {}, {}", short(turn.id), ago(turn.started_at.unwrap_or_default())))
            .dim())?;
        for item in turn.items.iter().filter(|item| !item.abandoned) {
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
    if let Status::SystemError { message } = &thread.status {
        say(ink.on(safe(message)).red())?;
    }
    thread.pending_approvals.iter().try_for_each(|approval| say(ink.approval(approval)))
}

pub async fn interrupt(client: &mut Client, name: &str, tree: bool) -> Result<()> {
    let id = names::thread(client, name).await?;
    client
        .call(if tree { "thread/stop" } else { "turn/interrupt" }, json!({ "threadId": id }))
        .await?;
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
    let (root, all) = (
        client.thread(root).await?,
        client
            .list::<Thread>("thread/list", json!({ "ancestorThreadId": root }), usize::MAX)
            .await?,
    );
    draw(&root, &all, "", "")
}

fn draw(agent: &Thread, all: &[Thread], branch: &str, indent: &str) -> Result<()> {
    let (ink, role) = (
        Ink::stdout(),
        agent.agent_role.as_ref().map(|role| format!("[{}] ", brief(role, 20))).unwrap_or_default(),
    );
    let children: Vec<_> =
        all.iter().filter(|child| child.parent_thread_id == Some(agent.id)).collect();
    say(format_args!(
        "{branch}{}  {}  {}  {role}{}",
        short(agent.id),
        ink.state(agent),
        ink.on(count(agent.total_tokens as usize, "token")).dim(),
        brief(agent.title(), 60)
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

async fn call_on_turn(client: &mut Client, method: &str, of: OfTurn) -> Result<Value> {
    let thread = names::thread(client, &of.named.thread).await?;
    let turn = match of.turn {
        Some(typed) => Some(names::turn(client, thread, &typed).await?),
        None => None,
    };
    let reply = client.call(method, json!({ "threadId": thread, "turnId": turn })).await?;
    reply["skipped"]
        .as_array()
        .into_iter()
        .flatten()
        .for_each(|skipped| note(format_args!("not covered: {}", shown(skipped))));
    if !client
        .list::<Thread>("thread/list", json!({ "ancestorThreadId": thread }), 1)
        .await?
        .is_empty()
    {
        note(format_args!(
            "Sub-agents have diffs of their own; `selvedge agents {}` names them.",
            short(thread)
        ));
    }
    Ok(reply)
}

pub async fn diff(client: &mut Client, of: OfTurn) -> Result<()> {
    match call_on_turn(client, "thread/diff/read", of).await?["diff"].as_str().unwrap_or_default() {
        "" => note("No file was changed."),
        diff if std::io::stdout().is_terminal() => say(Ink::stdout().diff("", diff))?,
        // Byte for byte, so that `git apply` takes it.
        diff => print(diff)?,
    }
    Ok(())
}

pub async fn undo(client: &mut Client, of: OfTurn) -> Result<()> {
    let reply = call_on_turn(client, "thread/undo", of).await?;
    let restored = reply["restoredFiles"].as_array().map(Vec::as_slice).unwrap_or_default();
    if restored.is_empty() {
        note(format_args!(
            "Nothing of turn {} is left to undo; name an earlier turn with --turn.",
            short(shown(&reply["turnId"]))
        ));
        return Ok(());
    }
    note(format_args!(
        "Put back {} of turn {}.",
        count(restored.len(), "file"),
        short(shown(&reply["turnId"]))
    ));
    restored.iter().try_for_each(|path| say(shown(path)))
}

pub async fn search(client: &mut Client, words: &str, archived: bool) -> Result<()> {
    let (ink, hits) = (
        Ink::stdout(),
        client
            .list::<Value>(
                "thread/search",
                json!({ "searchTerm": words, "archived": archived }),
                50,
            )
            .await?,
    );
    if hits.is_empty() {
        note("Nothing found.");
    }
    hits.into_iter().try_for_each(|mut hit| {
        let (thread, snippet) = (
            serde_json::from_value::<Thread>(hit["thread"].take())?,
            brief(hit["snippet"].as_str().unwrap_or_default(), 200),
        );
        say(format_args!(
            "{}  {}  {}\n  {snippet}",
            short(thread.id),
            ink.on(brief(thread.title(), 60)).bold(),
            ink.on(ago(thread.updated_at)).dim()
        ))
    })
}

pub async fn manage(client: &mut Client, command: ThreadCommand) -> Result<()> {
    let (method, done, typed, name) = match command {
        ThreadCommand::Name { thread, name } => ("thread/name/set", "Named", thread, Some(name)),
        ThreadCommand::Archive { thread } => ("thread/archive", "Archived", thread, None),
        ThreadCommand::Unarchive { thread } => ("thread/unarchive", "Unarchived", thread, None),
        ThreadCommand::Delete { thread } => ("thread/delete", "Deleted", thread, None),
    };
    let id = names::thread(client, &typed).await?;
    client.call(method, json!({ "threadId": id, "name": name })).await?;
    note(format_args!("{done} {id}."));
    Ok(())
}
