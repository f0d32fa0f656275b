use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use crate::rig::*;

fn numbered(client: &Client) -> Vec<Value> {
    client.inbox.iter().filter(|message| message["params"]["seq"].is_u64()).cloned().collect()
}

#[test]
fn every_cursor_replays_exactly_what_follows_it() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell("echo one"), escalated("echo two")]);
    thread.decide("accept");
    thread.expect("turn/completed");
    let live = numbered(&thread);
    rig.kill();
    rig.start();
    for (at, seen) in live.iter().enumerate().take(live.len() - 1) {
        let mut client = rig.connect();
        client.call(
            "thread/resume",
            json!({ "threadId": thread.id, "afterSeq": seen["params"]["seq"] }),
        );
        client.expect("turn/completed");
        assert_eq!(numbered(&client), live[at + 1..]);
    }
}

#[test]
fn the_first_answer_wins_and_a_stale_one_is_harmless() {
    let (mut rig, mut first) = Rig::with_thread();
    let mut second = rig.connect().resume(&first.id);
    first.submit(&[
        escalated("echo a >> runs"),
        escalated("echo b >> runs"),
        escalated("echo b >> runs"),
        escalated("echo c >> runs"),
    ]);
    first.decide("decline");
    first.expect("serverRequest/resolved");
    second.decide("accept");
    has(&second.decide("acceptForSession")["command"], "echo b");
    has(&second.decide("cancel")["command"], "echo c");

    assert_eq!(each(&first.settled(1), "status"), ["interrupted"]);
    assert_eq!(rig.read("runs"), "b\nb\n");
    assert_eq!(
        each(&first.receipts(), "outcome"),
        ["declined", "succeeded", "succeeded", "declined"]
    );
}

#[test]
fn with_nobody_to_ask_an_escalation_is_refused_and_auto_review_allows_nothing() {
    let mut rig = Rig::new();
    assert_eq!(
        rig.start().thread(json!({ "approvalPolicy": "never" })).run(&[escalated("true")])[0]["outcome"],
        "refused"
    );
    let mut thread = rig.connect().thread(json!({ "approvalsReviewer": "auto_review" }));
    thread.submit(&[escalated("true")]);
    has(thread.decide("decline"), "outside the sandbox");
}

#[test]
fn bad_frames_get_errors_and_the_connection_goes_on() {
    let (_rig, mut thread) = Rig::with_thread();
    let oversized = json!({
        "id": "big",
        "method": "thread/list",
        "params": { "searchTerm": "x".repeat(33 << 20) },
    })
    .to_string();
    for (frame, code) in [
        ("{", -32700),
        ("[]", -32600),
        (&"[".repeat(1000), -32700),
        (&oversized, -32600),
        (r#"{"id":"x","method":"made/up"}"#, -32601),
        (r#"{"id":"x","method":"thread/read"}"#, -32602),
    ] {
        thread.send(frame);
        let error = std::iter::repeat_with(|| thread.read().unwrap())
            .find_map(|frame| frame.get("error").cloned())
            .unwrap();
        assert!(
            error["code"] == code || error["code"] == -32600 && frame.starts_with("[["),
            "{frame:.40}: {error}"
        );
    }
    thread.run(&[]);
}

#[test]
fn a_client_that_stops_reading_holds_up_no_turn_and_misses_nothing() {
    let (mut rig, mut busy) = Rig::with_thread();
    let mut asleep = rig.connect().resume(&busy.id);
    let turns: Vec<_> = (0..40).map(|_| busy.run(&[shell("seq 5000")])).collect();
    let last = &turns[39][0]["receipt"]["turnId"];
    asleep.finished(last);
    assert_eq!(numbered(&asleep), numbered(&busy));
}

#[test]
fn a_clients_tool_waits_for_a_client_and_is_repeated_only_if_idempotent() {
    let mut rig = Rig::new();
    let tool = |name, idempotent| {
        json!({
            "name": name,
            "description": "",
            "inputSchema": { "type": "object" },
            "idempotent": idempotent,
        })
    };
    let mut thread =
        rig.start().thread(json!({ "dynamicTools": [tool("charge", false), tool("look", true)] }));
    thread.submit(&[call("charge", json!({})), call("look", json!({ "at": 1 }))]);
    let id = thread.id.clone();
    assert_eq!(thread.expect("item/tool/call")["params"]["tool"], "charge");
    drop(thread);
    let cut = rig.connect().resume(&id).expect("item/tool/call")["params"].take();

    let mut thread = rig.connect().resume(&id);
    let again = thread.answer(
        "item/tool/call",
        json!({ "success": true, "contentItems": [{ "type": "inputText", "text": "seen" }] }),
    );
    assert_eq!((&again, &again["tool"]), (&cut, &json!("look")));
    thread.settled(1);
    assert_eq!(each(&thread.receipts(), "outcome"), ["unknown", "succeeded"]);
    assert_eq!(rig.model.results()[1], "seen");
}

#[test]
fn stdio_starts_the_daemon_and_carries_its_clients_settings() {
    let rig = Rig::new();
    let mut relay = rig
        .command(&["--config", "sandbox_mode=read-only", "app-server"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let input = "\u{feff}{\"id\":1,\"method\":\"initialize\"}\r\n\r\nnonsense\n{\"id\":2,\"method\":\"thread/start\"}";
    relay.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let frames: Vec<Value> = BufReader::new(relay.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
        .collect();

    assert!(relay.wait().unwrap().success());
    assert!(frames.iter().any(|frame| frame["error"]["code"] == -32700));
    let started = &frames.iter().find(|frame| frame["id"] == 2).unwrap()["result"];
    assert_eq!(json!([started["cwd"], started["sandbox"]["type"]]), json!([rig.work, "readOnly"]));
    has(rig.refusal(&["-c", "rules=[]", "run", "hi"]), "holds for the whole daemon");
}

#[test]
fn the_manual_lists_every_method_of_the_schema() {
    let schema: Value = serde_json::from_str(&Rig::new().cli(&["schema"])).unwrap();
    for method in schema["methods"].as_object().unwrap().keys() {
        has(include_str!("../../docs/protocol.md"), &format!("`{method}`"));
    }
}

#[test]
fn codexs_switches_turn_tools_off_and_one_that_cannot_be_met_is_refused() {
    let mut rig = Rig::new();
    let mut thread = rig.start().thread(json!({
        "config": { "features.shell_tool": false, "features.memories": false, "web_search": "disabled" },
    }));
    thread.run(&[
        call("spawn_agent", json!({ "message": script(&[]) })),
        call("wait_agent", json!({})),
    ]);
    assert!(
        rig.model
            .requests()
            .iter()
            .all(|request| !request["tools"].to_string().contains(r#""name":"exec_command""#))
    );
    has(
        thread.try_call("thread/start", json!({ "config": { "web_search": "live" } })).unwrap_err(),
        "refused",
    );
}
