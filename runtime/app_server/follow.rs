use std::sync::Arc;

use futures::StreamExt;
use selvedge::{Error, Event, Happening, Subscription, Thread};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{
    Server,
    connection::Outbox,
    wire::{Approval, Status, notification},
};

/// Turns one thread's events into frames for one client.
pub async fn pump(
    server: Arc<Server>,
    outbox: Arc<Outbox>,
    thread: Thread,
    mut events: Subscription,
    gate: Arc<RwLock<()>>,
) {
    let notify = async |method, mut params: Value| {
        params["threadId"] = json!(thread.id());
        outbox.notify(method, params).await
    };
    let ask = async |ask| outbox.send(Approval::of(ask, thread.id()).request().to_string()).await;
    drop(gate.write().await);
    let _serving = server.client_tools.enlist(thread.id(), &outbox);
    let (mut live, mut turn_began) = (false, None);
    while let Some(event) = events.next().await.filter(|_| outbox.is_open()) {
        match event {
            Ok(Event::Recorded { seq, at, turn, what, .. }) => {
                let unnumbered = matches!(what, Happening::Asked(_) | Happening::Resolved(..))
                    .then(|| what.clone())
                    .filter(|_| live);
                if what == Happening::TurnStarted {
                    turn_began = Some(at);
                    drop(gate.write().await);
                }
                if matches!(what, Happening::TurnEnded(_)) && turn_began.is_none() {
                    turn_began =
                        turn.and_then(|turn| thread.turn(turn).ok()).map(|turn| turn.started_at);
                }
                if let Some((method, mut params)) =
                    notification::of_record(what, at, turn, turn_began, &thread)
                {
                    params["seq"] = seq.into();
                    notify(method, params).await;
                }
                match unnumbered {
                    Some(Happening::Asked(asked)) => ask(*asked).await,
                    Some(Happening::Resolved(id, _)) => {
                        notify(
                            "serverRequest/resolved",
                            json!({ "requestId": Approval::request_id(thread.id(), id) }),
                        )
                        .await
                    }
                    _ => true,
                };
            }
            Ok(Event::Delta(delta)) => {
                let (method, params) = notification::of_delta(delta);
                notify(method, params).await;
            }
            Ok(Event::CaughtUp(waiting)) => {
                live = true;
                for waiting in waiting {
                    ask(waiting).await;
                }
            }
            Ok(Event::Status(status)) => {
                if let selvedge::Status::Unavailable(message) = &status {
                    notify("warning", json!({ "message": message })).await;
                }
                notify("thread/status/changed", json!({ "status": Status::from(status) })).await;
            }
            Err(Error::NoSuchThread(_)) => _ = notify("thread/deleted", json!({})).await,
            Ok(_) | Err(Error::Closed) => {}
            Err(error) => {
                _ = notify(
                    "warning",
                    json!({ "message": format!("the thread can no longer be followed: {error}") }),
                )
                .await
            }
        }
    }
}
