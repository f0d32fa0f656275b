//! Tools that clients carry out, through `item/tool/call`.

use std::sync::Arc;

use futures::future::BoxFuture;
use selvedge::{
    Invocation, Message, Recovery, Reply, Settings, ThreadId, ToolSource, ToolSpec, Toolbox,
};
use serde_json::json;
use tokio::sync::{oneshot, watch};

use super::{connection::Outbox, lock, settings::picture_in, wire::Frame};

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
        if outbox.capabilities.get().and_then(|it| it.as_ref()?.dynamic_tools) != Some(false) {
            self.0.send_modify(|clients| clients.push((thread, outbox.clone())));
        }
        let (clients, outbox) = (self.0.clone(), outbox.clone());
        Finally(move || {
            clients.send_modify(|clients| {
                drop(
                    clients
                        .iter()
                        .position(|it| it.0 == thread && Arc::ptr_eq(&it.1, &outbox))
                        .map(|at| clients.remove(at)),
                )
            });
        })
    }

    async fn client(&self, thread: ThreadId) -> Option<Arc<Outbox>> {
        let latest = |clients: &Vec<(ThreadId, Arc<Outbox>)>| {
            clients.iter().rfind(|it| it.0 == thread && it.1.is_open()).map(|it| it.1.clone())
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
        let (client, caller) = (self.client(call.caller.thread).await?, call.caller);
        let (id, (reply, response)) =
            (format!("call:{}", caller.idempotency_key), oneshot::channel());
        lock(&client.calls).insert(id.clone(), reply);
        let _forget = Finally(|| drop(lock(&client.calls).remove(&id)));
        let params = json!({
            "threadId": caller.thread,
            "turnId": caller.turn,
            "callId": caller.idempotency_key,
            "namespace": namespace,
            "tool": tool,
            "arguments": call.arguments,
        });
        client
            .send(json!({ "id": id, "method": "item/tool/call", "params": params }).to_string())
            .await;
        tokio::select! { biased; response = response => response.ok(), () = client.closed() => None }
    }
}

fn reply(response: Frame) -> Reply {
    if let Some(error) = response.error {
        return Reply::Failed(error.message.into());
    }
    let items = response.result["contentItems"].as_array().into_iter().flatten();
    let message = items.fold(Message::default(), |message, item| {
        match item["imageUrl"].as_str().map(picture_in) {
            Some(Ok(bytes)) => message.image(bytes),
            Some(Err(cause)) => message.text(cause),
            None => message.text(item["text"].as_str().unwrap_or_default()),
        }
    });
    if response.result["success"] == false {
        Reply::Failed(message)
    } else {
        Reply::Succeeded(message)
    }
}

impl Toolbox for ClientTools {
    fn serves(&self, source: &ToolSource, _: &str) -> bool {
        matches!(source, ToolSource::Client(..))
    }

    fn offers<'a>(
        &'a self,
        _: ThreadId,
        settings: &'a Settings,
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
