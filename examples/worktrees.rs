//! Three sub-agents each edit a checkout of their own, and the parent merges their work.
//! `cargo run --example worktrees -- FOLDER`

use std::{path::PathBuf, process::Command};

use futures::StreamExt;
use selvedge::{
    Body, Builder, Content, Entry, Event, Happening, Request, Response, Said, ScriptedModel,
    Settings,
};
use serde_json::json;

const FILES: [&str; 3] = ["north.txt", "east.txt", "west.txt"];
const SET_UP: &str = "git init -q repository && cd repository && echo quiet | tee north.txt east.txt west.txt >/dev/null \
    && git add . && git -c user.name=example -c user.email=example@example.com commit -qm start";

/// Stands in for a model, as the parent and as each child.
fn think(request: &Request) -> Vec<Said> {
    let news = request.entries.iter().rev().take_while(|entry| matches!(***entry, Entry::User(_)));
    let news = news.map(|entry| Content::text_of(entry.content())).collect::<Vec<_>>().join("\n");
    let spawn = |file| {
        ScriptedModel::call(
            "spawn_agent",
            json!({ "message": format!("Shout in {file}"), "worktree": true }),
        )
    };
    match news.split_once(' ') {
        None => vec![ScriptedModel::say("Done.")],
        Some(("Fan", _)) => FILES.map(spawn).into(),
        Some(("Shout", task)) => vec![ScriptedModel::shell(&format!("echo LOUD > {}", &task[3..]))],
        // Each result begins with the id of its sub-agent.
        Some(_) => news
            .lines()
            .filter_map(|line| line.strip_prefix("[From sub-agent ")?.get(..36))
            .map(|id| ScriptedModel::call("merge_agent", json!({ "target": id })))
            .collect(),
    }
}

async fn run(folder: PathBuf) -> selvedge::Result<()> {
    std::fs::create_dir_all(&folder)?;
    assert!(
        Command::new("sh").args(["-c", SET_UP]).current_dir(&folder).status()?.success(),
        "name a new folder"
    );
    let model = ScriptedModel::from_fn(|request| Ok(Response::new(think(request))));
    let runtime = Builder::new(folder.join("home")).model(model).build().await?;
    let parent = runtime.start(Settings::new(folder.join("repository"))).await?;
    parent.send("Fan out").await?;

    let mut events = parent.subscribe(Some(0))?;
    let mut results = 0;
    while let Some(event) = events.next().await {
        match event? {
            Event::Recorded { what: Happening::ItemEnded(item), .. }
                if matches!(item.body, Body::Report { .. }) =>
            {
                results += 1
            }
            Event::Recorded { what: Happening::TurnEnded(_), .. } if results == FILES.len() => {
                break;
            }
            _ => {}
        }
    }
    parent.wait().await?;
    for file in FILES {
        print!("{file}: {}", std::fs::read_to_string(folder.join("repository").join(file))?);
    }
    runtime.shut_down().await;
    Ok(())
}

fn main() -> selvedge::Result<()> {
    selvedge::sandbox_hook();
    tokio::runtime::Runtime::new()?
        .block_on(run(std::env::args().nth(1).expect("name a new folder to work in").into()))
}
