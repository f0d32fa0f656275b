//! A runner keeps its network namespace for the next command, where that shares nothing.

use std::collections::HashSet;

use crate::rig::*;

/// Prints `SO_NETNS_COOKIE`, which no other network namespace ever has.
const PRINT_NETWORK: &str =
    "python3 -c 'import socket; print(socket.socket().getsockopt(1, 71, 8).hex())'";
const COMMANDS: usize = 8;

/// The networks that the thread's next commands have.
fn next_networks(thread: &mut Thread) -> HashSet<String> {
    let calls = thread.run(&vec![shell(PRINT_NETWORK); COMMANDS]);
    assert_eq!(each(&calls, "outcome"), ["succeeded"; COMMANDS]);
    calls.iter().map(|call| call["aggregatedOutput"].as_str().unwrap().into()).collect()
}

#[test]
#[ignore = "needs user namespaces and python3"]
fn a_thread_keeps_its_network_and_one_with_other_rights_never_gets_it() {
    let (mut rig, mut thread) = Rig::with_thread();
    let own = next_networks(&mut thread);
    assert!(own.len() < COMMANDS, "each command had a new network");
    // Each has a `/tmp` that the other cannot read.
    let others = next_networks(&mut rig.connect().thread(json!({})));
    assert!(own.is_disjoint(&others));
}

#[test]
#[ignore = "needs user namespaces and python3"]
fn a_port_that_one_command_has_served_on_is_free_for_the_next() {
    let (rig, mut thread) = Rig::with_thread();
    // The side that closes first holds its port for a minute.
    rig.write(
        "serve.py",
        "import socket
server = socket.socket()
server.bind(('127.0.0.1', 8123))
server.listen()
client = socket.create_connection(('127.0.0.1', 8123))
server.accept()[0].close()
client.recv(1)",
    );
    let calls = thread.run(&vec![shell("python3 serve.py"); COMMANDS]);
    assert_eq!(each(&calls, "outcome"), ["succeeded"; COMMANDS]);
}

#[test]
#[ignore = "needs user namespaces and python3"]
fn a_network_that_another_command_has_joined_is_not_kept() {
    let (rig, mut thread) = Rig::with_thread();
    let holding = format!("{PRINT_NETWORK} > first; touch hold; {HOLD}");
    let joining = format!("until [ -e hold ]; do sleep 0.02; done; {PRINT_NETWORK} > second");
    thread.run(&[
        call("exec_command", json!({ "cmd": holding, "yield_time_ms": 100 })),
        shell(&joining),
    ]);
    assert_eq!(rig.read("first"), rig.read("second"));
    rig.release();
    eventually("the first command has ended", || (thread.receipts().len() == 2).then_some(()));
    assert!(!next_networks(&mut thread).contains(&rig.read("first")));
}

#[test]
#[ignore = "needs user namespaces"]
fn no_process_or_shared_memory_reaches_the_next_command() {
    let (_rig, mut thread) = Rig::with_thread();
    let step = shell(
        "set -e; test $$ = 2; test ! -e /dev/shm/left; test $(wc -l < /proc/sysvipc/shm) = 1
        touch /dev/shm/left; ipcmk -M 4096",
    );
    let calls = thread.run(&vec![step; COMMANDS]);
    assert_eq!(each(&calls, "outcome"), ["succeeded"; COMMANDS]);
}
