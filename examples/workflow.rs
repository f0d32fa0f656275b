//! A workflow that is killed half way. Run it twice: `cargo run --example workflow -- FOLDER`
//!
//! It asks three agents for typed answers, and mails the result. Every step runs once.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::{Path, PathBuf},
};

use selvedge::{Builder, NewWorkflow, Paging, Response, ScriptedModel, WorkflowContext};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Review {
    /// From 1 to 10.
    score: u32,
}

/// Adds a line to a file that stands for the outside world.
fn tell_the_world(folder: &Path, what: &str) -> std::io::Result<()> {
    let mut world = OpenOptions::new().create(true).append(true).open(folder.join("world"))?;
    // In one write, since the agents run side by side.
    world.write_all(format!("{what}\n").as_bytes())
}

async fn review(cx: WorkflowContext, folder: PathBuf) -> selvedge::Result<u32> {
    let mut total = 0;
    let ask = |topic: String| cx.agent_as::<Review>(&topic, format!("Score our {topic}"));
    for review in cx.each(["docs", "tests", "speed"].map(String::from), 3, ask).await {
        total += review?.score;
    }
    cx.step("mail", async || tell_the_world(&folder, &format!("mailed a score of {total}")))
        .await?;
    die_once(&folder);
    cx.step("archive", async || tell_the_world(&folder, "archived")).await?;
    Ok(total)
}

/// Real code does nothing of the kind between its steps.
fn die_once(folder: &Path) {
    if fs::create_dir(folder.join("has-died")).is_ok() {
        println!("The mail is sent. Killing this process; run it again.");
        std::process::abort();
    }
}

fn main() -> selvedge::Result<()> {
    selvedge::sandbox_hook();
    let folder =
        PathBuf::from(std::env::args().nth(1).expect("name a folder to keep the workflow in"));
    let world = folder.clone();
    // For a real model, leave this out and give the workflow settings that name one.
    let model = ScriptedModel::from_fn(move |request| {
        let task = selvedge::Content::text_of(request.entries[0].content());
        tell_the_world(&world, &format!("asked: {task}")).expect("the folder can be written");
        Ok(Response::new([ScriptedModel::say(r#"{"score": 7}"#)]))
    });
    tokio::runtime::Runtime::new()?.block_on(async {
        let runtime = Builder::new(folder.join("home"))
            .model(model)
            .workflow("review", review)
            .build()
            .await?;
        let workflow =
            runtime.start_workflow(NewWorkflow::new("review", "release 1", &folder)).await?;
        println!("The total is {}.", workflow.result::<u32>().await?);
        for receipt in workflow.thread().receipts(&Paging::default())?.entries {
            println!("  {} {}: {}", receipt.tool, receipt.summary, receipt.effect.outcome);
        }
        print!(
            "All that the world has seen, in both runs:\n{}",
            fs::read_to_string(folder.join("world"))?
        );
        runtime.shut_down().await;
        Ok(())
    })
}
