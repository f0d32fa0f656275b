//! The library, as a host uses it.

#![cfg(feature = "cli")]

use std::path::Path;

use selvedge::{Builder, Error, Paging, ScriptedModel, Settings, Tool, TurnEnd, history::Outcome};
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
    let scratch = tempfile::tempdir().unwrap();
    let model = ScriptedModel::new([ScriptedModel::shell("echo ran >> runs")]);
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

#[tokio::test]
async fn a_run_gives_the_answer_of_a_goal_and_streams_one_turn() {
    use futures::StreamExt;
    use selvedge::{Event, Goal, Happening, Message};
    let home = tempfile::tempdir().unwrap();
    let work = tempfile::tempdir().unwrap();
    let model = ScriptedModel::new([
        ScriptedModel::shell("echo x >> rounds"),
        ScriptedModel::say(r#"{"n": 2}"#),
    ]);
    let runtime = builder(home.path(), model).build().await.unwrap();
    let thread = runtime.start(Settings::new(work.path())).await.unwrap();
    let goal = Goal::new("go").until("test $(wc -l < rounds) -ge 2");
    let run = thread.run(Message::from("go").goal(goal)).await.unwrap();
    assert_eq!((run.end, run.answer.as_str()), (TurnEnd::Completed, r#"{"n": 2}"#));
    assert_eq!(std::fs::read_to_string(work.path().join("rounds")).unwrap(), "x\nx\n");

    let typed: std::collections::BTreeMap<String, u8> = thread.run_as("again").await.unwrap();
    assert_eq!(typed["n"], 2);
    assert!(matches!(thread.run_as::<bool>("wrong").await, Err(Error::Unfinished(_))));

    let second = thread.turns(&Paging::default()).unwrap().entries[1].id;
    let events: Vec<_> = thread.events(second).unwrap().map(Result::unwrap).collect().await;
    assert!(matches!(events[0], Event::Recorded { what: Happening::TurnStarted, .. }));
    assert!(
        events
            .iter()
            .all(|event| matches!(event, Event::Recorded { turn, .. } if *turn == Some(second)))
    );
}

#[tokio::test]
async fn a_tool_times_out_reports_progress_and_hears_of_an_interrupt() {
    use futures::StreamExt;
    use selvedge::{Event, Json, tools::ToolContext};
    type Nothing = std::collections::HashMap<String, u8>;
    let home = tempfile::tempdir().unwrap();
    let hang = Tool::new("hang", "", async |_: Nothing, _| {
        std::future::pending::<Result<String, String>>().await
    });
    let crawl = Tool::with_context("crawl", "", async |_: Nothing, context: ToolContext| {
        context.progress("3 of 9");
        context.interrupted().await;
        Ok::<_, String>(Json([3]))
    });
    let model =
        ScriptedModel::new(["hang", "crawl"].map(|name| ScriptedModel::call(name, json!({}))));
    let builder = builder(home.path(), model)
        .tool(hang.timeout(std::time::Duration::from_millis(1)))
        .tool(crawl);
    let thread = builder.build().await.unwrap().start(Settings::new("/")).await.unwrap();
    let mut events = thread.subscribe(None).unwrap();
    let turn = thread.send("go").await.unwrap();
    while !matches!(events.next().await, Some(Ok(Event::Activity(it))) if it.detail == "crawl: 3 of 9")
    {
    }
    thread.interrupt(None).await.unwrap();
    thread.finished(turn).await.unwrap();
    let receipts = thread.receipts(&Paging::default()).unwrap().entries;
    let ends: Vec<_> = receipts.iter().map(|receipt| receipt.effect.outcome).collect();
    assert_eq!(
        (ends, receipts[1].effect.output_bytes),
        (vec![Outcome::TimedOut, Outcome::Succeeded], 3)
    );
}

#[tokio::test]
async fn read_only_tools_run_side_by_side_and_one_returns_a_picture() {
    use selvedge::{Body, Content, Message, Response};
    let home = tempfile::tempdir().unwrap();
    let both_run = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let look = Tool::new("look", "", move |_: std::collections::HashMap<String, u8>, _| {
        let both_run = both_run.clone();
        async move {
            both_run.wait().await;
            let mut png = std::io::Cursor::new(Vec::new());
            image::RgbImage::new(1, 1).write_to(&mut png, image::ImageFormat::Png)?;
            Ok::<_, image::ImageError>(Message::from("a dot").image(png.into_inner()))
        }
    });
    let model = ScriptedModel::from_fn(|request| {
        Ok(match request.entries.len() {
            1 => Response::new([(); 2].map(|()| ScriptedModel::call("look", json!({})))),
            _ => Response::new([ScriptedModel::say("seen")]),
        })
    });
    let look = look.read_only().timeout(std::time::Duration::from_secs(30));
    let runtime = builder(home.path(), model).tool(look).build().await.unwrap();
    let thread = runtime.start(Settings::new("/")).await.unwrap();
    thread.run("go").await.unwrap();
    let items = thread.items(None, &Paging::default()).unwrap().entries;
    let has_picture = |item: &&selvedge::history::Item| matches!(&item.body, Body::Tool { result, .. } if matches!(result[..], [_, Content::Image(_)]));
    assert_eq!(items.iter().filter(has_picture).count(), 2, "{items:?}");
}

#[tokio::test]
async fn tidying_frees_what_nobody_can_want_and_keeps_the_rest() {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().join("home");
    let runtime =
        builder(&home, ScriptedModel::new([ScriptedModel::say("hello")])).build().await.unwrap();
    let living = runtime.start(Settings::new("/usr")).await.unwrap().id();
    let folders = [
        "undone/old",
        "undone/recent",
        &format!("contents/{living}"),
        &format!("contents/{}", selvedge::ThreadId::default()),
    ]
    .map(|name| home.join(name));
    for folder in &folders {
        std::fs::create_dir_all(folder).unwrap();
    }
    std::fs::File::open(&folders[0]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    runtime.tidy().await.unwrap();
    assert_eq!(folders.map(|folder| folder.exists()), [false, true, true, false]);
}
