//! Calls of a host's, a client's or an MCP server's tools.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use selvedge_core::{
    owner::{CallResult, Intent, OperationResult},
    text::{abridge, pointer, start_of},
    tools::{self, DEFAULT_OUTPUT_BYTES, ExternalTool},
    types::{Activity, ActivityState, Content, Outcome, OutputId, ToolSource},
};
use selvedge_sandbox::Enforced;

use crate::{
    host::{
        message::Message,
        toolbox::{Invocation, Reply, ToolContext, Toolbox},
    },
    services::operation::{OperationOutput, RunningOperation},
};

const MAX_KEPT_BYTES: usize = 5 << 20;
const MAX_PROGRESS_BYTES: usize = 200;

fn prepare(
    running: &RunningOperation,
    intent: &Intent,
    tool: &ExternalTool,
) -> Result<(Arc<dyn Toolbox>, Invocation), String> {
    let toolbox = running
        .services
        .toolboxes
        .iter()
        .find(|toolbox| toolbox.serves(&tool.source, &intent.request.name))
        .ok_or("the tool is no longer installed")?;
    let mut confinement = running.confinement();
    // An MCP server is started in the checkout's view. A host's own code can only be given its real folder.
    if confinement.checkout.is_some() && !matches!(tool.source, ToolSource::Mcp(..)) {
        let cwd = confinement.real(&confinement.settings.cwd);
        confinement = confinement.with(|settings| settings.cwd = cwd);
    }
    let invocation = Invocation {
        caller: intent.caller,
        source: tool.source.clone(),
        name: intent.request.name.clone(),
        arguments: tools::arguments(&intent.request)?.into(),
        recovery: tool.recovery,
        settings: confinement.settings.0.clone(),
        variables: confinement.variables(),
        context: ToolContext {
            caller: intent.caller,
            progress: Default::default(),
            stop: running.stop.clone(),
        },
    };
    Ok((toolbox.clone(), invocation))
}

pub(super) async fn ready(
    running: &RunningOperation,
    intent: &Intent,
    tool: &ExternalTool,
) -> OperationOutput {
    let waiting = async {
        let (toolbox, invocation) = prepare(running, intent, tool)?;
        toolbox.ready(&invocation).await
    };
    match waiting.await {
        Ok(()) => OperationResult::Inspected { changes: Vec::new(), diffs: Vec::new() }.into(),
        Err(cause) => CallResult::saying(Outcome::Failed, format!("Not run: {cause}")).into(),
    }
}

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    tool: &ExternalTool,
) -> OperationOutput {
    let (toolbox, invocation) = match prepare(running, intent, tool) {
        Ok(prepared) => prepared,
        Err(cause) if running.is_first_attempt => {
            return CallResult::saying(Outcome::Failed, format!("Not run: {cause}")).into();
        }
        Err(cause) => return CallResult::unknown(&cause).into(),
    };
    let grace = toolbox.grace(&invocation);
    let progress = invocation.context.progress.subscribe();
    let calling = AssertUnwindSafe(async { toolbox.call(invocation).await }).catch_unwind();
    let given_up = async {
        running
            .stop
            .run_until_cancelled(show_progress(running, &intent.request.name, progress))
            .await;
        tokio::time::sleep(grace).await;
    };
    let reply = match running.stop.is_cancelled() {
        true => None,
        false => tokio::select! { reply = calling => Some(reply), () = given_up => None },
    };
    let (mut result, blobs) = match reply {
        Some(Ok(Reply::TimedOut(time))) => told(
            Outcome::TimedOut,
            format!("It timed out after {time:?}. It may have partly taken effect.").into(),
        ),
        Some(Ok(Reply::Succeeded(message))) => told(Outcome::Succeeded, message),
        Some(Ok(Reply::Failed(message))) => told(Outcome::Failed, message),
        Some(Ok(Reply::Unknown(cause))) => (CallResult::unknown(&cause), Vec::new()),
        Some(Err(_)) => {
            told(Outcome::Failed, "The tool panicked. It may have partly taken effect.".into())
        }
        None => told(
            Outcome::Interrupted,
            "It was interrupted. It may have partly taken effect.".into(),
        ),
    };
    result.effect.enforced = Some(Enforced::UNCONFINED);
    OperationOutput { result: result.into(), blobs }
}

/// It never ends.
async fn show_progress(
    running: &RunningOperation,
    name: &str,
    mut progress: tokio::sync::watch::Receiver<String>,
) {
    let mut showing = None;
    while progress.changed().await.is_ok() {
        let words =
            format!("{name}: {}", start_of(&progress.borrow_and_update(), MAX_PROGRESS_BYTES));
        drop(showing.take());
        showing = Some(running.feed.show(Activity::new(ActivityState::Working, words)));
    }
    std::future::pending().await
}

fn told(outcome: Outcome, message: Message) -> (CallResult, Vec<Vec<u8>>) {
    let (mut content, mut blobs) = message
        .into_content()
        .unwrap_or_else(|error| (vec![Content::Text(error.to_string())], Vec::new()));
    let text = abridge(&Content::text_of(&content), MAX_KEPT_BYTES).into_owned();
    let mut result =
        CallResult::saying(outcome, if text.is_empty() { "(no output)" } else { &text });
    result.effect.output_bytes = text.len() as u64;
    result.effect.output_digest = Some(blake3::hash(text.as_bytes()).to_string());
    if text.len() > DEFAULT_OUTPUT_BYTES {
        content.retain(|piece| matches!(piece, Content::Image(_)));
        content.insert(
            0,
            Content::Text(format!(
                "{}{}",
                abridge(&text, DEFAULT_OUTPUT_BYTES),
                pointer(OutputId::of(&text))
            )),
        );
        blobs.push(text.into_bytes());
    }
    if !content.is_empty() {
        result.content = content;
    }
    (result, blobs)
}
