//! What an earlier release stored opens whole. A fixture is never changed; a new format adds one:
//! `NEW_FIXTURE=$PWD/tests/fixtures/format-N.tar.gz cargo test a_fresh_store`, and `jobs-N` by `fresh_jobs`.

use std::collections::HashSet;

use selvedge_core::owner::Record;
use selvedge_storage::Log;

use crate::rig::*;

fn keyed() -> Value {
    Thread::input(
        &[call(
            "exec_command",
            json!({ "cmd": "true", "workdir": "/", "sandbox_permissions": "require_escalated" }),
        )],
        json!({ "clientUserMessageId": "key" }),
    )
}

/// Leaves a store with every kind of fact of format 1, whose daemon was killed while an approval waited.
fn live_through_everything(rig: &mut Rig) -> String {
    rig.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0;");
    rig.make_repository();
    rig.configure("[mcp_servers.absent]\ncommand = 'no-such-program'");
    let mut thread = rig.start().thread(json!({ "idempotencyKey": "fixture" }));
    thread.run(&[
        call("update_plan", json!({ "plan": [{ "step": "all", "status": "pending" }] })),
        call("view_image", json!({ "path": "dot.gif" })),
        call(
            "apply_patch",
            json!({ "input": "*** Begin Patch\n*** Add File: 語\n+one\n*** End Patch" }),
        ),
        shell("seq 9000"),
        call("exec_command", json!({ "cmd": "cat", "tty": true, "yield_time_ms": 100 })),
        call(
            "spawn_agent",
            json!({ "message": script(&[shell("echo x > child")]), "worktree": true }),
        ),
        call("wait_agent", json!({})),
        json!({ "say": "All done.", "faults": [{ "status": 503 }] }),
    ]);
    thread.ask("thread/backgroundTerminals/clean", json!({}));
    thread.expect_where("item/completed", |params| params["item"]["outcome"] == "interrupted");
    let child =
        thread.call("thread/list", json!({ "sourceKinds": ["subAgent"] }))["data"][0]["id"].take();
    thread.run(&[call("close_agent", json!({ "target": child }))]);
    thread.ask("thread/undo", json!({}));
    let doomed = thread.submit(&[
        shell(&format!("echo in > running; {HOLD}")),
        call("request_user_input", json!({ "questions": [{ "id": "q", "question": "Which?" }] })),
    ]);
    rig.await_file("running");
    thread = rig.restart(&thread);
    rig.release();
    thread.answer("item/tool/requestUserInput", json!({ "decision": "cancel" }));
    thread.finished(&doomed);
    thread.ask("thread/revert", json!({ "beforeTurnId": doomed }));
    let fork = thread.ask("thread/fork", json!({}))["thread"]["id"].take();
    thread.call("thread/archive", json!({ "threadId": fork }));
    thread.ask("thread/compact/start", json!({}));
    thread.settled(3);
    thread.ask("thread/name/set", json!({ "name": "fixture" }));
    thread.ask("turn/start", keyed());
    let queued = ["first", "second"].map(|word| thread.ask("thread/queue/add", Thread::input(&[say(word)], json!({})))["queuedSubmission"]["id"].take());
    thread.ask("thread/queue/reorder", json!({ "queuedSubmissionIds": [queued[1], queued[0]] }));
    thread.ask("thread/queue/delete", json!({ "queuedSubmissionId": queued[0] }));
    thread.expect("item/commandExecution/requestApproval");
    rig.write("../home/export.jsonl", rig.cli(&["export", "fixture", "--format", "jsonl"]));
    rig.kill();
    rig.sh("tar -C ../home --sparse --owner 0 --group 0 -czf ../fixture.tar.gz store export.jsonl");
    rig.path("fixture.tar.gz").display().to_string()
}

/// Later releases may add fields.
fn covers(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, value)| covers(&now[name], value)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| covers(now, then))
        }
        _ => now == then,
    }
}

/// Its machine and its variant.
fn kind_of(record: Record) -> String {
    let fact = json!(record.fact);
    let (machine, inner) = fact.as_object().unwrap().iter().next().unwrap();
    let variant = inner.get(1).unwrap_or(inner);
    let name = variant.as_str().or_else(|| Some(variant.as_object()?.keys().next()?));
    format!("{machine} {}", name.unwrap())
}

/// Returns how many kinds of fact it holds.
fn opens_and_resumes(archive: &str) -> usize {
    let mut rig = Rig::new();
    rig.sh(&format!("tar -xzf '{archive}' -C ../home --no-same-owner"));
    let client = rig.start();
    has(rig.cli(&["store", "verify"]), "Threads: 3");
    let parsed = |lines: String| {
        Value::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    let now = parsed(rig.cli(&["export", "fixture", "--format", "jsonl"]));
    let then = parsed(rig.read("../home/export.jsonl"));
    assert!(covers(&now, &then), "{now}\n{then}");
    assert_eq!(rig.cli(&["ls", "--archived"]).lines().count(), 1);

    let mut thread = client.resume(then[0]["thread"]["id"].as_str().unwrap());
    thread.ask("thread/settings/update", json!({ "cwd": rig.work }));
    thread.ask("turn/start", keyed());
    thread.decide("accept");
    let turns = thread.settled(5);
    assert_eq!(each(&turns, "status"), ["completed"; 5]);
    assert_eq!(
        json!([turns[3]["items"][1]["outcome"], turns[4]["items"][1]["text"]]),
        json!(["succeeded", "second"])
    );

    rig.kill();
    let log = Log::open(&rig.home.join("store")).unwrap();
    let mut kinds = HashSet::new();
    for stream in log.audit().unwrap().0 {
        kinds
            .extend((1..).map_while(|seq| log.record::<Record>(stream, seq).unwrap()).map(kind_of));
    }
    kinds.len()
}

#[test]
fn format_1_opens_and_resumes() {
    assert_eq!(
        opens_and_resumes(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.tar.gz")),
        43
    );
}

#[test]
fn format_2_opens_and_resumes() {
    assert_eq!(
        opens_and_resumes(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2.tar.gz")),
        44
    );
}

#[test]
fn format_3_opens_and_resumes() {
    assert_eq!(
        opens_and_resumes(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-3.tar.gz")),
        46
    );
}

#[test]
fn a_fresh_store_would_make_a_fixture() {
    let mut rig = Rig::new();
    let archive = live_through_everything(&mut rig);
    assert_eq!(opens_and_resumes(&archive), 46);
    if let Some(fixture) = std::env::var_os("NEW_FIXTURE") {
        std::fs::copy(archive, fixture).unwrap();
    }
}

/// Leaves a store with hooks, a merged job, a blocked goal and a paused schedule.
fn live_through_jobs(rig: &mut Rig) -> String {
    rig.write("kept", "x");
    rig.make_repository();
    rig.configure(
        "setup = 'true'\n[[hooks.PreToolUse]]\nmatcher = 'Edit'\nhooks = [{ command = 'exit 2' }]",
    );
    rig.start();
    let work = script(&[
        patch("*** Add File: refused\n+x"),
        shell("touch made"),
        call("sleep", json!({ "seconds": 1 })),
    ]);
    rig.try_cli(&[
        "run",
        "--name",
        "job",
        "--worktree",
        "--protect",
        "kept",
        "--until",
        "false",
        &work,
    ]);
    rig.cli(&["merge", "job", "--force"]);
    rig.cli(&[
        "schedule",
        "add",
        "--name",
        "leap",
        "--cron",
        "0 3 29 2 *",
        "--tz",
        "UTC",
        "--until",
        "true",
        "go",
    ]);
    let run = rig.cli(&["schedule", "run", "leap"]);
    eventually("the run has ended", || {
        rig.cli(&["schedule", "list"]).contains("the last is").then_some(())
    });
    rig.cli(&["thread", "name", run.trim(), "run"]);
    for order in ["pause", "resume", "pause"] {
        rig.cli(&["schedule", order, "leap"]);
    }
    rig.write("../home/told.jsonl", told_of_jobs(rig));
    rig.kill();
    rig.sh("tar -C ../home --sparse --owner 0 --group 0 -czf ../fixture.tar.gz store told.jsonl");
    rig.path("fixture.tar.gz").display().to_string()
}

fn told_of_jobs(rig: &Rig) -> String {
    let of_job = |name| {
        let report: Value = serde_json::from_str(&rig.cli(&["report", name, "--json"])).unwrap();
        let stored = ["outcome", "goal", "lastCheck", "files", "isMerged", "refused"]
            .map(|field| &report[field]);
        format!("{}\n", json!(stored))
    };
    [of_job("job"), of_job("run"), rig.cli(&["schedule", "list", "--json"])].concat()
}

fn jobs_open(archive: &str) {
    let mut rig = Rig::new();
    rig.sh(&format!("tar -xzf '{archive}' -C ../home --no-same-owner"));
    rig.start();
    has(rig.cli(&["store", "verify"]), "Threads: 3");
    let parsed = |lines: String| {
        Value::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    let now = parsed(told_of_jobs(&rig));
    let then = parsed(rig.read("../home/told.jsonl"));
    assert!(covers(&now, &then), "{now}\n{then}");
    assert_eq!(
        json!([now[0][0], now[0][4], now[1][0], now[2]["runs"]]),
        json!(["blocked", true, "done", 1])
    );
}

#[test]
fn the_jobs_of_format_2_open() {
    jobs_open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/jobs-2.tar.gz"));
}

#[test]
fn the_jobs_of_format_3_open() {
    jobs_open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/jobs-3.tar.gz"));
}

#[test]
fn fresh_jobs_would_make_a_fixture() {
    let mut rig = Rig::new();
    let archive = live_through_jobs(&mut rig);
    jobs_open(&archive);
    if let Some(fixture) = std::env::var_os("NEW_FIXTURE") {
        std::fs::copy(archive, fixture).unwrap();
    }
}
