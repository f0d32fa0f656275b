use std::{env, error::Error, net::IpAddr, sync::OnceLock, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::{
    Client, Method, RequestBuilder, Url,
    header::{CONTENT_TYPE, HeaderValue},
    redirect,
};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::timeout;

use super::{Provider, WireApi, faults};
use crate::{
    Entry, Request,
    model::{Cause, Chunk, Fault, FaultKind},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_STALL_MS: u64 = 300_000;
const MAX_STREAM_BYTES: usize = 256 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const LISTING_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_LISTING_BYTES: usize = 16 << 20;
const EVENTS_AT_ONCE: usize = 256;

/// Long enough to park the turn, which then waits without using up its retries.
const MISSING_KEY_RETRY_AFTER: Duration = Duration::from_secs(61);

fn transient(error: impl Error) -> Fault {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    Fault::new(
        FaultKind::Transient,
        causes.fold(error.to_string(), |words, cause| format!("{words}: {cause}")),
    )
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds in seconds on any machine"
)]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Does nothing if the host has already chosen the process's cryptography.
pub(crate) fn prepare_tls() {
    drop(cryptography().install_default());
}

/// Plain HTTP has clients of its own, which need not load the system's certificates. So has
/// loopback, where no proxy could go.
#[derive(Default)]
pub(super) struct Clients([[OnceLock<Client>; 2]; 2]);

fn is_loopback(url: &str) -> bool {
    let host = Url::parse(url)
        .ok()
        .and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_string()));
    host.is_some_and(|host| {
        host == "localhost"
            || host
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback() || address.is_unspecified())
    })
}

impl Clients {
    fn get(&self, url: &str) -> Result<Client, Fault> {
        let is_plain = url.starts_with("http://");
        let is_local = is_loopback(url);
        let cell = &self.0[usize::from(is_plain)][usize::from(is_local)];
        if let Some(client) = cell.get() {
            return Ok(client.clone());
        }
        prepare_tls();
        // A redirect would carry the key to another host.
        let mut builder = Client::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(redirect::Policy::none())
            .user_agent(concat!("selvedge/", env!("CARGO_PKG_VERSION")));
        if is_plain {
            builder = builder.tls_certs_only([]);
        }
        if is_local {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(transient)?;
        Ok(cell.get_or_init(|| client).clone())
    }

    pub fn request(
        &self,
        method: Method,
        provider: &Provider,
        key: Option<&str>,
        path: &str,
    ) -> Result<RequestBuilder, Fault> {
        let url = format!("{}/{path}", provider.base_url.trim_end_matches('/'));
        let mut call = self.get(&url)?.request(method, url);
        if provider.wire_api == WireApi::Anthropic {
            call = call.header("anthropic-version", "2023-06-01");
        }
        call = match key {
            Some(key) if provider.wire_api == WireApi::Anthropic => call.header("x-api-key", key),
            Some(key) => call.bearer_auth(key),
            None => call,
        };
        Ok(provider.http_headers.iter().fold(call, |call, (name, value)| call.header(name, value)))
    }
}

fn key_in(variable: &str) -> Option<String> {
    let key = env::var(variable).ok()?.trim().to_string();
    (!key.is_empty() && HeaderValue::from_str(&key).is_ok()).then_some(key)
}

/// `None` if the server was not reached, and null if it has no such list.
pub(super) async fn list_models(clients: &Clients, provider: &Provider) -> Option<Value> {
    let path = if provider.wire_api == WireApi::Anthropic { "models?limit=1000" } else { "models" };
    get_json(clients, provider, path).await
}

pub(super) async fn get_json(clients: &Clients, provider: &Provider, path: &str) -> Option<Value> {
    let key = provider.env_key.as_deref().and_then(key_in);
    let call = clients.request(Method::GET, provider, key.as_deref(), path).ok()?;
    let mut response = call.timeout(LISTING_TIMEOUT).send().await.ok()?;
    let mut body = Vec::new();
    while body.len() < MAX_LISTING_BYTES
        && let Ok(Some(more)) = response.chunk().await
    {
        body.extend(more);
    }
    Some(serde_json::from_slice(&body).unwrap_or_default())
}

pub(super) fn key_for(provider: &Provider, request: &Request) -> Result<Option<String>, Fault> {
    let Some(name) = &provider.env_key else { return Ok(None) };
    let remedy = format!(
        "{name} is not set where Selvedge runs. Export it, then run `selvedge daemon restart` from that shell."
    );
    let mut missing = Fault::new(FaultKind::Unauthorized, remedy);
    // A model that has just called a tool had its key then. The turn waits for a daemon that has it again.
    let caller = request.entries.iter().rfind(|entry| !matches!(***entry, Entry::Result { .. }));
    if caller.is_some_and(
        |entry| matches!(&**entry, Entry::Assistant { model, .. } if *model == request.model),
    ) {
        missing.kind = FaultKind::Transient;
        missing.retry_after = Some(MISSING_KEY_RETRY_AFTER);
    }
    key_in(name).map(Some).ok_or(missing)
}

pub(super) fn silence_timeout(provider: &Provider) -> Duration {
    Duration::from_millis(provider.stream_idle_timeout_ms.unwrap_or(DEFAULT_STALL_MS))
}

pub(super) async fn post(
    clients: &Clients,
    provider: &Provider,
    key: Option<String>,
    path: &str,
    body: Vec<Bytes>,
) -> Result<impl Stream<Item = Result<Chunk, Fault>> + use<>, Fault> {
    let call = clients
        .request(Method::POST, provider, key.as_deref(), path)?
        .header(CONTENT_TYPE, "application/json")
        .header("accept", "text/event-stream");
    let stall = silence_timeout(provider);
    let stalled = move |_| {
        Fault::new(FaultKind::Transient, format!("the provider sent nothing for {stall:?}"))
    };
    // Providers quote a bad key back.
    let secrets: Vec<_> = key.into_iter().chain(provider.http_headers.values().cloned()).collect();
    let redact = move |mut fault: Fault| {
        fault.message = crate::secrets::redact(fault.message, secrets.iter().map(String::as_str));
        fault
    };
    let length: usize = body.iter().map(Bytes::len).sum();
    let pieces = reqwest::Body::wrap_stream(
        futures::stream::iter(body).map(Ok::<_, std::convert::Infallible>),
    );
    let sent = call.header(reqwest::header::CONTENT_LENGTH, length).body(pieces).send();
    let unsent = |error: reqwest::Error| {
        if error.is_builder() {
            Fault::new(FaultKind::Rejected, transient(error).message)
        } else if error.is_connect() {
            let words =
                format!("{} (is the server running, and is base_url right?)", transient(error));
            Fault::new(FaultKind::Transient, words).because(Cause::Unreachable)
        } else {
            transient(error)
        }
    };
    let mut response =
        timeout(stall, sent).await.map_err(stalled)?.map_err(|error| redact(unsent(error)))?;
    let is_json = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    if !response.status().is_success() || is_json {
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BYTES
            && let Ok(Ok(Some(more))) = timeout(stall, response.chunk()).await
        {
            body.extend(more);
        }
        let status = response.status().as_u16();
        let mut fault =
            faults::of_response(status, response.headers(), &String::from_utf8_lossy(&body));
        if let Some(variable) =
            provider.env_key.as_ref().filter(|_| fault.kind == FaultKind::Unauthorized)
        {
            fault.message += &format!(" (the key is from {variable})");
        }
        return Err(redact(fault));
    }
    let bytes = stream::try_unfold((response, 0), move |(mut response, total)| async move {
        match timeout(stall, response.chunk()).await.map_err(stalled)?.map_err(transient)? {
            Some(_) if total > MAX_STREAM_BYTES => Err(Fault::new(
                FaultKind::Rejected,
                format!("the provider sent more than {MAX_STREAM_BYTES} bytes"),
            )),
            bytes => Ok(bytes
                .map(|bytes| (total + bytes.len(), bytes))
                .map(|(total, bytes)| (bytes, (response, total)))),
        }
    });
    Ok(decode(provider.wire_api, bytes).map_err(redact))
}

pub(super) fn decode<B>(
    api: WireApi,
    bytes: impl Stream<Item = Result<B, Fault>>,
) -> impl Stream<Item = Result<Chunk, Fault>>
where
    B: bytes::Buf,
{
    let mut decoder = api.decoder();
    let batches = SseStream::from_bytes_stream(bytes)
        .ready_chunks(EVENTS_AT_ONCE)
        .map(Some)
        .chain(stream::iter([None]));
    batches.flat_map(move |events| {
        let mut chunks = Vec::new();
        let read = match events {
            None => {
                chunks.extend(decoder.end().map(Chunk::Done));
                Ok(())
            }
            Some(events) => events.into_iter().try_for_each(|event| match event {
                Ok(event) => event
                    .data
                    .filter(|data| !data.trim().is_empty())
                    .map_or(Ok(()), |data| decoder.event(&data, &mut chunks)),
                Err(sse_stream::Error::Body(cause)) => {
                    Err(cause.downcast().map_or_else(|other| transient(&*other), |fault| *fault))
                }
                Err(other) => Err(transient(other)),
            }),
        };
        stream::iter(chunks.into_iter().map(Ok).chain(read.err().map(Err)))
    })
}
