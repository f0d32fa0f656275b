use crate::rig::*;

/// `slow` is marked read-only, and lasts while the file `hold` is there. `die` ends the server.
const SERVER: &str = r#"echo start >> starts
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"slow","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}},{"name":"die","inputSchema":{"type":"object"}}]}' ;;
    *'"die"'*) exit ;;
    *tools/call*) printf '%s\n' "$line" >> calls; while [ -e hold ]; do sleep 0.02; done; result='{"content":[{"type":"text","text":"answered"}]}' ;;
    *) [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32601,"message":"no"}}'; continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done"#;

fn with_server(more: &str) -> (Rig, Thread) {
    let mut rig = Rig::new();
    rig.write("server.sh", SERVER);
    rig.configure(&format!("[mcp_servers.sh]\ncommand = 'sh'\nargs = ['server.sh']\n{more}"));
    let thread = rig.start().thread(json!({}));
    (rig, thread)
}

#[test]
fn a_server_starts_lazily_is_shared_and_is_started_again_when_it_dies() {
    let (mut rig, mut thread) = with_server("");
    rig.release();
    assert_eq!(rig.read("starts"), "");
    let slow = call("mcp__sh__slow", json!({}));
    let first = rig.connect().thread(json!({})).run(std::slice::from_ref(&slow)).remove(0);
    assert_eq!(
        json!([first["type"], first["receipt"]["enforced"]["tier"]]),
        json!(["mcpToolCall", "unconfined"])
    );
    has(rig.read("calls"), first["id"].as_str().unwrap());

    assert_eq!(
        each(&thread.run(&[slow.clone(), call("mcp__sh__die", json!({})), slow]), "outcome"),
        ["succeeded", "unknown", "succeeded"]
    );
    assert_eq!(rig.read("starts"), "start\nstart\n");
}

#[test]
fn a_call_cut_by_a_crash_is_unknown_unless_the_hints_are_trusted() {
    for (config, outcome, calls) in [("", "unknown", 1), ("trust_hints = true", "succeeded", 2)] {
        let (mut rig, mut thread) = with_server(config);
        thread.submit(&[call("mcp__sh__slow", json!({}))]);
        rig.await_file("calls");
        let mut thread = rig.restart(&thread);
        rig.release();
        thread.settled(1);
        assert_eq!(
            (each(&thread.receipts(), "outcome"), rig.read("calls").lines().count()),
            (vec![json!(outcome)], calls)
        );
    }
}

#[test]
fn a_broken_or_slow_server_costs_a_warning() {
    let (_rig, mut thread) = with_server(
        "[mcp_servers.absent]\ncommand = 'no-such-program'\n[mcp_servers.mute]\ncommand = 'sleep'\nargs = ['30']\nstartup_timeout_sec = 1",
    );
    thread.run(&[]);
    for name in ["absent", "mute"] {
        thread.expect_where("warning", |params| params["message"].as_str().unwrap().contains(name));
    }
}

#[test]
fn a_server_that_was_down_is_offered_once_it_is_back() {
    let (rig, mut thread) = with_server("");
    rig.write("server.sh", "exit");
    thread.run(&[]);
    thread.expect("warning");
    rig.write("server.sh", SERVER);
    eventually("its tools are offered", || {
        thread.run(&[]);
        rig.model.last_request()["tools"].to_string().contains("mcp__sh__slow").then_some(())
    });
}

#[test]
fn a_key_in_a_url_or_a_misplaced_header_is_neither_logged_nor_stored() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (rig, mut thread) = with_server(&format!(
        "[mcp_servers.far]\nurl = 'http://{closed}/mcp?apiKey=hunter2hunter2'"
    ));
    thread.run(&[]);
    has(thread.expect("warning"), "far is not available");
    rig.configure("[mcp_servers.far]\nhttp_headers = 'Bearer hunter2hunter2'");
    has(rig.cli(&["daemon", "status"]), "invalid type: string, expected");
    assert_eq!(rig.sh("grep -rl hunter2 ../home || true"), "../home/config.toml\n");
}

#[test]
fn a_threads_own_server_is_there_after_a_restart_and_for_its_sub_agents_alone() {
    let mut rig = Rig::new();
    rig.write("server.sh", SERVER);
    rig.release();
    let server =
        json!({ "command": "sh", "args": ["server.sh"], "env": { "TOKEN": "zebrafinch" } });
    let thread = rig.start().thread(json!({ "config": { "mcp_servers.sh": server } }));
    let mut thread = rig.restart(&thread);
    let slow = [call("mcp__sh__slow", json!({}))];
    thread.run(&[
        slow[0].clone(),
        call("spawn_agent", json!({ "message": script(&slow) })),
        call("wait_agent", json!({})),
    ]);
    rig.connect().thread(json!({})).run(&slow);
    assert_eq!(rig.read("calls").lines().count(), 2);
    assert_eq!(rig.sh("grep -rla zebrafinch ../home/store ../home/logs || true"), "");
}
