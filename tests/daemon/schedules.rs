//! Work that starts by the clock.

use crate::rig::*;

fn only(rig: &Rig) -> Value {
    serde_json::from_str(&rig.cli(&["schedule", "list", "--json"])).unwrap()
}

fn await_schedule(rig: &Rig, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually("the schedule gets there", || Some(only(rig)).filter(&wanted))
}

#[test]
fn each_firing_runs_once_through_kills() {
    let mut rig = Rig::new();
    rig.start();
    rig.cli(&[
        "schedule",
        "add",
        "--every",
        "1s",
        "--name",
        "tick",
        &script(&[shell("echo x >> runs")]),
    ]);
    for runs in 1..=3 {
        await_schedule(&rig, |schedule| schedule["runs"].as_u64() >= Some(runs));
        rig.kill();
        rig.start();
    }
    rig.cli(&["schedule", "pause", "TICK"]);
    let runs = await_schedule(&rig, |schedule| schedule["isRunning"] == false)["runs"].take();
    assert_eq!(
        json!([rig.read("runs").lines().count(), rig.cli(&["ls"]).lines().count()]),
        json!([runs, runs])
    );
    rig.cli(&["schedule", "remove", "tick"]);
    assert_eq!(rig.cli(&["schedule", "list"]), "");
}

#[test]
fn a_run_does_not_overlap_the_last_and_takes_runs_flags() {
    let mut rig = Rig::new();
    rig.write("kept", "x");
    rig.make_repository();
    rig.start();
    let task = script(&[call("sleep", json!({ "seconds": 3600 }))]);
    let when = ["--cron", "0 3 29 2 *", "--tz", "Asia/Tokyo"];
    let id = rig.cli(
        &[&["schedule", "add", "--worktree", "--until", "test -f made", &task][..], &when].concat(),
    );
    let run = rig.cli(&["schedule", "run", id.trim()]);
    has(rig.refusal(&["schedule", "run", id.trim()]), "has not ended");
    eventually("it sleeps", || rig.cli(&["ls"]).contains("asleep").then_some(()));
    rig.cli(&["run", "--thread", run.trim(), &script(&[shell("touch made")])]);
    rig.cli(&["merge", run.trim()]);
    assert!(rig.work.join("made").exists());
    let schedule = await_schedule(&rig, |schedule| schedule["isRunning"] == false);
    assert_eq!(schedule["nextAtMs"].as_u64().unwrap() / 3_600_000 % 24, 18);
}

#[test]
fn one_that_keeps_failing_pauses_and_notifies() {
    let mut rig = Rig::new();
    let heard = rig.work.join("heard");
    rig.configure(&format!("notify = ['sh', '-c', 'echo \"$0\" >> {}']", heard.display()));
    rig.start();
    rig.cli(&["schedule", "add", "--every", "1", &script(&[failing(401, "no such key")])]);
    eventually("it tells", || rig.read("heard").contains("schedule-paused").then_some(()));
    assert_eq!(only(&rig)["runs"], 3);
    has(rig.cli(&["schedule", "list"]), "no such key");
}

#[test]
fn bad_times_are_refused_with_the_remedy() {
    let rig = Rig::new();
    for (when, said) in [
        (&["--every", "often"][..], "such as 90s"),
        (&["--every", "0s"], "after a second"),
        (&["--cron", "at nine", "--tz", "UTC"], "no cron pattern"),
        (&["--cron", "0 9 * * *", "--tz", "Mars/Base"], "no time zone"),
        (&["--at", "2001-01-01 10:00"], "has passed"),
        (&["--at", "soon"], "is no time"),
    ] {
        has(text(&rig.try_cli(&[&["schedule", "add", "go"], when].concat()).stderr), said);
    }
    rig.cli(&["schedule", "add", "--at", "7:05", "go"]);
    has(rig.cli(&["schedule", "list"]), "07:05:00");
}
