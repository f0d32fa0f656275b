//! Reviews, plan mode and the user's own commands.

use serde_json::json;

use crate::rig::*;

#[test]
fn a_review_cannot_write_and_the_next_turn_can() {
    let (rig, mut thread) = Rig::with_thread();
    rig.model.overrule(|request| {
        let is_first = !request.to_string().contains("touch reviewed");
        is_first.then(|| shell("touch reviewed"))
    });
    let started =
        thread.ask("review/start", json!({ "target": { "type": "baseBranch", "branch": "it's" } }));
    thread.finished(&started["turn"]["id"]);
    has(rig.model.last_request(), "--merge-base \\\"it's\\\"");
    thread.run(&[shell("touch later")]);
    assert_eq!(each(&thread.receipts(), "permission"), ["read-only", "workspace-write"]);
    assert_eq!(rig.sh("ls | grep -v hold"), "later\n");
    has(rig.refusal(&["review", "--base=--output=x"]), "names no branch");
}

#[test]
fn in_plan_mode_neither_the_thread_nor_its_sub_agents_write() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.ask("thread/settings/update", json!({ "collaborationMode": { "mode": "plan" } }));
    let mut thread = rig.restart(&thread);
    thread.submit(&[
        shell("touch own"),
        call("spawn_agent", json!({ "message": script(&[shell("touch childs")]) })),
    ]);
    thread.settled(2);
    has(rig.model.last_request(), "Plan mode");
    assert_eq!(rig.sh("ls | grep -v hold || true"), "");
}

#[test]
fn the_users_command_runs_once_through_a_kill_and_the_model_hears_of_it() {
    let (mut rig, mut thread) = Rig::with_thread();
    let request = json!({ "command": format!("echo ran >> runs; {HOLD}; echo fin''ished"), "idempotencyKey": "k" });
    thread.ask("thread/shellCommand", request.clone());
    rig.await_file("runs");
    let mut thread = rig.restart(&thread);
    rig.release();
    thread.settled(1);
    thread.ask("thread/shellCommand", request);
    assert!(rig.model.requests().is_empty());
    thread.run(&[]);
    has(rig.model.last_request(), "finished");
    assert_eq!(
        (rig.read("runs").as_str(), each(&thread.receipts(), "origin")),
        ("ran\n", vec![json!("user")])
    );
}
