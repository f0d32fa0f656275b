//! `run`, `send` and `attach`.

use std::{
    io::{self, IsTerminal, Read},
    os::unix::fs::FileTypeExt,
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use selvedge::ThreadId;
use serde_json::{Value, json};

use super::{
    args::{Choice, Format, Message, Run},
    names, note,
    render::Ink,
    say, say_json,
    text::{count, safe, short},
    watch::Watch,
};
use crate::{
    app_server::{
        MAX_FRAME_BYTES,
        wire::{Status, Thread, Turn},
    },
    client::{Client, Follower, fresh_key},
};

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_FRAME_BYTES as u64)
        .read_to_end(&mut bytes)
        .context("stdin cannot be read")?;
    ensure!(
        bytes.len() < MAX_FRAME_BYTES,
        "the prompt is too long; put it in a file, and name the file"
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "the prompt on stdin is not UTF-8; convert it with iconv");
    Ok(text.replace("\r\n", "\n"))
}

impl Message {
    /// Always with a key, so that the request can be sent again after a lost connection.
    fn params(&self) -> Result<Value> {
        let words: Vec<_> = self.prompt.iter().filter(|word| *word != "-").cloned().collect();
        let piped =
            words.len() < self.prompt.len() || words.is_empty() && !io::stdin().is_terminal();
        let text =
            format!("{}\n\n{}", words.join(" "), if piped { read_stdin()? } else { String::new() });
        let is_fed = std::fs::metadata("/dev/stdin")
            .is_ok_and(|it| it.is_file() || it.file_type().is_fifo());
        if is_fed && !piped {
            note("stdin is not read; to send it too, add - to the prompt");
        }
        ensure!(!text.trim().is_empty(), "the prompt is empty; give it as an argument or on stdin");
        ensure!(
            self.idempotency_key.as_deref() != Some(""),
            "the idempotency key is empty; is a variable unset?"
        );
        let mut input = vec![json!({ "type": "text", "text": text.trim() })];
        for image in &self.image {
            input.push(json!({
                "type": "localImage",
                "path": std::path::absolute(image)?.to_str().context("a picture's path is not UTF-8; rename it")?,
            }));
        }
        Ok(json!({
            "input": input,
            "clientUserMessageId": self.idempotency_key.clone().unwrap_or_else(fresh_key),
        }))
    }
}

/// Finds or makes the thread, and follows it.
pub async fn open(mut client: Client, choice: Choice, key: Option<String>) -> Result<Follower> {
    let cwd = choice.cd.as_deref().map(std::path::absolute).transpose()?;
    let mut params = Value::from(choice.authority.overrides());
    (params["cwd"], params["model"]) =
        (cwd.as_deref().map(|cwd| cwd.to_string_lossy()).into(), choice.model.clone().into());
    params["config"] = client.config();
    let id = match &choice.thread {
        Some(name) => names::thread(&mut client, name).await?,
        None if choice.latest => names::latest(&mut client, cwd).await?,
        None => client.start_thread(params.take(), key).await?,
    };
    if let Some(name) = choice.name {
        client.call("thread/name/set", json!({ "threadId": id, "name": name })).await?;
    }
    client.config_error.iter().for_each(|error| {
        note(format_args!("warning: the last good configuration is in force: {}", safe(error)))
    });
    Ok(Follower::new(client, id, params).await?.0)
}

pub async fn submit(client: &mut Client, thread: ThreadId, mut message: Value) -> Result<Turn> {
    message["threadId"] = json!(thread);
    client.get("turn/start", message, "turn").await
}

/// Says what goes on after a turn.
pub async fn mention_background(follower: &mut Follower) -> Result<()> {
    let (client, id) = (&mut follower.client, short(follower.thread));
    let agents = client
        .list::<Thread>("thread/list", json!({ "ancestorThreadId": follower.thread }), usize::MAX)
        .await?;
    let terminals: Vec<Value> = client
        .get("thread/backgroundTerminals/list", json!({ "threadId": follower.thread }), "data")
        .await?;
    let active = agents.iter().filter(|agent| matches!(agent.status, Status::Active { .. }));
    let (waiting, working): (Vec<_>, Vec<_>) =
        active.partition(|agent| !agent.pending_approvals.is_empty());
    let mentions = [
        (waiting.len(), "sub-agent", "waiting for you; see `selvedge approvals`".into()),
        (working.len(), "sub-agent", format!("still working; see `selvedge agents {id}`")),
        (
            terminals.len(),
            "command",
            format!("still running; stop with `selvedge interrupt --tree {id}`"),
        ),
    ];
    for (number, noun, words) in mentions.into_iter().filter(|mention| mention.0 > 0) {
        note(Ink::stderr().on(format!("{} {words}", count(number, noun))).dim());
    }
    Ok(())
}

pub async fn run(client: Client, run: Run) -> Result<ExitCode> {
    ensure!(
        !run.choice.latest || run.message.idempotency_key.is_none(),
        "the latest thread can change between two runs; with --idempotency-key, use --thread"
    );
    let message = run.message.params()?;
    let mut follower = open(client, run.choice, run.message.idempotency_key).await?;
    let (thread, turn) =
        (follower.thread, submit(&mut follower.client, follower.thread, message).await?);
    if run.detach {
        note(format_args!(
            "Working in the background; watch with `selvedge attach {}`",
            short(thread)
        ));
        return if run.format.json {
            say_json(&json!({ "threadId": thread, "turnId": turn.id }))
        } else {
            say(thread)
        }
        .map(|()| ExitCode::SUCCESS);
    }
    note(Ink::stderr().on(format!("thread {}", short(thread))).dim());
    let status = match follower.turn(Some(turn.id)).await? {
        Some(turn) => Watch::new(&mut follower, run.format).join(turn).await?,
        None => Watch::new(&mut follower, run.format).follow(turn.id).await?,
    };
    if status == ExitCode::SUCCESS {
        mention_background(&mut follower).await?;
    }
    Ok(status)
}

pub async fn attach(mut client: Client, name: &str, format: Format) -> Result<ExitCode> {
    let id = names::thread(&mut client, name).await?;
    let (mut follower, thread) = Follower::new(client, id, Value::Null).await?;
    if let Status::SystemError { message } = thread.status {
        bail!(message);
    }
    let turn = follower
        .turn(None)
        .await?
        .context("the thread has had no turn yet; start one with `selvedge send`")?;
    let status = Watch::new(&mut follower, format).join(turn).await?;
    mention_background(&mut follower).await.map(|()| status)
}

pub async fn send(client: &mut Client, name: &str, message: Message, queue: bool) -> Result<()> {
    let mut params = message.params()?;
    let thread = names::thread(client, name).await?;
    params["threadId"] = json!(thread);
    if client.config() != json!({}) {
        client
            .call(
                "thread/settings/update",
                json!({ "threadId": thread, "config": client.config() }),
            )
            .await?;
    }
    client.call(if queue { "thread/queue/add" } else { "turn/start" }, params).await?;
    note(format_args!("Sent; watch with `selvedge attach {}`", short(thread)));
    Ok(())
}
