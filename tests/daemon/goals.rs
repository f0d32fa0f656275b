//! Goals, waiting and answers with a schema.

use crate::rig::{providers::history, *};

/// Fails before the work, and then twice more, each time in another way.
const FOURTH: &str = "echo x >> checks; n=$(wc -l < checks); echo try-$n; test $n -ge 4";

fn status(rig: &Rig, arguments: &[&str]) -> (i32, String) {
    let output = rig.try_cli(arguments);
    (output.status.code().unwrap(), text(&output.stdout))
}

fn report(rig: &Rig) -> Value {
    serde_json::from_str(&rig.cli(&["report", ".", "--json"])).unwrap()
}

/// Whenever the model hears that a check has failed, it takes this step.
fn mend_with(rig: &Rig, step: Value) {
    rig.model.overrule(move |request| {
        history(request).last()?.to_string().contains("its check failed").then(|| step.clone())
    });
}

#[test]
fn the_models_word_does_not_end_a_goal_and_each_failure_is_told_once() {
    let rig = Rig::new();

    let said = rig.cli(&["run", "--until", "true", "--until", FOURTH, &script(&[say("finished")])]);
    let heard = rig.model.last_request().to_string();
    assert_eq!(
        ["try-1", "try-2", "try-3", "try-4"].map(|word| heard.matches(word).count()),
        [1, 1, 1, 0]
    );
    let report = report(&rig);
    assert_eq!(
        json!([
            said.trim(),
            report["outcome"],
            report["checksRun"],
            report["lastCheck"]["lastLines"]
        ]),
        json!(["noted", "done", 6, ["try-4"]])
    );
}

#[test]
fn a_goal_that_stalls_is_blocked_until_a_message_takes_it_up() {
    let rig = Rig::new();
    let check = "echo took 0.$RANDOM s; test -f made";
    let output = rig.try_cli(&["run", "--until", check, &script(&[])]);
    assert_eq!(output.status.code(), Some(5));
    has(text(&output.stderr), "failed in the same way 3 times");
    assert_eq!(status(&rig, &["wait"]).0, 5);
    has(rig.cli(&["report", ".", "--format", "md"]), "- **Outcome:** blocked");
    assert_eq!(status(&rig, &["run", "--continue", &script(&[say("still not")])]).0, 5);
    rig.cli(&["run", "--continue", &script(&[shell("touch made")])]);
    assert_eq!(report(&rig)["why"], "its check failed before, and passes now");
    assert_eq!(status(&rig, &["run", "--continue", &script(&[shell("rm made")])]).0, 5);
    assert_eq!(status(&rig, &["wait"]).0, 5);
}

#[test]
fn the_model_can_give_up_but_cannot_complete_a_goal_that_has_a_check() {
    let rig = Rig::new();
    mend_with(
        &rig,
        call("update_goal", json!({ "status": "blocked", "reason": "no licence key" })),
    );
    let claim = call("update_goal", json!({ "status": "complete" }));
    assert_eq!(status(&rig, &["run", "--until", "false", &script(&[claim])]).0, 5);
    has(rig.cli(&["report"]), "the model says: no licence key");
}

#[test]
fn a_kill_during_a_check_neither_repeats_nor_loses_it() {
    let mut rig = Rig::new();
    rig.start();
    rig.cli(&["run", "-d", "--until", &format!("echo x >> checks; {HOLD}"), &script(&[])]);
    rig.await_file("checks");
    assert_eq!(status(&rig, &["wait", "--timeout", "0"]), (124, String::new()));
    rig.kill();
    rig.start();
    rig.release();
    assert_eq!(
        [rig.cli(&["wait"]).trim(), &rig.read("checks")],
        ["done", "x\nx\n"],
        "once before the work, and once after"
    );
    assert_eq!(report(&rig)["restarts"], 1);
}

#[test]
fn codexs_goal_outlasts_a_compaction_and_ends_when_the_model_says_so() {
    let (rig, mut thread) = Rig::with_thread();
    let objective = "reach the far shore,  word for word";
    let goal = thread.ask("thread/goal/set", json!({ "objective": objective, "tokenBudget": 1 }));
    assert_eq!(goal["goal"]["objective"], objective);
    thread
        .expect_where("thread/goal/updated", |params| params["goal"]["status"] == "budgetLimited");
    let turn = thread.ask("thread/compact/start", json!({}))["turnId"].take();
    thread.finished(&turn);
    rig.model.overrule(|request| {
        let is_marked = request.to_string().contains("Noted.");
        (!is_marked).then(|| call("update_goal", json!({ "status": "complete" })))
    });
    thread.ask("thread/goal/set", json!({ "tokenBudget": null }));
    thread.expect_where("thread/goal/updated", |params| params["goal"]["status"] == "complete");
    has(rig.model.last_request(), objective);
    assert_eq!(thread.ask("thread/goal/clear", json!({}))["cleared"], true);
    thread.expect("thread/goal/cleared");
    assert_eq!(thread.ask("thread/goal/get", json!({}))["goal"], Value::Null);
}

#[test]
fn a_project_names_its_usual_check_and_notify_fires_once_for_the_job() {
    let mut rig = Rig::new();
    let heard = rig.work.join("heard");
    rig.configure(&format!("notify = ['sh', '-c', 'echo \"$0\" >> {}']", heard.display()));
    rig.start();
    has(rig.refusal(&["run", "--check", "go"]), "names no check");
    rig.write(".selvedge/config.toml", "check = 'false'");
    rig.cli(&["trust"]);
    rig.cli(&["run", "-d", "--check", &script(&[shell(HOLD)])]);
    rig.release();
    has(rig.await_file("heard"), "The job ended, blocked");
    assert_eq!(rig.read("heard").lines().count(), 1);
}

#[test]
fn waiting_covers_sub_agents_and_sleep_and_a_message_wakes_a_sleeper() {
    let (mut rig, mut thread) = Rig::with_thread();
    let child = script(&[call("sleep", json!({ "seconds": 1 })), shell("echo late > made")]);
    rig.cli(&["run", "--wait", &script(&[call("spawn_agent", json!({ "message": child }))])]);
    assert_eq!(rig.read("made"), "late\n");
    has(rig.cli(&["diff", "--all"]), "+late");

    thread.submit(&[call("sleep", json!({ "seconds": 86_400 }))]);
    thread.await_activity("waiting");
    let mut thread = rig.restart(&thread);
    assert!(thread.await_activity("waiting")["untilMs"].is_u64());
    thread.submit(&[say("awake")]);
    assert_eq!(rig.cli(&["wait", &thread.id]).trim(), "awake");
}

#[test]
fn only_an_answer_that_fits_its_schema_is_printed() {
    let rig = Rig::new();
    rig.write(
        "schema.json",
        "\u{feff}{\r\n\"type\": \"array\", \"items\": {\"type\": \"integer\"}}\r\n",
    );
    let wrong = script(&[say("[\"a\"]")]);
    let run = ["run", "--output-schema", "schema.json", &wrong];
    assert_eq!(status(&rig, &run), (3, String::new()));
    assert_eq!(status(&rig, &["wait"]), (3, String::new()));
    rig.model.overrule(|request| request.to_string().contains("Answer again").then(|| say("[1]")));
    assert_eq!(status(&rig, &run), (0, "[1]\n".into()));
    rig.write("schema.json", "{\"type\": 3}");
    has(rig.refusal(&run), "no JSON Schema");
}

#[test]
fn a_protected_path_holds_against_commands_patches_renames_and_sub_agents() {
    let rig = Rig::new();
    rig.write("a/tests/t", "kept\n");
    let tries = [
        shell(
            "echo x > a/tests/t; touch a/tests/new; rm -rf a/tests; mv a/tests b; mv a c; touch free",
        ),
        patch("*** Delete File: a/tests/t"),
    ];
    let child = call("spawn_agent", json!({ "message": script(&tries) }));
    let steps = [&tries[..], &[child]].concat();
    rig.cli(&["run", "--wait", "-a", "never", "--protect", "a/tests/", &script(&steps)]);
    assert_eq!(rig.sh("ls . a/tests; cat a/tests/t"), ".:\na\nfree\nhold\n\na/tests:\nt\nkept\n");
    has(rig.refusal(&["run", "--protect", "tsets", "go"]), "tsets cannot be protected");
}
