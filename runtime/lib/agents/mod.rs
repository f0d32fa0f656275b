//! Other agents' programs as models. The agent thinks, with its own tools off, and the runtime acts.

mod bookmark;
mod claude;
mod codex;
mod meter;
mod process;
mod recap;
mod session;
mod wire;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures::{
    StreamExt, TryFutureExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use selvedge_actors::AgentHost;

use self::{
    process::Process,
    session::Session,
    wire::{Agent, SessionChoice, refusal},
};
use crate::{
    ModelName, Request,
    model::{Chunk, Fault, ModelInfo},
};

pub(crate) use self::meter::Prices;

const AGENTS: [&Agent; 2] = [&claude::AGENT, &codex::AGENT];
/// An agent compacts its own session at about this size, and our prompt should not outgrow that.
const CONTEXT_WINDOW: u64 = 200_000;
/// Trying an agent takes half a second, which each of many jobs need not wait for.
const TRIAL_HOLDS_FOR: Duration = Duration::from_secs(60);

/// The agents, and when each last started with a given environment.
#[derive(Default)]
pub(crate) struct Agents(Mutex<HashMap<blake3::Hash, Instant>>);

fn agent_of(model: &ModelName) -> Option<&'static Agent> {
    AGENTS.into_iter().find(|agent| agent.name == model.provider)
}

/// `None` if `model` is no agent's.
pub(crate) fn info(model: &ModelName) -> Option<ModelInfo> {
    agent_of(model)?;
    let mut info = ModelInfo::default();
    info.context_window = Some(CONTEXT_WINDOW);
    info.reports_cost = true;
    Some(info)
}

impl Agents {
    /// Why the agent cannot be driven, with the remedy. It asks no model.
    pub async fn obstacle(&self, model: &ModelName, host: &AgentHost) -> Option<String> {
        let agent = agent_of(model)?;
        let key = blake3::hash(format!("{} {:?}", agent.name, host.variables()).as_bytes());
        self.0.lock().retain(|_, tried_at| tried_at.elapsed() < TRIAL_HOLDS_FOR);
        if self.0.lock().contains_key(&key) {
            return None;
        }
        let mut request = Request::default();
        request.model = model.clone();
        let opening = session::opening(agent, host, &request, SessionChoice::Throwaway);
        match Process::start(agent, host, &opening).await {
            Ok(process) => process.stop().await,
            Err(fault) => return Some(fault.message),
        }
        self.0.lock().insert(key, Instant::now());
        None
    }
}

/// The agent's work up to its next call, or to its end.
pub(crate) fn respond(
    mut request: Request,
    prices: Prices,
) -> BoxStream<'static, Result<Chunk, Fault>> {
    let opening = async move {
        let (Some(agent), Some(host)) = (agent_of(&request.model), request.take_agent_host())
        else {
            return Err(refusal("an agent can only drive a thread of a runtime"));
        };
        let (host, model_cache) = host.split_off_model_cache();
        let session =
            match model_cache.take::<Session>().filter(|session| session.leads_to(&request)) {
                Some(mut session) => {
                    session.go_on(request).await;
                    session
                }
                None => Session::start(agent, host, request, prices).await?,
            };
        // The stream owns the session meanwhile, so that an interrupt, which drops the one, ends the other.
        Ok(stream::try_unfold(Some((session, model_cache)), async |running| {
            let Some((mut session, model_cache)) = running else { return Ok(None) };
            let chunk = session.next().await?;
            if matches!(chunk, Chunk::Done(_)) {
                model_cache.put(session);
                return Ok(Some((chunk, None)));
            }
            Ok(Some((chunk, Some((session, model_cache)))))
        }))
    };
    opening.try_flatten_stream().boxed()
}

/// Reads `lines` as each agent's output.
#[cfg(fuzzing)]
pub fn hear_lines(lines: &[serde_json::Value]) {
    let protocols: [&mut dyn wire::AgentProtocol; 2] =
        [&mut claude::Claude::default(), &mut codex::Codex::default()];
    for protocol in protocols {
        for line in lines {
            protocol.hear(line, &mut wire::LineOutcome::default());
        }
    }
}
