//! The library, as a host uses it.

#![cfg(feature = "cli")]

use std::path::Path;

use selvedge::{Builder, Error, Outcome, Paging, ScriptedModel, Settings, Tool, TurnEnd};
use serde_json::{Value, json};

fn builder(home: &Path, model: ScriptedModel) -> Builder {
    Builder::new(home).model(model).sandbox_helper(env!("CARGO_BIN_EXE_selvedge"))
}

#[tokio::test]
async fn a_host_that_forgot_the_hook_is_told_at_start_up() {
    let home = tempfile::tempdir().unwrap();
    for builder in
        [Builder::new(home.path()), Builder::new(home.path()).sandbox_helper("/bin/true")]
    {
        assert!(builder.build().await.err().unwrap().to_string().contains("sandbox_hook"));
    }
}

#[tokio::test]
async fn two_runtimes_share_a_process_but_not_a_folder() {
    let (scratch, model) = (
        tempfile::tempdir().unwrap(),
        ScriptedModel::new([ScriptedModel::shell("echo ran >> runs")]),
    );
    let open = |name| builder(&scratch.path().join(name), model.clone()).build();
    let runtimes = [open("one").await.unwrap(), open("two").await.unwrap()];
    assert!(matches!(open("one").await, Err(Error::InUse(_))));
    let work = scratch.path().join("work");
    std::fs::create_dir(&work).unwrap();
    let turns = runtimes.iter().map(async |runtime| {
        let thread = runtime.start(Settings::new(&work)).await.unwrap();
        thread.finished(thread.send("go").await.unwrap()).await.unwrap();
        thread
    });
    let threads = futures::future::join_all(turns).await;
    assert_eq!(std::fs::read_to_string(work.join("runs")).unwrap(), "ran\nran\n");

    runtimes[0].shut_down().await;
    assert!(matches!(threads[0].send("more").await, Err(Error::Closed)));
    assert_eq!(
        open("one")
            .await
            .unwrap()
            .thread(threads[0].id())
            .turns(&Paging::default())
            .unwrap()
            .entries
            .len(),
        1
    );
}

#[tokio::test]
async fn a_tool_that_panics_or_gets_bad_arguments_fails_that_call_alone() {
    let home = tempfile::tempdir().unwrap();
    let halve =
        Tool::new("halve", "", async |arguments: std::collections::HashMap<String, u8>, _| {
            Ok::<_, String>((100 / arguments["n"]).to_string())
        });
    let model = ScriptedModel::new(
        [json!(0), json!("two"), json!(2)]
            .map(|n: Value| ScriptedModel::call("halve", json!({ "n": n }))),
    );
    let thread = builder(home.path(), model)
        .tool(halve)
        .build()
        .await
        .unwrap()
        .start(Settings::new("/"))
        .await
        .unwrap();
    assert_eq!(
        thread.finished(thread.send("go").await.unwrap()).await.unwrap().0,
        TurnEnd::Completed
    );
    let outcomes: Vec<_> = thread
        .receipts(&Paging::default())
        .unwrap()
        .entries
        .iter()
        .map(|receipt| receipt.effect.outcome)
        .collect();
    assert_eq!(outcomes, [Outcome::Failed, Outcome::Failed, Outcome::Succeeded]);
}

#[tokio::test]
async fn a_policy_that_keeps_panicking_costs_the_turn_and_not_the_thread() {
    let home = tempfile::tempdir().unwrap();
    let runtime = builder(home.path(), ScriptedModel::new([ScriptedModel::shell("true")]))
        .policy(|_| panic!("a bad policy"))
        .build()
        .await
        .unwrap();
    let thread = runtime.start(Settings::new("/")).await.unwrap();
    let (end, _) = thread.finished(thread.send("go").await.unwrap()).await.unwrap();
    assert!(end.to_string().contains("a bad policy"), "{end}");
    thread.delete().await.unwrap();
}
