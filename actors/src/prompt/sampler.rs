//! One attempt at a model's response.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use selvedge_core::{
    Result,
    owner::{OperationResult, Sampling},
    types::*,
};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::diagnosis;
use crate::{
    host::{model::Request, model_cache::ModelCache},
    observer::LiveText,
    services::operation::RunningOperation,
    store::{Preamble, Store},
};

/// Deltas are gathered for this long. A response that is whole by then needs no commit for its drafts.
const GATHER: Duration = Duration::from_millis(20);
/// A person who is watching answers within this time, and the agent then need not start again.
const LINGER: Duration = Duration::from_secs(20);
const LONG_SILENCE: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: usize = 8 << 20;
/// Within the strictest providers' limits on one request.
const MAX_PICTURES: usize = 50;
const MAX_PICTURE_BYTES: usize = 14 << 20;
const SUMMARY_INSTRUCTIONS: &str = "Summarise this transcript of an agent's work, so that the \
    agent can go on from the summary alone. Keep the user's goals and constraints, what was done \
    and found, the names of files, running sessions and sub-agents, and what is left. Write only \
    the summary.";

#[derive(Default)]
pub(crate) struct Sampler {
    preamble: Option<(Digest, Arc<Preamble>)>,
    /// Holds the process of an outside agent.
    model_cache: ModelCache,
    linger: Option<AbortOnDropHandle<()>>,
}

/// A message or reasoning that is still being written.
pub(super) struct Draft {
    body: fn(String) -> Body,
    /// What earlier responses said of it, before the output limit cut them.
    start: String,
    unsent: String,
    announced: Option<(ItemId, Arc<LiveText>)>,
}

impl Sampler {
    /// The turn waits, perhaps for days, and must keep no process meanwhile.
    pub fn rest(&mut self) {
        let model_cache = self.model_cache.clone();
        self.linger = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(LINGER).await;
            model_cache.put(());
        })));
    }

    pub fn wake(&mut self) {
        self.linger = None;
    }

    pub async fn sample(
        &mut self,
        running: &RunningOperation,
        sampling: &Sampling,
    ) -> Result<OperationResult> {
        if let Some(fault) = missing_folder(running, sampling) {
            return Ok(OperationResult::Faulted(fault));
        }
        let store = &running.services.store;
        let digest = sampling.system_prompt.blob;
        let (_, preamble) = match self.preamble.take().filter(|(cached, _)| *cached == digest) {
            Some(cached) => self.preamble.insert(cached),
            None => self.preamble.insert((digest, store.preamble(digest)?)),
        };
        let mut tools = preamble.tools.clone();
        if !sampling.refused_tools.is_empty() {
            tools = tools
                .iter()
                .filter(|tool| !sampling.refused_tools.contains(&tool.name))
                .cloned()
                .collect();
        }
        let bare = Request {
            thread: running.thread,
            model: sampling.model.clone(),
            instructions: preamble.instructions.clone(),
            tools,
            effort: running.operation.settings.effort.clone(),
            output_schema: sampling.options.output_schema.clone(),
            ..Request::default()
        };
        let images = newest_pictures(store, &sampling.entries);
        let request = Request {
            entries: sampling.entries.clone(),
            images,
            model_cache: running.model_cache.clone(),
            agent_host: Some(running.agent_host(self.model_cache.clone())),
            ..bare.clone()
        };
        let mut drafts =
            [Draft::new(Body::Reasoning, ""), Draft::new(Body::AgentMessage, &sampling.cut_text)];
        Ok(match respond(running, request, &mut drafts).await {
            Ok(response) => {
                let announced = drafts.into_iter().filter_map(|draft| Some(draft.announced?.0));
                OperationResult::Responded { response, drafts: announced.collect() }
            }
            Err(fault) if fault.kind == FaultKind::Rejected && fault.cause.is_none() => {
                diagnosis::diagnose(&*running.services.model, bare, sampling, fault).await
            }
            Err(fault) => OperationResult::Faulted(fault),
        })
    }
}

/// No model is paid for new work in a folder that is gone, as a schedule's may be for months.
fn missing_folder(running: &RunningOperation, sampling: &Sampling) -> Option<Fault> {
    let cwd = &running.operation.settings.cwd;
    let is_new_work = matches!(**sampling.entries.last()?, Entry::User(_));
    if !is_new_work || running.operation.checkout.is_some() || cwd.is_dir() {
        return None;
    }
    let words =
        format!("its folder {} is gone; put that back, or name another with -C", cwd.display());
    Some(Fault::new(FaultKind::Rejected, words).because(Cause::Unavailable))
}

fn newest_pictures(store: &Store, entries: &[Arc<Entry>]) -> HashMap<Digest, Vec<u8>> {
    let mut pictures = HashMap::new();
    let mut bytes = 0;
    for digest in entries.iter().rev().flat_map(|entry| images(entry.content())).take(MAX_PICTURES)
    {
        let Ok(picture) = store.blob(digest) else { continue };
        bytes += picture.len();
        if bytes > MAX_PICTURE_BYTES && !pictures.is_empty() {
            break;
        }
        pictures.insert(digest, picture);
    }
    pictures
}

pub(crate) async fn summarise(
    running: &RunningOperation,
    model: &ModelName,
    transcript: &str,
) -> OperationResult {
    let entries = vec![Arc::new(Entry::user(format!("The transcript:\n{transcript}")))];
    let request = Request {
        thread: running.thread,
        model: model.clone(),
        instructions: SUMMARY_INSTRUCTIONS.into(),
        entries,
        ..Request::default()
    };
    respond(running, request, &mut []).await.map_or_else(OperationResult::Faulted, |response| {
        OperationResult::Responded { response, drafts: Vec::new() }
    })
}

pub(super) async fn respond(
    running: &RunningOperation,
    mut request: Request,
    drafts: &mut [Draft],
) -> std::result::Result<Response, Fault> {
    request.agent_host.get_or_insert_with(|| running.agent_host(ModelCache::default()));
    let span = tracing::info_span!("model_call", model = %request.model);
    let outcome = read_stream(running, request, drafts).instrument(span.clone()).await;
    if let Err(fault) = &outcome {
        tracing::warn!(parent: &span, kind = ?fault.kind, message = fault.message, "the model call failed");
    }
    outcome
}

async fn read_stream(
    running: &RunningOperation,
    request: Request,
    drafts: &mut [Draft],
) -> std::result::Result<Response, Fault> {
    let too_long = || {
        Fault::new(
            FaultKind::Rejected,
            format!("the model's response is longer than {MAX_RESPONSE_BYTES} bytes"),
        )
        .because(Cause::Garbled)
    };
    let model = request.model.clone();
    let mut stream = running.services.model.respond(request);
    let mut flush_at = None;
    let mut bytes = 0;
    loop {
        let next = match flush_at {
            Some(at) if at <= Instant::now() => None,
            Some(at) => timeout_at(at, stream.next()).await.ok(),
            None => Some(next_or_show_silence(running, &model, &mut stream).await),
        };
        let (which, text) = match next {
            None => {
                for draft in &mut *drafts {
                    draft.flush(running).await;
                }
                flush_at = None;
                continue;
            }
            Some(None) => {
                return Err(Fault::new(
                    FaultKind::Transient,
                    "the response ended before it was whole",
                ));
            }
            Some(Some(chunk)) => match chunk? {
                Chunk::Reasoning(text) => (0, text),
                Chunk::Text(text) => (1, text),
                Chunk::Done(response) if size(&response) > MAX_RESPONSE_BYTES => {
                    return Err(too_long());
                }
                Chunk::Done(response) => {
                    for draft in drafts.iter() {
                        draft.finish(&response);
                    }
                    return Ok(response);
                }
                _ => continue,
            },
        };
        bytes += text.len();
        if bytes > MAX_RESPONSE_BYTES {
            return Err(too_long());
        }
        if let Some(draft) = drafts.get_mut(which) {
            draft.unsent += &text;
            flush_at.get_or_insert_with(|| Instant::now() + GATHER);
        }
    }
}

async fn next_or_show_silence<S: Stream + Unpin>(
    running: &RunningOperation,
    model: &ModelName,
    stream: &mut S,
) -> Option<S::Item> {
    if let Ok(next) = timeout(LONG_SILENCE, stream.next()).await {
        return next;
    }
    let mut shown = running.feed.live.borrow().activity();
    shown.detail = format!("no word for a while, {}", shown.detail);
    let left = running
        .services
        .model
        .silence_timeout(model)
        .map(|timeout| timeout.saturating_sub(LONG_SILENCE));
    shown.until_ms = left.map(|left| crate::clock::now() + left.as_millis() as Millis);
    let _silent = running.feed.show(shown);
    stream.next().await
}

fn size(response: &Response) -> usize {
    let said = |said: &Said| match said {
        Said::Text(text) | Said::Reasoning(text) => text.len(),
        Said::Call(call) => call.arguments.len(),
        _ => 0,
    };
    response
        .parts
        .iter()
        .map(|part| said(&part.said).max(part.verbatim.as_ref().map_or(0, String::len)))
        .sum()
}

impl Draft {
    fn new(body: fn(String) -> Body, start: &str) -> Self {
        Self { body, start: start.into(), unsent: start.into(), announced: None }
    }

    async fn flush(&mut self, running: &RunningOperation) {
        if self.announced.is_none() && !self.unsent.trim().is_empty() {
            let id = crate::random().into();
            (running.report)(
                OperationResult::Drafting { id, body: (self.body)(String::new()) }.into(),
            )
            .await;
            self.announced = running.feed.text(id).map(|live| (id, live));
        }
        if let Some((_, live)) = &self.announced {
            live.push(&std::mem::take(&mut self.unsent), 0);
        }
    }

    /// Makes the deltas add up to the whole, whatever the model left out of them.
    fn finish(&self, response: &Response) {
        let Some((_, live)) = &self.announced else { return };
        let ours = response.parts.iter().filter_map(|part| {
            match (&part.said, (self.body)(String::new())) {
                (Said::Text(text), Body::AgentMessage(_))
                | (Said::Reasoning(text), Body::Reasoning(_)) => Some(text.as_str()),
                _ => None,
            }
        });
        let whole: String = [self.start.as_str()].into_iter().chain(ours).collect();
        live.push(whole.strip_prefix(&live.from(0)).unwrap_or_default(), 0);
    }
}
