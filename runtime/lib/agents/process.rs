//! An agent's program while it runs: lines in, events out, and its end.

use std::{collections::VecDeque, time::Duration};

use futures::StreamExt;
use selvedge_actors::AgentHost;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    process::{Child, ChildStderr},
    task::JoinHandle,
    time::timeout,
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::wire::{Agent, AgentProtocol, Event, LineOutcome, StartOptions, mishap, refusal};
use crate::model::{Fault, FaultKind};

const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_LAST_WORDS_BYTES: usize = 2000;
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// Both programs give up on a silent provider sooner than this, and say so.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(3600);
/// For writing its session down.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

/// Dropping it ends the program.
pub(super) struct Process {
    agent: &'static Agent,
    pub wire: Box<dyn AgentProtocol>,
    pub is_on_plan: bool,
    lines: FramedRead<UnixStream, LinesCodec>,
    heard: VecDeque<Event>,
    runner: Child,
    last_words: JoinHandle<String>,
    secrets: Vec<String>,
}

impl Process {
    /// Returns once the program takes messages.
    pub async fn start(
        agent: &'static Agent,
        host: &AgentHost,
        opening: &StartOptions<'_>,
    ) -> Result<Self, Fault> {
        let (program, wire) = (agent.open)(opening);
        let Some(mut conversation) = host.start(program).await.map_err(refusal)? else {
            return Err(refusal(format!(
                "{} is not on PATH; install it with `npm install -g {}`, and sign in",
                agent.name, agent.package
            )));
        };
        let secrets =
            opening.variables.iter().filter(|(name, _)| selvedge_sandbox::is_secret(name));
        let mut process = Self {
            agent,
            wire,
            is_on_plan: false,
            lines: FramedRead::new(
                conversation.socket,
                LinesCodec::new_with_max_length(MAX_LINE_BYTES),
            ),
            heard: VecDeque::new(),
            last_words: tokio::spawn(end_of(conversation.runner.stderr.take())),
            runner: conversation.runner,
            secrets: secrets.map(|(_, value)| value.clone()).collect(),
        };
        let greeted = timeout(START_TIMEOUT, process.greet()).await;
        greeted
            .map_err(|_| mishap(format!("{} did not start within two minutes", agent.name)))??;
        Ok(process)
    }

    async fn greet(&mut self) -> Result<(), Fault> {
        let Agent { name, package, oldest_version, sign_in, .. } = self.agent;
        let update = format!("update it, as with `npm install -g {package}`");
        self.send(self.wire.greeting()).await;
        loop {
            match self.next().await {
                Err(fault) => {
                    return Err(mishap(format!("{fault}; if it is an old version, {update}")));
                }
                Ok(Event::Version(version)) if is_older(&version, *oldest_version) => {
                    let [major, minor] = oldest_version;
                    return Err(refusal(format!(
                        "{name} {version} is older than {major}.{minor}; {update}"
                    )));
                }
                Ok(Event::SignedOut) => {
                    return Err(Fault::new(
                        FaultKind::Unauthorized,
                        format!("{name} is signed out; run `{sign_in}`"),
                    ));
                }
                Ok(Event::Ready { is_on_plan }) => {
                    self.is_on_plan = is_on_plan;
                    return Ok(());
                }
                Ok(_) => {}
            }
        }
    }

    /// If the program has ended, the next event says so, with its last words.
    pub async fn send(&mut self, line: Value) {
        drop(self.lines.get_mut().write_all(format!("{line}\n").as_bytes()).await);
    }

    /// The error is the agent's own failure, or its end.
    pub async fn next(&mut self) -> Result<Event, Fault> {
        loop {
            match self.heard.pop_front() {
                Some(Event::Failed(fault)) => return Err(self.without_secrets(fault)),
                Some(event) => return Ok(event),
                None => self.read_line().await?,
            }
        }
    }

    async fn read_line(&mut self) -> Result<(), Fault> {
        let name = self.agent.name;
        let read = timeout(SILENCE_TIMEOUT, self.lines.next()).await;
        let Some(Ok(line)) =
            read.map_err(|_| mishap(format!("{name} has been silent for an hour")))?
        else {
            drop(self.runner.stdin.take());
            let status = self
                .runner
                .wait()
                .await
                .map_or_else(|error| error.to_string(), |status| status.to_string());
            let words = (&mut self.last_words).await.unwrap_or_default();
            return Err(
                self.without_secrets(mishap(format!("{name} has ended ({status}): {words}")))
            );
        };
        // A wrapper script may print lines of its own.
        let Ok(line) = serde_json::from_str(&line) else { return Ok(()) };
        let mut reaction = LineOutcome::default();
        self.wire.hear(&line, &mut reaction);
        self.heard.extend(reaction.events);
        for reply in reaction.replies {
            self.send(reply).await;
        }
        Ok(())
    }

    fn without_secrets(&self, mut fault: Fault) -> Fault {
        fault.message =
            crate::secrets::redact(fault.message, self.secrets.iter().map(String::as_str));
        fault
    }

    /// Closes its input. Returns whether its output has ended within [`EXIT_TIMEOUT`].
    pub async fn finish(&mut self) -> bool {
        drop(self.lines.get_mut().shutdown().await);
        let reading_to_the_end = async { while let Some(Ok(_)) = self.lines.next().await {} };
        timeout(EXIT_TIMEOUT, reading_to_the_end).await.is_ok()
    }

    /// Returns once it is gone.
    pub async fn stop(mut self) {
        // This closes the runner's input first.
        drop(self.runner.wait().await);
    }
}

fn is_older(version: &str, oldest: [u32; 2]) -> bool {
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    numbers.first_chunk().is_some_and(|numbers| *numbers < oldest)
}

async fn end_of(errors: Option<ChildStderr>) -> String {
    let Some(mut errors) = errors else { return String::new() };
    let mut kept = Vec::new();
    while errors.read_buf(&mut kept).await.is_ok_and(|length| length > 0) {
        kept.drain(..kept.len().saturating_sub(MAX_LAST_WORDS_BYTES));
    }
    selvedge_core::text::clean(&kept).trim().into()
}
