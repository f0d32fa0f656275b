//! Work that an earlier release left unfinished goes on. To add a format's fixture:
//! `NEW_FIXTURE=$PWD/tests/fixtures/unfinished-N.tar.gz cargo test unfinished_work_of_this_release`,
//! with `FIXTURE_BINARY` if an earlier release is to make it.

use std::env;

use crate::rig::*;

/// It prints its key, and can succeed only in the rig that made the fixture.
fn only_once(rig: &Rig) -> Value {
    let work = rig.work.display();
    shell(&format!("echo $SELVEDGE_IDEMPOTENCY_KEY; cd {work} && {HOLD} && cat word"))
}

fn named(rig: &mut Rig, name: &str) -> Thread {
    let found = rig.connect().call("thread/list", json!({ "searchTerm": name }));
    rig.connect().resume(found["data"][0]["id"].as_str().unwrap())
}

fn queued() -> Value {
    Thread::input(&[say("from the queue")], json!({ "clientUserMessageId": "queued" }))
}

/// A running command, a running sub-agent, a waiting approval and a queued message.
fn leave_unfinished(rig: &mut Rig) {
    rig.write("word", "before the upgrade\n");
    rig.start();
    let task = json!({ "message": script(&[only_once(rig), shell("echo after")]) });
    for (name, steps) in [
        ("command", vec![only_once(rig), shell("echo after")]),
        (
            "parent",
            vec![call("spawn_agent", task), call("wait_agent", json!({ "timeout_ms": 3_600_000 }))],
        ),
        ("approval", vec![escalated("echo $SELVEDGE_IDEMPOTENCY_KEY")]),
    ] {
        // A small folder that every machine has.
        let mut thread =
            rig.connect().thread(json!({ "cwd": "/usr/sbin", "sandbox": "read-only" }));
        thread.ask("thread/name/set", json!({ "name": format!("the {name} thread") }));
        thread.submit(&steps);
    }
    let mut asking = named(rig, "the approval thread");
    asking.expect("item/commandExecution/requestApproval");
    asking.ask("thread/queue/add", queued());
    let await_two = |rig: &Rig, file: &str| {
        let find = format!("find ../home/spools -name {file} -size +0");
        eventually(file, || (rig.sh(&find).lines().count() == 2).then_some(()));
    };
    await_two(rig, "output");
    rig.kill();
    rig.release();
    await_two(rig, "exit");
}

pub fn unpack(rig: &Rig, format: u32) {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    rig.sh(&format!("tar -xzf '{fixtures}/unfinished-{format}.tar.gz' -C ../home --no-same-owner"));
}

/// Returns whether the migration has that many steps.
#[cfg(debug_assertions)]
pub fn migrate_up_to(rig: &mut Rig, passes: u32) -> bool {
    rig.arm("migration.step", &format!("wait {passes}"));
    rig.spawn(&[]);
    eventually("the step or the end", || (rig.is_waiting() || rig.socket.exists()).then_some(()));
    assert!(rig.is_waiting() || passes > 4, "there are only {passes} steps");
    rig.is_waiting()
}

#[track_caller]
fn ran_once_under_its_key(thread: &mut Thread) {
    let items = list(&thread.settled(1)[0]["items"]);
    let commands: Vec<_> =
        items.into_iter().filter(|item| item["type"] == "commandExecution").collect();
    let first = format!("{}\nbefore the upgrade\n", commands[0]["id"].as_str().unwrap());
    assert_eq!(each(&commands, "aggregatedOutput"), [&first, "after\n"]);
    assert_eq!(each(&thread.receipts(), "outcome"), ["succeeded"; 2]);
}

pub fn goes_on(rig: &mut Rig) {
    let mut client = rig.start();
    ran_once_under_its_key(&mut named(rig, "the command thread"));

    let child =
        client.call("thread/list", json!({ "sourceKinds": ["subAgent"] }))["data"][0]["id"].take();
    ran_once_under_its_key(&mut client.resume(child.as_str().unwrap()));
    let mut parent = named(rig, "the parent thread");
    parent.await_activity("done");
    assert_eq!(each(&parent.receipts(), "tool"), ["spawn_agent", "wait_agent"]);

    let mut asking = named(rig, "the approval thread");
    asking.ask("thread/queue/add", queued());
    let key = asking.decide("accept")["itemId"].take();
    asking.await_activity("done");
    let turns = asking.settled(2);
    assert_eq!(each(&turns, "status"), ["completed"; 2]);
    has(&turns[0]["items"][1]["aggregatedOutput"], key.as_str().unwrap());
    assert_eq!(turns[1]["items"][1]["text"], "from the queue");
    has(rig.cli(&["store", "verify"]), "Threads: 4");
}

#[test]
fn unfinished_work_of_each_format_goes_on() {
    for format in [1, 2, 3] {
        let mut rig = Rig::new();
        unpack(&rig, format);
        goes_on(&mut rig);
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_kill_at_each_step_of_a_migration_loses_nothing() {
    for passes in 0.. {
        let mut rig = Rig::new();
        unpack(&rig, 1);
        if !migrate_up_to(&mut rig, passes) {
            break;
        }
        rig.kill();
        rig.let_go();
        goes_on(&mut rig);
    }
}

#[test]
fn unfinished_work_of_this_release_would_make_a_fixture() {
    let mut rig = Rig::new();
    if let Ok(binary) = env::var("FIXTURE_BINARY") {
        rig.wrapper = vec!["sh".into(), "-c".into(), format!("exec '{binary}' \"$@\"")];
    }
    leave_unfinished(&mut rig);
    if let Ok(fixture) = env::var("NEW_FIXTURE") {
        rig.sh(&format!(
            "tar -C ../home --sparse --owner 0 --group 0 -czf '{fixture}' store spools"
        ));
    }
    rig.wrapper.clear();
    rig.write("word", "run again\n");
    goes_on(&mut rig);
}
