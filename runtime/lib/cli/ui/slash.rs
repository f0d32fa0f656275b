//! The commands that start with `/`, which `chat` and editors share.

use anyhow::{Result, bail, ensure};

use crate::{
    Answer, ThreadId, TurnId,
    client::{Client, fresh_key},
    job::{GoalStatus, MergeEnd, MergeOptions, MergeTarget},
    protocol::{
        Thread,
        editing::{Mode, ReviewStart, ReviewTarget},
        method,
        params::{
            DiffRead, Folder, GoalSet, MergeStart, MergeWait, ModelList, OfFolders, OfTurn,
            Overrides, ThreadSettings, ThreadUndo, ThreadWait,
        },
    },
};

const QUICK_MERGE_MS: u64 = 10_000;
const PERMISSIONS: &str = "The sandboxes are read-only, workspace-write and danger-full-access. The policies are untrusted, on-request and never.";

pub struct Command {
    pub name: &'static str,
    pub arguments: &'static str,
    pub about: &'static str,
}

pub fn is_command(name: &str) -> bool {
    COMMANDS.iter().any(|command| command.name.eq_ignore_ascii_case(name))
}

pub const COMMANDS: [Command; 12] = [
    Command {
        name: "model",
        arguments: "[NAME]",
        about: "list the models, or go on with this one",
    },
    Command { name: "diff", arguments: "", about: "show all that the thread has changed" },
    Command {
        name: "undo",
        arguments: "",
        about: "put back the files of the latest turn that changed any",
    },
    Command { name: "compact", arguments: "", about: "shorten the conversation" },
    Command {
        name: "goal",
        arguments: "[TASK [--until COMMAND] | pause | resume | clear]",
        about: "show or set the goal",
    },
    Command {
        name: "plan",
        arguments: "",
        about: "turn plan mode on or off; in it, nothing is written",
    },
    Command {
        name: "review",
        arguments: "[WHAT]",
        about: "review the uncommitted changes, or what you name",
    },
    Command {
        name: "permissions",
        arguments: "[SANDBOX] [POLICY]",
        about: "show or set the sandbox, and when you are asked",
    },
    Command { name: "mcp", arguments: "", about: "list the MCP servers and their tools" },
    Command {
        name: "jobs",
        arguments: "",
        about: "list this project's jobs that are not yet merged or discarded",
    },
    Command {
        name: "merge",
        arguments: "[JOB] [--commit] [--resolve]",
        about: "merge a job's work, or this thread's",
    },
    Command { name: "decline", arguments: "[REASON]", about: "decline what waits, and say why" },
];

pub enum Done {
    Said(String),
    Diff(String),
    Started(TurnId),
}

/// The name and the rest of a line that starts with `/`.
pub fn split(line: &str) -> Option<(String, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((name.to_lowercase(), rest.trim()))
}

pub async fn configure(
    client: &mut Client,
    thread_id: ThreadId,
    overrides: Overrides,
) -> Result<()> {
    client.call(method::SettingsUpdate, &ThreadSettings { thread_id, overrides }).await.map(drop)
}

/// `None` if the line is not one of [`COMMANDS`].
pub async fn run(client: &mut Client, thread: ThreadId, line: &str) -> Result<Option<Done>> {
    let Some((name, rest)) = split(line) else { return Ok(None) };
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        return Ok(None);
    };
    ensure!(rest.is_empty() || !command.arguments.is_empty(), "/{name} takes no more words");
    Ok(Some(match command.name {
        "model" => Done::Said(model(client, thread, rest).await?),
        "diff" => diff(client, thread).await?,
        "undo" => Done::Said(undo(client, thread).await?),
        "compact" => {
            Done::Started(client.call(method::CompactStart, &thread.into()).await?.turn_id)
        }
        "goal" => Done::Said(goal(client, thread, rest).await?),
        "plan" => Done::Said(plan(client, thread).await?.into()),
        "permissions" => Done::Said(permissions(client, thread, rest).await?),
        "mcp" => Done::Said(servers(client, thread).await?),
        "jobs" => Done::Said(jobs(client, thread).await?),
        "merge" => Done::Said(merge(client, thread, rest).await?),
        "decline" => Done::Said(decline(client, thread, rest).await?),
        _ if rest.is_empty() => {
            Done::Started(review(client, thread, ReviewTarget::UncommittedChanges).await?)
        }
        _ => Done::Started(
            review(client, thread, ReviewTarget::Custom { instructions: rest.into() }).await?,
        ),
    }))
}

pub async fn review(
    client: &mut Client,
    thread_id: ThreadId,
    target: ReviewTarget,
) -> Result<TurnId> {
    let params = ReviewStart { thread_id, target, client_user_message_id: Some(fresh_key()) };
    Ok(client.call(method::ReviewStart, &params).await?.turn.id)
}

async fn model(client: &mut Client, thread: ThreadId, name: &str) -> Result<String> {
    if name.is_empty() {
        let models = client.call(method::ModelList, &ModelList::default()).await?.data;
        let names: String =
            models.iter().map(|model| format!("\n  {}", model.qualified_name)).collect();
        return Ok(format!("Choose with /model NAME:{names}"));
    }
    configure(client, thread, Overrides { model: Some(name.into()), ..Overrides::default() })
        .await?;
    let thread = client.thread(thread).await?;
    Ok(format!("The model is now {}/{}.", thread.model_provider, thread.model))
}

async fn diff(client: &mut Client, thread_id: ThreadId) -> Result<Done> {
    let params = DiffRead { turn: OfTurn { thread_id, turn_id: None }, all: Some(true) };
    let found = client.call(method::DiffRead, &params).await?;
    let skipped: String =
        found.skipped.iter().map(|note| format!("Not covered: {note}\n")).collect();
    Ok(match found.diff.is_empty() {
        true => Done::Said(skipped + "No file was changed."),
        false => Done::Diff(found.diff + &skipped),
    })
}

/// Each time, it goes one turn further back.
async fn undo(client: &mut Client, thread_id: ThreadId) -> Result<String> {
    let turns = client.call(method::ChangesList, &thread_id.into()).await?.data;
    let latest = turns
        .iter()
        .rfind(|turn| turn.thread_id == thread_id && !turn.is_undone && !turn.diff.is_empty());
    let Some(latest) = latest else { return Ok("Nothing is left to undo.".into()) };
    let params = ThreadUndo {
        turn: OfTurn { thread_id, turn_id: Some(latest.turn_id) },
        ..Default::default()
    };
    let undone = client.call(method::ThreadUndo, &params).await?;
    let line = |path: &std::path::PathBuf| {
        let doubt = if undone.uncertain_files.contains(path) {
            " (it changed while a command ran)"
        } else {
            ""
        };
        format!("\n  {}{doubt}", path.display())
    };
    let Some(copies) = &undone.copies else {
        return Ok(format!("{} were put back.", undone.restored_files.len()));
    };
    let names: String = undone.restored_files.iter().map(line).collect();
    Ok(format!("Put back:{names}\nWhat they held is in {}", copies.display()))
}

async fn goal(client: &mut Client, thread_id: ThreadId, words: &str) -> Result<String> {
    let mut params = GoalSet { thread_id, ..GoalSet::default() };
    match words.to_lowercase().as_str() {
        "" => {}
        "clear" => _ = client.call(method::GoalClear, &thread_id.into()).await?,
        "pause" => params.status = Some(GoalStatus::Paused),
        "resume" => params.status = Some(GoalStatus::Active),
        _ => {
            let mut parts = words.split("--until").map(|part| part.trim().to_string());
            // As in a shell, a check may stand in quotes.
            let unquoted = |check: String| {
                shlex::split(&check)
                    .filter(|words| words.len() == 1)
                    .map_or(check, |words| words.concat())
            };
            params.objective = parts.next();
            params.checks = Some(parts.map(unquoted).collect());
        }
    }
    if params.status.is_some() || params.objective.is_some() {
        client.call(method::GoalSet, &params).await?;
    }
    let Some(goal) = client.call(method::GoalGet, &thread_id.into()).await?.goal else {
        return Ok("There is no goal.".into());
    };
    let checks: String = goal.checks.iter().map(|check| format!("\n  until {check}")).collect();
    let reason = goal.reason.map(|reason| format!(", since {reason}")).unwrap_or_default();
    let status = format!("{:?}", goal.status).to_lowercase();
    Ok(format!("Goal ({status}{reason}): {}{checks}", goal.objective))
}

async fn plan(client: &mut Client, thread: ThreadId) -> Result<&'static str> {
    let (mode, words) = match client.thread(thread).await?.planning {
        true => (Mode::Default, "Plan mode is off."),
        false => (Mode::Plan, "Plan mode is on: the agent only reads. /plan turns it off."),
    };
    configure(
        client,
        thread,
        Overrides { collaboration_mode: Some(mode.into()), ..Overrides::default() },
    )
    .await?;
    Ok(words)
}

async fn permissions(client: &mut Client, thread: ThreadId, words: &str) -> Result<String> {
    let mut overrides = Overrides::default();
    for word in words.to_lowercase().split_whitespace() {
        match (serde_json::from_value(word.into()), serde_json::from_value(word.into())) {
            (Ok(sandbox), _) => overrides.sandbox = Some(sandbox),
            (_, Ok(policy)) => overrides.approval_policy = Some(policy),
            _ => bail!("{word:?} is neither a sandbox nor a policy. {PERMISSIONS}"),
        }
    }
    configure(client, thread, overrides).await?;
    let thread = client.thread(thread).await?;
    let sandbox = serde_json::json!(thread.sandbox_mode);
    let policy = serde_json::json!(thread.approval_policy);
    Ok(format!(
        "The sandbox is {sandbox}, and the policy for asking you is {policy}.\n{PERMISSIONS}"
    ))
}

async fn servers(client: &mut Client, thread: ThreadId) -> Result<String> {
    let params = OfFolders { thread_id: Some(thread), cwds: None };
    let mut lines = Vec::new();
    for server in client.call(method::McpStatusList, &params).await?.data {
        let tools = Vec::from_iter(server.tools.keys().cloned()).join(", ");
        lines.push(format!("{}: {}", server.name, server.tools_error.unwrap_or(tools)));
    }
    if lines.is_empty() {
        return Ok("There is no server; add one with `selvedge mcp add`.".into());
    }
    Ok(lines.join("\n"))
}

async fn open_jobs(client: &mut Client, thread: ThreadId) -> Result<Vec<Thread>> {
    let thread = client.thread(thread).await?;
    let project = Folder { cwd: Some(thread.worktree_of.unwrap_or(thread.cwd)) };
    Ok(client.call(method::JobList, &project).await?.data)
}

async fn jobs(client: &mut Client, thread: ThreadId) -> Result<String> {
    let mut lines = Vec::new();
    for job in open_jobs(client, thread).await? {
        let title = job.title().lines().next().unwrap_or_default();
        lines.push(format!("{}  {:12}  {title:.70}", job.id.short(), job.job.standing));
    }
    if lines.is_empty() {
        return Ok("This project has no open job.".into());
    }
    Ok(lines.join("\n"))
}

/// A merge runs checks, and may have its agent work for long. So this only waits for a quick one.
async fn merge(client: &mut Client, thread: ThreadId, words: &str) -> Result<String> {
    let mut options = MergeOptions::default();
    let mut job = thread;
    for word in words.split_whitespace() {
        match word {
            "--commit" => options.target = MergeTarget::Commit,
            "--resolve" => options.resolve = true,
            name => job = crate::cli::ui::names::thread(client, name).await?,
        }
    }
    let idempotency_key = fresh_key();
    let start =
        MergeStart { thread_ids: vec![job], idempotency_key: idempotency_key.clone(), options };
    client.call(method::MergeStart, &start).await?;
    let wait = MergeWait {
        idempotency_key,
        wait: ThreadWait { thread_id: job, timeout_ms: Some(QUICK_MERGE_MS) },
    };
    let id = job.short();
    Ok(match client.call(method::MergeWait, &wait).await?.end {
        None => format!("{id} is being merged; /jobs shows how that ends."),
        Some(MergeEnd::Merged { commit: Some(commit), .. }) => {
            format!("Committed {id} as {commit:.12}.")
        }
        Some(MergeEnd::Merged { .. }) => format!("Merged {id} into your files."),
        Some(end) if end.can_be_resolved() => {
            format!("Not merged: {end}\n/merge {id} --resolve has its agent fix that.")
        }
        Some(end) => format!("Not merged: {end}"),
    })
}

pub fn declining(reason: &str) -> Answer {
    if reason.is_empty() { Answer::Decline } else { Answer::DeclineBecause(reason.into()) }
}

async fn decline(client: &mut Client, thread: ThreadId, reason: &str) -> Result<String> {
    let waiting = client.thread(thread).await?.pending_approvals;
    let Some(first) = waiting.first() else { bail!("nothing waits for an answer") };
    ensure!(client.answer(first, declining(reason)).await?, "it has just been settled elsewhere");
    Ok("Declined.".into())
}
