//! Tools that clients carry out, through `item/tool/call`.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{oneshot, watch};

use super::{input::picture_in, outbox::Outbox};
use crate::{
    Message, Recovery, Settings, ThreadId,
    protocol::{
        ContentItem, Frame,
        params::DynamicTool,
        request_frame,
        requests::{TOOL_CALL, ToolCall, ToolResult},
    },
    tools::{Invocation, Reply, ToolSource, ToolSpec, Toolbox},
};

pub fn specs(namespace: Option<&str>, tools: &[DynamicTool]) -> Vec<ToolSpec> {
    let of_tool = |tool: &DynamicTool| {
        let Some(schema) = &tool.input_schema else {
            return specs(Some(&tool.name), tool.tools.as_deref().unwrap_or_default());
        };
        let name =
            namespace.map_or(tool.name.clone(), |namespace| format!("{namespace}__{}", tool.name));
        let mut spec =
            ToolSpec::new(ToolSpec::plain_name(&name), &tool.description, schema.clone());
        spec.source = ToolSource::Client(namespace.map(Into::into), tool.name.clone());
        spec.recovery =
            if tool.idempotent == Some(true) { Recovery::Retry } else { Recovery::Unknown };
        vec![spec]
    };
    tools.iter().flat_map(of_tool).collect()
}

/// The clients that follow each thread, the latest last.
#[derive(Clone, Default)]
pub struct ClientTools(watch::Sender<Vec<(ThreadId, Arc<Outbox>)>>);

/// Runs its function when it is dropped.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl ClientTools {
    /// Offers the thread's calls to this client, for as long as the result lives.
    pub fn enlist(&self, thread: ThreadId, outbox: &Arc<Outbox>) -> impl Send + use<> {
        if outbox.capabilities.get().and_then(|capabilities| capabilities.dynamic_tools)
            != Some(false)
        {
            self.0.send_modify(|clients| clients.push((thread, outbox.clone())));
        }
        let clients = self.0.clone();
        let outbox = outbox.clone();
        let is_this = move |client: &(ThreadId, Arc<Outbox>)| {
            client.0 == thread && Arc::ptr_eq(&client.1, &outbox)
        };
        Finally(move || {
            clients.send_modify(|clients| {
                if let Some(at) = clients.iter().position(&is_this) {
                    clients.remove(at);
                }
            });
        })
    }

    async fn client(&self, thread: ThreadId) -> Option<Arc<Outbox>> {
        let latest = |clients: &Vec<(ThreadId, Arc<Outbox>)>| {
            clients
                .iter()
                .rfind(|(served, outbox)| *served == thread && outbox.is_open())
                .map(|(_, outbox)| outbox.clone())
        };
        let mut found = None;
        self.0
            .subscribe()
            .wait_for(|clients| latest(clients).map(|client| found = Some(client)).is_some())
            .await
            .ok()?;
        found
    }

    /// `None` if the client went away.
    async fn attempt(&self, call: &Invocation) -> Option<Frame> {
        let ToolSource::Client(namespace, tool) = &call.source else { return None };
        let client = self.client(call.caller.thread).await?;
        let caller = call.caller;
        let id = format!("call:{}", caller.idempotency_key);
        let (reply, response) = oneshot::channel();
        client.calls.lock().insert(id.clone(), reply);
        let _forget = Finally(|| drop(client.calls.lock().remove(&id)));
        let params = ToolCall {
            thread_id: caller.thread,
            turn_id: caller.turn,
            call_id: caller.idempotency_key,
            namespace: namespace.clone(),
            tool: tool.clone(),
            arguments: call.arguments.clone(),
        };
        client.send(request_frame(&id.as_str().into(), TOOL_CALL, &params).ok()?).await;
        tokio::select! { biased; response = response => response.ok(), () = client.closed() => None }
    }
}

fn reply(response: Frame) -> Reply {
    if let Some(error) = response.error {
        return Reply::Failed(error.message.into());
    }
    let result: ToolResult = match serde_json::from_value(response.result) {
        Ok(result) => result,
        Err(error) => {
            return Reply::Unknown(format!("the client's result cannot be read: {error}"));
        }
    };
    let message =
        result.content_items.into_iter().fold(Message::default(), |message, item| match item {
            ContentItem::InputImage { image_url }
            | ContentItem::Other { image_url: Some(image_url), .. } => match picture_in(&image_url)
            {
                Ok(bytes) => message.image(bytes),
                Err(cause) => message.text(cause),
            },
            ContentItem::InputText { text } => message.text(text),
            ContentItem::Other { text, .. } => message.text(text.unwrap_or_default()),
        });
    if result.success == Some(false) { Reply::Failed(message) } else { Reply::Succeeded(message) }
}

impl Toolbox for ClientTools {
    fn serves(&self, source: &ToolSource, _: &str) -> bool {
        matches!(source, ToolSource::Client(..))
    }

    fn offers<'a>(
        &'a self,
        _: ThreadId,
        settings: &'a Settings,
        _: &'a crate::tools::Variables,
    ) -> BoxFuture<'a, Vec<Result<ToolSpec, String>>> {
        Box::pin(async { settings.client_tools.iter().cloned().map(Ok).collect() })
    }

    fn ready<'a>(&'a self, call: &'a Invocation) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async {
            self.client(call.caller.thread)
                .await
                .map(drop)
                .ok_or_else(|| "the server is stopping".into())
        })
    }

    fn call(&self, call: Invocation) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            loop {
                match self.attempt(&call).await {
                    Some(response) => return reply(response),
                    None if call.recovery == Recovery::Retry => {}
                    None => {
                        return Reply::Unknown(
                            "the client that was carrying it out disconnected".into(),
                        );
                    }
                }
            }
        })
    }
}
