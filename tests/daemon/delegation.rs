use std::collections::HashSet;

use crate::rig::*;

fn spawn(steps: &[Value]) -> Value {
    call("spawn_agent", json!({ "message": script(steps) }))
}

fn together(steps: impl IntoIterator<Item = Value>) -> Value {
    json!({ "calls": Value::from_iter(steps.into_iter().map(|step| step["calls"][0].clone())) })
}

fn agents(thread: &mut Thread) -> Vec<Value> {
    let params = json!({ "ancestorThreadId": thread.id });
    list(&thread.call("thread/list", params)["data"])
}

fn at_rest(client: &mut Client) {
    eventually("all is done", || {
        (client.call("server/status", json!({}))["unfinishedThreads"] == 0).then_some(())
    });
}

/// The background results in a thread's history.
fn reports(client: &mut Client, id: &Value) -> Vec<String> {
    let turns = list(
        &client.call("thread/read", json!({ "threadId": id, "includeTurns": true }))["thread"]["turns"],
    );
    let items = turns
        .iter()
        .flat_map(|turn| list(&turn["items"]))
        .filter(|item| item["origin"] == "subAgent");
    items.map(|item| item["content"][0]["text"].as_str().unwrap().into()).collect()
}

fn subtree(name: &str, widths: &[usize]) -> Vec<Value> {
    let children = widths.split_first().map(|(width, rest)| {
        together((0..*width).map(|number| spawn(&subtree(&format!("{name}.{number}"), rest))))
    });
    [shell(&format!("echo {name} >> runs"))].into_iter().chain(children).collect()
}

#[test]
fn a_hundred_agents_under_fifty_kills_run_and_report_exactly_once() {
    let (mut rig, mut root) = Rig::with_thread();
    root.submit(&subtree("root", &[4, 4, 5]));
    let mut rng = fastrand::Rng::with_seed(5);
    for kill in 1..=50 {
        // Each kill comes a random number of requests after some progress, so that all fifty hit a working tree.
        eventually("more commands run", || {
            (rig.read("runs").lines().count() >= kill).then_some(())
        });
        (0..rng.usize(..6)).for_each(|_| drop(root.call("thread/loaded/list", json!({}))));
        root = rig.restart(&root);
    }
    let id = json!(root.id);
    eventually("the root hears from its four", || {
        (reports(&mut root, &id).len() >= 4).then_some(())
    });
    at_rest(&mut root);

    let runs = rig.read("runs");
    let tree = agents(&mut root);
    assert_eq!(
        (tree.len(), runs.lines().count(), runs.lines().collect::<HashSet<_>>().len()),
        (100, 101, 101)
    );
    for agent in &tree {
        let from = format!("[From sub-agent {}", agent["id"].as_str().unwrap());
        assert_eq!(
            reports(&mut root, &agent["parentThreadId"])
                .iter()
                .filter(|report| report.starts_with(&from))
                .count(),
            1
        );
        assert_eq!(
            list(&root.call("thread/receipts/list", json!({ "threadId": agent["id"] }))["data"])[0]
                ["outcome"],
            "succeeded"
        );
    }
}

#[test]
fn a_grandchilds_approval_reaches_the_root_after_a_restart_and_says_who_asks() {
    let (mut rig, mut root) = Rig::with_thread();
    root.submit(&[spawn(&[spawn(&[escalated("echo ran >> runs")])])]);
    root.expect("approval/requested");
    let mut root = rig.restart(&root);
    let tree = rig.cli(&["agents"]);
    has(&tree, "   └─ ");
    has(&tree, "echo ran >> runs");

    assert_eq!(root.decide("accept")["agentThreadId"], agents(&mut root)[1]["id"]);
    root.settled(2);
    assert_eq!(rig.read("runs"), "ran\n");
}

#[test]
fn a_waiting_parent_holds_no_slot_and_limits_hold_for_the_whole_tree() {
    let mut rig = Rig::new();
    rig.configure("[agents]\nmax_running = 1\nmax_depth = 2\nmax_total = 3");
    let mut root = rig.start().thread(json!({}));
    let wait = call("wait_agent", json!({}));
    root.run(&[
        spawn(&[spawn(&[spawn(&[])]), wait.clone(), spawn(&[]), wait.clone(), spawn(&[])]),
        wait,
    ]);

    assert_eq!(agents(&mut root).len(), 3);
    let told = json!(rig.model.requests()).to_string();
    has(&told, "there is no tool \\\"spawn_agent");
    has(rig.model.results().concat(), "1 new results");
    at_rest(&mut root);
    assert_eq!(root.turns().len(), 1, "a result that was waited for starts no turn");
}

#[test]
fn only_so_many_children_run_at_once() {
    let mut rig = Rig::new();
    rig.configure("[agents]\nmax_running = 1");
    let mut root = rig.start().thread(json!({}));
    root.run(&[together((0..4).map(|_| {
        spawn(&[shell(
            "mkdir alone || echo met >> clashes; sleep 0.05; rmdir alone; echo ran >> runs",
        )])
    }))]);
    eventually("all four have run", || (rig.read("runs").lines().count() == 4).then_some(()));
    assert_eq!(rig.read("clashes"), "");
}

#[test]
fn a_role_narrows_a_child_and_cannot_widen_it() {
    let mut rig = Rig::new();
    rig.configure("[agents.roles.reader]\nsandbox_mode = 'read-only'\ninstructions = 'Only read.'\n[agents.roles.boss]\nsandbox_mode = 'danger-full-access'");
    let mut root = rig.start().thread(json!({}));
    for (role, target) in [("reader", "inside"), ("boss", "../outside")] {
        root.run(&[
            call(
                "spawn_agent",
                json!({ "role": role, "message": script(&[shell(&format!("echo x > {target}"))]) }),
            ),
            call("wait_agent", json!({})),
        ]);
        assert_eq!(rig.read(target), "");
    }
    has(json!(rig.model.requests()), "Only read.");
    assert_eq!(json!(rig.model.requests()).to_string().matches("Read-only file system").count(), 2);
}

#[test]
fn a_failure_and_a_spent_tree_budget_are_results() {
    let mut rig = Rig::new();
    rig.configure("[agents]\nmax_tokens = 150");
    let mut root = rig.start().thread(json!({}));
    let wait = call("wait_agent", json!({}));
    root.run(&[
        spawn(&[json!({ "faults": [{ "status": 401, "message": "bad key" }] })]),
        wait.clone(),
        spawn(&vec![shell("true"); 5]),
        wait,
    ]);
    has(&rig.model.results()[1], "bad key");
    has(&rig.model.results()[3], "is spent");
}

#[test]
fn an_interrupted_parent_sleeps_until_the_user_speaks_and_the_user_goes_first() {
    let (rig, mut root) = Rig::with_thread();
    root.submit(&[
        spawn(&[shell(&format!("echo in > child; {HOLD}"))]),
        json!({ "say": "…", "faults": ["stall"] }),
    ]);
    rig.await_file("child");
    root.ask("turn/interrupt", json!({}));
    rig.release();
    at_rest(&mut root);
    assert_eq!(root.turns().len(), 1);

    root.run(&[]);
    assert_eq!(
        root.settled(3).iter().map(|turn| turn["items"][0]["origin"].clone()).collect::<Vec<_>>(),
        [Value::Null, Value::Null, json!("subAgent")]
    );
}

#[test]
fn a_long_result_is_cut_and_stays_readable() {
    let (rig, mut root) = Rig::with_thread();
    let long = "word ".repeat(10_000) + "the end";
    root.run(&[spawn(&[say(&long)]), call("wait_agent", json!({}))]);
    let result = rig.model.results().pop().unwrap();
    let id = result
        .rsplit("read_output")
        .next()
        .unwrap()
        .split(|c: char| !c.is_ascii_hexdigit())
        .find(|word| word.len() == 16)
        .expect(&result);
    assert!(result.len() < 20_000);
    assert_eq!(root.ask("thread/output/read", json!({ "outputId": id }))["text"], long);
}

#[test]
fn closing_an_agent_closes_its_descendants_and_one_command_stops_a_tree() {
    let (rig, mut root) = Rig::with_thread();
    let nested = |name: &str| {
        spawn(&[
            spawn(&[shell(&format!("echo in > {name}; {HOLD}"))]),
            call("wait_agent", json!({})),
        ])
    };
    root.run(&[nested("closed"), nested("stopped")]);
    for name in ["closed", "stopped"] {
        rig.await_file(name);
    }
    let first = agents(&mut root)
        .into_iter()
        .find(|agent| agent["preview"].as_str().unwrap().contains("closed"))
        .unwrap();
    root.run(&[call("close_agent", json!({ "target": first["id"] }))]);
    eventually("two are closed", || {
        (agents(&mut root).iter().filter(|agent| agent["closed"] == true).count() == 2)
            .then_some(())
    });

    rig.cli(&["interrupt", &root.id, "--tree"]);
    at_rest(&mut root);
    assert_eq!(root.turns().len(), 2);
}

fn only_child(thread: &mut Thread) -> Value {
    eventually("it is born", || {
        thread.call("thread/list", json!({ "sourceKinds": ["subAgent"] }))["data"][0]
            .get("id")
            .cloned()
    })
}

#[test]
fn a_childs_checkout_is_kept_for_its_next_task_until_it_is_merged() {
    let (rig, mut thread) = Rig::with_thread();
    rig.make_repository();
    let wait = call("wait_agent", json!({}));
    let nest = "echo hours > work; git init -q lib; echo inner > lib/file";
    thread.run(&[
        call("spawn_agent", json!({ "message": script(&[shell(nest)]), "worktree": true })),
        wait.clone(),
    ]);
    has(rig.model.results().pop().unwrap(), "+inner");
    let target = only_child(&mut thread);
    let again = json!({ "target": target, "message": script(&[shell("rm -rf lib")]) });
    thread.run(&[call("send_input", again), wait]);
    has(rig.model.results().pop().unwrap(), "+hours");

    thread.run(&[call("merge_agent", json!({ "target": target }))]);
    assert_eq!(rig.sh("git status --short"), "?? work\n");
    eventually("its checkout is removed", || {
        rig.sh("ls ../home/worktrees").is_empty().then_some(())
    });
}

#[test]
fn a_result_holds_the_answers_to_both_of_two_tasks_that_crossed() {
    let (rig, mut thread) = Rig::with_thread();
    let slow = json!({ "say": "ANSWER-ONE", "gate": rig.work.join("hold") });
    thread.run(&[call("spawn_agent", json!({ "message": script(&[slow]) }))]);
    let target = only_child(&mut thread);
    eventually("the child asks its model", || (rig.model.requests().len() == 3).then_some(()));
    thread.run(&[call(
        "send_input",
        json!({ "target": target, "message": script(&[say("ANSWER-TWO")]) }),
    )]);
    rig.release();
    let report = thread.settled(3)[2].to_string();
    has(report.split("Result:").nth(1).unwrap(), r"ANSWER-ONE\n\nANSWER-TWO");
}

#[test]
fn a_parent_forgets_a_deleted_child() {
    let (rig, mut thread) = Rig::with_thread();
    thread
        .run(&[call("spawn_agent", json!({ "message": "hello" })), call("wait_agent", json!({}))]);
    let child = only_child(&mut thread);
    thread.call("thread/delete", json!({ "threadId": child }));
    let calls = thread.run(&[call("send_input", json!({ "target": child, "message": "more" }))]);
    assert_eq!(calls[0]["outcome"], "failed", "{:?}", rig.model.results());
}

#[test]
fn an_ephemeral_root_waits_for_its_children_and_takes_them_with_it() {
    let mut rig = Rig::new();
    rig.configure("unload_after_seconds = 0");
    let mut thread = rig.start().thread(json!({ "ephemeral": true }));
    thread.run(&[call(
        "spawn_agent",
        json!({ "message": script(&[shell("sleep 2.5"), say("late")]) }),
    )]);
    thread.ask("thread/unsubscribe", json!({}));
    eventually("all is gone", || {
        rig.cli(&["store", "verify"]).contains("Threads: 0").then_some(())
    });
    has(rig.model.last_request(), "From sub-agent");
}
