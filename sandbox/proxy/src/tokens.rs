//! Ending TLS for the hosts that get a token, to put it into headers and keep it out of replies.

use std::{convert::Infallible, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    HeaderMap, Request, Response,
    body::{Frame, Incoming},
    client::conn::http1::SendRequest,
    header::{ACCEPT_ENCODING, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use selvedge_policy::{Host, Listing, listing_in};
use tokio::sync::Mutex;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{
    Interception, Token, authority,
    dial::{Io, Purpose, dial},
    filter::{HostFilter, Stop},
    relay::{self, Body},
};

/// A shorter one would spoil ordinary text.
const MIN_MASKED_BYTES: usize = 8;

pub(crate) struct Interceptor {
    filter: Arc<HostFilter>,
    host: Host,
    /// With this host's tokens alone.
    plan: Interception,
    server: Mutex<Server>,
}

#[derive(Default)]
struct Server {
    unused: Option<Box<dyn Io>>,
    open: Option<SendRequest<Incoming>>,
}

impl Interceptor {
    /// `None` for a host that gets no token.
    pub fn new(filter: &Arc<HostFilter>, host: &Host) -> Option<Arc<Self>> {
        let mut plan = filter.plan.interception.clone()?;
        plan.tokens.retain(|token| listing_in(&token.hosts, host) > Listing::Unlisted);
        // Some clients tunnel plain HTTP, and a token never travels in that.
        let is_wanted = !plan.tokens.is_empty() && host.port != 80;
        is_wanted.then(|| {
            Arc::new(Self {
                filter: filter.clone(),
                host: host.clone(),
                plan,
                server: Mutex::default(),
            })
        })
    }

    pub async fn serve(self: Arc<Self>, client: impl Io + 'static, server: Box<dyn Io>) {
        self.server.lock().await.unused = Some(server);
        let Ok(config) = authority::server_config(&self.plan.key, &self.host.name) else { return };
        let Ok(client) = TlsAcceptor::from(Arc::new(config)).accept(client).await else {
            let why = "it gets a token, and the client did not take the authority that SSL_CERT_FILE names";
            return drop(self.filter.refuse(&self.host, why));
        };
        let service = service_fn(move |request| {
            let own = self.clone();
            async move {
                let outcome = own.pass_on(request).await;
                Ok::<_, Infallible>(outcome.unwrap_or_else(|stop| stop.into_response(&own.host)))
            }
        });
        drop(http1::Builder::new().serve_connection(TokioIo::new(client), service).await);
    }

    async fn connect(&self, unused: Option<Box<dyn Io>>) -> Result<SendRequest<Incoming>, Stop> {
        let io = match unused {
            Some(io) => io,
            None => dial(&self.filter, &self.host, Purpose::Tunnel).await?.io,
        };
        let connector = TlsConnector::from(authority::client_config(&self.plan.roots)?);
        let secured = connector.connect(ServerName::try_from(self.host.name.clone())?, io).await;
        let untrusted = |error| {
            self.filter.refuse(&self.host, &format!("it gets a token, and its TLS failed: {error}"))
        };
        relay::open(secured.map_err(untrusted)?).await
    }

    async fn pass_on(&self, mut request: Request<Incoming>) -> Result<Response<Body>, Stop> {
        relay::address(&mut request, &self.host, 443)?;
        let mut secrets: Vec<_> =
            self.plan.tokens.iter().filter_map(|token| token.value.clone()).collect();
        for token in &self.plan.tokens {
            secrets.extend(self.fill_in(request.headers_mut(), token)?);
        }
        secrets.retain(|secret| secret.len() >= MIN_MASKED_BYTES);
        // A compressed reply could not be searched for the token.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut server = self.server.lock().await;
        let mut sender = server.open.take();
        if let Some(open) = &mut sender
            && open.ready().await.is_err()
        {
            sender = None;
        }
        let sender = match sender {
            Some(open) => open,
            None => self.connect(server.unused.take()).await?,
        };
        let response = server.open.insert(sender).send_request(request).await?;
        masked(response, Mask { secrets, held: Vec::new() })
    }

    /// Returns the further forms in which the token now stands in the headers.
    fn fill_in(&self, headers: &mut HeaderMap, token: &Token) -> Result<Vec<String>, Stop> {
        let placeholder = token.placeholder();
        let mut forms = Vec::new();
        for value in headers.values_mut() {
            let Ok(text) = value.to_str() else { continue };
            let basic =
                text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
            let pair = basic.and_then(|(_, encoded)| {
                String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()
            });
            if !pair.as_deref().unwrap_or(text).contains(&placeholder) {
                continue;
            }
            let real =
                token.value.as_ref().ok_or_else(|| self.filter.refuse(&self.host, &lost(token)))?;
            let filled = match pair {
                Some(pair) => {
                    forms.push(BASE64_STANDARD.encode(pair.replace(&placeholder, real)));
                    format!("Basic {}", forms[forms.len() - 1])
                }
                None => text.replace(&placeholder, real),
            };
            *value = filled.parse()?;
        }
        Ok(forms)
    }
}

fn lost(token: &Token) -> String {
    format!(
        "the value of {} was lost when the daemon restarted. The user can continue the thread from a \
        shell that has it, or put it in the home's `environment` file",
        token.name
    )
}

/// Writes stars over secrets in a stream, so that no length changes.
struct Mask {
    secrets: Vec<String>,
    /// The end so far, if it could be the start of one.
    held: Vec<u8>,
}

impl Mask {
    fn cover(&self, bytes: &mut [u8]) {
        for secret in &self.secrets {
            let found: Vec<_> = memchr::memmem::find_iter(bytes, secret).collect();
            for at in found {
                bytes[at..at + secret.len()].fill(b'*');
            }
        }
    }

    /// `None` is the end.
    fn feed(&mut self, chunk: Option<&[u8]>) -> Bytes {
        let mut bytes = [&std::mem::take(&mut self.held), chunk.unwrap_or_default()].concat();
        self.cover(&mut bytes);
        let starts = self
            .secrets
            .iter()
            .flat_map(|secret| (1..secret.len()).map(|length| &secret.as_bytes()[..length]));
        let unsure =
            starts.filter(|start| chunk.is_some() && bytes.ends_with(start)).map(<[u8]>::len).max();
        self.held = bytes.split_off(bytes.len() - unsure.unwrap_or(0));
        bytes.into()
    }
}

fn masked(response: Response<Incoming>, mut mask: Mask) -> Result<Response<Body>, Stop> {
    let (mut head, body) = response.into_parts();
    relay::drop_hop_headers(&mut head.headers);
    for value in head.headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        mask.cover(&mut bytes);
        *value = HeaderValue::from_bytes(&bytes)?;
    }
    let chunks = body.into_data_stream().map_ok(Some).chain(stream::iter([Ok(None)]));
    let frames = chunks.map_ok(move |chunk| Frame::data(mask.feed(chunk.as_deref())));
    Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_secret_is_covered_wherever_the_stream_is_cut() {
        let text = b"a secret-12 secret-1secret-12 sec";
        for size in 1..text.len() {
            let mut mask = super::Mask { secrets: vec!["secret-12".into()], held: Vec::new() };
            let chunks = text.chunks(size).map(Some).chain([None]);
            let whole: Vec<u8> = chunks.flat_map(|chunk| mask.feed(chunk)).collect();
            assert_eq!(whole, b"a ********* secret-1********* sec");
        }
    }
}
