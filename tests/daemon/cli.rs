use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Stdio},
};

use nix::sys::signal::Signal;

use crate::rig::*;

fn spawn(rig: &Rig, arguments: &[&str]) -> Child {
    rig.command(arguments)
        .stdout(Stdio::piped())
        .stderr(File::create(rig.path("progress")).unwrap())
        .spawn()
        .unwrap()
}

#[test]
fn the_demo_counts_one_run() {
    let output = Rig::new().cli(&["demo"]);
    for words in [
        "scripted",
        "thanks to your changes to the check",
        "kill -9",
        "✓ succeeded",
        "the goal is complete",
        "counts 1 run",
    ] {
        has(&output, words);
    }
    assert_eq!(output.matches("│ ").count(), 7, "{output}");
}

#[test]
fn the_answer_goes_to_stdout_progress_to_stderr_and_the_status_tells_the_end() {
    let rig = Rig::new();
    let output = rig.try_cli(&[
        "run",
        &script(&[
            json!({ "say": "Looking.", "calls": [["exec_command", { "cmd": "echo found" }]] }),
            say("Here."),
        ]),
    ]);
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(0), "Here.\n"));
    has(text(&output.stderr), "Looking.\n$ echo found\n  │ found\n  ✓ succeeded");
    assert_eq!(
        rig.try_cli(&["run", &script(&[json!({ "faults": [{ "status": 400 }] })])]).status.code(),
        Some(3)
    );
    assert_eq!(
        rig.try_cli(&["run", "-c", "budget.turn.model_calls=1", &script(&[shell("true")])])
            .status
            .code(),
        Some(4)
    );
}

#[test]
fn a_prompt_on_stdin_works_however_it_was_saved() {
    let rig = Rig::new();
    let prompt = script(&[say("é")]);
    let utf16 = format!("\u{feff}{prompt}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (saved, expected) in [
        (format!("\u{feff}{prompt}\r\n\r\n").into_bytes(), "é\n"),
        (utf16, "é\n"),
        (b"caf\xe9".into(), "not UTF-8"),
        (b" \n".into(), "is empty"),
    ] {
        rig.write("prompt", saved);
        let output = rig
            .command(&["run"])
            .stdin(File::open(rig.work.join("prompt")).unwrap())
            .output()
            .unwrap();
        has(text(&[output.stdout, output.stderr].concat()), expected);
    }
}

#[test]
fn a_run_with_a_key_can_be_run_again() {
    let rig = Rig::new();
    let prompt = script(&[shell("echo ran >> runs"), say("Reported.")]);
    let arguments = ["run", "--idempotency-key", "monday", &prompt];
    assert_eq!([(); 2].map(|()| rig.cli(&arguments)), ["Reported.\n"; 2]);
    assert_eq!((&*rig.read("runs"), rig.cli(&["ls"]).lines().count()), ("ran\n", 1));
    has(rig.refusal(&["run", "--idempotency-key", "monday", "something else"]), "use a new key");
}

#[test]
fn run_rides_out_a_kill_and_shows_nothing_twice() {
    let mut rig = Rig::new();
    rig.start();
    let mut run = spawn(
        &rig,
        &["run", "--json", &script(&[shell(&format!("echo before; {HOLD}; echo after"))])],
    );
    let mut lines = BufReader::new(run.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    lines.by_ref().find(|line| line["params"]["delta"] == "before\n").unwrap();
    rig.kill();
    rig.release();
    let rest: Vec<_> = lines.collect();
    assert!(run.wait().unwrap().success());
    assert_eq!(
        rest.iter()
            .filter_map(|line| line["params"]["delta"].as_str())
            .filter(|delta| delta.contains("before"))
            .count(),
        0
    );
    assert_eq!(
        rest.iter()
            .filter(|line| line["params"]["item"]["aggregatedOutput"] == "before\nafter\n")
            .count(),
        1
    );
    assert_eq!(rest.last().unwrap()["outcome"], "done");
}

#[test]
fn ctrl_c_interrupts_and_a_hangup_only_detaches() {
    for (sent, status, code) in
        [(Signal::SIGINT, "interrupted", Some(130)), (Signal::SIGHUP, "completed", None)]
    {
        let mut rig = Rig::new();
        // Under `nohup`, or in a script's background, the tests themselves ignore both.
        rig.wrapper = vec!["env".into(), "--default-signal".into()];
        let mut run = spawn(&rig, &["run", &script(&[shell(&format!("echo inside; {HOLD}"))])]);
        eventually("it shows the output", || {
            rig.read("../progress").contains("│ inside").then_some(())
        });
        signal(run.id().into(), sent);
        assert_eq!(run.wait().unwrap().code(), code);
        rig.release();
        has(
            text(&rig.try_cli(&["attach", "--json"]).stdout).lines().last().unwrap(),
            &format!("\"status\":\"{status}\""),
        );
    }
}

#[test]
fn with_no_terminal_an_approval_waits_says_how_to_answer_and_cannot_be_disguised() {
    let rig = Rig::new();
    let steps = [
        escalated("touch evil #\r\x1b[2Kecho \u{202e}nice"),
        shell("printf '\\033[2J\\033]0;x\\007'"),
        say("\x1b[2J"),
    ];
    let run = spawn(&rig, &["run", &script(&steps)]);
    let id = eventually("it says how", || {
        Some(rig.read("../progress").split_once("selvedge deny ")?.1.get(..8)?.to_string())
    });
    has(rig.cli(&["approvals"]), r"touch evil #\r\u{1b}[2Kecho \u{202e}nice");
    rig.cli(&["deny", &id]);
    let shown = [
        text(&run.wait_with_output().unwrap().stdout),
        rig.read("../progress"),
        rig.cli(&["show"]),
        rig.cli(&["receipts"]),
        rig.cli(&["export"]),
        rig.cli(&["ls", "--json"]),
    ];
    assert!(!shown.concat().contains(['\x1b', '\r', '\x07', '\u{202e}']));
    assert!(!rig.work.join("evil").exists());
}

#[test]
fn threads_are_found_by_name_or_by_a_piece_of_their_id() {
    let rig = Rig::new();
    let [_, second] = ["Nightly", "other"]
        .map(|name| rig.cli(&["run", "--detach", "--name", name, &script(&[say(name)])]));
    assert_eq!(
        [rig.cli(&["attach", "nightly"]), rig.cli(&["attach", &second[29..35].to_uppercase()])],
        ["Nightly\n", "other\n"]
    );
    has(rig.refusal(&["show", "--", "-"]), "more than one thread fits");
    has(rig.refusal(&["show", "absent"]), "selvedge ls");
    rig.cli(&["send", "other", &script(&[say("again")])]);
    assert_eq!(rig.cli(&["attach", "other"]), "again\n");
    has(rig.cli(&["completions", "bash"]), "--idempotency-key");
}

#[test]
fn chat_asks_on_its_terminal() {
    let mut rig = Rig::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    rig.wrapper = ["setsid", "--wait", "--ctty"].map(String::from).into();
    let side = || terminal.slave.try_clone().unwrap();
    let mut chat = rig
        .command(&["chat"])
        .env("TERM", "xterm")
        .stdin(side())
        .stdout(side())
        .stderr(side())
        .spawn()
        .unwrap();
    rig.wrapper.clear();
    drop(terminal.slave);
    let mut master = File::from(terminal.master);
    let prompt = script(&[escalated("echo ran > runs"), say("Finished")]) + "\r";
    for (seen, typed) in [
        ("> ", &*prompt),
        ("One key answers.", "y"),
        ("✓ succeeded", ""),
        ("Finished", ""),
        ("> ", "\x04"),
    ] {
        let mut screen = Vec::new();
        let mut byte = [0];
        while !screen.ends_with(seen.as_bytes()) {
            master
                .read_exact(&mut byte)
                .unwrap_or_else(|_| panic!("no {seen:?} in {}", text(&screen)));
            screen.extend(byte);
        }
        master.write_all(typed.as_bytes()).unwrap();
    }
    assert!(chat.wait().unwrap().success());
    assert_eq!(rig.read("runs"), "ran\n");
}

#[test]
fn run_starts_a_killed_daemon_again_while_its_spinner_turns() {
    let mut rig = Rig::new();
    rig.start();
    let mut run = spawn(&rig, &["run", &script(&[shell(&format!("echo in >> runs; {HOLD}"))])]);
    rig.await_file("runs");
    rig.kill();
    rig.release();
    assert!(eventually("it ends", || run.try_wait().unwrap()).success());
    assert_eq!(rig.read("runs"), "in\n");
}

#[test]
fn a_flag_beats_a_setting_and_watching_changes_nothing() {
    let rig = Rig::new();
    let wide = "sandbox_mode=danger-full-access";
    let write = script(&[shell("echo x > file")]);
    rig.cli(&["-c", wide, "run", "--sandbox", "read-only", &write]);
    rig.cli(&["-c", wide, "attach", "."]);
    rig.cli(&["run", "--continue", &write]);
    assert_eq!(rig.read("file"), "");
    rig.cli(&["-c", wide, "run", "--continue", &write]);
    assert_eq!(rig.read("file"), "x\n");
}

#[test]
fn what_failed_and_what_goes_on_after_a_turn_is_said() {
    let rig = Rig::new();
    rig.refusal(&["run", &script(&[json!({ "always": { "status": 401 } })])]);
    has(rig.cli(&["ls"]), "  failed ");
    let server = call("exec_command", json!({ "cmd": HOLD, "yield_time_ms": 100 }));
    let agent = call("spawn_agent", json!({ "message": script(&[escalated("echo up")]) }));
    has(text(&rig.try_cli(&["run", &script(&[server, agent])]).stderr), "1 command still running");
    eventually("it asks", || rig.cli(&["approvals"]).contains("echo up").then_some(()));
    has(text(&rig.try_cli(&["attach", "."]).stderr), "selvedge approve");
}

#[test]
fn a_chat_that_is_left_at_once_leaves_no_thread() {
    let rig = Rig::new();
    rig.cli(&["chat"]);
    assert_eq!(rig.cli(&["ls"]), "");
}
