//! Following a command through its spool. A first run and a recovery are the same loop.

use std::{future::pending, path::Path, sync::Arc, time::Duration};

use selvedge_sandbox::{Bell, Command, Ending, Exit, Found, Output, Spool};
use selvedge_storage::Digest;
use tokio::time::{Instant, sleep};

use super::{Assignment, Product, confinement, unknown};
use crate::{
    Result,
    catalog::DEFAULT_OUTPUT_BYTES,
    event::{Action, Content, Effect, Exec, Outcome, OutputId, Typing},
    observer::LiveText,
    owner::{Done, Finished, Intent},
    text::{Cleaner, abridge, clean, pointer},
};

const MAX_ITEM_OUTPUT_BYTES: usize = 64 << 10;
const MAX_LAUNCHES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

fn spool_of(job: &Assignment, intent: &Intent) -> Spool {
    job.world.sandbox.spool(&intent.spool.unwrap_or_default().to_string())
}

pub(super) async fn run(job: &Assignment, intent: &Intent, exec: &Exec) -> Result<Product> {
    follow(job, intent, exec, Some(Duration::from_millis(exec.yield_ms))).await
}

pub(super) async fn watch(job: &Assignment, intent: &Intent) -> Result<Product> {
    let Action::Exec(exec) = &*intent.action else {
        return Ok(unknown("the session has no command").into());
    };
    follow(job, intent, exec, None).await
}

async fn follow(
    job: &Assignment,
    intent: &Intent,
    exec: &Exec,
    patience: Option<Duration>,
) -> Result<Product> {
    let spool = spool_of(job, intent);
    let mut stream = Stream::new(job.feed.text(intent.caller.idempotency_key));
    let (mut began, mut pause, mut launches, mut bell) = (Instant::now(), FIRST_PAUSE, 0, None);
    let not_run =
        |outcome, cause: &str| Ok(Finished::saying(outcome, format!("Not run: {cause}.")).into());
    loop {
        let stopping = job.stop.is_cancelled();
        if stopping {
            spool.stop();
        }
        match spool.inspect()? {
            Found::Withdrawn => {
                return not_run(Outcome::Interrupted, "it was interrupted before it started");
            }
            Found::Ticket if bell.is_some() => {}
            Found::Ticket if !exec.cwd.is_dir() => {
                return not_run(
                    Outcome::Failed,
                    &format!("the workdir {} is not a folder", exec.cwd.display()),
                );
            }
            Found::Ticket if launches == MAX_LAUNCHES => {
                return not_run(Outcome::SandboxFailed, "its runner keeps dying");
            }
            Found::Ticket => {
                match job.world.sandbox.launch(&spool, describe(job, intent, exec)).await {
                    Ok(launched) => {
                        (bell, launches, began) = (Some(launched), launches + 1, Instant::now())
                    }
                    Err(error) => return not_run(Outcome::SandboxFailed, &error.to_string()),
                }
            }
            Found::Running => {
                stream.catch_up(&spool)?;
                if !stopping && patience.is_some_and(|patience| began.elapsed() >= patience) {
                    return Ok(so_far(&spool, 0, exec.max_output_bytes)?.into());
                }
            }
            Found::Exited(exit, output) => {
                stream.catch_up(&spool)?;
                return Ok(conclude(
                    Finished { effect: effect_of(exit), ..unknown("") },
                    &output,
                    exec,
                ));
            }
            Found::Lost => {
                let output = spool.output(0).unwrap_or_default();
                return Ok(conclude(
                    unknown("the machine or the command's runner stopped while it ran"),
                    &output,
                    exec,
                ));
            }
        }
        tokio::select! {
            () = ring(&mut bell) => bell = None,
            () = job.stop.cancelled(), if !stopping => pause = FIRST_PAUSE,
            () = sleep(pause) => pause = (pause * 3 / 2).min(LONGEST_PAUSE),
        }
    }
}

async fn ring(bell: &mut Option<Bell>) {
    match bell {
        Some(bell) => bell.rung().await,
        None => pending().await,
    }
}

fn describe(job: &Assignment, intent: &Intent, exec: &Exec) -> Command {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let argv = [shell, if exec.login { "-lc" } else { "-c" }, "--", &exec.command]
        .map(String::from)
        .into();
    let mut command = confinement::command(&job.world, &job.owed.settings, intent.sandbox, argv);
    command
        .env
        .insert("SELVEDGE_IDEMPOTENCY_KEY".into(), intent.caller.idempotency_key.to_string());
    command.limits.deadline =
        command.limits.deadline.min(exec.timeout_ms.map_or(Duration::MAX, Duration::from_millis));
    command.neighbours = intent
        .neighbours
        .iter()
        .map(|id| job.world.sandbox.spool(&id.to_string()).path().into())
        .collect();
    Command { cwd: exec.cwd.clone(), tty: exec.tty, ..command }
}

/// Passes new output on to subscribers.
struct Stream {
    live: Option<Arc<LiveText>>,
    cleaner: Cleaner,
    read_to: u64,
}

impl Stream {
    fn new(live: Option<Arc<LiveText>>) -> Self {
        Self {
            read_to: live.as_ref().map_or(0, |live| live.source_position()),
            live,
            cleaner: Cleaner::default(),
        }
    }

    fn catch_up(&mut self, spool: &Spool) -> Result<()> {
        let Some(live) = self.live.as_ref().filter(|live| !live.is_full()) else { return Ok(()) };
        let output = spool.output(self.read_to)?;
        self.read_to = output.end;
        live.push(&self.cleaner.feed(&output.head), output.end);
        Ok(())
    }
}

fn text_of(output: &Output) -> String {
    match output.gap {
        0 => clean(&output.head),
        gap => format!(
            "{}\n[... {gap} bytes were not kept ...]\n{}",
            clean(&output.head),
            clean(&output.tail)
        ),
    }
}

fn so_far(spool: &Spool, from: u64, max_bytes: usize) -> Result<Done> {
    let output = spool.output(from)?;
    Ok(Done::Yielded(abridge(&text_of(&output), max_bytes).into(), output.end))
}

fn effect_of(exit: Exit) -> Effect {
    let (outcome, detail) = match &exit.ending {
        Ending::Exited(0) => (Outcome::Succeeded, None),
        Ending::Exited(_) | Ending::Signalled(_) => (Outcome::Failed, None),
        Ending::TimedOut => (Outcome::TimedOut, Some("It timed out, and was killed.".into())),
        Ending::Stopped => (Outcome::Interrupted, Some("It was stopped.".into())),
        Ending::OverLimit(limit) => {
            (Outcome::Failed, Some(format!("It was killed for using more than {limit}.")))
        }
        Ending::SetupFailed(cause) => (Outcome::SandboxFailed, Some(format!("Not run: {cause}."))),
    };
    let leftovers = exit
        .killed_leftovers
        .then(|| "Processes that it left in the background were killed.".into());
    let set_aside = exit.set_aside.iter().map(|path| {
        format!(
            "A file that can make git run programs appeared meanwhile, and was renamed to {path}."
        )
    });
    let detail: Vec<_> = detail.or(leftovers).into_iter().chain(set_aside).collect();
    Effect {
        detail: (!detail.is_empty()).then(|| detail.join(" ")),
        enforced: exit.enforced.filter(|_| outcome != Outcome::SandboxFailed),
        exit_code: if let Ending::Exited(code) = exit.ending { Some(code) } else { None },
        signal: if let Ending::Signalled(signal) = exit.ending { Some(signal) } else { None },
        duration_ms: Some(exit.duration_ms),
        output_digest: Some(exit.output_digest),
        ..outcome.into()
    }
}

fn conclude(mut finished: Finished, output: &Output, exec: &Exec) -> Product {
    let text = text_of(output);
    let is_cut = text.len() > exec.max_output_bytes.min(DEFAULT_OUTPUT_BYTES);
    finished.full_output = is_cut.then(|| OutputId(Digest::of(text.as_bytes())));
    let rest = finished
        .full_output
        .filter(|_| text.len() > exec.max_output_bytes)
        .map(pointer)
        .unwrap_or_default();
    let (status, shown) = (finished.effect.status_line(), abridge(&text, exec.max_output_bytes));
    finished.result = vec![Content::Text(format!("{status}\nOutput:\n{shown}{rest}"))];
    finished.output = abridge(&text, MAX_ITEM_OUTPUT_BYTES).into();
    finished.effect.output_bytes = output.end;
    let last = if output.gap > 0 { &output.tail } else { &output.head };
    finished.raw_tail = last[last.len().saturating_sub(MAX_ITEM_OUTPUT_BYTES)..].to_vec();
    Product(finished.into(), is_cut.then(|| text.into_bytes()).into_iter().collect())
}

pub(super) async fn type_at(job: &Assignment, intent: &Intent, typing: &Typing) -> Result<Done> {
    let spool = spool_of(job, intent);
    let typed =
        if typing.chars.is_empty() { Ok(()) } else { spool.type_in(typing.chars.as_bytes()) };
    match (typed.map_err(|error| error.kind()), typing.chars.as_str()) {
        (Err(std::io::ErrorKind::NotFound), "\u{3}") => spool.stop(),
        (Err(kind), _) if matches!(spool.inspect()?, Found::Running) => {
            let cause = if kind == std::io::ErrorKind::NotFound {
                "has no terminal; start it with tty"
            } else {
                "is not reading, so some of the input was dropped"
            };
            return Ok(Finished::saying(Outcome::Failed, format!("The session {cause}.")).into());
        }
        _ => {}
    }
    job.stop.run_until_cancelled(sleep(Duration::from_millis(typing.yield_ms))).await;
    if !matches!(spool.inspect()?, Found::Running) {
        // The session's watcher is about to report its end, which settles this call too.
        pending::<()>().await;
    }
    so_far(&spool, intent.read_to, typing.max_output_bytes)
}
