use std::{
    collections::HashSet,
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::MetadataExt,
    process::Stdio,
};

use nix::sys::signal::Signal;

use crate::rig::*;

#[test]
fn racing_starts_give_one_daemon_on_a_very_long_path_with_a_stale_socket() {
    let mut rig = Rig::new();
    rig.home = rig.path(&"long/".repeat(60));
    let start = |rig: &Rig| {
        let racers: Vec<_> = (0..6)
            .map(|_| rig.command(&["daemon", "start"]).stdout(Stdio::piped()).spawn().unwrap())
            .collect();
        let pids: HashSet<_> = racers
            .into_iter()
            .map(|racer| {
                text(&racer.wait_with_output().unwrap().stdout)
                    .split([' ', ','])
                    .skip_while(|word| *word != "pid")
                    .nth(1)
                    .unwrap()
                    .parse()
                    .unwrap()
            })
            .collect();
        assert_eq!(pids.len(), 1);
        pids.into_iter().next().unwrap()
    };
    let first = start(&rig);
    assert_eq!(
        [rig.home.clone(), rig.home.join("app.sock")]
            .map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o700, 0o600]
    );
    signal(first, Signal::SIGKILL);
    // On a busy machine, a daemon that lost the race may come late enough to take over.
    eventually("it is gone", || {
        (!text(&rig.try_cli(&["daemon", "status"]).stdout).contains(&format!("pid {first},")))
            .then_some(())
    });
    assert_ne!(start(&rig), first);
    has(rig.cli(&["daemon", "logs"]), "the daemon is listening");
}

#[test]
fn sigterm_leaves_a_command_running_for_the_next_daemon() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(&format!("echo ran >> runs; {HOLD}; exit 5"))]);
    rig.await_file("runs");
    signal(rig.pid(), Signal::SIGTERM);
    rig.await_death();
    assert!(!rig.socket.exists());
    let mut thread = rig.start().resume(&thread.id);
    rig.release();
    thread.settled(1);
    assert_eq!(
        (each(&thread.receipts(), "exitCode"), &*rig.read("runs")),
        (vec![json!(5)], "ran\n")
    );
}

#[test]
fn config_is_read_again_and_a_bad_one_leaves_the_last_good_in_force() {
    let (rig, _thread) = Rig::with_thread();
    let verdict = || rig.cli(&["policy", "check", "--", "make"]);
    rig.configure("\r\n[[rules]]\r\ndecision = 'deny'\r\nprefix = 'make'");
    has(verdict(), "deny");
    rig.configure("aproval_policy = 'never'");
    has(verdict(), "deny");
    let words = "config.toml:2: aproval_policy: `aproval_policy` is unknown; did you mean `approval_policy`?";
    has(rig.cli(&["daemon", "status"]), words);
    has(rig.refusal(&["daemon", "restart"]), words);
    rig.cli(&["daemon", "stop"]);
    has(rig.refusal(&["ls"]), words);
}

#[test]
fn a_tcp_listener_wants_its_token_and_checks_origin_and_host() {
    let mut rig = Rig::new();
    rig.spawn(&["--listen", "ws://127.0.0.1:0"]);
    rig.connect().thread(json!({})).run(&[]);
    let address = rig.read("../stderr").split(['/', ',']).nth(2).unwrap().to_string();
    let host = format!("Host: {address}");
    let token = format!("Authorization: Bearer {}", rig.read("../home/token").trim());
    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
    let get = |path: &str, headers: &[&str]| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let mut reply = vec![0; 1 << 16];
        write!(stream, "GET {path} HTTP/1.1\r\n{}\r\n\r\n", headers.join("\r\n")).unwrap();
        let length = stream.read(&mut reply).unwrap();
        text(&reply[9..length])
    };
    let table: [(&str, &[&str], &str); 8] = [
        ("/healthz", &[&host], "200"),
        ("/readyz", &[&host], "200"),
        ("/metrics", &[&host], "401"),
        ("/", &[&host, upgrade], "401"),
        ("/", &[&host, upgrade, "Authorization: Bearer wrong"], "401"),
        ("/", &[&host, upgrade, &token, "Origin: http://other.example"], "403"),
        ("/", &["Host: other.example", upgrade, &token], "403"),
        ("/", &[&host, upgrade, &token], "101"),
    ];
    table.iter().for_each(|(path, headers, status)| {
        assert_eq!(&get(path, headers)[..3], *status, "{path} {headers:?}")
    });
    let metrics = get("/metrics", &[&host, &token]);
    for name in [
        "commit_seconds_bucket",
        "turns_total{end=\"completed\"} 1",
        "tokens_total{kind=\"input\"} 100",
        "unknown_outcomes_total 0",
    ] {
        has(&metrics, name);
    }
}

#[test]
fn logs_have_spans_and_the_notify_command_hears_of_approvals_and_unwatched_ends() {
    let mut rig = Rig::new();
    rig.configure(&format!(
        "notify = ['sh', '-c', 'printf \"%s\\n\" \"$0\" >> {}']",
        rig.work.join("heard").display()
    ));
    rig.start();
    rig.cli(&[
        "run",
        "--detach",
        &script(&[escalated("true"), json!({ "faults": [{ "status": 400 }] })]),
    ]);
    has(rig.await_file("heard"), "approval-requested");
    rig.cli(&["approve"]);
    eventually("the end is told", || {
        rig.read("heard").contains("agent-turn-complete").then_some(())
    });
    let log = rig.cli(&["daemon", "logs"]);
    for span in ["thread{id=", ":turn{id=", ":model_call{model=chat/scripted}"] {
        has(&log, span);
    }
}

#[test]
fn install_writes_a_unit_that_spares_running_commands() {
    let rig = Rig::new();
    rig.cli(&["daemon", "install"]);
    let unit = fs::read_to_string(rig.path("user/.config/systemd/user/selvedge.service")).unwrap();
    for line in [&format!("ExecStart=\"{BINARY}\" daemon run\n"), "\nKillMode=process\n"] {
        has(&unit, line);
    }
}

#[test]
fn a_start_waits_for_a_process_that_has_a_killed_daemons_lock_and_socket() {
    let mut rig = Rig::new();
    rig.start();
    rig.kill();
    let lock = std::fs::File::open(rig.home.join("store")).unwrap();
    lock.lock().unwrap();
    std::fs::remove_file(&rig.socket).unwrap();
    let socket = std::os::unix::net::UnixListener::bind(&rig.socket).unwrap();
    rig.spawn(&[]);
    let connection = socket.accept().unwrap();
    drop((lock, socket, connection));
    rig.connect().call("thread/loaded/list", json!({}));
}
