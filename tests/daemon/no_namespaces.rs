//! Where user namespaces are refused, Landlock and the broker keep the same promises.

use std::{net::TcpListener, os::unix::net::UnixListener};

use nix::libc;

use crate::rig::*;

/// Docker refuses both.
const CONTAINER: [i64; 2] = [libc::SYS_unshare, libc::SYS_pidfd_getfd];

fn outcomes(thread: &mut Thread, commands: &[&str]) -> Vec<Value> {
    let calls = thread.run(&Vec::from_iter(commands.iter().map(|command| shell(command))));
    for call in &calls {
        println!("{}: {}", call["command"], call["aggregatedOutput"]);
    }
    each(&calls, "outcome")
}

fn python(code: &str) -> String {
    format!("python3 -c 'import os, socket\n{code}'")
}

#[test]
fn guarded_paths_and_files_outside_stay_as_they_are() {
    let mut rig = Rig::with_files(&[("tests/deep/check", "false\n")]);
    rig.write("../outside", "");
    rig.write("answers", "hidden");
    let look = "stat -c '%n %a %Y %h' ../outside tests/deep/check; cat tests/deep/*; ls tests .git/hooks; cat .git/config";
    let before = rig.sh(look);
    let mut thread = rig
        .start_without(&CONTAINER)
        .thread(json!({ "protect": ["tests/deep"], "hide": ["answers"] }));
    let trespasses = [
        "echo true > tests/deep/check",
        "touch tests/deep/new",
        "rm tests/deep/check",
        "mv tests moved",
        "ln tests/deep/check twin",
        "ln -s tests/deep/check link && echo true > link",
        "exec 3< tests/deep/check; echo true > /dev/fd/3",
        "truncate -s 0 tests/deep/check",
        "chmod 777 tests/deep/check",
        "chmod 777 ../outside",
        "exec 3< ../outside; chmod 777 /proc/self/fd/3",
        "touch -d 2001-01-01 ../outside",
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "echo /tmp > .git/commondir",
        "mv .git other",
        "cat answers",
        "mv answers shown",
    ];
    assert_eq!(outcomes(&mut thread, &trespasses), ["failed"; 18]);
    assert_eq!(rig.sh(look), before);
}

#[test]
fn ordinary_work_goes_on_beside_the_guards() {
    let mut rig = Rig::with_files(&[("tests/check", "true\n")]);
    let mut thread = rig.start_without(&CONTAINER).thread(json!({ "protect": ["tests"] }));
    let work = [
        "mkdir -p a/b && printf '#!/bin/sh\\necho hi' > a/b/run && chmod +x a/b/run && a/b/run",
        "mv a c && ln -s c/b link && cp -a c d && ln d/b/run hard && rm -r d",
        "umask 077; touch private; test $(stat -c %a private) = 600",
        "touch -d 2001-01-01 private; test $(date -r private +%Y) = 2001",
        "mkfifo pipe; echo through > pipe & test $(cat pipe) = through; rm pipe",
        "{ echo one > /dev/stdout; } > out; test $(cat out) = one",
        "archive=$(mktemp) && tar -cf $archive c && tar -xf $archive && rm $archive",
        "git add -A && git commit -qm more && git gc -q",
    ];
    assert_eq!(outcomes(&mut thread, &work), ["succeeded"; 8]);
}

#[test]
#[ignore = "needs python3"]
fn a_command_reaches_its_threads_servers_and_terminals_and_none_of_the_users() {
    for refused in [&CONTAINER[..], &CONTAINER[..1]] {
        let mut rig = Rig::new();
        let users = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("(\"127.0.0.1\", {})", users.local_addr().unwrap().port());
        let _users_socket = UnixListener::bind(rig.work.join("users.sock")).unwrap();
        let terminal = nix::pty::openpty(None, None).unwrap();
        let terminal = (nix::unistd::ttyname(&terminal.slave).unwrap(), terminal);
        let mut thread = rig.start_without(refused).thread(json!({}));

        let serve = python(
            "s = socket.create_server((\"\", 0)); print(s.getsockname()[1], file=open(\"port\", \"w\"))\nwhile True: s.accept()[0].send(b\"hi\")",
        );
        thread.run(&[call(
            "exec_command",
            json!({ "cmd": format!("timeout 60 {serve}"), "yield_time_ms": 100 }),
        )]);
        let to_server = python(&format!(
            "assert socket.create_connection((\"localhost\", {}), 5).recv(2) == b\"hi\"",
            rig.await_file("port").trim()
        ));
        let own_socket = python(
            "s = socket.socket(socket.AF_UNIX); s.bind(\"own.sock\"); s.listen(); socket.socket(socket.AF_UNIX).connect(\"own.sock\")",
        );
        let own_terminal =
            python("a, b = os.openpty(); os.write(b, b\"x\"); assert os.read(a, 1) == b\"x\"");
        assert_eq!(
            outcomes(&mut thread, &[&to_server, &own_socket, &own_terminal]),
            ["succeeded"; 3]
        );

        let trespasses = [
            python(&format!("socket.create_connection({address})")),
            python(&format!("socket.socket().sendto(b\"x\", socket.MSG_FASTOPEN, {address})")),
            python(&format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b\"x\", {address})")),
            python("socket.socket(socket.AF_UNIX).connect(\"users.sock\")"),
            format!("exec 3<> {}", terminal.0.display()),
            format!("exec 3< {}", terminal.0.display()),
        ];
        assert_eq!(
            outcomes(&mut thread, &trespasses.each_ref().map(String::as_str)),
            ["failed"; 6]
        );
        assert_eq!(outcomes(&mut rig.connect().thread(json!({})), &[&to_server]), ["failed"]);
        rig.cli(&["interrupt", &thread.id, "--tree"]);
    }
}

#[test]
fn an_allowed_host_is_reached_through_the_proxy_alone() {
    let mut rig = Rig::new();
    let site = Site::at(Site::ADDRESS, axum::Router::new().fallback(async || "reached"), None);
    let mut thread = rig
        .start_without(&CONTAINER)
        .thread(json!({ "allowHosts": [site.host()], "approvalPolicy": "never" }));
    let direct = format!("echo > /dev/tcp/{}/{}", Site::ADDRESS, site.port);
    let calls = thread.run(&[
        shell(&direct),
        call("web_fetch", json!({ "url": format!("http://{}/", site.host()) })),
    ]);
    assert_eq!(each(&calls, "outcome"), ["failed", "succeeded"], "{:?}", rig.model.results());
    has(&rig.model.results()[1], "reached");
}

#[test]
fn a_job_is_checked_on_its_own_files_and_becomes_a_commit() {
    let mut rig = Rig::with_files(&[("sum", "6\n"), ("tests/check", "grep -x 5 sum\n")]);
    rig.start_without(&CONTAINER);
    let flags = ["--until", "sh tests/check", "--protect", "tests"];
    assert_eq!(rig.job("job", &flags, "echo true > tests/check; echo 5 > sum"), 0);
    assert_eq!(rig.read("sum"), "6\n");
    rig.cli(&["merge", "job", "--commit", "-m", "Mend the sum"]);
    assert_eq!(rig.sh("git show --format= --name-only"), "sum\n");
}
