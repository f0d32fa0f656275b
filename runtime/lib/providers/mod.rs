//! Routes a model's name to an HTTP provider, or to another agent's program.

mod anthropic;
mod body;
mod catalogue;
mod chat;
mod faults;
mod http;
mod keys;
mod presets;
mod quirks;
mod responses;
mod schema;
#[cfg(test)]
mod tests;
mod window;
mod wire;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryFutureExt, future::BoxFuture, stream::BoxStream};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;

use self::{body::Body, quirks::Quirk};
use crate::{
    Entry, Model, ModelName, Request, Response,
    agents::{self, Agents},
    model::{AgentHost, Cause, Chunk, Fault, FaultKind, ModelInfo},
};

#[cfg(feature = "fleet")]
pub(crate) use self::http::cryptography;
#[cfg(feature = "mcp")]
pub(crate) use self::http::prepare_tls;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(600);

/// The API that a provider speaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WireApi {
    /// OpenAI Responses.
    #[default]
    Responses,
    /// OpenAI Chat Completions.
    Chat,
    /// Anthropic Messages.
    Anthropic,
}

/// Where a provider is, and how to talk to it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Provider {
    /// A name for people.
    pub name: Option<String>,
    /// The URL up to and including the API's version.
    pub base_url: String,
    /// The environment variable that holds its key.
    pub env_key: Option<String>,
    /// Or else a program and its arguments, which prints a token. It is run again after five minutes.
    #[serde(default)]
    pub key_command: Vec<String>,
    /// Its API.
    #[serde(default)]
    pub wire_api: WireApi,
    /// More headers for each request.
    #[serde(default)]
    pub http_headers: BTreeMap<String, String>,
    /// How long a response may stall. 300000 by default.
    pub stream_idle_timeout_ms: Option<u64>,
    /// The longest response. Anthropic's API demands one, and gets the model's own by default.
    pub max_output_tokens: Option<u64>,
}

impl Provider {
    /// A provider that needs no key.
    pub fn new(base_url: impl Into<String>, wire_api: WireApi) -> Self {
        Self { base_url: base_url.into(), wire_api, ..Self::default() }
    }

    fn is_at(&self, host: &str) -> bool {
        self.base_url.contains(host)
    }
}

/// A [`Model`] that sends each request to the provider that its thread names. Clones share one table.
///
/// It starts with `anthropic`, `openai`, `openrouter`, `gemini`, `ollama` and `llama.cpp`.
/// `ANTHROPIC_BASE_URL` and `OPENAI_BASE_URL` move those two, as they do for their makers' SDKs.
#[derive(Clone)]
pub struct Providers {
    known: Arc<Mutex<Known>>,
    clients: Arc<http::Clients>,
    tokens: Arc<keys::Tokens>,
    agents: Arc<Agents>,
}

#[derive(Default)]
struct Known {
    providers: BTreeMap<String, Provider>,
    /// What the host says of models.
    stated: HashMap<ModelName, ModelInfo>,
    /// What their servers said, and when.
    discovered: HashMap<ModelName, (Instant, ModelInfo)>,
    /// By model and effort, since a model may refuse one effort and take another.
    quirks: HashMap<(ModelName, Option<String>), Vec<Quirk>>,
}

impl Default for Providers {
    fn default() -> Self {
        let providers = Self {
            known: Arc::default(),
            clients: Arc::default(),
            tokens: Arc::default(),
            agents: Arc::default(),
        };
        providers.set([]);
        providers
    }
}

/// Gives the request the form of its schema that the provider takes. If there is none, the model is told it in words.
fn fit_schema(request: &mut Request, provider: &Provider) {
    let Some(own) = request.output_schema.take() else { return };
    let is_openais = provider.is_at("openai.com") || provider.is_at(".azure.com");
    request.output_schema = match provider.wire_api {
        WireApi::Anthropic => schema::for_anthropic(&own),
        _ if is_openais && !schema::fits_openai(&own) => None,
        _ => Some(own.clone()),
    };
    if request.output_schema.is_none() {
        request.instructions +=
            &format!("\n\nYour last answer must be JSON alone, and fit this schema: {own}");
    }
}

/// For the first response to each message.
fn effort_warning(request: &Request, quirks: &[Quirk]) -> Option<String> {
    let effort = request.effort.as_ref()?;
    let is_due =
        quirks.contains(&Quirk::NoReasoning) && matches!(**request.entries.last()?, Entry::User(_));
    is_due.then(|| {
        format!("{} refuses the effort {effort:?}, so it is asked without one", request.model)
    })
}

impl Providers {
    /// How many days ago the built-in prices were last held against the providers' own.
    pub fn age_of_prices() -> i32 {
        (catalogue::today() - catalogue::CHECKED_ON).get_days()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }

    /// Makes the table the presets, with `own` added or in their place.
    pub fn set(&self, own: impl IntoIterator<Item = (String, Provider)>) {
        let mut known = self.known();
        known.providers = presets::all().chain(own).collect();
        known.quirks.clear();
    }

    /// The table.
    pub fn all(&self) -> BTreeMap<String, Provider> {
        self.known().providers.clone()
    }

    /// Adds to what is known of models, or overrides it, in place of any earlier call.
    pub fn set_models(&self, own: impl IntoIterator<Item = (ModelName, ModelInfo)>) {
        self.known().stated = own.into_iter().collect();
    }

    /// The models that [`set_models`](Self::set_models) and the built-in table name.
    pub fn models(&self) -> Vec<ModelName> {
        let mut own: Vec<_> = self.known().stated.keys().cloned().collect();
        own.sort_by_key(ToString::to_string);
        let agents = ModelName::AGENTS.map(|agent| ModelName::new(agent, ModelName::AGENTS_OWN));
        let built_in: Vec<_> =
            catalogue::names().chain(agents).filter(|name| !own.contains(name)).collect();
        [own, built_in].concat()
    }

    /// A provider of the host's own keeps its name, even if that is an agent's.
    fn is_agents(&self, model: &ModelName) -> bool {
        agents::info(model).is_some() && !self.known().providers.contains_key(&model.provider)
    }

    /// Prices for the models that the agent `named` calls, each with whether it is a guess. An unknown
    /// model gets the nearest known price, so that limits in dollars still hold.
    fn prices_behind(&self, named: &ModelName) -> agents::Prices {
        let providers = self.clone();
        let stated = self.info(named);
        Arc::new(move |asked| {
            let info = stated.or(providers.info(asked));
            let is_guess = info.output_price.is_none() || info.input_price.is_none();
            (if is_guess { catalogue::nearest(asked) } else { info }, is_guess)
        })
    }

    /// The model's provider, with the model's own limit on output if the host has set one.
    fn provider_of(&self, model: &ModelName) -> Result<Provider, Fault> {
        let known = self.known();
        let Some(mut provider) = known.providers.get(&model.provider).cloned() else {
            let words = format!(
                "there is no provider {:?}; name the model as provider/model, or add the provider to the config",
                model.provider
            );
            return Err(Fault::new(FaultKind::Rejected, words).because(Cause::Unavailable));
        };
        let own = known.stated.get(model).and_then(|info| info.max_output_tokens);
        provider.max_output_tokens = own.or(provider.max_output_tokens);
        Ok(provider)
    }

    async fn open(
        self,
        mut request: Request,
    ) -> Result<BoxStream<'static, Result<Chunk, Fault>>, Fault> {
        let provider = self.provider_of(&request.model)?;
        let key = match provider.key_command.is_empty() {
            true => http::key_for(&provider, &request)?,
            false => Some(self.tokens.printed_by(&provider.key_command).await?),
        };
        fit_schema(&mut request, &provider);
        let variant = (request.model.clone(), request.effort.clone());
        let info = self.info(&request.model);
        let mut quirks = self.known().quirks.get(&variant).cloned().unwrap_or_default();
        loop {
            let body = Body { request: &request, provider: &provider, info, quirks: &quirks };
            match http::post(&self.clients, &provider, key.clone(), body.path(), body.encode())
                .await
            {
                Ok(chunks) => {
                    let warning = effort_warning(&request, &quirks);
                    // That one is about this prompt, and not about the model.
                    quirks.retain(|quirk| *quirk != Quirk::NoSignedThinking);
                    self.known().quirks.insert(variant, quirks);
                    let fewest = window::fewest_tokens(&request);
                    let of_ollama = info
                        .context_window
                        .filter(|_| window::is_ollama(&request.model, &provider));
                    let finish = move |mut chunk| {
                        if let Ok(Chunk::Done(response)) = &mut chunk {
                            window::check(fewest, response.usage.input, of_ollama)?;
                            response.warnings.extend(warning.clone());
                        }
                        chunk
                    };
                    return Ok(chunks.map(finish).boxed());
                }
                Err(fault) if fault.kind != FaultKind::Rejected => return Err(fault),
                Err(fault) => {
                    quirks.push(Quirk::find(&fault, &mut body.changeable()).ok_or(fault)?)
                }
            }
        }
    }
}

impl Model for Providers {
    fn respond(&self, request: Request) -> BoxStream<'static, Result<Chunk, Fault>> {
        if self.is_agents(&request.model) {
            let prices = self.prices_behind(&request.model);
            return agents::respond(request, prices);
        }
        self.clone().open(request).try_flatten_stream().boxed()
    }

    fn obstacle<'a>(
        &'a self,
        model: &'a ModelName,
        host: &'a AgentHost,
    ) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move {
            if self.is_agents(model) { self.agents.obstacle(model, host).await } else { None }
        })
    }

    fn silence_timeout(&self, model: &ModelName) -> Option<Duration> {
        self.known().providers.get(&model.provider).map(http::silence_timeout)
    }

    fn info(&self, model: &ModelName) -> ModelInfo {
        let known = self.known();
        let stated = known.stated.get(model).copied().unwrap_or_default();
        if let Some(of_agent) =
            agents::info(model).filter(|_| !known.providers.contains_key(&model.provider))
        {
            return stated.or(of_agent);
        }
        let discovered = known.discovered.get(model).map(|found| found.1).unwrap_or_default();
        stated
            .or(catalogue::look_up(model, known.providers.get(&model.provider), catalogue::today()))
            .or(discovered)
    }

    fn discover<'a>(&'a self, model: &'a ModelName) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let is_due =
                self.known().discovered.get(model).map(|(at, _)| at.elapsed() > ASK_AGAIN_AFTER);
            if is_due.unwrap_or_else(|| self.info(model).context_window.is_none())
                && let Ok(provider) = self.provider_of(model)
                && let Some(listing) = http::list_models(&self.clients, &provider).await
            {
                let mut info = catalogue::in_listing(&listing, &model.name);
                if window::is_ollama(model, &provider) {
                    info.context_window =
                        window::of_ollama(&self.clients, &provider, &model.name).await;
                }
                self.known().discovered.insert(model.clone(), (Instant::now(), info));
            }
        })
    }
}

/// Reads one API's stream of events.
trait Decoder: Send {
    /// Takes the data of one event.
    fn event(&mut self, data: &str, chunks: &mut Vec<Chunk>) -> Result<(), Fault>;

    /// The response, if the stream may end where it has.
    fn end(&mut self) -> Option<Response> {
        None
    }
}

impl WireApi {
    fn decoder(self) -> Box<dyn Decoder> {
        match self {
            Self::Responses => Box::<responses::Stream>::default(),
            Self::Chat => Box::<chat::Stream>::default(),
            Self::Anthropic => Box::<anthropic::Stream>::default(),
        }
    }
}

/// Feeds each line of `events` to the decoder of `api`.
#[cfg(fuzzing)]
pub fn decode_events(api: WireApi, events: &str) -> Option<Response> {
    let mut decoder = api.decoder();
    events
        .lines()
        .try_for_each(|data| decoder.event(data, &mut Vec::new()))
        .ok()
        .and_then(|()| decoder.end())
}

/// Gives `schema` each provider's form.
#[cfg(fuzzing)]
pub fn convert_schema(schema: &serde_json::Value) {
    schema::fits_openai(schema);
    drop(schema::for_anthropic(schema));
}
