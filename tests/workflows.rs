//! Workflows, as a host writes and tests them.

use std::{convert::Infallible, fs, path::Path, process::Command, time::Duration};

use selvedge::{
    Answer, Body, Builder, Content, Error, Goal, Message, NewWorkflow, Paging, Result, Runtime,
    ScriptedModel, TurnEnd, Workflow, WorkflowContext,
    history::ActivityState,
    testing::{self, Clock, Effects, crash_at_each_boundary},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

async fn start(runtime: &Runtime) -> Workflow {
    runtime.start_workflow(NewWorkflow::new("it", "key", ())).await.unwrap()
}

async fn open<F: Future<Output = Result<String>> + Send + 'static>(
    home: &Path,
    clock: &Clock,
    code: fn(WorkflowContext, ()) -> F,
) -> (Runtime, Workflow) {
    let runtime = testing::builder(home, clock).workflow("it", code).build().await.unwrap();
    let workflow = start(&runtime).await;
    (runtime, workflow)
}

async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect(what);
}

async fn until_it_does(workflow: &Workflow, detail: &str) {
    until(detail, async || workflow.thread().info().unwrap().activity.detail == detail).await;
}

async fn word(cx: &WorkflowContext, name: &'static str) -> Result<String> {
    cx.step(name, async || Ok::<_, Infallible>(name.to_string())).await
}

fn act(effects: &Effects, name: &str) -> std::result::Result<(), Infallible> {
    effects.record(name);
    Ok(())
}

#[tokio::test]
async fn no_crash_doubles_a_step_and_a_cut_one_is_unknown_unless_it_is_idempotent() {
    let folder = tempfile::tempdir().unwrap();
    let set_up = |builder: Builder, effects: Effects| {
        builder.workflow("it", move |cx: WorkflowContext, (): ()| {
            let effects = effects.clone();
            async move {
                let mailed = cx.step("mail", async || act(&effects, "mail")).await;
                let answer = cx.agent("think", "hello").await?.answer;
                let pay = async |key: selvedge::ItemId| match effects.count(&key.to_string()) {
                    0 => act(&effects, &key.to_string()).and(act(&effects, "payment")),
                    _ => Ok(()),
                };
                cx.idempotent_step("pay", pay).await?;
                Result::Ok((
                    matches!(mailed, Err(Error::StepUnknown { .. })),
                    effects.count("payment"),
                    answer,
                ))
            }
        })
    };
    let drive = async |runtime: &Runtime, _: &Clock| start(runtime).await.result().await.unwrap();
    let results: Vec<(bool, usize, String)> =
        crash_at_each_boundary(&folder, set_up, drive).await.unwrap();
    let unknown: Vec<_> = results.iter().map(|result| result.0).collect();
    assert_eq!(unknown[..4], [false, true, true, false]);
    assert!(
        results.len() > 10 && results.iter().all(|result| result.1 == 1 && result.2 == "done"),
        "{results:?}"
    );
}

#[tokio::test]
async fn the_kit_catches_an_effect_that_is_doubled() {
    let folder = tempfile::tempdir().unwrap();
    let set_up = |builder: Builder, effects: Effects| {
        builder.workflow("it", move |cx: WorkflowContext, (): ()| {
            let effects = effects.clone();
            cx.idempotent_step("pay", async move |_| act(&effects, "payment"))
        })
    };
    let drive = async |runtime: &Runtime, _: &Clock| start(runtime).await.result::<()>().await;
    let error = crash_at_each_boundary(&folder, set_up, drive).await.unwrap_err();
    assert_eq!(error.to_string(), "\"payment\" happened 2 times, with a crash at boundary 2");
}

#[tokio::test]
async fn it_waits_unloaded_for_a_time_a_signal_and_a_person_through_restarts() {
    async fn code(cx: WorkflowContext, (): ()) -> Result<String> {
        let began = cx.now().await?;
        let number = cx.random().await?;
        let stored: u64 = cx.step("keep", async || Ok::<_, Infallible>(number)).await?;
        cx.sleep("a day", DAY).await?;
        let [early, never] = [cx.signal::<u8>("early", DAY).await?, cx.signal("never", DAY).await?];
        let reply = cx.ask("go", "Go?", &["yes"]).await?;
        let days = cx.now().await?.duration_since(began).unwrap().as_secs() / DAY.as_secs();
        Ok(format!("{early:?} {never:?} {reply} {days} {}", stored == number))
    }
    let home = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let (runtime, workflow) = open(home.path(), &clock, code).await;
    until_it_does(&workflow, "sleep a day").await;
    workflow.signal("early", 7).await.unwrap();
    until("it is unloaded", async || runtime.loaded().await.unwrap().is_empty()).await;
    runtime.shut_down().await;
    clock.advance(DAY);

    let (runtime, workflow) = open(home.path(), &clock, code).await;
    until_it_does(&workflow, "signal never").await;
    clock.advance(DAY);
    until_it_does(&workflow, "Go?").await;
    assert!(workflow.thread().send("hello").await.is_err());
    let ask = workflow.thread().info().unwrap().asks[0].id;
    workflow
        .thread()
        .answer(ask, Answer::Replies([("go".into(), vec!["yes".into()])].into()))
        .await
        .unwrap();
    assert_eq!(
        runtime.workflow("it", "key").result::<String>().await.unwrap(),
        "Some(7) None yes 2 true"
    );
}

#[tokio::test]
async fn a_race_has_the_same_winner_in_every_replay() {
    async fn code(cx: WorkflowContext, (): ()) -> Result<String> {
        let branch = async |name: &'static str| {
            cx.signal::<()>(name, DAY).await?;
            word(&cx, name).await
        };
        let (a, b) = tokio::join!(branch("a"), branch("b"));
        let winner = tokio::select! {
            _ = cx.signal::<()>("lost", DAY) => "lost",
            _ = cx.signal::<()>("won", DAY) => "won",
        };
        cx.signal::<()>("lost", DAY).await?;
        Ok(a? + &b? + winner)
    }
    let home = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    for (signal, receipts) in [("b", 2), ("a", 4), ("won", 6), ("lost", 8)] {
        let (runtime, workflow) = open(home.path(), &clock, code).await;
        workflow.signal(signal, ()).await.unwrap();
        until(signal, async || {
            workflow.thread().receipts(&Paging::default()).unwrap().entries.len() == receipts
        })
        .await;
        runtime.shut_down().await;
    }
    assert_eq!(open(home.path(), &clock, code).await.1.result::<String>().await.unwrap(), "abwon");
}

#[tokio::test]
async fn a_signal_that_loses_a_race_is_kept_for_the_next_wait() {
    async fn code(cx: WorkflowContext, (): ()) -> Result<String> {
        cx.signal::<()>("go", DAY).await?;
        let mut heard = String::new();
        for _ in 0..4 {
            heard += &tokio::select! {
                biased;
                word = cx.signal::<String>("a", DAY) => word?.unwrap_or_default(),
                word = cx.signal::<String>("b", DAY) => word?.unwrap_or_default(),
            };
        }
        cx.signal::<()>("end", DAY).await.map(|_| heard)
    }
    let home = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let (runtime, workflow) = open(home.path(), &clock, code).await;
    for (name, word) in [("a", "1"), ("b", "2"), ("b", "3"), ("b", "4")] {
        workflow.signal(name, word).await.unwrap();
    }
    workflow.signal("go", ()).await.unwrap();
    until_it_does(&workflow, "signal end").await;
    runtime.shut_down().await;
    let (_runtime, workflow) = open(home.path(), &clock, code).await;
    workflow.signal("end", ()).await.unwrap();
    assert_eq!(workflow.result::<String>().await.unwrap(), "1234");
}

#[tokio::test]
async fn a_step_that_could_not_be_replayed_fails_at_once() {
    async fn code(cx: WorkflowContext, (): ()) -> Result<String> {
        let unreadable = cx.step("mean", async || Ok::<_, Infallible>(f64::NAN)).await;
        let nested = cx.step("outer", async || cx.random().await).await;
        Ok(format!("{}; {}", unreadable.unwrap_err(), nested.unwrap_err()))
    }
    let home = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let words: String = open(home.path(), &clock, code).await.1.result().await.unwrap();
    assert!(words.contains("cannot be read back") && words.contains("inside another"), "{words}");
}

#[tokio::test]
async fn code_that_does_not_match_stops_and_loses_nothing() {
    async fn old(cx: WorkflowContext, (): ()) -> Result<String> {
        let first = word(&cx, "fetch").await?;
        cx.signal::<()>("go", DAY).await.map(|_| first)
    }
    async fn renamed(cx: WorkflowContext, (): ()) -> Result<String> {
        word(&cx, "load").await
    }
    async fn shortened(cx: WorkflowContext, (): ()) -> Result<String> {
        word(&cx, "fetch").await
    }
    async fn retyped(cx: WorkflowContext, (): ()) -> Result<String> {
        Ok(cx.step("fetch", async || Ok::<_, Infallible>(1)).await?.to_string())
    }
    async fn panicking(_: WorkflowContext, (): ()) -> Result<String> {
        panic!("a bug")
    }
    async fn mended(cx: WorkflowContext, (): ()) -> Result<String> {
        let first = word(&cx, if cx.changed("load").await? { "load" } else { "fetch" }).await?;
        cx.signal::<()>("go", DAY).await.map(|_| first)
    }
    let home = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let stops = async |(runtime, workflow): (Runtime, Workflow), words: &str| {
        workflow.signal("go", ()).await.unwrap();
        let error = workflow.result::<String>().await.unwrap_err();
        assert!(matches!(&error, Error::Stalled(cause) if cause.contains(words)), "{error}");
        assert_eq!(workflow.thread().info().unwrap().activity.state, ActivityState::Blocked);
        runtime.shut_down().await;
    };
    let (runtime, workflow) = open(home.path(), &clock, old).await;
    until_it_does(&workflow, "signal go").await;
    runtime.shut_down().await;
    stops(
        open(home.path(), &clock, renamed).await,
        "step 1 was the step \"fetch\", and the code now has the step \"load\"",
    )
    .await;
    stops(
        open(home.path(), &clock, shortened).await,
        "step 2 was the signal \"go\", and the code now returns",
    )
    .await;
    stops(open(home.path(), &clock, retyped).await, "\"fetch\" does not fit").await;
    stops(open(home.path(), &clock, panicking).await, "panicked: a bug").await;
    let bare = testing::builder(home.path(), &clock).build().await.unwrap();
    stops((bare.clone(), bare.workflow("it", "key")), "is registered").await;

    let (runtime, workflow) = open(home.path(), &clock, mended).await;
    assert_eq!(workflow.result::<String>().await.unwrap(), "fetch");
    let new = runtime.start_workflow(NewWorkflow::new("it", "later", ())).await.unwrap();
    new.signal("go", ()).await.unwrap();
    assert_eq!(new.result::<String>().await.unwrap(), "load");
}

#[tokio::test]
async fn after_a_cancel_only_clean_up_runs_and_it_outlasts_a_restart() {
    async fn code(cx: WorkflowContext, (): ()) -> Result<String> {
        assert!(matches!(cx.sleep("long", DAY).await, Err(Error::Cancelled)));
        let refused = word(&cx, "more").await;
        cx.clean_up().sleep("grace", DAY).await?;
        word(&cx.clean_up(), "refund").await.and(refused)
    }
    let home = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let (runtime, workflow) = open(home.path(), &clock, code).await;
    until_it_does(&workflow, "sleep long").await;
    workflow.cancel().await.unwrap();
    until_it_does(&workflow, "sleep grace").await;
    workflow.cancel().await.unwrap();
    runtime.shut_down().await;
    clock.advance(DAY);
    let (_runtime, workflow) = open(home.path(), &clock, code).await;
    assert!(matches!(workflow.result::<String>().await, Err(Error::Cancelled)));
    let receipts = workflow.thread().receipts(&Paging::default()).unwrap().entries;
    let told: Vec<_> = receipts
        .iter()
        .map(|receipt| format!("{} {}", receipt.summary, receipt.effect.outcome))
        .collect();
    assert_eq!(
        told[..4],
        ["long interrupted", "more interrupted", "grace succeeded", "refund succeeded"]
    );
    workflow.thread().delete().await.unwrap();
}

#[tokio::test]
async fn more_agents_than_a_tree_holds_go_through_with_a_bound_and_a_missed_goal_is_no_success() {
    let code = async |cx: WorkflowContext, (): ()| {
        let lists = cx.each(0..140, 20, |_| cx.agent_as::<Vec<u8>>("list", "Count")).await;
        let end = cx.agent("try", Message::from("Try").goal(Goal::new("Try"))).await?.end;
        Result::Ok((lists.into_iter().collect::<Result<Vec<_>>>()?.concat().len(), end))
    };
    let home = tempfile::tempdir().unwrap();
    let model = ScriptedModel::new([ScriptedModel::say(r#"{"value": [1, 2]}"#)]);
    let runtime = testing::builder(home.path(), &Clock::default())
        .model(model)
        .workflow("it", code)
        .build()
        .await
        .unwrap();
    let (count, end): (usize, TurnEnd) = start(&runtime).await.result().await.unwrap();
    assert!(
        count == 280 && end.to_string().starts_with("the goal is not reached"),
        "{count} {end}"
    );
}

async fn of_the_fixture(cx: WorkflowContext, (): ()) -> Result<String> {
    let number = cx.step("draw", async || Ok::<_, Infallible>(fastrand::u64(..))).await?;
    let answer = cx.agent("think", "hello").await?.answer;
    let first = cx.signal::<u64>("first", 36_500 * DAY).await?;
    let last = cx.signal::<u64>("last", 36_500 * DAY).await?;
    Ok(format!("{answer} {first:?} {}", last == Some(number)))
}

async fn goes_on_from(archive: &Path) {
    let home = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    tar.arg("--no-same-owner").arg("-xzf").arg(archive).current_dir(&home);
    assert!(tar.status().unwrap().success());
    let (runtime, workflow) = open(home.path(), &Clock::default(), of_the_fixture).await;
    let drawn: u64 = fs::read_to_string(home.path().join("drawn")).unwrap().parse().unwrap();
    workflow.signal("last", drawn).await.unwrap();
    assert_eq!(workflow.result::<String>().await.unwrap(), "done Some(1) true");
    runtime.shut_down().await;
}

#[tokio::test]
async fn a_waiting_workflow_of_format_2_goes_on() {
    goes_on_from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/workflow-2.tar.gz").as_ref())
        .await;
}

/// With `NEW_FIXTURE=PATH`, it is kept.
#[tokio::test]
async fn a_waiting_workflow_of_this_release_would_make_a_fixture() {
    let home = tempfile::tempdir().unwrap();
    let (runtime, workflow) = open(home.path(), &Clock::default(), of_the_fixture).await;
    workflow.signal("first", 1).await.unwrap();
    until_it_does(&workflow, "signal last").await;
    until("it is unloaded", async || {
        !runtime.loaded().await.unwrap().contains(&workflow.thread().id())
    })
    .await;
    let items = workflow.thread().items(None, &Paging::default()).unwrap().entries;
    let drawn = items.iter().find_map(|item| match &item.body {
        Body::Tool { name, result, .. } if name == "step" => Some(Content::text_of(result)),
        _ => None,
    });
    fs::write(home.path().join("drawn"), drawn.unwrap()).unwrap();
    runtime.shut_down().await;
    let archive = std::env::var_os("NEW_FIXTURE").map_or(home.path().join("fixture"), Into::into);
    let mut tar = Command::new("tar");
    tar.args(["--sparse", "--owner=0", "--group=0", "-czf"]).arg(&archive).args(["store", "drawn"]);
    assert!(tar.current_dir(&home).status().unwrap().success());
    goes_on_from(&archive).await;
}
