//! Several calls at once, waiting, and the one account of a thread.

use nix::sys::signal::Signal;

use crate::rig::*;

fn held(word: &str) -> Value {
    shell(&format!("echo {word}; while [ -e {word} ]; do sleep 0.02; done"))
}

fn await_output(thread: &mut Thread, word: &str) {
    thread.expect_where("item/commandExecution/outputDelta", |params| {
        params["delta"] == format!("{word}\n")
    });
}

#[test]
fn a_kill_with_four_reading_calls_in_flight_gives_four_receipts_in_the_order_asked() {
    let mut rig = Rig::new();
    let words = ["north", "east", "south", "west"];
    words.iter().for_each(|word| rig.write(word, ""));
    let mut thread = rig.start().thread(json!({ "sandbox": "read-only" }));
    thread.submit(&[together(&words.map(held))]);
    words.iter().for_each(|word| await_output(&mut thread, word));
    let mut thread = rig.restart(&thread);
    for (word, ended) in words.iter().rev().zip(1..) {
        rig.sh(&format!("rm {word}"));
        eventually("its receipt", || (thread.receipts().len() == ended).then_some(()));
    }
    thread.settled(1);
    assert_eq!(each(&thread.receipts(), "outcome"), ["succeeded"; 4]);
    assert_eq!(
        Vec::from_iter(rig.model.results().iter().map(|result| result.lines().last().unwrap())),
        words
    );
}

#[test]
fn a_call_that_may_write_waits_for_those_before_it_and_holds_back_those_after_it() {
    let (rig, mut thread) = Rig::with_thread();
    let steps = [
        shell("sleep 0.2; printf 'GIF89a\\1\\0\\1\\0\\0\\0\\0;' > dot.gif"),
        call("view_image", json!({ "path": "dot.gif" })),
        shell("rm dot.gif"),
    ];
    assert_eq!(each(&thread.run(&[together(&steps)]), "outcome"), ["succeeded"; 3]);
    assert!(!rig.work.join("dot.gif").exists());
}

#[test]
fn a_thread_that_only_waits_is_unloaded_and_is_woken_by_what_it_waits_for() {
    let mut rig = Rig::new();
    rig.configure("unload_after_seconds = 0");
    let mut client = rig.start();
    let waits = [
        vec![escalated("true")],
        vec![json!({ "say": "ok", "faults": [{ "status": 429, "retry_after": "6" }] })],
        vec![call(
            "exec_command",
            json!({ "cmd": HOLD, "yield_time_ms": 0, "wake_on_exit": true }),
        )],
    ];
    let ids = waits.map(|steps| {
        let mut thread = rig.connect().thread(json!({}));
        thread.submit(&steps);
        thread.id.clone()
    });
    let mut states = || {
        let loaded = client.call("thread/loaded/list", json!({}))["data"].take();
        let states = ids.each_ref().map(|id| {
            client.call("thread/read", json!({ "threadId": id }))["thread"]["activity"]["state"]
                .take()
        });
        (loaded, states)
    };
    eventually("all wait on disk", || {
        let (loaded, states) = states();
        (loaded == json!([]) && states == ["needsPerson", "retrying", "waiting"]).then_some(())
    });
    has(rig.cli(&["ls"]), "needs you");
    rig.cli(&["approve"]);
    rig.release();
    eventually("all are done", || (states().1 == ["done"; 3]).then_some(()));
}

#[test]
fn followers_hear_each_change_of_activity() {
    let (rig, mut thread) = Rig::with_thread();
    let activity = |thread: &mut Thread, state: &str, detail: &str| {
        thread.expect_where("thread/activity/changed", |params| {
            params["activity"]["state"] == state
                && params["activity"]["detail"].as_str().unwrap().contains(detail)
        });
    };
    let child = script(&[escalated("echo from the child"), shell(HOLD)]);
    thread.run(&[call("spawn_agent", json!({ "message": child }))]);
    activity(&mut thread, "needsPerson", "echo from the child");
    thread.inbox.retain(|message| message["method"] != "thread/activity/changed");
    thread.decide("accept");
    activity(&mut thread, "waiting", "1 sub-agent");
    has(rig.cli(&["agents", &thread.id]), "waiting");
    thread.ask("thread/stop", json!({}));
    activity(&mut thread, "stopped", "");
}

#[test]
fn a_budget_counts_no_time_in_which_the_machine_stood_still() {
    let (rig, mut thread) = Rig::with_thread();
    let steps = [shell(&format!("echo in > began; {HOLD}")), shell("true")];
    let turn = thread.ask("turn/start", Thread::input(&steps, json!({ "budget": { "seconds": 7 } })))["turn"]["id"].take();
    rig.await_file("began");
    signal(rig.pid(), Signal::SIGSTOP);
    // The time that passes is the input here.
    std::thread::sleep(std::time::Duration::from_secs(8));
    rig.release();
    signal(rig.pid(), Signal::SIGCONT);
    assert_eq!(thread.finished(&turn)["status"], "completed");
}
