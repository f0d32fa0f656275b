//! One process of an agent, seen as a model: each of its calls ends a response, and the next
//! request brings the result.

use std::{
    fs::{self, File},
    time::{Duration, Instant},
};

use selvedge_actors::AgentHost;

use super::{
    bookmark::{self, Bookmark},
    meter::{Meter, Prices},
    process::Process,
    recap,
    wire::{Agent, Event, Piece, SessionChoice, StartOptions, mishap},
};
use crate::{
    Entry, Request, Response, Said, Usage,
    model::{Cause, Chunk, Fault},
};

/// Both programs write their sessions down well within this time.
const WRITE_DELAY: Duration = Duration::from_secs(2);
const LOCK_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Session {
    agent: &'static Agent,
    /// It is taken only to be ended.
    running: Option<Running>,
    /// The latest one.
    request: Request,
    meter: Meter,
    bookmark: Bookmark,
    /// When the session had been sent this many entries.
    sent_by: (Instant, usize),
    said: Vec<Said>,
    state: State,
    /// Whether it is a resumed one that has yet to show that it works.
    is_in_doubt: bool,
}

struct Running {
    process: Process,
    host: AgentHost,
    /// Keeps the thread's next process from starting before this one is gone. A throwaway has none.
    lock: Option<File>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Thinking,
    AwaitsResult,
    Finished,
}

pub(super) fn opening<'a>(
    agent: &Agent,
    host: &AgentHost,
    request: &'a Request,
    session: SessionChoice,
) -> StartOptions<'a> {
    let mut instructions = request.instructions.clone();
    if !request.tools.is_empty() {
        instructions += &format!(
            "\n\nYour own tools are off, and your own working folder is not the workspace. Use only the tools whose \
             names start with {}; the text above names them without that.",
            agent.tool_prefix
        );
    }
    StartOptions { request, instructions, session, variables: host.variables() }
}

async fn lock_thread(host: &AgentHost) -> std::io::Result<File> {
    fs::create_dir_all(host.folder())?;
    let file = File::create(host.folder().join("lock"))?;
    while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        tokio::time::sleep(LOCK_PAUSE).await;
    }
    Ok(file)
}

impl Session {
    /// Resumes the thread's session if it can, and tells the agent all that this may lack.
    pub async fn start(
        agent: &'static Agent,
        host: AgentHost,
        request: Request,
        prices: Prices,
    ) -> Result<Self, Fault> {
        // A summary or a commit's message is no part of the conversation.
        let is_throwaway = request.tools.is_empty();
        let mut lock = None;
        let mut earlier = None;
        if !is_throwaway {
            lock = Some(lock_thread(&host).await.map_err(|error| mishap(error.to_string()))?);
            earlier = Bookmark::load(&host, &request);
            // If the session cannot be resumed, the next attempt starts a new one.
            Bookmark::forget(&host);
        }
        let choice = match &earlier {
            Some(bookmark) => SessionChoice::Resumed(bookmark.session.clone()),
            None if is_throwaway => SessionChoice::Throwaway,
            None => SessionChoice::New,
        };
        let mut process =
            Process::start(agent, &host, &opening(agent, &host, &request, choice)).await?;

        let is_in_doubt = earlier.is_some();
        let mut bookmark = earlier.unwrap_or_default();
        let mut news = &request.entries[bookmark.known..];
        if let [answer, rest @ ..] = news
            && bookmark.has_answer
            && !answer.parts().is_empty()
        {
            news = rest;
        }
        let mut pieces = with_schema(&request, recap::message(&request, news));
        if is_in_doubt && !bookmark.has_answer {
            pieces.push(Piece::Text(recap::LOST_CALLS.into()));
        }
        let message = process.wire.message(pieces);
        process.send(message).await;
        bookmark.has_answer = false;
        bookmark.sent = request.entries.len();
        bookmark.digest = bookmark::digest(&request, &request.entries);
        Ok(Self {
            agent,
            meter: Meter::new(prices, agent.vendor, process.is_on_plan),
            running: Some(Running { process, host, lock }),
            sent_by: (Instant::now(), request.entries.len()),
            request,
            bookmark,
            said: Vec::new(),
            state: State::Thinking,
            is_in_doubt,
        })
    }

    /// Whether `request` is the last one, with the agent's response and what has followed that.
    pub fn leads_to(&self, request: &Request) -> bool {
        let last = &self.request;
        let is_same_start = request.model == last.model
            && request.effort == last.effort
            && request.instructions == last.instructions
            && request.tools == last.tools;
        let Some([response, next, ..]) = request.entries.strip_prefix(&last.entries[..]) else {
            return false;
        };
        let has_result = matches!(**next, Entry::Result { .. });
        is_same_start
            && !response.parts().is_empty()
            && has_result == (self.state == State::AwaitsResult)
    }

    /// Passes on what `request` adds. It must be one that this [leads to](Self::leads_to).
    pub async fn go_on(&mut self, request: Request) {
        let Some(Running { process, .. }) = &mut self.running else { return };
        let news = &request.entries[self.request.entries.len() + 1..];
        let (result, messages) = news.split_at(usize::from(self.state == State::AwaitsResult));
        // Before the result, so that the model sees both in its next request.
        if !messages.is_empty() {
            let message =
                process.wire.message(with_schema(&request, recap::message(&request, messages)));
            process.send(message).await;
        }
        if let [result] = result {
            answer(process, &request, result).await;
        }
        self.request = request;
        self.state = State::Thinking;
        if self.sent_by.0.elapsed() > WRITE_DELAY {
            self.mark(self.sent_by.1);
            self.sent_by = (Instant::now(), self.request.entries.len());
        }
    }

    fn mark(&mut self, known: usize) {
        self.bookmark.known = known;
        self.bookmark.sent = self.request.entries.len();
        self.bookmark.digest = bookmark::digest(&self.request, &self.request.entries);
        if let Some(Running { host, lock: Some(_), .. }) = &self.running {
            self.bookmark.save(host);
        }
    }

    /// The next piece of its response.
    pub async fn next(&mut self) -> Result<Chunk, Fault> {
        loop {
            let Some(Running { process, .. }) = &mut self.running else {
                return Err(mishap("the agent has ended"));
            };
            let event = match process.next().await {
                Ok(event) => event,
                Err(fault) => return Err(self.give_up(fault)),
            };
            match event {
                Event::Delta(chunk) => return Ok(chunk),
                Event::Said(said) => self.said.push(said),
                Event::Model(name) => self.take_model(name),
                Event::Used { response, usage } => self.meter.count(response, usage),
                Event::Session(id) => {
                    self.bookmark.session = id;
                    self.mark(self.bookmark.known);
                }
                Event::Call(call) => match result_of(&self.request, &call.id) {
                    // The agent's id for a call is its idempotency key.
                    Some(result) => answer(process, &self.request, result).await,
                    None => {
                        self.said.push(Said::Call(call));
                        return Ok(self.respond(State::AwaitsResult));
                    }
                },
                Event::Finished => return Ok(self.respond(State::Finished)),
                Event::Version(_) | Event::SignedOut | Event::Ready { .. } | Event::Failed(_) => {}
            }
        }
    }

    fn take_model(&mut self, name: String) {
        self.meter.set_model(name);
        let last = self.request.entries.iter().rfind(|entry| !matches!(***entry, Entry::User(_)));
        // The process that made that call has ended without telling what it had used for it.
        if self.agent.counts_late
            && last.is_some_and(|entry| matches!(**entry, Entry::Result { .. }))
        {
            let mut usage = Usage::default();
            usage.input = self.request.entries.iter().map(|entry| entry.weight()).sum::<u64>()
                + self.request.instructions.len() as u64 / 4;
            usage.estimated = usage.input;
            self.meter.count(String::new(), usage);
        }
    }

    fn respond(&mut self, state: State) -> Chunk {
        self.state = state;
        self.is_in_doubt = false;
        let mut response = Response::new(self.said.drain(..));
        self.meter.report(&mut response);
        Chunk::Done(response)
    }

    /// A session that is damaged would fail in the same way each time.
    fn give_up(&mut self, fault: Fault) -> Fault {
        match &self.running {
            Some(running)
                if self.is_in_doubt
                    && [Some(Cause::Garbled), Some(Cause::Unavailable)].contains(&fault.cause) =>
            {
                Bookmark::forget(&running.host);
                mishap(fault.message)
            }
            _ => fault,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let has_finished = self.state == State::Finished;
        if self.state == State::AwaitsResult && self.sent_by.0.elapsed() > WRITE_DELAY {
            self.mark(self.sent_by.1);
        }
        let (Some(running), Ok(tasks)) =
            (self.running.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let Running { mut process, host, lock } = running;
        let mut bookmark = self.bookmark.clone();
        let request = std::mem::take(&mut self.request);
        tasks.spawn(async move {
            if has_finished && lock.is_some() && process.finish().await {
                bookmark.sent = request.entries.len();
                bookmark.known = bookmark.sent;
                bookmark.digest = bookmark::digest(&request, &request.entries);
                bookmark.has_answer = true;
                bookmark.save(&host);
            }
            process.stop().await;
            drop(lock);
        });
    }
}

fn result_of<'a>(request: &'a Request, id: &str) -> Option<&'a Entry> {
    let mut entries = request.entries.iter().map(|entry| &**entry);
    entries.find(|entry| matches!(entry, Entry::Result { call, .. } if call == id))
}

async fn answer(process: &mut Process, request: &Request, result: &Entry) {
    let has_failed = matches!(result, Entry::Result { failed: true, .. });
    let line = process.wire.result(recap::pieces(request, result.content()), has_failed);
    process.send(line).await;
}

fn with_schema(request: &Request, mut message: Vec<Piece>) -> Vec<Piece> {
    if let Some(schema) = &request.output_schema {
        message.push(Piece::Text(format!(
            "[Your last answer must be JSON alone, and fit this schema: {schema}]"
        )));
    }
    message
}
