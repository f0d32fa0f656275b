//! One subject as a log of numbered records, each of which is appended only after the last.

use std::{marker::PhantomData, time::Duration};

use anyhow::{Result, bail, ensure};
use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use selvedge_core::types::Cursor;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    Nats, VERSION,
    chunks::{Chunks, MAX_CHUNK_BYTES},
    nats::{PAUSE, Refused, StreamKind, retry_until_answered},
};

/// A notification can be lost, so a reader also looks this often.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    /// 1 for the first.
    number: u64,
    body: Option<Box<RawValue>>,
    /// In place of a body that is too large for one message.
    #[serde(default)]
    chunks: Vec<String>,
}

pub(super) struct Log<T> {
    nats: Nats,
    stream_kind: StreamKind,
    name: String,
    records: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned + Send> Log<T> {
    pub fn new(nats: &Nats, stream_kind: StreamKind, name: &str) -> Self {
        Self { nats: nats.clone(), stream_kind, name: name.into(), records: PhantomData }
    }

    fn notification_subject(&self) -> String {
        format!("bell.{}", self.stream_kind.subject(&self.name))
    }

    async fn open(&self, message: StreamMessage) -> Result<(Cursor, T)> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged =
            |error: serde_json::Error| Refused(format!("a record of the task is damaged: {error}"));
        let Versioned { version } = serde_json::from_slice(&message.payload).map_err(damaged)?;
        ensure!(
            version <= VERSION,
            Refused(format!(
                "a message of the fleet has version {version}, and this Selvedge knows {VERSION}; upgrade it"
            ))
        );
        let envelope: Envelope = serde_json::from_slice(&message.payload).map_err(damaged)?;
        let record = match envelope.body {
            Some(body) => serde_json::from_str(body.get()),
            None => serde_json::from_slice(
                &Chunks::of_task(&self.nats, &self.name).get_all(&envelope.chunks).await?,
            ),
        };
        Ok((
            Cursor { position: message.sequence, count: envelope.number },
            record.map_err(damaged)?,
        ))
    }

    /// One attempt.
    pub async fn last(&self) -> Result<Option<(Cursor, T)>> {
        let Some(message) = self.nats.read(self.stream_kind, &self.name, None).await? else {
            return Ok(None);
        };
        self.open(message).await.map(Some)
    }

    pub async fn next(&self, after: Cursor) -> Result<Option<(Cursor, T)>> {
        let found = retry_until_answered(|| {
            self.nats.read(self.stream_kind, &self.name, Some(after.position))
        })
        .await?;
        let Some(message) = found else { return Ok(None) };
        let (cursor, record) = self.open(message).await?;
        ensure!(
            cursor.count == after.count + 1,
            Refused(format!("the fleet's engine has lost record {} of the task", after.count + 1))
        );
        Ok(Some((cursor, record)))
    }

    /// Each record after `cursor`, as it comes. `None` is a moment at which there was no more.
    pub fn follow(&self, cursor: Cursor) -> impl Stream<Item = Result<Option<(Cursor, T)>>> + Send {
        futures::stream::try_unfold(
            (cursor, None, false),
            async |(cursor, notifications, is_idle)| {
                let mut notifications = match notifications {
                    Some(notifications) => notifications,
                    None => self.nats.client.subscribe(self.notification_subject()).await?,
                };
                if is_idle {
                    drop(tokio::time::timeout(LOOK_AGAIN, notifications.next()).await);
                }
                let found = self.next(cursor).await?;
                let state = (
                    found.as_ref().map_or(cursor, |found| found.0),
                    Some(notifications),
                    found.is_none(),
                );
                Ok(Some((found, state)))
            },
        )
    }

    /// `None` if the record at `after` is no longer the last. A write that timed out may land later, so
    /// the same bytes are sent until one or the other is certain.
    pub async fn append(&self, after: Cursor, record: &T) -> Result<Option<Cursor>> {
        let number = after.count + 1;
        let body = serde_json::value::to_raw_value(record)?;
        let mut envelope = Envelope { version: VERSION, number, body: None, chunks: Vec::new() };
        match body.get().len() > MAX_CHUNK_BYTES {
            true => {
                envelope.chunks =
                    Chunks::of_task(&self.nats, &self.name).put_all(body.get().as_bytes()).await?
            }
            false => envelope.body = Some(body),
        }
        let payload = Bytes::from(serde_json::to_vec(&envelope)?);
        let position = retry_until_answered(|| self.try_to_append(after, payload.clone())).await?;
        drop(
            tokio::time::timeout(
                PAUSE,
                self.nats.client.publish(self.notification_subject(), Bytes::new()),
            )
            .await,
        );
        Ok(position.map(|position| Cursor { position, count: number }))
    }

    async fn try_to_append(&self, after: Cursor, payload: Bytes) -> Result<Option<u64>> {
        let error = match self
            .nats
            .publish(self.stream_kind, &self.name, Some(after.position), payload.clone())
            .await
        {
            Ok(position) => return Ok(Some(position)),
            Err(error) => error,
        };
        match self.nats.read(self.stream_kind, &self.name, None).await? {
            Some(last) if last.payload == payload => Ok(Some(last.sequence)),
            last if last.as_ref().map_or(0, |last| last.sequence) == after.position => bail!(error),
            _ => Ok(None),
        }
    }
}
