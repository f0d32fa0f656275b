use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use crate::rig::*;

pub fn example(rig: &Rig, name: &str) -> Command {
    let program = Path::new(BINARY).with_file_name("examples").join(name);
    assert!(
        program.exists(),
        "plain `cargo test` builds the examples; so does `cargo build --examples`"
    );
    let mut command = Command::new(program);
    command.current_dir(&rig.work).env("HOME", rig.path("user"));
    command
}

fn output_of(rig: &Rig, name: &str) -> String {
    let output = example(rig, name).arg(rig.path("example")).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

#[test]
fn the_smallest_host_runs_a_sandboxed_turn() {
    has(output_of(&Rig::new(), "smallest"), "hello from the sandbox\n\ndone");
}

#[test]
fn a_payment_that_is_killed_before_its_receipt_takes_effect_once() {
    let rig = Rig::new();
    let first = example(&rig, "payment").arg(rig.path("example")).output().unwrap();
    assert_eq!(
        (first.status.code(), rig.path("example/ledger").read_dir().unwrap().count()),
        (None, 1)
    );
    assert_eq!(output_of(&rig, "payment"), "The invoice is paid. Entries in the ledger: 1\n");
}

#[test]
fn a_hosts_handler_and_policy_decide() {
    assert_eq!(
        output_of(&Rig::new(), "approvals"),
        "uname: succeeded\nmake deploy: declined by a person\ncurl example.com: refused by a rule\n"
    );
}

#[test]
fn three_worktrees_are_merged_and_removed() {
    let rig = Rig::new();
    assert_eq!(output_of(&rig, "worktrees"), "north.txt: LOUD\neast.txt: LOUD\nwest.txt: LOUD\n");
    assert_eq!(rig.path("example/home/worktrees").read_dir().unwrap().count(), 0);
    assert_eq!(
        rig.sh("cd ../example/repository; git worktree list; git branch").lines().count(),
        2
    );
}

#[test]
fn the_reconnecting_client_sees_what_a_replay_does() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(HOLD)]);
    let mut client = example(&rig, "reconnect")
        .arg(&rig.socket)
        .arg(&thread.id)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut seen: Vec<_> = lines.by_ref().take(3).collect();
    let mut thread = rig.restart(&thread);
    rig.release();
    seen.extend(lines);
    assert!(client.wait().unwrap().success());

    let mut fresh = rig.connect();
    thread.settled(1);
    fresh.call("thread/resume", json!({ "threadId": thread.id, "afterSeq": 0 }));
    fresh.expect("turn/completed");
    assert_eq!(
        seen,
        Vec::from_iter(fresh.inbox.iter().filter_map(|message| Some(format!(
            "{} {}",
            message["params"].get("seq")?,
            message["method"]
        ))))
    );
}

#[test]
fn a_workflow_that_is_killed_half_way_runs_each_step_once() {
    let rig = Rig::new();
    let first = example(&rig, "workflow").arg(rig.path("example")).output().unwrap();
    assert_eq!(first.status.code(), None);
    has(output_of(&rig, "workflow"), "The total is 21.");
    let once = "archived\nasked: Score our docs\nasked: Score our speed\nasked: Score our tests\nmailed a score of 21\n";
    assert_eq!(rig.sh("sort ../example/world"), once);
}
