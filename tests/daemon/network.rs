//! Allowed hosts. These need user namespaces.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, Uri},
    response::{Html, Redirect},
    routing::get,
};

use crate::rig::*;

fn pages() -> Router {
    Router::new()
        .route(
            "/to/{host}",
            get(async |Path(host): Path<String>| Redirect::to(&format!("http://{host}/"))),
        )
        .route(
            "/page",
            get(async || Html("<script>hidden()</script><h1>Title</h1><p>Some &amp; more</p>")),
        )
        .fallback(async || "hello\n")
}

fn site() -> Site {
    Site::at(Site::ADDRESS, pages(), None)
}

fn get_from(site: &Site) -> String {
    format!("curl -fsS http://{}/ >> got", site.host())
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn nothing_leads_around_the_list() {
    let rig = Rig::new();
    let allowed = site();
    let other = site();
    let steps = [
        get_from(&allowed),
        get_from(&other),
        format!("curl -fsSL http://{}/to/{} >> got", allowed.host(), other.host()),
        format!("curl -fsS --noproxy '*' http://{}/ >> got", allowed.host()),
        format!("curl -fsS --noproxy '' http://localhost:{}/ >> got", other.port),
    ];
    let hosts = format!("{},*:{}", allowed.host(), other.port);
    rig.cli(&[
        "run",
        "-a",
        "never",
        "--allow-host",
        &hosts,
        &script(&steps.map(|command| shell(&command))),
    ]);
    assert_eq!(rig.read("got"), "hello\n");
    has(&rig.model.results()[2], &format!("The sandbox refused {}", other.host()));
    has(&rig.model.results()[4], "private address");
    let first: Value =
        serde_json::from_str(rig.cli(&["receipts", "--json"]).lines().next().unwrap()).unwrap();
    let traffic = &first["hosts"][0];
    assert!(
        traffic["host"] == allowed.host() && traffic["received"].as_u64() > Some(6),
        "{traffic}"
    );
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn deny_wins_and_a_sub_agent_loses_what_its_parent_loses() {
    let mut rig = Rig::new();
    let allowed = site();
    let config = json!({ "network.allow": [allowed.host()] });
    let mut thread = rig.start().thread(json!({ "config": config }));
    let get = get_from(&allowed);
    let child = script(&[shell(&format!("{get}; {HOLD}")), shell(&get)]);
    thread.run(&[call("spawn_agent", json!({ "message": child }))]);
    rig.await_file("got");
    thread.ask(
        "thread/settings/update",
        json!({ "config": { "network": { "allow": [allowed.host()], "deny": [Site::ADDRESS] } } }),
    );
    rig.release();
    thread.settled(2);
    assert_eq!(rig.read("got"), "hello\n");
    has(json!(rig.model.requests()), "deny list");
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn a_new_host_holds_its_connection_through_a_restart_and_the_answer_has_its_reach() {
    let mut rig = Rig::new();
    let wanted = site();
    rig.configure("network.ask = true");
    let mut thread = rig.start().thread(json!({}));
    let get = shell(&format!("echo ran >> runs; {}", get_from(&wanted)));
    thread.submit(&[get.clone(), get.clone(), get.clone(), get.clone()]);
    let asked = thread.expect("item/commandExecution/requestApproval");
    assert_eq!(asked["params"]["networkApprovalContext"]["host"], Site::ADDRESS);
    let mut thread = rig.restart(&thread);
    for decision in ["accept", "decline", "acceptForSession"] {
        thread.decide(decision);
    }
    thread.settled(1);
    assert_eq!([rig.read("runs").lines().count(), rig.read("got").lines().count()], [4, 3]);
    has(&rig.model.results()[1], "The sandbox refused");

    let mut second = rig.connect().thread(json!({}));
    let turn = second.submit(std::slice::from_ref(&get));
    second.expect("item/commandExecution/requestApproval");
    rig.cli(&["approve", "--always"]);
    second.finished(&turn);
    rig.connect().thread(json!({ "approvalPolicy": "never" })).run(&[get]);
    assert_eq!(rig.read("got").lines().count(), 5);
    has(rig.cli(&["policy", "list"]), &format!("{} in {}", wanted.host(), rig.work.display()));
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn a_command_connects_while_the_daemon_is_dead() {
    let mut rig = Rig::new();
    let allowed = site();
    let mut thread = rig.start().thread(json!({ "allowHosts": [allowed.host()] }));
    thread.submit(&[shell(&format!("echo > began; {HOLD}; {}", get_from(&allowed)))]);
    rig.await_file("began");
    rig.kill();
    rig.release();
    assert_eq!(rig.await_file("got"), "hello\n");
    let mut thread = rig.restart(&thread);
    thread.settled(1);
    assert_eq!(thread.receipts()[0]["hosts"][0]["connections"], 1);
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn the_users_own_proxy_is_obeyed() {
    let echo =
        async |uri: Uri, headers: HeaderMap| format!("{uri} {:?}", headers["proxy-authorization"]);
    let mut rig = Rig::new();
    let theirs = Site::start(Router::new().fallback(echo));
    rig.env.push(("http_proxy", format!("http://me:pw@127.0.0.1:{}", theirs.port)));
    let get = shell("curl -fsS http://192.0.2.1/a > got; echo $http_proxy > seen");
    rig.cli(&["run", "--allow-host", "192.0.2.1", &script(&[get])]);
    assert_eq!(rig.read("got"), "http://192.0.2.1:80/a \"Basic bWU6cHc=\"");
    assert!(!rig.read("seen").contains("pw"));
}

#[test]
#[ignore = "needs user namespaces and Python"]
fn ports_go_both_ways() {
    let rig = Rig::new();
    let database = Site::start(pages());
    let serve = format!(
        "curl -fsS --noproxy '*' http://127.0.0.1:{}/ > got; exec python3 -m http.server 8123",
        database.port
    );
    let start = call("exec_command", json!({ "cmd": serve, "yield_time_ms": 100 }));
    rig.cli(&["run", "--allow-host", &format!("localhost:{}", database.port), &script(&[start])]);
    rig.await_file("got");
    let mut forward = rig
        .command(&["forward", ".", "8123", "--local-port", "0"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let address = BufReader::new(forward.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    eventually("the dev server answers", || {
        let mut stream = TcpStream::connect(address.strip_prefix("http://")?).ok()?;
        let mut page = String::new();
        stream
            .write_all(b"GET /got HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut page))
            .ok()?;
        page.ends_with("hello\n").then_some(())
    });
    forward.kill().and_then(|()| forward.wait()).unwrap();
    rig.cli(&["interrupt", "--tree"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn web_fetch_reads_a_page_as_text_under_the_same_list() {
    let rig = Rig::new();
    let allowed = site();
    let other = site();
    let fetch = |path: &str| {
        call("web_fetch", json!({ "url": format!("http://{}/{path}", allowed.host()) }))
    };
    let steps = [fetch("page"), fetch(&format!("to/{}", other.host()))];
    rig.cli(&["run", "-a", "never", "--allow-host", &allowed.host(), &script(&steps)]);
    let results = rig.model.results();
    has(&results[0], "# Title\n\nSome & more");
    assert!(!results[0].contains("hidden"));
    has(&results[1], "The sandbox refused");
}

#[test]
fn what_is_no_host_is_refused_with_the_remedy() {
    has(
        Rig::new().refusal(&["run", "--allow-host", "https://example.com/", "hello"]),
        "with no scheme or path",
    );
}
