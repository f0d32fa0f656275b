//! `run`, `send` and `attach`.

use std::{
    io::{self, IsTerminal, Read},
    os::unix::fs::FileTypeExt,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use selvedge::{
    ActivityState, ThreadId,
    client::{Client, Follower, fresh_key},
    protocol::{
        Input, MAX_FRAME_BYTES, RpcError, Status, Turn, method,
        params::{
            Overrides, QueueAdd, Request, ThreadName, ThreadSettings, ThreadStart, TurnStart,
        },
    },
};

use super::{
    args::{Choice, Format, Message, Run, Spending},
    job::{BUDGET_SPENT, INTERRUPTED, TIMED_OUT},
    names, note,
    render::Ink,
    say, say_json,
    text::{count, safe, short},
    usage,
    watch::{Manner, Watch},
};
use crate::{connect, home::Home};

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
    pub fn request(&self) -> Result<Request> {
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
        let mut input = vec![Input::Text { text: text.trim().into() }];
        for image in &self.image {
            let path = std::path::absolute(image)?;
            ensure!(path.to_str().is_some(), "a picture's path is not UTF-8; rename it");
            input.push(Input::LocalImage { path });
        }
        Ok(Request::new(input, self.idempotency_key.clone().unwrap_or_else(fresh_key)))
    }
}

impl Choice {
    pub fn overrides(&self, client: &Client) -> Result<Overrides> {
        Ok(Overrides {
            cwd: self.cd.as_deref().map(std::path::absolute).transpose()?,
            model: self.spending.model(),
            max_cost: self.spending.max_cost,
            config: client.context.config.clone(),
            ..self.authority.overrides()?
        })
    }

    /// The thread that it names, if it is not for a new one.
    pub async fn existing(&self, client: &mut Client) -> Result<Option<ThreadId>> {
        let folder = self.cd.as_deref().map(std::path::absolute).transpose()?;
        Ok(match &self.thread {
            Some(name) => Some(names::thread(client, name).await?),
            None if self.latest => Some(names::latest(client, folder).await?),
            None => None,
        })
    }
}

/// Finds the thread, or makes it as `new` says. Also returns the overrides that it has yet to be given.
pub async fn choose(
    home: &Home,
    client: &mut Client,
    choice: Choice,
    new: ThreadStart,
) -> Result<(ThreadId, Overrides)> {
    let mut overrides = choice.overrides(client)?;
    let thread_id = match choice.existing(client).await? {
        Some(id) => id,
        None => {
            connect::start_thread(
                home,
                client,
                ThreadStart { overrides: std::mem::take(&mut overrides), ..new },
            )
            .await?
        }
    };
    if let Some(name) = choice.name {
        client.call(method::NameSet, &ThreadName { thread_id, name }).await?;
    }
    if let Some(error) = &client.config_error {
        note(format_args!("warning: the last good configuration is in force: {}", safe(error)));
    }
    Ok((thread_id, overrides))
}

pub async fn submit(client: &mut Client, thread_id: ThreadId, request: Request) -> Result<Turn> {
    Ok(client.call(method::TurnStart, &TurnStart { thread_id, request }).await?.turn)
}

/// Says what goes on after a turn.
pub async fn mention_background(follower: &mut Follower) -> Result<()> {
    let (client, id) = (&mut follower.client, short(follower.thread));
    let agents = client.descendants(follower.thread).await?;
    let terminals = client.call(method::TerminalsList, &follower.thread.into()).await?.data;
    let asks =
        |agent: &&selvedge::protocol::Thread| agent.activity.state == ActivityState::NeedsPerson;
    let (waiting, working): (Vec<_>, Vec<_>) =
        agents.iter().filter(|agent| agent.activity.is_under_way()).partition(asks);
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

/// This process serves the home meanwhile, so other commands can watch and answer.
pub async fn run_without_daemon(
    home: &Home,
    config: serde_json::Map<String, serde_json::Value>,
    job: Run,
) -> Result<ExitCode> {
    ensure!(
        home.dial().await.is_err(),
        "a daemon serves this home; leave out --no-daemon, or run `selvedge daemon stop`"
    );
    ensure!(!home.host_mark().exists(), "this home belongs to another program; set SELVEDGE_HOME");
    let mut status = ExitCode::from(INTERRUPTED);
    let work = async |_: &crate::app_server::AppServer| {
        status = run(home, connect::client_of_running(home, config), job).await?;
        Ok(())
    };
    crate::daemon::serve_during(home, &[], None, work).await?;
    Ok(status)
}

pub async fn run(home: &Home, mut client: Client, run: Run) -> Result<ExitCode> {
    ensure!(
        !run.choice.latest || run.message.idempotency_key.is_none(),
        "the latest thread can change between two runs; with --idempotency-key, use --thread"
    );
    let request = run.job.add_to(run.message.request()?)?;
    let began = usage::now_ms();
    let is_new =
        run.choice.thread.is_none() && !run.choice.latest && run.message.idempotency_key.is_none();
    let new = ThreadStart {
        idempotency_key: run.message.idempotency_key,
        worktree: Some(run.job.worktree),
        from: run.job.from.clone(),
        on: run.job.on.clone(),
        once: Some(run.job.once),
        ..ThreadStart::default()
    };
    let (thread, overrides) = choose(home, &mut client, run.choice, new).await?;
    let (mut follower, described) = Follower::new(client, thread, Overrides::default()).await?;
    let manner = Manner {
        format: run.format,
        declines_unanswerable: run.no_daemon,
        whole_job: run.wait
            || run.no_daemon
            || run.job.is_asked_for()
            || described.worktree_of.is_some(),
        has_schema: run.job.output_schema.is_some(),
    };
    let manner = manner.for_goal_of(&mut follower).await?;
    let submitted = submit(&mut follower.client, thread, Request { overrides, ..request }).await;
    // A job that was refused leaves no empty thread behind.
    if is_new && submitted.as_ref().is_err_and(|error| error.is::<RpcError>()) {
        drop(follower.client.call(method::ThreadDelete, &thread.into()).await);
    }
    let turn = submitted?;
    if run.detach {
        note(format_args!(
            "Working in the background; watch with `selvedge attach {}`",
            short(thread)
        ));
        return if run.format.json {
            say_json(&serde_json::json!({ "threadId": thread, "turnId": turn.id }))
        } else {
            say(thread)
        }
        .map(|()| ExitCode::SUCCESS);
    }
    note(Ink::stderr().on(format!("thread {}", short(thread))).dim());
    let following = see_through(&mut follower, &turn, began, manner);
    let status = match tokio::time::timeout(run.timeout.unwrap_or(Duration::MAX), following).await {
        Ok(status) => status?,
        Err(_) => stop_for_time(&mut follower.client, thread).await?,
    };
    if run.no_daemon {
        end_terminals(&mut follower.client, thread).await?;
    }
    // After Ctrl-C the daemon may not be answering.
    if run.format.json && status != INTERRUPTED.into() {
        say_json(&follower.client.call(method::ThreadReport, &thread.into()).await?)?;
    }
    Ok(status)
}

async fn stop_for_time(client: &mut Client, thread: ThreadId) -> Result<ExitCode> {
    client.call(method::ThreadStop, &thread.into()).await?;
    client.wait_for_job(thread, |_| ()).await?;
    note(format_args!("The time is up, and {} has been stopped.", short(thread)));
    Ok(TIMED_OUT.into())
}

/// They would outlive this process.
async fn end_terminals(client: &mut Client, root: ThreadId) -> Result<()> {
    let agents = client.descendants(root).await?;
    for thread in agents.iter().map(|agent| agent.id).chain([root]) {
        client.call(method::TerminalsClean, &thread.into()).await?;
        while !client.call(method::TerminalsList, &thread.into()).await?.data.is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
    Ok(())
}

async fn see_through(
    follower: &mut Follower,
    turn: &Turn,
    began_ms: u64,
    manner: Manner,
) -> Result<ExitCode> {
    let (status, began_ms) = match follower.turn(Some(turn.id)).await? {
        Some(earlier) => (
            Watch::new(follower, manner).join(earlier).await?,
            turn.started_at.map_or(began_ms, |at| at * 1000),
        ),
        None => (Watch::new(follower, manner).follow(turn.id).await?, began_ms),
    };
    // After Ctrl-C the daemon may not be answering.
    if status != INTERRUPTED.into() {
        mention_background(follower).await?;
        usage::sum_up(&mut follower.client, follower.thread, began_ms).await?;
    }
    if status == BUDGET_SPENT.into() {
        note(format_args!(
            "Raise the limit, as with --max-cost, and go on with `selvedge retry {}`.",
            short(follower.thread)
        ));
    }
    Ok(status)
}

pub async fn retry(
    mut client: Client,
    name: &str,
    spending: Spending,
    detach: bool,
) -> Result<ExitCode> {
    let (began, thread_id) = (usage::now_ms(), names::thread(&mut client, name).await?);

    let overrides = Overrides {
        model: spending.model(),
        max_cost: spending.max_cost,
        config: client.context.config.clone(),
        ..Overrides::default()
    };
    let (mut follower, _) = Follower::new(client, thread_id, Overrides::default()).await?;
    let manner = Manner::default().for_goal_of(&mut follower).await?;
    let turn = follower
        .client
        .call(method::TurnRetry, &ThreadSettings { thread_id, overrides })
        .await?
        .turn;
    if detach {
        note(format_args!("Going on; watch with `selvedge attach {}`", short(thread_id)));
        return Ok(ExitCode::SUCCESS);
    }
    see_through(&mut follower, &turn, began, manner).await
}

pub async fn attach(mut client: Client, name: &str, format: Format) -> Result<ExitCode> {
    let id = names::thread(&mut client, name).await?;
    let (mut follower, thread) = Follower::new(client, id, Overrides::default()).await?;
    if let Status::SystemError { message } = thread.status {
        bail!(message);
    }
    let turn = follower
        .turn(None)
        .await?
        .context("the thread has had no turn yet; start one with `selvedge send`")?;
    let manner = Manner { format, ..Manner::default() }.for_goal_of(&mut follower).await?;
    let status = Watch::new(&mut follower, manner).join(turn).await?;
    mention_background(&mut follower).await.map(|()| status)
}

pub async fn send(client: &mut Client, name: &str, message: Message, queue: bool) -> Result<()> {
    let mut request = message.request()?;
    request.overrides.config = client.context.config.clone();
    let thread_id = names::thread(client, name).await?;
    if queue {
        client.call(method::QueueAdd, &QueueAdd { thread_id, request }).await?;
    } else {
        submit(client, thread_id, request).await?;
    }
    note(format_args!("Sent; watch with `selvedge attach {}`", short(thread_id)));
    Ok(())
}
