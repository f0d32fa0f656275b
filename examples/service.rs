//! An axum service whose refunds are workflows: `cargo run --example service -- FOLDER [PORT]`
//!
//! `curl -d 'It came broken' localhost:PORT/refunds/17` starts one, and waits. A person decides on
//! the page that this prints, or with `SELVEDGE_HOME=FOLDER selvedge approve --answer yes`.

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use selvedge::{Builder, NewWorkflow, Runtime, ScriptedModel, Server, WorkflowContext};

async fn refund(cx: WorkflowContext, complaint: String) -> selvedge::Result<String> {
    let advice = cx.agent("advise", format!("Should we refund this? {complaint}")).await?.answer;
    if cx.ask("decide", &format!("{advice} Refund?"), &["yes", "no"]).await? != "yes" {
        return Ok("refused".into());
    }
    // A payment service would be given the key, so that a second attempt has no effect.
    cx.idempotent_step("pay", async |key| std::io::Result::Ok(format!("refunded under {key}")))
        .await
}

/// The order is the key, so a client may send its request again, even after a crash.
async fn request(
    State(runtime): State<Runtime>,
    Path(order): Path<String>,
    complaint: String,
) -> Result<String, (StatusCode, String)> {
    let ended = async {
        runtime.start_workflow(NewWorkflow::new("refund", order, complaint)).await?.result().await
    };
    ended.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn main() -> selvedge::Result<()> {
    selvedge::sandbox_hook();
    let home = std::env::args().nth(1).expect("name a folder to keep the workflows in");
    let port = std::env::args().nth(2).unwrap_or("0".into());
    tokio::runtime::Runtime::new()?.block_on(async {
        let model = ScriptedModel::new([ScriptedModel::say("The complaint looks fair.")]);
        let server =
            Server::open(Builder::new(home).model(model).workflow("refund", refund)).await?;
        let own = Router::new()
            .route("/refunds/{order}", post(request))
            .with_state(server.runtime().clone());
        let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
        println!("http://{}/agents/index.html#token={}", listener.local_addr()?, server.token()?);
        tokio::select! {
            ended = axum::serve(listener, own.nest("/agents", server.router()?)) => ended?,
            ended = server.listen() => ended?,
        }
        server.runtime().shut_down().await;
        Ok(())
    })
}
