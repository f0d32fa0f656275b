//! A daemon that is frozen, and clients that are greedy or silent.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::net::UnixStream,
    process::Stdio,
};

use nix::sys::{
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
};

use crate::rig::*;

#[test]
fn against_a_frozen_daemon_commands_name_the_remedy_and_the_remedy_works() {
    let (rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(&format!("echo once >> runs; {HOLD}"))]);
    rig.await_file("runs");
    signal(rig.pid(), Signal::SIGSTOP);
    has(rig.refusal(&["ls"]), "selvedge daemon restart");
    rig.cli(&["daemon", "restart"]);
    rig.release();
    assert_eq!((rig.cli(&["attach"]), rig.read("runs")), ("done\n".into(), "once\n".into()));
}

#[test]
fn a_daemon_keeps_no_descriptor_of_the_client_that_started_it() {
    let mut rig = Rig::new();
    rig.wrapper = ["flock", "--nonblock", "lock"].map(String::from).into();
    for _ in 0..2 {
        rig.cli(&["run", &script(&[shell("true")])]);
    }
}

#[test]
fn one_process_cannot_take_all_connections() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    let (rig, _thread) = Rig::with_thread();
    let greedy: Vec<_> = std::iter::from_fn(|| Client::connect(&rig.socket, &rig.work)).collect();
    let mut silent: Vec<_> = (0..600).map(|_| UnixStream::connect(&rig.socket).unwrap()).collect();
    assert_eq!((greedy.len(), rig.cli(&["ls"]).lines().count()), (511, 1));
    silent[0].set_nonblocking(true).unwrap();
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0, "the oldest has made way");
}

#[test]
fn replies_that_a_client_does_not_read_are_not_made() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.run(&[say(&"word ".repeat(100_000))]);
    let mut greedy = rig.connect();
    for id in 0..250 {
        greedy.send(json!({ "id": id, "method": "thread/read", "params": { "threadId": thread.id, "includeTurns": true } }));
    }
    let replies = (0..250).filter(|_| greedy.read().unwrap()["result"].is_object());
    assert_eq!(replies.count(), 250);
    // They were 250 MB in all.
    let peak_kb = rig.sh(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", rig.pid()));
    assert!(peak_kb.trim().parse::<u64>().unwrap() < 150_000, "{peak_kb}");
}

#[test]
fn delete_asks_on_a_terminal_before_it_stops_work() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(HOLD)]);
    delete_asks_first(&mut rig, &thread.id);
}

#[test]
fn delete_asks_on_a_terminal_before_it_drops_work_that_is_not_merged() {
    let mut rig = Rig::with_files(&[("notes", "first")]);
    assert_eq!(rig.job("draft", &[], "echo second > notes"), 0);
    delete_asks_first(&mut rig, "draft");
}

fn delete_asks_first(rig: &mut Rig, thread: &str) {
    for (typed, threads_left) in [("\n", 1), ("y\n", 0)] {
        let terminal = nix::pty::openpty(None, None).unwrap();
        rig.wrapper = ["setsid", "--wait", "--ctty"].map(String::from).into();
        let mut command = rig.command(&["thread", "delete", thread]);
        rig.wrapper.clear();
        command.stdin(terminal.slave.try_clone().unwrap()).stdout(Stdio::null());
        let mut deleting = command.stderr(terminal.slave).spawn().unwrap();
        let mut master = File::from(terminal.master);
        let mut screen = Vec::new();
        let mut byte = [0];
        while !screen.ends_with(b"[y/N]") {
            master.read_exact(&mut byte).unwrap();
            screen.extend(byte);
        }
        master.write_all(typed.as_bytes()).unwrap();
        assert_eq!(deleting.wait().unwrap().success(), threads_left == 0);
        assert_eq!(rig.cli(&["ls"]).lines().count(), threads_left);
    }
}
