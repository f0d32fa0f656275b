//! What only waits should cost a restarted host nothing, and a replay no more than its journal.

use std::{convert::Infallible, path::Path, process::Command, time::Duration};

use futures::{StreamExt, stream};
use selvedge::{
    Builder, NewWorkflow, Runtime, ScriptedModel, Settings, Thread, WorkflowContext,
    history::ActivityState,
    job::{NewSchedule, When},
};
use serde_json::json;

use crate::measure::*;

const DAY: Duration = Duration::from_secs(86_400);

async fn count_and_wait(cx: WorkflowContext, steps: usize) -> selvedge::Result<()> {
    let step = |number| cx.step("count", async move || Ok::<_, Infallible>(number));
    cx.each(0..steps, 64, step).await;
    cx.signal::<()>("go", DAY).await.map(drop)
}

async fn open(folder: &Path) -> Runtime {
    let model =
        ScriptedModel::new([ScriptedModel::call("sleep", json!({ "seconds": DAY.as_secs() }))]);
    let nap = async |cx: WorkflowContext, (): ()| cx.sleep("nap", DAY).await;
    let builder = Builder::new(folder.join("home")).model(model);
    builder.workflow("nap", nap).workflow("count", count_and_wait).build().await.unwrap()
}

async fn until_it_waits(thread: &Thread) {
    while thread.info().unwrap().activity.state != ActivityState::Waiting {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn until_unloaded(runtime: &Runtime) {
    while !runtime.loaded().await.unwrap().is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// In a process of its own, so that none of the memory that filled the home counts.
pub async fn restart(folder: &Path) -> [f64; 2] {
    let mut opened = None;
    let took = milliseconds(async { opened = Some(open(folder).await) }).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let heap = heap_kib() / 1024.0;
    opened.unwrap().shut_down().await;
    [took, heap]
}

fn restarted(folder: &Path) -> [f64; 2] {
    let mut child = Command::new(std::env::current_exe().unwrap());
    serde_json::from_slice(&child.arg("--restart").arg(folder).output().unwrap().stdout).unwrap()
}

pub async fn sleepers(folder: &Path, kind: &str, count: usize) -> Vec<(&'static str, f64)> {
    let [_, empty] = restarted(folder);
    let runtime = open(folder).await;
    let settings = Settings::new(folder.join("work"));
    let add = async |number: usize| match kind {
        "workflows" => {
            let new = NewWorkflow::new("nap", number.to_string(), ()).settings(settings.clone());
            until_it_waits(runtime.start_workflow(new).await.unwrap().thread()).await
        }
        "schedules" => {
            let new = NewSchedule::new(When::Every(DAY.as_secs()), settings.clone(), "look");
            drop(runtime.add_schedule(new).await.unwrap())
        }
        _ => {
            let thread = runtime.start(settings.clone()).await.unwrap();
            thread.send("sleep").await.unwrap();
            until_it_waits(&thread).await
        }
    };
    stream::iter(0..count).for_each_concurrent(256, add).await;
    if kind != "schedules" {
        until_unloaded(&runtime).await;
    }
    runtime.shut_down().await;
    let [took, heap] = restarted(folder);
    vec![("start-up, ms", took), ("heap over an empty host's, MiB", heap - empty)]
}

pub async fn replay(folder: &Path, steps: usize) -> Vec<(&'static str, f64)> {
    let runtime = open(folder).await;
    let workflow = runtime.start_workflow(NewWorkflow::new("count", "1", steps)).await.unwrap();
    until_it_waits(workflow.thread()).await;
    until_unloaded(&runtime).await;
    let replaying = async {
        workflow.signal("go", ()).await.unwrap();
        workflow.result::<()>().await.unwrap()
    };
    vec![("wake, replay and end, ms", milliseconds(replaying).await)]
}
