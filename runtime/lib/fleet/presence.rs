//! Who is there. Workers answer by themselves, and nothing of this is stored.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::Nats;

const ROLL_CALL: Duration = Duration::from_millis(700);
const EVERYONE: &str = "selvedge.who";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Presence {
    pub member: String,
    pub name: String,
    pub version: u32,
    pub labels: Vec<String>,
    pub slots: usize,
    pub busy: usize,
    pub is_draining: bool,
    /// Why it takes no tasks, if it cannot work.
    #[serde(default)]
    pub trouble: Option<String>,
}

fn of_label(label: &str) -> String {
    format!("{EVERYONE}.{label}")
}

fn to_drain(member: &str) -> String {
    format!("selvedge.drain.{member}")
}

pub async fn workers(nats: &Nats) -> Result<Vec<Presence>> {
    let inbox = nats.client.new_inbox();
    let replies = nats.client.subscribe(inbox.clone()).await?;
    nats.client.publish_with_reply(EVERYONE, inbox, Bytes::new()).await?;
    let replies = replies.take_until(tokio::time::sleep(ROLL_CALL));
    let mut all: Vec<Presence> = replies
        .filter_map(async |reply| serde_json::from_slice(&reply.payload).ok())
        .collect()
        .await;
    all.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(all)
}

/// One of the workers that have the label.
pub(super) async fn any_with(nats: &Nats, label: &str) -> Option<Presence> {
    let reply =
        tokio::time::timeout(ROLL_CALL, nats.client.request(of_label(label), Bytes::new())).await;
    serde_json::from_slice(&reply.ok()?.ok()?.payload).ok()
}

pub async fn drain(nats: &Nats, member: &str) -> Result<()> {
    nats.client
        .request(to_drain(member), Bytes::new())
        .await
        .map(drop)
        .context("the worker does not answer")
}

/// Answers with `present`, which is told whether it has been asked to drain.
pub(super) async fn answer(
    nats: &Nats,
    labels: &[String],
    present: impl Fn(bool) -> Presence,
) -> Result<()> {
    let client = &nats.client;
    let drain = to_drain(&nats.member);
    let mut all = vec![client.subscribe(EVERYONE).await?, client.subscribe(drain.clone()).await?];
    for label in labels {
        all.push(client.queue_subscribe(of_label(label), "workers".into()).await?);
    }
    let mut questions = futures::stream::select_all(all);
    while let Some(question) = questions.next().await {
        let presence = serde_json::to_vec(&present(*question.subject == drain))?;
        if let Some(inbox) = question.reply {
            client.publish(inbox, presence.into()).await?;
        }
    }
    Ok(())
}
