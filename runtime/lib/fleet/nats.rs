//! The connection, and the streams.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::{
    Client, ConnectErrorKind, ConnectOptions, HeaderMap,
    jetstream::{
        self, Context,
        message::StreamMessage,
        stream::{Config, DiscardPolicy, RawMessageErrorKind, RetentionPolicy, Stream},
    },
};
use bytes::Bytes;
use futures::TryStreamExt;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::Membership;

pub(super) const PAUSE: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(2);
/// A chunk may have to cross a slow line.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);

/// A stream, whose subjects start with `selvedge.` and its name.
#[derive(Clone, Copy, PartialEq)]
pub enum StreamKind {
    /// `MEMBER.THREAD.CALL`: a task, and what workers say of it.
    Tasks,
    /// The same: what its parent says.
    Controls,
    /// `MEMBER.shared.DIGEST`, or `MEMBER.THREAD.CALL.DIGEST`.
    Chunks,
    /// `LABEL`: the names of tasks.
    Queue,
}

impl StreamKind {
    fn name(self) -> &'static str {
        match self {
            Self::Tasks => "tasks",
            Self::Controls => "controls",
            Self::Chunks => "chunks",
            Self::Queue => "queue",
        }
    }

    fn stream(self) -> String {
        format!("selvedge-{}", self.name())
    }

    pub fn subject(self, rest: &str) -> String {
        format!("selvedge.{}.{rest}", self.name())
    }
}

/// Something that trying again will not mend.
#[derive(Debug)]
pub(super) struct Refused(pub String);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

tokio::task_local! {
    /// Hears why the engine keeps failing the work of this task, and when it no longer does.
    pub(super) static TROUBLE: tokio::sync::watch::Sender<Option<String>>;
}

/// Tries until the engine answers, however long it is away.
pub(super) async fn retry_until_answered<T, F: Future<Output = Result<T>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let began = tokio::time::Instant::now();
    let mut reported = None;
    let report = |trouble: &Option<String>| {
        _ = TROUBLE.try_with(|listener| listener.send_replace(trouble.clone()))
    };
    loop {
        let error = match attempt().await {
            Err(error) if !error.is::<Refused>() => error,
            ended => {
                if reported.is_some() {
                    report(&None);
                }
                return ended;
            }
        };
        let trouble = Some(explain(&error));
        // An election in NATS is shorter than this, and is not worth a warning.
        if began.elapsed() > TIMEOUT && trouble != reported {
            tracing::warn!(trouble, "the fleet's engine keeps failing");
            report(&trouble);
            reported = trouble;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// A failure of the engine, with the remedy.
pub fn explain(error: &anyhow::Error) -> String {
    let cause = format!("{error:#}");
    let says = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    if says(&["insufficient", "maximum bytes", "resource", "no space"]) {
        format!("the fleet's engine is full; give its nodes more storage ({cause})")
    } else if says(&["stream not found", "no stream found"]) {
        "the fleet's engine has no streams; if it was wiped, run `selvedge fleet join` again".into()
    } else {
        format!("the fleet's engine does not answer; most of its nodes must be up ({cause})")
    }
}

#[derive(Clone)]
pub struct Nats {
    pub(super) client: Client,
    quick: Context,
    slow: Context,
    pub member: String,
}

fn trusting(ca: &str) -> Result<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    let (added, _) =
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
    anyhow::ensure!(added > 0, Refused("the fleet's `ca` holds no certificate".into()));
    let builder =
        rustls::ClientConfig::builder_with_provider(crate::providers::cryptography().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

impl Nats {
    pub async fn connect(membership: &Membership) -> Result<Self> {
        // Without the pings, a server that is frozen would hold the connection for minutes.
        let mut options = ConnectOptions::new()
            .ping_interval(Duration::from_secs(1))
            .connection_timeout(TIMEOUT)
            .reconnect_delay_callback(|attempts| PAUSE * u32::from(attempts > 1))
            .ignore_discovered_servers();
        if let Some(ca) = &membership.ca {
            options = options.require_tls(true).tls_client_config(trusting(ca)?);
        }
        if let Some((user, password)) = membership.user.clone().zip(membership.password.clone()) {
            options = options.user_and_password(user, password);
        }
        options = membership.token.clone().into_iter().fold(options, ConnectOptions::token);
        let client = options.connect(&membership.servers).await.map_err(|error| match error.kind() {
            ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication | ConnectErrorKind::ServerParse => {
                Refused(format!("the fleet refuses this machine ({error}); join again, with the fleet's own join.toml")).into()
            }
            _ => anyhow!("the fleet cannot be reached: {error}"),
        })?;
        let context =
            |timeout| jetstream::ContextBuilder::new().timeout(timeout).build(client.clone());
        Ok(Self {
            quick: context(TIMEOUT),
            slow: context(CHUNK_TIMEOUT),
            client,
            member: membership.member.clone(),
        })
    }

    fn context(&self, stream_kind: StreamKind) -> &Context {
        if stream_kind == StreamKind::Chunks { &self.slow } else { &self.quick }
    }

    pub(super) async fn make_streams(&self, replicas: usize) -> Result<()> {
        for stream_kind in
            [StreamKind::Tasks, StreamKind::Controls, StreamKind::Chunks, StreamKind::Queue]
        {
            let config = Config {
                name: stream_kind.stream(),
                subjects: vec![stream_kind.subject(">")],
                num_replicas: replicas,
                retention: if stream_kind == StreamKind::Queue {
                    RetentionPolicy::WorkQueue
                } else {
                    RetentionPolicy::Limits
                },
                // A full stream must refuse what is new, and not drop what has been acknowledged.
                discard: DiscardPolicy::New,
                max_messages_per_subject: if stream_kind == StreamKind::Chunks { 1 } else { -1 },
                ..Config::default()
            };
            self.quick.get_or_create_stream(config).await?;
        }
        Ok(())
    }

    pub async fn stream(&self, stream_kind: StreamKind) -> Result<Stream<()>> {
        Ok(self.context(stream_kind).get_stream_no_info(stream_kind.stream()).await?)
    }

    /// With `after`, only if that is the position of the subject's last message. Returns its own.
    pub(super) async fn publish(
        &self,
        stream_kind: StreamKind,
        name: &str,
        after: Option<u64>,
        payload: Bytes,
    ) -> Result<u64> {
        let mut headers = HeaderMap::new();
        after.inspect(|after| {
            headers
                .insert(async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, after.to_string())
        });
        Ok(self
            .context(stream_kind)
            .publish_with_headers(stream_kind.subject(name), headers, payload)
            .await?
            .await?
            .sequence)
    }

    /// The subject's next message after a position, or else its last. The leader answers, since a replica may be behind.
    pub(super) async fn read(
        &self,
        stream_kind: StreamKind,
        name: &str,
        after: Option<u64>,
    ) -> Result<Option<StreamMessage>> {
        let request = self.stream(stream_kind).await?.raw_message_builder();
        let request = match after {
            Some(after) => request.sequence(after + 1).next_by_subject(stream_kind.subject(name)),
            None => request.last_by_subject(stream_kind.subject(name)),
        };
        match request.send().await {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// The names that `pattern` matches.
    pub(super) async fn names(
        &self,
        stream_kind: StreamKind,
        pattern: &str,
    ) -> Result<Vec<String>> {
        let subjects = self
            .stream(stream_kind)
            .await?
            .info_with_subjects(stream_kind.subject(pattern))
            .await?;
        let prefix = stream_kind.subject("");
        Ok(subjects.map_ok(|(subject, _)| subject.replacen(&prefix, "", 1)).try_collect().await?)
    }

    pub(super) async fn purge(&self, stream_kind: StreamKind, pattern: &str) -> Result<()> {
        self.stream(stream_kind).await?.purge().filter(stream_kind.subject(pattern)).await?;
        Ok(())
    }

    /// Each node's name and state, as the stream of tasks has them.
    pub async fn nodes(&self) -> Result<Vec<(String, &'static str)>> {
        let cluster =
            self.stream(StreamKind::Tasks).await?.get_info().await?.cluster.unwrap_or_default();
        let replicas = cluster.replicas.into_iter().map(|peer| {
            let is_up = !peer.offline && peer.active < 2 * TIMEOUT;
            (
                peer.name,
                if !is_up {
                    "down"
                } else if peer.current {
                    "up"
                } else {
                    "catching up"
                },
            )
        });
        let leader = cluster.leader.unwrap_or_else(|| self.client.server_info().server_name);
        let mut nodes: Vec<_> = replicas.chain([(leader, "leader")]).collect();
        nodes.sort();
        Ok(nodes)
    }
}
