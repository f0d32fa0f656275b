//! `run` in a script or in CI, where nobody watches.

use crate::rig::*;

#[test]
fn with_no_daemon_a_job_ends_with_its_report_and_a_question_is_declined() {
    let rig = Rig::new();
    let steps = [escalated("touch forbidden"), shell("touch made")];
    let printed =
        rig.cli(&["run", "--no-daemon", "--json", "--until", "test -e made", &script(&steps)]);
    let report: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!(report["outcome"], "done");
    assert_eq!(report["refused"]["count"], 1);
    has(&rig.model.results()[0], "Nobody is here");
    assert_eq!(rig.exit_status(&["daemon", "status"]), 3);
}

#[test]
fn with_no_daemon_a_killed_run_goes_on_under_its_key() {
    let rig = Rig::new();
    let work = script(&[shell(&format!("echo once >> runs; {HOLD}")), say("finished")]);
    let arguments = ["run", "--no-daemon", "--idempotency-key", "nightly", &work];
    let mut first = rig.command(&arguments).stderr(std::process::Stdio::null()).spawn().unwrap();
    rig.await_file("runs");
    first.kill().and_then(|()| first.wait()).unwrap();
    rig.release();
    assert_eq!(rig.cli(&arguments), "finished\n");
    assert_eq!(rig.read("runs"), "once\n");
}

#[test]
fn a_time_limit_stops_the_work() {
    let rig = Rig::new();
    assert_eq!(rig.exit_status(&["run", "--timeout", "1s", &script(&[shell(HOLD)])]), 124);
    assert_eq!(rig.report(".")["outcome"], "stopped");
}
