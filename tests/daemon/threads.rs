use crate::rig::*;

fn keyed(key: &str, more: Value) -> Value {
    let mut params = Thread::input(&[say(key)], more);
    params["clientUserMessageId"] = key.into();
    params
}

fn answers(turns: &[Value]) -> Vec<Value> {
    turns.iter().map(|turn| list(&turn["items"]).pop().unwrap()["text"].take()).collect()
}

#[test]
fn steers_and_queued_messages_are_durable_and_idempotent() {
    let (mut rig, mut thread) = Rig::with_thread();
    let turn = thread.submit(&[shell(&format!("echo in > running; {HOLD}"))]);
    rig.await_file("running");
    let mut ids = Vec::new();
    for _ in 0..2 {
        thread.ask("turn/steer", keyed("steered", json!({ "expectedTurnId": turn })));
        ids = ["a", "b", "c"]
            .map(|key| {
                thread.ask("thread/queue/add", keyed(key, json!({})))["queuedSubmission"]["id"]
                    .take()
            })
            .into();
        thread = rig.restart(&thread);
    }
    has(
        thread
            .try_ask("thread/queue/add", Thread::input(&[], json!({ "clientUserMessageId": "a" })))
            .unwrap_err(),
        "used for another message",
    );
    thread.ask("thread/queue/delete", json!({ "queuedSubmissionId": ids[1] }));
    thread.ask(
        "thread/queue/update",
        Thread::input(&[say("A")], json!({ "queuedSubmissionId": ids[0] })),
    );
    thread.ask("thread/queue/reorder", json!({ "queuedSubmissionIds": [ids[2], ids[0]] }));
    rig.release();
    assert_eq!(answers(&thread.settled(3)), ["steered", "c", "A"]);
}

#[test]
fn a_fork_copies_ended_turns_and_runs_nothing_again() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("echo first >> runs")]);
    thread.submit(&[shell(&format!("echo second >> runs; {HOLD}"))]);
    eventually("it runs", || rig.read("runs").contains("second").then_some(()));
    let [id, again] = [(); 2].map(|()| {
        thread.ask("thread/fork", json!({ "idempotencyKey": "fork" }))["thread"]["id"].take()
    });
    let mut fork = rig.connect().resume(id.as_str().unwrap());
    fork.run(&[]);
    assert_eq!(
        (id, fork.turns().len(), rig.model.results().len(), &*rig.read("runs")),
        (again, 2, 1, "first\nsecond\n")
    );
}

#[test]
fn a_revert_shortens_history_and_prompt_restores_files_and_keeps_receipts() {
    let (rig, mut thread) = Rig::with_thread();
    ["one", "two", "three"]
        .iter()
        .for_each(|word| drop(thread.run(&[shell(&format!("echo {word} >> file"))])));
    let second = thread.turns()[1]["id"].take();
    thread.ask("thread/revert", json!({ "beforeTurnId": second, "restoreFiles": true }));
    thread.run(&[]);
    assert_eq!(
        (
            &*rig.read("file"),
            thread.turns().len(),
            rig.model.results().len(),
            thread.receipts().len()
        ),
        ("one\n", 2, 1, 4)
    );
}

#[test]
fn lists_are_paged_and_leave_out_archived_and_ephemeral_threads() {
    let (mut rig, mut thread) = Rig::with_thread();
    let others: Vec<_> = (0..4).map(|_| rig.connect().thread(json!({})).id).collect();
    rig.connect().thread(json!({ "ephemeral": true }));
    rig.cli(&["thread", "archive", &others[0]]);
    (0..3).for_each(|_| drop(thread.run(&[])));
    for (method, count) in [("thread/list", 4), ("thread/turns/list", 3), ("thread/items/list", 6)]
    {
        let mut paged = Vec::new();
        let mut cursor = Value::Null;
        while paged.is_empty() || !cursor.is_null() {
            let mut page = thread.ask(method, json!({ "limit": 2, "cursor": cursor }));
            paged.extend(list(&page["data"]));
            cursor = page["nextCursor"].take();
        }
        assert_eq!(
            (paged.len(), json!(paged)),
            (count, thread.ask(method, json!({}))["data"].take()),
            "{method}"
        );
    }
    assert_eq!(rig.cli(&["ls", "--archived"]).lines().count(), 1);
    rig.cli(&["thread", "unarchive", &others[0][28..]]);
    assert_eq!(rig.cli(&["ls"]).lines().count(), 5);
}

#[test]
fn an_idle_thread_is_unloaded_and_an_ephemeral_one_goes_with_it() {
    let mut rig = Rig::new();
    rig.configure("unload_after_seconds = 0");
    let mut client = rig.start();
    let [kept, fleeting] =
        [false, true].map(|ephemeral| rig.connect().thread(json!({ "ephemeral": ephemeral })).id);
    eventually("both are unloaded", || {
        (client.call("thread/loaded/list", json!({}))["data"] == json!([])).then_some(())
    });
    has(
        client.try_call("thread/read", json!({ "threadId": fleeting })).unwrap_err(),
        "there is no thread",
    );
    client.resume(&kept).run(&[]);
}

#[test]
fn search_finds_chinese_and_english_and_its_index_can_be_rebuilt() {
    let (mut rig, mut first) = Rig::with_thread();
    let mut second = rig.connect().thread(json!({}));
    first.run(&[shell("printf '\\x50arser 数据库迁移失败了'")]);
    second.run(&[say("库数据 and lexers")]);
    for _ in 0..2 {
        for words in ["PARSER", "数据库", "迁移 parser"] {
            let found = rig.cli(&["search", words]);
            assert!(
                found.contains(&first.id[28..]) && !found.contains(&second.id[28..]),
                "{words}: {found}"
            );
        }
        rig.write("../home/search/meta.json", "damaged");
    }
}

#[test]
fn after_delete_and_prune_nothing_of_a_thread_is_on_disk() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("echo zebrafinch > file; seq 20000; cat file"), say("zebrafinch")]);
    has(rig.cli(&["search", "zebrafinch"]), &thread.id[28..]);
    let holders = || rig.sh("grep -rla zebrafinch ../home || true");
    assert_ne!(holders(), "");

    rig.cli(&["thread", "delete", &thread.id]);
    thread.expect("thread/deleted");
    assert_eq!((rig.cli(&["search", "zebrafinch"]), rig.cli(&["ls"])), Default::default());
    rig.cli(&["store", "prune"]);
    assert_eq!(holders(), "");
    has(rig.cli(&["store", "verify"]), "Threads: 0; records: 0");
}

#[test]
fn export_writes_markdown_and_json_lines() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("echo '```'"), say("# All\nwell")]);
    has(
        rig.cli(&["export"]),
        "````\n```\n````\n\n*succeeded, exit code 0*\n\n**Agent**\n\n> # All\n> well",
    );
    let lines: Vec<Value> = rig
        .cli(&["export", "--format", "jsonl"])
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(json!(each(&lines[2..], "item")), thread.turns()[0]["items"]);
}

#[test]
fn a_fork_extends_its_sources_prompt_and_can_go_back_to_an_inherited_turn() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("echo first")]);
    let second = thread.submit(&[shell("echo second")]);
    thread.finished(&second);
    let before = rig.model.last_request();
    thread.id = thread.ask("thread/fork", json!({}))["thread"]["id"].as_str().unwrap().into();
    thread.run(&[]);
    assert!(
        providers::history(&rig.model.last_request()).starts_with(&providers::history(&before))
    );
    thread.ask("thread/revert", json!({ "beforeTurnId": second }));
    thread.run(&[]);
    let results = rig.model.results();
    assert!(results.len() == 1 && results[0].contains("first"), "{results:?}");
}

#[test]
fn a_change_of_model_spares_the_calls_that_are_left() {
    let (rig, mut thread) = Rig::with_thread();
    let first = format!("echo in > running; {HOLD}");
    let turn = thread.submit(&[json!({
        "calls": [["exec_command", { "cmd": first }], ["exec_command", { "cmd": "echo x > second" }]],
    })]);
    rig.await_file("running");
    thread.ask("thread/settings/update", json!({ "model": "responses/other" }));
    rig.release();
    thread.finished(&turn);
    assert_eq!(
        (rig.read("second"), &rig.model.last_request()["model"]),
        ("x\n".into(), &json!("other"))
    );
}

#[test]
fn going_back_in_a_fork_brings_back_nothing_that_its_source_reverted() {
    let (rig, mut thread) = Rig::with_thread();
    let discarded = thread.submit(&[say("DISCARDED")]);
    thread.finished(&discarded);
    thread.ask("thread/compact/start", json!({}));
    thread.settled(2);
    thread.ask("thread/revert", json!({ "beforeTurnId": discarded }));
    thread.run(&[say("KEPT")]);
    let last = thread.submit(&[]);
    thread.finished(&last);
    thread.id = thread.ask("thread/fork", json!({}))["thread"]["id"].as_str().unwrap().into();
    thread.ask("thread/revert", json!({ "beforeTurnId": last }));
    thread.run(&[]);
    let prompt = rig.model.last_request().to_string();
    assert!(prompt.contains("KEPT") && !prompt.contains("DISCARDED"), "{prompt}");
}
