//! Following a program through its spool. A first run and a recovery are the same loop.

use std::{
    future::pending,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use selvedge_core::{
    Result,
    owner::{CallResult, Intent},
    text::EscapeStripper,
    types::{Effect, Outcome},
};
use selvedge_sandbox::{Command, Ending, Exit, ExitSignal, Found, Output, Spool};
use tokio::time::{Instant, sleep};

use super::hosts::{open_network, pass_on_question, with_traffic};
use crate::{confinement::Confinement, observer::LiveText, services::operation::RunningOperation};

const MAX_LAUNCHES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Ended {
    pub effect: Effect,
    pub output: Output,
}

pub(super) fn spool_of(running: &RunningOperation, intent: &Intent) -> Spool {
    running.services.spool(intent.spool().unwrap_or_default())
}

pub(super) fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// `argv`, with all that the call is allowed.
pub(super) fn command(running: &RunningOperation, intent: &Intent, argv: Vec<String>) -> Command {
    command_within(&running.confinement(), running, intent, argv)
}

pub(super) fn command_within(
    confinement: &Confinement,
    running: &RunningOperation,
    intent: &Intent,
    argv: Vec<String>,
) -> Command {
    let mut command = confinement.command(intent.sandbox, argv);
    let key = intent.caller.idempotency_key.to_string();
    command.env.insert("SELVEDGE_IDEMPOTENCY_KEY".into(), key);
    let variables = self::variables_file(running);
    // A confined hook has written it, so it must not run outside the sandbox.
    let is_within_reach = intent.sandbox <= confinement.settings.sandbox;
    if !confinement.settings.project.hooks.is_empty() && is_within_reach && variables.exists() {
        command.env.insert("BASH_ENV".into(), variables.to_string_lossy().into());
        if let Some(policy) = &mut command.policy {
            policy.readable.push(variables.clone());
        }
    }
    let neighbours = intent
        .program()
        .into_iter()
        .flat_map(|program| &program.neighbours)
        .map(|id| running.services.spool(*id));
    command.neighbours = neighbours.map(|spool| spool.path().into()).collect();
    command
}

/// Sees the program to its end. `describe` is called only if it has yet to start.
pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    describe: impl Fn() -> Command,
) -> Result<Ended> {
    loop {
        if let Some(ended) = follow(running, intent, &describe, Duration::MAX).await? {
            return Ok(ended);
        }
    }
}

/// `None` if it still runs after `timeout`.
pub(super) async fn follow(
    running: &RunningOperation,
    intent: &Intent,
    describe: impl Fn() -> Command,
    timeout: Duration,
) -> Result<Option<Ended>> {
    let spool = spool_of(running, intent);
    let mut stream = Stream::new(running.feed.text(intent.caller.idempotency_key));
    let mut began = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut launches = 0;
    let mut exit_signal = None;
    let mut told_of = None;
    let not_run = |outcome, cause: &str| {
        let effect = CallResult::not_run(outcome, cause).effect;
        Ok(Some(Ended { effect, output: Output::default() }))
    };
    loop {
        let stopping = running.stop.is_cancelled();
        if stopping {
            spool.stop();
        }
        match spool.inspect()? {
            Found::Withdrawn => {
                return not_run(Outcome::Interrupted, "it was interrupted before it started");
            }
            Found::Ticket if exit_signal.is_some() => {}
            Found::Ticket if launches == MAX_LAUNCHES => {
                return not_run(Outcome::SandboxFailed, "its runner keeps dying");
            }
            Found::Ticket => {
                let mut command = describe();
                if let Err(error) = open_network(running, intent, &mut command) {
                    return not_run(
                        Outcome::SandboxFailed,
                        &format!("its proxy has no certificates: {error}"),
                    );
                }
                // In a view the runner looks, since the folder may be in an overlay.
                if command.view.is_none() && !command.cwd.is_dir() {
                    let cause = format!("the workdir {} is not a folder", command.cwd.display());
                    return not_run(Outcome::Failed, &cause);
                }
                match running.services.sandbox.launch(&spool, command).await {
                    Ok(launched) => exit_signal = Some(launched),
                    Err(error) => return not_run(Outcome::SandboxFailed, &error.to_string()),
                }
                launches += 1;
                began = Instant::now();
            }
            Found::Running => {
                stream.catch_up(&spool)?;
                let is_held = pass_on_question(running, intent, &spool, &mut told_of).await;
                if !stopping && !is_held && began.elapsed() >= timeout {
                    return Ok(None);
                }
            }
            Found::Exited(exit, output) => {
                stream.catch_up(&spool)?;
                return Ok(Some(Ended { effect: with_traffic(&spool, effect_of(*exit)), output }));
            }
            Found::Lost => {
                let output = spool.output(0).unwrap_or_default();
                let effect = with_traffic(&spool, lost(running, intent, &spool, &output).await);
                return Ok(Some(Ended { effect, output }));
            }
        }
        tokio::select! {
            () = wait_for_exit(&mut exit_signal) => exit_signal = None,
            () = running.stop.cancelled(), if !stopping => pause = FIRST_PAUSE,
            () = sleep(pause) => pause = (pause * 3 / 2).min(LONGEST_PAUSE),
        }
    }
}

async fn wait_for_exit(exit_signal: &mut Option<ExitSignal>) {
    match exit_signal {
        Some(exit_signal) => exit_signal.fired().await,
        None => pending().await,
    }
}

/// Passes new output on to subscribers.
struct Stream {
    live: Option<Arc<LiveText>>,
    cleaner: EscapeStripper,
    read_to: u64,
}

impl Stream {
    fn new(live: Option<Arc<LiveText>>) -> Self {
        Self {
            read_to: live.as_ref().map_or(0, |live| live.source_position()),
            live,
            cleaner: EscapeStripper::default(),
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
    let dropped = (exit.dropped_bytes > 0).then(|| {
        format!("The disk was full, so {} bytes of its output were dropped.", exit.dropped_bytes)
    });
    let set_aside = exit.set_aside.iter().map(|path| was_set_aside(path));
    let detail: Vec<_> = detail.or(leftovers).into_iter().chain(dropped).chain(set_aside).collect();
    let mut effect = Effect::from(outcome);
    effect.detail = (!detail.is_empty()).then(|| detail.join(" "));
    effect.enforced = exit.enforced.filter(|_| outcome != Outcome::SandboxFailed);
    effect.exit_code = if let Ending::Exited(code) = exit.ending { Some(code) } else { None };
    effect.signal = if let Ending::Signalled(signal) = exit.ending { Some(signal) } else { None };
    effect.duration_ms = Some(exit.duration_ms);
    effect.output_bytes = exit.output_bytes + exit.dropped_bytes;
    effect.output_digest = Some(exit.output_digest);
    effect
}

fn was_set_aside(path: &str) -> String {
    format!("A file that can make git run programs appeared meanwhile, and was renamed to {path}.")
}

async fn lost(
    running: &RunningOperation,
    intent: &Intent,
    spool: &Spool,
    output: &Output,
) -> Effect {
    let mut effect =
        CallResult::unknown("the machine or the command's runner stopped while it ran").effect;
    effect.output_bytes = output.end;
    let confinement = running.confinement();
    if let Some(policy) = confinement.policy(intent.sandbox) {
        for path in
            running.services.sandbox.disarm(spool, policy, confinement.view().as_ref()).await
        {
            effect.detail.get_or_insert_default().extend([" ", &was_set_aside(&path)]);
        }
    }
    effect
}

/// The file in which hooks set variables for the commands of a thread's tree.
pub(super) fn variables_file(running: &RunningOperation) -> PathBuf {
    let root = running.operation.origin.root(running.thread);
    running.services.home.contents_of(root).join("variables.sh")
}
