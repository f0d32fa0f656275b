//! The HTTP transport of 2024, which rmcp has dropped and many `.mcp.json` files still name.

use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, Receiver, Sender},
};
use reqwest::{Client, Url, header};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::SseStream;

use super::failure::Failure;

const MAX_UNREAD: usize = 16;

pub(super) async fn open(
    client: Client,
    url: &str,
) -> Result<(Sender<ClientJsonRpcMessage>, Receiver<ServerJsonRpcMessage>), Failure> {
    let response = client.get(url).header(header::ACCEPT, "text/event-stream").send().await?;
    let events = SseStream::from_bytes_stream(response.error_for_status()?.bytes_stream());
    let mut data = events
        .filter_map(|event| std::future::ready(event.ok().and_then(|event| event.data)))
        .boxed();
    let base = Url::parse(url)?;
    let endpoint = base.join(&data.next().await.ok_or("it named no endpoint")?)?;
    if endpoint.origin() != base.origin() {
        return Err("it named an endpoint on another host".into());
    }
    let (up, mut unsent) = mpsc::channel(MAX_UNREAD);
    let (received, down) = mpsc::channel(MAX_UNREAD);
    let sending = async move {
        while let Some(message) = unsent.next().await {
            let post =
                client.post(endpoint.clone()).header(header::CONTENT_TYPE, "application/json");
            post.body(serde_json::json!(message).to_string()).send().await?.error_for_status()?;
        }
        reqwest::Result::Ok(())
    };
    let messages = data.filter_map(|text| std::future::ready(serde_json::from_str(&text).ok()));
    let receiving = messages.map(Ok).forward(received);
    tokio::spawn(futures::future::select(sending.boxed(), receiving.boxed()).map(drop));
    Ok((up, down))
}
