//! Large things, in pieces that are named by their content.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Nats,
    nats::{Refused, StreamKind, explain, retry_until_answered},
};

/// In base64, as the engine returns it, one still fits the default limit on a message.
pub(super) const MAX_CHUNK_BYTES: usize = 512 << 10;
/// The most of a patch or a record.
pub(super) const MAX_WHOLE_BYTES: usize = 256 << 20;
pub(super) const AT_ONCE: usize = 8;
/// A line that is slower than this says nothing of the engine.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Chunks<'a> {
    nats: &'a Nats,
    prefix: String,
}

pub(super) fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

/// Why the engine refuses a chunk now, if it does. NATS tells only its own system account how much
/// room it has, so this stores one and removes it.
pub async fn refusal_to_store(nats: &Nats) -> Option<String> {
    let name = format!("{}.probe", nats.member);
    let storing = nats.publish(StreamKind::Chunks, &name, None, vec![0; MAX_CHUNK_BYTES].into());
    let stored = tokio::time::timeout(PROBE_TIMEOUT, storing).await;
    // One that stays is replaced by the next.
    drop(tokio::time::timeout(PROBE_TIMEOUT, nats.purge(StreamKind::Chunks, &name)).await);
    stored.ok()?.err().map(|error| explain(&error))
}

impl<'a> Chunks<'a> {
    /// These go with the task.
    pub fn of_task(nats: &'a Nats, task: &str) -> Self {
        Self { nats, prefix: task.into() }
    }

    /// These are shared by the workspaces of one member's tasks. Only that member adds or removes one.
    pub fn shared(nats: &'a Nats, member: &str) -> Self {
        Self { nats, prefix: format!("{member}.shared") }
    }

    fn name(&self, digest: &str) -> String {
        format!("{}.{digest}", self.prefix)
    }

    pub async fn digests(&self) -> Result<Vec<String>> {
        let names = self.nats.names(StreamKind::Chunks, &self.name("*")).await?;
        Ok(names.iter().filter_map(|name| Some(name.rsplit_once('.')?.1.into())).collect())
    }

    pub async fn remove(&self, digest: &str) -> Result<()> {
        self.nats.purge(StreamKind::Chunks, &self.name(digest)).await
    }

    pub async fn put(&self, bytes: Bytes) -> Result<String> {
        let digest = digest(&bytes);
        let name = self.name(&digest);
        retry_until_answered(|| self.nats.publish(StreamKind::Chunks, &name, None, bytes.clone()))
            .await?;
        Ok(digest)
    }

    pub async fn get(&self, wanted: String) -> Result<Bytes> {
        ensure!(
            blake3::Hash::from_hex(&wanted).is_ok(),
            Refused("the task names a chunk wrongly".into())
        );
        let name = self.name(&wanted);
        let found =
            retry_until_answered(|| self.nats.read(StreamKind::Chunks, &name, None)).await?;
        let sound = found.map(|message| message.payload).filter(|bytes| digest(bytes) == wanted);
        Ok(sound.ok_or_else(|| {
            Refused(format!("the fleet's engine has lost or damaged the chunk {wanted}"))
        })?)
    }

    pub async fn put_all(&self, bytes: &[u8]) -> Result<Vec<String>> {
        ensure!(
            bytes.len() <= MAX_WHOLE_BYTES,
            Refused(format!("it is larger than {MAX_WHOLE_BYTES} bytes"))
        );
        let pieces: Vec<_> = bytes.chunks(MAX_CHUNK_BYTES).map(Bytes::copy_from_slice).collect();
        stream::iter(pieces).map(|piece| self.put(piece)).buffered(AT_ONCE).try_collect().await
    }

    pub async fn get_all(&self, digests: &[String]) -> Result<Vec<u8>> {
        ensure!(
            digests.len() <= MAX_WHOLE_BYTES / MAX_CHUNK_BYTES,
            Refused(format!("it is larger than {MAX_WHOLE_BYTES} bytes"))
        );
        let pieces =
            stream::iter(digests.to_vec()).map(|digest| self.get(digest)).buffered(AT_ONCE);
        pieces.map_ok(Vec::from).try_concat().await
    }
}
