//! Calls of a host's, a client's or an MCP server's tools.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use selvedge_sandbox::Enforced;
use selvedge_storage::Digest;

use super::{Assignment, Product, unknown};
use crate::{
    Invocation, Message, Reply, Toolbox,
    catalog::{self, DEFAULT_OUTPUT_BYTES},
    event::{Content, Outcome, OutputId, Recovery, ToolSource},
    owner::{Finished, Intent},
    text::{abridge, pointer},
};

const MAX_KEPT_BYTES: usize = 5 << 20;

fn prepare(
    job: &Assignment,
    intent: &Intent,
    source: &ToolSource,
    recovery: Recovery,
) -> Result<(Arc<dyn Toolbox>, Invocation), String> {
    let toolbox = job
        .world
        .toolboxes
        .iter()
        .find(|toolbox| toolbox.serves(source, &intent.request.name))
        .ok_or("the tool is no longer installed")?;
    let (name, arguments) =
        (intent.request.name.clone(), catalog::arguments(&intent.request)?.into());
    Ok((
        toolbox.clone(),
        Invocation { caller: intent.caller, source: source.clone(), name, arguments, recovery },
    ))
}

pub(super) async fn ready(
    job: &Assignment,
    intent: &Intent,
    source: &ToolSource,
    recovery: Recovery,
) -> Result<(), String> {
    let (toolbox, invocation) = prepare(job, intent, source, recovery)?;
    toolbox.ready(&invocation).await
}

pub(super) async fn call(
    job: &Assignment,
    intent: &Intent,
    source: &ToolSource,
    recovery: Recovery,
) -> Product {
    let (toolbox, invocation) = match prepare(job, intent, source, recovery) {
        Ok(prepared) => prepared,
        Err(cause) if job.first_attempt => {
            return Finished::saying(Outcome::Failed, format!("Not run: {cause}")).into();
        }
        Err(cause) => return unknown(&cause).into(),
    };
    let calling = AssertUnwindSafe(async { toolbox.call(invocation).await }).catch_unwind();
    let (mut finished, blobs) = match job.stop.run_until_cancelled(calling).await {
        Some(Ok(Reply::Succeeded(message))) => told(Outcome::Succeeded, message),
        Some(Ok(Reply::Failed(message))) => told(Outcome::Failed, message),
        Some(Ok(Reply::Unknown(cause))) => (unknown(&cause), Vec::new()),
        Some(Err(_)) => {
            told(Outcome::Failed, "The tool panicked. It may have partly taken effect.".into())
        }
        None => told(
            Outcome::Interrupted,
            "It was interrupted. It may have partly taken effect.".into(),
        ),
    };
    finished.effect.enforced = Some(Enforced::UNCONFINED);
    Product(finished.into(), blobs)
}

fn told(outcome: Outcome, message: Message) -> (Finished, Vec<Vec<u8>>) {
    let (mut content, mut blobs) = message
        .into_content()
        .unwrap_or_else(|error| (vec![Content::Text(error.to_string())], Vec::new()));
    let text = abridge(&Content::text_of(&content), MAX_KEPT_BYTES).into_owned();
    let mut finished =
        Finished::saying(outcome, if text.is_empty() { "(no output)" } else { &text });
    let digest = Digest::of(text.as_bytes());
    (finished.effect.output_bytes, finished.effect.output_digest) =
        (text.len() as u64, Some(digest.to_string()));
    if text.len() > DEFAULT_OUTPUT_BYTES {
        content.retain(|piece| matches!(piece, Content::Image(_)));
        content.insert(
            0,
            Content::Text(format!(
                "{}{}",
                abridge(&text, DEFAULT_OUTPUT_BYTES),
                pointer(OutputId(digest))
            )),
        );
        blobs.push(text.into_bytes());
    }
    if !content.is_empty() {
        finished.result = content;
    }
    (finished, blobs)
}
