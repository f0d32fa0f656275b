//! One attempt at a model's response.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use selvedge_storage::Digest;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::executor::Order;
use crate::{
    Chunk, Fault, Request, Response, Result,
    event::{Body, Entry, FaultKind, ItemId, ModelName, Said, images},
    executor::Brief,
    observer::LiveText,
    owner::{Done, Sampling},
};

/// Deltas are gathered for this long. A response that is whole by then needs no commit for its drafts.
const GATHER: Duration = Duration::from_millis(20);
const MAX_RESPONSE_BYTES: usize = 8 << 20;
const SUMMARY_INSTRUCTIONS: &str = "Summarise this transcript of an agent's work, so that the \
    agent can go on from the summary alone. Keep the user's goals and constraints, what was done \
    and found, the names of files, running sessions and sub-agents, and what is left. Write only \
    the summary.";

#[derive(Default)]
pub(super) struct Sampler {
    brief: Option<(Digest, Brief)>,
}

/// A message or reasoning that is still being written.
struct Draft {
    body: fn(String) -> Body,
    unsent: String,
    announced: Option<(ItemId, Arc<LiveText>)>,
}

impl Sampler {
    pub async fn sample(&mut self, order: &Order, sampling: &Sampling) -> Result<Done> {
        let log = &order.job.world.log;
        let (_, brief) = match self.brief.take().filter(|brief| brief.0 == sampling.briefing.blob) {
            Some(cached) => self.brief.insert(cached),
            None => {
                self.brief.insert((sampling.briefing.blob, Brief::load(log, &sampling.briefing)?))
            }
        };
        let pictures = sampling.prompt.iter().flat_map(|entry| images(entry.content()));
        let request = Request {
            thread: order.job.thread,
            model: sampling.model.clone(),
            instructions: brief.instructions.clone(),
            tools: brief.tools.clone(),
            entries: sampling.prompt.clone(),
            effort: order.job.owed.settings.effort.clone(),
            output_schema: sampling.goal.output_schema.clone(),
            images: pictures.filter_map(|digest| Some((digest, log.blob(digest).ok()?))).collect(),
        };
        let mut drafts = [Body::Reasoning, Body::AgentMessage].map(|body| Draft {
            body,
            unsent: String::new(),
            announced: None,
        });
        Ok(match respond(order, request, &mut drafts).await {
            Ok(response) => Done::Responded(
                response,
                drafts.into_iter().filter_map(|draft| Some(draft.announced?.0)).collect(),
            ),
            Err(fault) => Done::Faulted(fault),
        })
    }

    pub async fn summarise(order: &Order, model: &ModelName, transcript: &str) -> Done {
        let entries = vec![Arc::new(Entry::user(format!("The transcript:\n{transcript}")))];
        let request = Request {
            thread: order.job.thread,
            model: model.clone(),
            instructions: SUMMARY_INSTRUCTIONS.into(),
            entries,
            ..Request::default()
        };
        respond(order, request, &mut [])
            .await
            .map_or_else(Done::Faulted, |response| Done::Responded(response, Vec::new()))
    }
}

async fn respond(
    order: &Order,
    request: Request,
    drafts: &mut [Draft],
) -> std::result::Result<Response, Fault> {
    let span = tracing::info_span!("model_call", model = %request.model);
    let outcome = read_stream(order, request, drafts).instrument(span.clone()).await;
    if let Err(fault) = &outcome {
        tracing::warn!(parent: &span, kind = ?fault.kind, message = fault.message, "the model call failed");
    }
    outcome
}

async fn read_stream(
    order: &Order,
    request: Request,
    drafts: &mut [Draft],
) -> std::result::Result<Response, Fault> {
    let too_long = || {
        Fault::new(
            FaultKind::Rejected,
            format!("the model's response is longer than {MAX_RESPONSE_BYTES} bytes"),
        )
    };
    let mut stream = order.job.world.model.respond(request);
    let (mut flush_at, mut bytes) = (None, 0);
    loop {
        let next = match flush_at {
            Some(at) if at <= Instant::now() => None,
            Some(at) => timeout_at(at, stream.next()).await.ok(),
            None => Some(stream.next().await),
        };
        let (which, text) = match next {
            None => {
                for draft in &mut *drafts {
                    draft.flush(order).await;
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
                    drafts.iter().for_each(|draft| draft.finish(&response));
                    return Ok(response);
                }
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

fn size(response: &Response) -> usize {
    let said = |said: &Said| match said {
        Said::Text(text) | Said::Reasoning(text) => text.len(),
        Said::Call(call) => call.arguments.len(),
    };
    response
        .parts
        .iter()
        .map(|part| said(&part.said).max(part.verbatim.as_ref().map_or(0, String::len)))
        .sum()
}

impl Draft {
    async fn flush(&mut self, order: &Order) {
        if self.announced.is_none() && !self.unsent.trim().is_empty() {
            let id = crate::random().into();
            drop(order.report(Done::Drafting(id, (self.body)(String::new())).into()).await);
            self.announced = order.job.feed.text(id).map(|live| (id, live));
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
        live.push(ours.collect::<String>().strip_prefix(&live.from(0)).unwrap_or_default(), 0);
    }
}
