//! `run`, `chat`, `send` and `attach`.

use std::{
    io::{self, IsTerminal, Read},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use rustyline::error::ReadlineError;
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
        wire::{Status, Thread, Turn, TurnStatus},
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
        ensure!(!text.trim().is_empty(), "the prompt is empty; give it as an argument or on stdin");
        ensure!(
            self.idempotency_key.as_deref() != Some(""),
            "the idempotency key is empty; is a variable unset?"
        );
        let mut input = vec![json!({ "type": "text", "text": text.trim() })];
        for image in &self.image {
            input.push(json!({ "type": "localImage", "path": std::path::absolute(image)?.to_str().context("a picture's path is not UTF-8; rename it")? }));
        }
        Ok(
            json!({ "input": input, "clientUserMessageId": self.idempotency_key.clone().unwrap_or_else(fresh_key) }),
        )
    }
}

/// Finds or makes the thread, and follows it.
async fn open(mut client: Client, choice: Choice, key: Option<String>) -> Result<Follower> {
    let cwd = choice.cd.as_deref().map(std::path::absolute).transpose()?;
    let mut params = Value::from(choice.authority.overrides());
    (params["cwd"], params["model"]) =
        (cwd.as_deref().map(|cwd| cwd.to_string_lossy()).into(), choice.model.clone().into());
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

async fn submit(client: &mut Client, thread: ThreadId, mut message: Value) -> Result<Turn> {
    message["threadId"] = json!(thread);
    client.get("turn/start", message, "turn").await
}

async fn mention_background(follower: &mut Follower) -> Result<()> {
    let agents = follower
        .client
        .list::<Thread>("thread/list", json!({ "ancestorThreadId": follower.thread }), usize::MAX)
        .await?;
    let working =
        agents.iter().filter(|agent| matches!(agent.status, Status::Active { .. })).count();
    if working > 0 {
        note(
            Ink::stderr()
                .on(format!(
                    "{} still working; see `selvedge agents {}`",
                    count(working, "sub-agent"),
                    short(follower.thread)
                ))
                .dim(),
        );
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
    client.call(if queue { "thread/queue/add" } else { "turn/start" }, params).await?;
    note(format_args!("Sent; watch with `selvedge attach {}`", short(thread)));
    Ok(())
}

pub async fn chat(client: Client, choice: Choice) -> Result<()> {
    let mut follower = open(client, choice, None).await?;
    note(
        Ink::stderr()
            .on(format!(
                "thread {}; Ctrl-C interrupts a turn, and Ctrl-D leaves",
                short(follower.thread)
            ))
            .dim(),
    );
    if let Some(turn) =
        follower.turn(None).await?.filter(|turn| turn.status == TurnStatus::InProgress)
    {
        Watch::new(&mut follower, Format::default()).join(turn).await?;
    }
    let mut editor = rustyline::DefaultEditor::new()?;
    loop {
        let line = match editor.readline("> ") {
            Ok(line) if !line.trim().is_empty() => line,
            Ok(_) | Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return mention_background(&mut follower).await,
            Err(error) => return Err(error.into()),
        };
        editor.add_history_entry(&line)?;
        let message = json!({ "input": [{ "type": "text", "text": line }], "clientUserMessageId": fresh_key() });
        match submit(&mut follower.client, follower.thread, message).await {
            Ok(turn) => drop(Watch::new(&mut follower, Format::default()).follow(turn.id).await?),
            Err(error) => note(safe(&format!("Not sent: {error:#}"))),
        }
    }
}
