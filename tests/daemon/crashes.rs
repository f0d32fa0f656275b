//! Panics and kills at chosen steps. Fail points exist only in debug builds.

#![cfg(debug_assertions)]

use nix::sys::signal::Signal;

use crate::rig::*;

fn two_commands() -> [Value; 2] {
    [shell("echo first >> runs"), shell("echo second >> runs")]
}

#[track_caller]
fn ended_well(rig: &Rig, thread: &mut Thread, context: &str) {
    assert_eq!(each(&thread.settled(1), "status"), ["completed"], "{context}");
    assert_eq!(rig.read("runs"), "first\nsecond\n", "{context}");
    assert_eq!(each(&thread.receipts(), "outcome"), ["succeeded", "succeeded"], "{context}");
    eventually("the spools are gone", || {
        (rig.home.join("spools").read_dir().unwrap().count() == 0).then_some(())
    });
}

#[test]
fn each_kind_of_actor_is_restarted_and_a_neighbour_notices_nothing() {
    for failpoint in ["thread.handle", "turn.handle", "executor.before_receipt"] {
        let (mut rig, mut thread) = Rig::with_thread();
        let mut neighbour = rig.connect().thread(json!({}));
        let neighbours_turn = neighbour.submit(&[shell(
            "echo once >> neighbour; until [ -e end ] || [ ! -e ../home ]; do sleep 0.02; done",
        )]);
        rig.await_file("neighbour");
        thread
            .submit(&[shell(&format!("echo first >> runs; {HOLD}")), shell("echo second >> runs")]);
        rig.await_file("runs");
        rig.arm(failpoint, "panic 0");
        rig.release();
        thread.settled(1);
        rig.write("end", "");

        assert_eq!(neighbour.finished(&neighbours_turn)["status"], "completed");
        ended_well(&rig, &mut thread, failpoint);
        has(rig.cli(&["daemon", "metrics"]), "selvedge_restarts_total{actor=");
        assert_eq!(rig.read("neighbour"), "once\n");
        assert!(neighbour.inbox.iter().all(|message| message["method"] != "warning"
            && message["method"] != "error"
            && message["params"]["item"]["abandoned"].is_null()));
    }
}

#[test]
fn a_turn_that_keeps_crashing_fails_with_the_cause_and_the_thread_goes_on() {
    let (rig, mut thread) = Rig::with_thread();
    rig.arm("turn.handle", "panic always");
    let turn = thread.submit(&[]);
    has(&thread.finished(&turn)["error"]["message"], "fail point turn.handle");
    rig.arm("turn.handle", "");
    thread.run(&[]);
}

#[test]
fn a_thread_that_keeps_crashing_is_quarantined_alone() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(&format!("echo ran > runs; {HOLD}"))]);
    rig.await_file("runs");
    rig.arm("thread.before_commit", "panic always");
    rig.release();
    has(
        thread.expect_where("thread/status/changed", |params| {
            params["status"]["type"] == "systemError"
        }),
        "thread.before_commit",
    );
    rig.arm("thread.before_commit", "");
    rig.connect().thread(json!({})).run(&[]);
    assert_eq!(each(&rig.restart(&thread).settled(1), "status"), ["completed"]);
}

#[test]
fn a_kill_at_each_step_of_a_turn_loses_and_repeats_nothing() {
    for failpoint in [
        "thread.after_ticket",
        "thread.before_commit",
        "thread.after_commit",
        "executor.before_receipt",
        "thread.before_cleanup",
    ] {
        for passes in 0.. {
            let (mut rig, mut thread) = Rig::with_thread();
            let request = Thread::input(&two_commands(), json!({ "clientUserMessageId": "key" }));
            rig.arm(failpoint, &format!("kill {passes}"));
            drop(thread.try_ask("turn/start", request.clone()));
            while thread.read().is_ok_and(|frame| frame["method"] != "turn/completed") {}
            if rig.is_armed(failpoint) {
                assert!(passes > 0, "{failpoint} is never reached");
                break;
            }
            let mut thread = rig.restart(&thread);
            thread.ask("turn/start", request);
            ended_well(&rig, &mut thread, &format!("{failpoint}, pass {passes}"));
        }
    }
}

#[test]
fn a_killed_runner_is_launched_again_only_if_nothing_can_have_run() {
    let table = [
        ("runner.before_claim", "succeeded", "ran\n"),
        ("runner.after_claim", "unknown", ""),
        ("runner.before_exit_record", "unknown", "ran\n"),
        ("runner.after_exit_record", "succeeded", "ran\n"),
    ];
    for (failpoint, outcome, runs) in table {
        let (rig, mut thread) = Rig::with_thread();
        thread.run(&[shell("true")]);
        rig.arm(failpoint, "kill 0");
        assert_eq!(
            each(&thread.run(&[shell("echo ran >> runs")]), "outcome"),
            [outcome],
            "{failpoint}"
        );
        assert_eq!((rig.is_armed(failpoint), &*rig.read("runs")), (false, runs), "{failpoint}");
        assert_eq!(rig.model.results()[1].contains("unknown"), outcome == "unknown");
    }
}

#[test]
fn a_runners_death_kills_its_command_and_keeps_the_output_so_far() {
    let (rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(&format!("exec 9> lock; flock 9; echo so far; {HOLD}"))]);
    thread.expect("item/commandExecution/outputDelta");
    let spool = rig.home.join("spools").read_dir().unwrap().next().unwrap().unwrap().path();
    signal(std::fs::read_to_string(spool.join("claim")).unwrap().parse().unwrap(), Signal::SIGKILL);

    let item = &thread
        .expect_where("item/completed", |params| params["item"]["type"] == "commandExecution")["params"]
        ["item"];
    assert_eq!(
        json!([item["outcome"], item["status"], item["exitCode"], item["aggregatedOutput"]]),
        json!(["unknown", "failed", null, "so far\n"])
    );
    rig.sh("flock -w 30 lock true");
}

#[test]
fn a_kill_at_each_step_of_a_patch_leaves_all_of_it_or_none() {
    let patch = "*** Begin Patch\n*** Add File: new/a\n+a\n*** Update File: b\n@@\n-b\n+B\n*** Delete File: c\n*** Update File: d\n*** Move to: e\n@@\n-d\n+E\n*** End Patch";
    let steps =
        (0..5).map(|passes| ("patch.before_file", passes)).chain([("patch.after_files", 0)]);
    for ((failpoint, passes), disturbed) in steps.flat_map(|step| [(step, false), (step, true)]) {
        let (mut rig, mut thread) = Rig::with_thread();
        ["b", "c", "d"].iter().for_each(|name| rig.write(name, format!("{name}\n")));
        rig.arm(failpoint, &format!("kill {passes}"));
        drop(thread.try_ask(
            "turn/start",
            Thread::input(&[call("apply_patch", json!({ "input": patch }))], json!({})),
        ));
        rig.await_death();
        if disturbed {
            rig.write("b", "the user's\n");
        }
        let mut thread = rig.restart(&thread);
        thread.settled(1);

        let files = ["new/a", "b", "c", "d", "e"].map(|name| rig.read(name));
        let receipt = &thread.receipts()[0];
        // `b` is the second file to be written, and the move's target the third.
        let (outcome, expected) =
            match (disturbed, if failpoint == "patch.after_files" { 5 } else { passes }) {
                (false, _) => ("succeeded", ["a\n", "B\n", "", "", "E\n"]),
                (true, 0) => ("failed", ["", "the user's\n", "c\n", "d\n", ""]),
                (true, 1 | 2) => ("unknown", ["", "the user's\n", "c\n", "d\n", ""]),
                (true, _) => ("succeeded", ["a\n", "the user's\n", "", "", "E\n"]),
            };
        assert_eq!(
            (files, &receipt["outcome"]),
            (expected.map(String::from), &json!(outcome)),
            "{failpoint} {passes}: {receipt}"
        );
    }
}
