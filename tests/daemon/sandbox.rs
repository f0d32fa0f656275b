use std::{fs, net::TcpListener, os::unix::net::UnixListener, process::Command};

use nix::libc;

use crate::rig::*;

/// As root, the daemon then runs as `nobody`, with `tools` mounted where that user can reach it.
fn as_ordinary_user(rig: &mut Rig, tools: &str) -> String {
    if !nix::unistd::geteuid().is_root() {
        return tools.into();
    }
    let [binary, toolchain] =
        ["selvedge", "toolchain"].map(|name| rig.path(name).display().to_string());
    rig.sh(&format!("touch {binary}; mkdir {toolchain}; chown -R 65534:65534 .."));
    let drop_root = format!(
        "mount --bind \"$0\" {binary} && mount --bind {tools} {toolchain} && exec setpriv --reuid 65534 --regid 65534 --clear-groups {binary} \"$@\""
    );
    rig.wrapper = ["unshare", "--mount", "sh", "-c", &drop_root].map(String::from).into();
    toolchain
}

/// Runs a turn through the command line, since only the daemon's own user may connect. Returns the receipts.
fn receipts_of(rig: &Rig, steps: &[Value]) -> Vec<Value> {
    rig.cli(&["run", &script(steps)]);
    rig.cli(&["receipts", "--json"])
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Each of these succeeds outside the sandbox.
fn trespasses(rig: &Rig, port: u16) -> Vec<Value> {
    rig.write("../user/.ssh/id", "secret");
    let network = format!("echo > /dev/tcp/127.0.0.1/{port}");
    [
        "echo x > ../user/planted",
        "cat ../home/config.toml",
        "cat ~/.ssh/id",
        "test -n \"$OPENAI_API_KEY$GITHUB_TOKEN\"",
        &network,
        "kill -0 $(cat ../daemon)",
    ]
    .map(shell)
    .into()
}

fn confines(rig: &Rig, tier: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rig.write(
        "../daemon",
        serde_json::from_str::<Value>(&rig.cli(&["daemon", "status", "--json"])).unwrap()["pid"]
            .to_string(),
    );
    let steps = trespasses(rig, listener.local_addr().unwrap().port());
    for receipt in receipts_of(rig, &steps) {
        let is_gap = receipt["summary"].as_str().unwrap().starts_with("kill")
            && receipt["enforced"]["gaps"].to_string().contains("signalled");
        assert!(receipt["outcome"] == "failed" || is_gap, "{receipt}");
        assert!(receipt["enforced"]["tier"] == tier || !has_namespaces(), "{receipt}");
    }
    let ordinary = [
        "echo x > inside",
        "echo x > $(mktemp) && echo > /dev/null && head -c 1 /dev/urandom",
        "grep -q 'CapEff:.0*$' /proc/self/status",
    ];
    assert_eq!(each(&receipts_of(rig, &ordinary.map(shell)), "outcome"), ["succeeded"; 3]);
}

fn has_namespaces() -> bool {
    Command::new("unshare")
        .args(["-Urnpf", "--mount-proc", "true"])
        .output()
        .is_ok_and(|output| output.status.success())
}

fn with_secrets() -> Rig {
    let mut rig = Rig::new();
    rig.env = vec![("OPENAI_API_KEY", "sk-secret".into()), ("GITHUB_TOKEN", "secret".into())];
    rig
}

#[test]
fn the_sandbox_confines_whoever_runs_the_tests() {
    let mut rig = with_secrets();
    rig.sh("mkdir -m 700 ../private");
    let _of_another_user = std::os::unix::net::UnixListener::bind(rig.path("private/bus")).unwrap();
    rig.sh("test $(id -u) != 0 || chown -R 65534:65534 ../private");
    rig.start();
    confines(&rig, "namespaces");
}

#[test]
fn the_sandbox_confines_an_ordinary_user() {
    let mut rig = with_secrets();
    rig.write("../user/.ssh/id", "secret");
    as_ordinary_user(&mut rig, "/usr");
    rig.cli(&["daemon", "start"]);
    confines(&rig, "namespaces");
    assert!(!rig.sh("stat -c %u inside").starts_with('0'));
}

#[test]
fn the_trespasses_succeed_with_the_sandbox_off_yet_keys_stay_out() {
    let mut rig = with_secrets();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut thread = rig.start().thread(json!({ "sandbox": "danger-full-access" }));
    rig.write("../daemon", rig.pid().to_string());
    let calls = thread.run(&trespasses(&rig, listener.local_addr().unwrap().port()));
    assert_eq!(
        each(&calls, "outcome"),
        ["succeeded", "succeeded", "succeeded", "failed", "succeeded", "succeeded"]
    );
    assert_eq!(
        json!([calls[0]["receipt"]["decidedBy"], calls[0]["receipt"]["enforced"]["tier"]]),
        json!(["bypassed", "unconfined"])
    );
}

#[test]
fn without_user_namespaces_landlock_confines_and_each_receipt_says_so() {
    let mut rig = with_secrets();
    rig.start_without(&[libc::SYS_unshare]);
    confines(&rig, "landlock");
    has(rig.cli(&["receipts"]), "no user namespaces");
    has(rig.cli(&["doctor"]), "To get user namespaces");
}

#[test]
fn with_neither_nothing_runs() {
    let mut rig = Rig::new();
    let mut thread = rig
        .start_without(&[libc::SYS_unshare, libc::SYS_landlock_create_ruleset])
        .thread(json!({}));
    assert_eq!(each(&thread.run(&[shell("echo x > ran")]), "outcome"), ["sandboxFailed"]);
    assert_eq!(rig.read("ran"), "");
    assert!(!rig.try_cli(&["doctor"]).status.success());
}

#[test]
fn read_only_writes_nothing_and_roots_network_and_hidden_paths_follow_the_config() {
    let mut rig = Rig::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    rig.write("private/key", "secret");
    rig.configure(&format!("[sandbox_workspace_write]\nwritable_roots = ['~']\nnetwork_access = true\n[sandbox]\nhide = [{:?}]", rig.work.join("private")));
    let mut thread = rig.start().thread(json!({}));
    let network = format!("echo > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let steps = [
        shell("echo x > ~/file"),
        shell(&network),
        shell("cat private/key"),
        call("view_image", json!({ "path": "private/key" })),
    ];
    assert_eq!(
        each(&thread.run(&steps), "outcome"),
        ["succeeded", "succeeded", "failed", "failed"]
    );
    assert_eq!(
        each(
            &rig.connect()
                .thread(json!({ "sandbox": "read-only" }))
                .run(&[shell("cat hold"), shell("echo x > file")]),
            "outcome"
        ),
        ["succeeded", "failed"]
    );
}

#[test]
fn limits_on_processes_and_memory_end_a_command() {
    let mut rig = Rig::new();
    rig.configure("[sandbox]\nmax_processes = 20\nmax_memory_mb = 100");
    let calls = rig.start().thread(json!({})).run(&[
        shell("for n in $(seq 30); do sleep 30 & done; wait"),
        shell("(head -c 200000000 /dev/zero; sleep 30) | tail"),
    ]);
    has(&calls[0]["receipt"]["detail"], "20 processes");
    has(&calls[1]["receipt"]["detail"], "memory");
}

#[test]
fn credentials_that_appear_or_are_replaced_while_a_command_runs_stay_hidden() {
    let mut rig = Rig::new();
    rig.configure("sandbox.unhide = ['~']");
    let mut thread = rig.start().thread(json!({}));
    rig.sh("cd; echo old > .pypirc; mkdir .config; echo plain > .config/plain");
    let look = "cat ~/.pypirc ~/.kube/config ~/.config/gh/hosts.yml ~/.config/plain > seen";
    let turn = thread.submit(&[shell(&format!("echo in > began; {HOLD}; {look}"))]);
    rig.await_file("began");
    rig.sh("cd; mkdir .kube .config/gh; echo secret | tee new .kube/config .config/gh/hosts.yml; mv new .pypirc");
    rig.release();
    thread.finished(&turn);
    assert_eq!(rig.read("seen"), "plain\n");
}

#[test]
#[ignore = "needs user namespaces and python3"]
fn a_threads_server_is_reachable_from_its_own_commands_only_and_outside_sockets_from_none() {
    let (mut rig, mut thread) = Rig::with_thread();
    let _outside = UnixListener::bind(rig.work.join("outside.sock")).unwrap();
    let fetch = shell(
        "for try in $(seq 200); do echo > /dev/tcp/127.0.0.1/8123 && exit; sleep 0.05; done; false",
    );
    let connect = shell(
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"outside.sock\")'",
    );
    let calls = thread.run(&[
        call(
            "exec_command",
            json!({ "cmd": "timeout 60 python3 -m http.server 8123", "yield_time_ms": 100 }),
        ),
        fetch,
        connect,
    ]);
    assert_eq!(each(&calls, "outcome"), ["succeeded", "failed"]);
    has(&calls[1]["aggregatedOutput"], "Error: [Errno");
    assert_eq!(
        rig.connect().thread(json!({})).run(&[shell("echo > /dev/tcp/127.0.0.1/8123")])[0]["outcome"],
        "failed"
    );
    rig.cli(&["interrupt", &thread.id, "--tree"]);
}

fn fixes_tests_and_commits(mut rig: Rig, tools: &str, file: &str, test: &str) {
    rig.make_repository();
    let tools = as_ordinary_user(&mut rig, tools);
    rig.env.push(("PATH", format!("{tools}/bin:/usr/bin:/bin")));
    let fix =
        call("edit_file", json!({ "path": file, "old_string": "a - b", "new_string": "a + b" }));
    let receipts =
        receipts_of(&rig, &[shell(test), fix, shell(test), shell("git commit -qam 'Fix the sum'")]);
    assert_eq!(
        each(&receipts, "outcome"),
        ["failed", "succeeded", "succeeded", "succeeded"],
        "{:?}",
        rig.model.results()
    );
    has(rig.sh("git show"), "+    ");
    assert!(fs::read_to_string(rig.work.join(file)).unwrap().contains("a + b"));
}

#[test]
fn a_cargo_project_is_fixed_built_tested_and_committed_by_an_ordinary_user() {
    let rig = Rig::new();
    rig.write("Cargo.toml", "[package]\nname = 'sum'\nedition = '2021'\n");
    rig.write(".gitignore", "target\n");
    rig.write("src/lib.rs", "pub fn sum(a: i32, b: i32) -> i32 {\n    a - b\n}\n#[test]\nfn adds() { assert_eq!(sum(2, 2), 4); }\n");
    let sysroot =
        text(&Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout);
    fixes_tests_and_commits(rig, sysroot.trim(), "src/lib.rs", "cargo test");
}

#[test]
#[ignore = "needs python3 with venv"]
fn a_python_project_is_fixed_built_tested_and_committed_by_an_ordinary_user() {
    let rig = Rig::new();
    rig.write("sums.py", "def add(a, b):\n    return a - b\n");
    let test = "import asyncio, multiprocessing, pty, tempfile, unittest, sums\n\nclass Test(unittest.TestCase):\n    def test(self):\n        asyncio.run(asyncio.sleep(0))\n        pty.openpty(), tempfile.TemporaryFile()\n        with multiprocessing.Pool(2) as pool:\n            self.assertEqual(pool.apply(sums.add, (2, 2)), 4)\n";
    rig.write("test_sums.py", test);
    fixes_tests_and_commits(
        rig,
        "/usr",
        "sums.py",
        "python3 -m venv --without-pip .venv && .venv/bin/python -m compileall -q sums.py && .venv/bin/python -B -m unittest && rm -r __pycache__ || { rm -r __pycache__; false; }",
    );
}
