//! Bringing a job's work into the user's project, or throwing it away.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Connection, Outcome, jobs::timeout};
use crate::{
    job::MergeId,
    protocol::{
        RpcError,
        job::{MergeProgress, Merged, Patch},
        params::{MergeStart, MergeWait, OfThread},
        replies::Empty,
    },
};

pub async fn merge_one(client: &Connection, params: OfThread) -> Outcome<Merged> {
    Ok(Merged { files: client.thread(params.thread_id)?.merge().await? })
}

pub async fn start(client: &Connection, params: MergeStart) -> Outcome<Empty> {
    if params.idempotency_key.is_empty() {
        return Err(RpcError::refused(
            "a merge needs an idempotencyKey, by which merge/wait finds it",
        ));
    }
    let id = MergeId::of_key(&params.idempotency_key);
    client.server.runtime.queue_merges(id, &params.thread_ids, params.options).await?;
    Ok(Empty {})
}

pub async fn wait(client: &Connection, params: MergeWait) -> Outcome<MergeProgress> {
    let thread = client.thread(params.wait.thread_id)?;
    let ending = thread.wait_for_merge(MergeId::of_key(&params.idempotency_key));
    let end = tokio::time::timeout(timeout(&params.wait), ending).await.ok().transpose()?;
    Ok(MergeProgress { end, activity: thread.info()?.activity })
}

pub async fn discard(client: &Connection, params: OfThread) -> Outcome<Empty> {
    client.thread(params.thread_id)?.discard().await?;
    Ok(Empty {})
}

pub async fn restore(client: &Connection, params: OfThread) -> Outcome<Empty> {
    client.thread(params.thread_id)?.restore().await?;
    Ok(Empty {})
}

pub async fn patch(client: &Connection, params: OfThread) -> Outcome<Patch> {
    let bytes = client.thread(params.thread_id)?.binary_diff().await?;
    Ok(Patch { base64: BASE64_STANDARD.encode(bytes) })
}
