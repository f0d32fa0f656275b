//! What a person sees the morning after: where each job stands, and only the changes that are its own.

use crate::rig::*;

fn edit(old: &str, new: &str) -> Value {
    call("edit_file", json!({ "path": "notes", "old_string": old, "new_string": new }))
}

#[test]
fn the_board_puts_first_what_needs_a_person_and_names_the_next_steps() {
    let mut rig = Rig::with_files(&[("notes", "one\n")]);
    let mut client = rig.start();
    rig.job("stuck", &["--until", "false"], "true");
    rig.job("ready", &[], "touch new");
    rig.job("idle", &[], "true");
    let board = list(&client.call("job/board", json!({}))["data"]);
    assert_eq!(each(&board, "name"), ["stuck", "ready", "idle"]);
    assert_eq!(each(&board, "attention"), ["needsPerson", "ready", "settled"]);
    assert_eq!(board[0]["nextSteps"], json!(["reply", "discard"]));
    assert_eq!(board[1]["nextSteps"], json!(["commit", "merge", "discard"]));
}

#[test]
fn a_schedules_runs_take_one_row() {
    let mut rig = Rig::new();
    let mut client = rig.start();
    rig.cli(&["schedule", "add", "--every", "1h", "--name", "look", &script(&[])]);
    for _ in 0..3 {
        let run = eventually("the last run has ended", || {
            Some(rig.try_cli(&["schedule", "run", "look"])).filter(|ran| ran.status.success())
        });
        rig.cli(&["wait", text(&run.stdout).trim()]);
    }
    assert_eq!(list(&client.call("job/board", json!({}))["data"]).len(), 1);
}

#[test]
fn the_diff_of_a_turn_that_waits_for_an_approval_has_what_it_wrote() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("notes", "one\n");
    thread.submit(&[shell("echo two >> notes"), escalated("deploy")]);
    thread.await_activity("needsPerson");
    has(rig.cli(&["diff"]), " one\n+two");
    has(rig.cli(&["diff", "--all"]), " one\n+two");
}

#[test]
fn the_whole_job_leaves_out_what_the_user_wrote_between_its_turns() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("notes", "start\n");
    thread.run(&[shell("echo first >> notes")]);
    rig.sh("echo mine >> notes");
    thread.run(&[edit("start", "second")]);
    let whole = rig.cli(&["diff", "--all"]);
    has(&whole, "+first");
    has(&whole, "+second");
    assert!(!whole.contains("+mine"), "{whole}");
    has(rig.cli(&["diff", "--stat"]), "notes  +2 -1");
}

#[test]
fn a_turn_that_only_slept_is_not_credited_with_anothers_file() {
    let (mut rig, mut sleeper) = Rig::with_thread();
    sleeper.run(&[shell("touch warm")]);
    let turn = sleeper.submit(&[
        call("exec_command", json!({ "cmd": "sleep 600", "yield_time_ms": 100 })),
        escalated("wake"),
    ]);
    sleeper.await_activity("needsPerson");
    rig.connect().thread(json!({})).run(&[shell("echo theirs > file")]);
    sleeper.decide("decline");
    let turn_id = sleeper.finished(&turn)["id"].take();
    assert_eq!(sleeper.ask("thread/diff/read", json!({ "turnId": turn_id }))["diff"], "");
}

#[test]
fn search_finds_a_words_beginning_in_the_middle_of_a_long_output() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("seq 40000; echo hay''stack; seq 40000")]);
    has(rig.cli(&["search", "haysta"]), "haystack");
}

#[test]
fn a_spent_budget_of_time_is_not_answered_with_more_dollars() {
    let mut rig = Rig::new();
    rig.start();
    let ran = rig.try_cli(&["-c", "budget.thread.seconds=1", "run", &script(&[shell(HOLD)])]);
    has(text(&ran.stderr), "-c budget.thread.seconds=N");
    assert!(!text(&ran.stderr).contains("--max-cost"));
}
