//! MCP servers over HTTP: OAuth, the newest protocol, resources, and many tools.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use axum::{
    Router,
    http::{HeaderMap, Method, Response, Uri},
};

use crate::rig::*;

const LONG: &str = "a-name-that-is-so-long-that-no-provider-would-take-the-whole-of-it";

fn result_of(path: &str, request: &Value) -> Option<Value> {
    let capabilities = json!({ "tools": {}, "resources": {} });
    let tool = |name: String| json!({ "name": name, "description": format!("does {name}"), "inputSchema": { "type": "object" } });
    Some(match (request["method"].as_str()?, path) {
        ("initialize", "/newest") => return None,
        ("initialize", _) => {
            json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": { "name": "s", "version": "1" } })
        }
        ("server/discover", "/newest") => {
            json!({ "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": capabilities, "ttlMs": 0, "cacheScope": "private" })
        }
        ("tools/list", "/many") => {
            json!({ "tools": Vec::from_iter((0..100).map(|at| tool(format!("job{at}")))) })
        }
        ("tools/list", _) => {
            json!({ "tools": (["plain".into(), "unwanted".into(), format!("{LONG}1"), format!("{LONG}2")].map(tool)) })
        }
        ("tools/call", _) => {
            json!({ "content": [{ "type": "text", "text": format!("ran {}", request["params"]["name"].as_str()?) }] })
        }
        ("resources/list", _) => json!({ "resources": [{ "uri": "note://1", "name": "one" }] }),
        ("resources/read", _) => json!({ "contents": [{ "uri": "note://1", "text": "the note" }] }),
        _ => return None,
    })
}

async fn respond(method: Method, uri: Uri, headers: HeaderMap, body: String) -> Response<String> {
    let base = format!("http://{}", headers["host"].to_str().unwrap());
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let is_let_in =
        headers.get("authorization").is_some_and(|value| value == "Bearer granted-token");
    let (status, reply) = match uri.path() {
        path if path.contains("oauth-protected-resource") => {
            (200, json!({ "resource": format!("{base}/private"), "authorization_servers": [base] }))
        }
        path if path.contains("oauth-authorization-server") => (
            200,
            json!({
                "issuer": base,
                "authorization_endpoint": format!("{base}/authorize"),
                "token_endpoint": format!("{base}/token"),
                "registration_endpoint": format!("{base}/register"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }),
        ),
        "/register" => {
            (201, json!({ "client_id": "us", "redirect_uris": request["redirect_uris"] }))
        }
        "/token" if body.contains("code=the-code") && body.contains("code_verifier=") => (
            200,
            json!({ "access_token": "granted-token", "token_type": "bearer", "expires_in": 3600 }),
        ),
        "/private" if !is_let_in => (401, json!({})),
        _ if method != Method::POST => (405, json!({})),
        _ if request["id"].is_null() => (202, json!({})),
        path => (
            200,
            match result_of(path, &request) {
                Some(result) => json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }),
                None => {
                    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": -32601, "message": "no" } })
                }
            },
        ),
    };
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.header("www-authenticate", "Bearer").body(reply.to_string()).unwrap()
}

fn tool_names(rig: &Rig) -> Vec<String> {
    let tools = list(&rig.model.last_request()["tools"]);
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
}

#[test]
fn a_server_that_wants_oauth_says_so_and_works_after_a_login() {
    let rig = Rig::new();
    let site = Site::start(Router::new().fallback(respond));
    rig.cli(&["mcp", "add", "s", "--url", &format!("http://127.0.0.1:{}/private", site.port)]);
    has(rig.cli(&["mcp", "list"]), "selvedge mcp login");
    let mut login = rig.command(&["mcp", "login", "s"]).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(login.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = reqwest::Url::parse(&address).unwrap();
    let given = |name| address.query_pairs().find(|pair| pair.0 == name).unwrap().1.to_string();
    let back = reqwest::Url::parse(&given("redirect_uri")).unwrap();
    let mut browser = TcpStream::connect(("127.0.0.1", back.port().unwrap())).unwrap();
    write!(browser, "GET /callback?code=the-code&state={} HTTP/1.1\r\n\r\n", given("state"))
        .unwrap();
    browser.read_to_end(&mut Vec::new()).unwrap();
    assert!(login.wait().unwrap().success());
    eventually("the failure is forgotten", || {
        rig.cli(&["mcp", "list"]).contains("4 tools").then_some(())
    });
    rig.cli(&["run", &script(&[call("mcp__s__plain", json!({}))])]);
    assert_eq!(rig.model.results(), ["ran plain"]);
    rig.cli(&["mcp", "remove", "s"]);
    assert_eq!(rig.sh("grep -rl granted-token ../home || true") + &rig.cli(&["mcp", "list"]), "");
}

#[test]
fn a_login_to_a_server_without_oauth_names_the_other_way() {
    let rig = Rig::new();
    let site = Site::start(Router::new());
    rig.cli(&["mcp", "add", "s", "--url", &format!("http://127.0.0.1:{}/mcp", site.port)]);
    has(rig.refusal(&["mcp", "login", "s"]), "offers no login");
}

#[test]
fn a_projects_server_of_the_newest_protocol_has_resources_and_distinct_names() {
    let mut rig = Rig::new();
    let site = Site::start(Router::new().fallback(respond));
    let entry = json!({ "type": "http", "url": "${SITE}/${KIND:-newest}", "disabled_tools": ["unwanted"], "alwaysLoad": true });
    rig.write(".mcp.json", json!({ "mcpServers": { "s": entry } }).to_string());
    rig.env.push(("SITE", format!("http://127.0.0.1:{}", site.port)));
    rig.cli(&["run", "hello"]);
    assert!(!tool_names(&rig).concat().contains("mcp__"));
    rig.cli(&["trust"]);
    rig.cli(&["run", "--continue", "hello"]);
    let long: Vec<_> =
        tool_names(&rig).into_iter().filter(|name| name.contains("so-long")).collect();
    let steps = [
        call(&long[0], json!({})),
        call(&long[1], json!({})),
        call("mcp__s__read_resource", json!({ "uri": "note://1" })),
    ];
    rig.cli(&["run", &script(&steps)]);
    assert_eq!(
        rig.model.results(),
        [format!("ran {LONG}1"), format!("ran {LONG}2"), "the note".into()]
    );
    assert!(!tool_names(&rig).concat().contains("unwanted"));
}

#[test]
fn many_tools_are_found_by_a_search_and_rules_still_know_them() {
    let rig = Rig::new();
    let site = Site::start(Router::new().fallback(respond));
    let rule = "[[rules]]\ntool = 'mcp__s__job1'\ndecision = 'deny'";
    rig.configure(&format!("[mcp_servers.s]\nurl = 'http://127.0.0.1:{}/many'\n{rule}", site.port));
    let found = |name: &str| call("call_found_tool", json!({ "name": name, "arguments": "{}" }));
    let steps = [
        call("search_tools", json!({ "query": "job77" })),
        found("mcp__s__job77"),
        found("mcp__s__job1"),
    ];
    rig.cli(&["run", &script(&steps)]);
    let results = rig.model.results();
    has(&results[0], "does job77");
    assert_eq!(results[1], "ran job77");
    has(&results[2], "Refused");
    assert!(!tool_names(&rig).concat().contains("mcp__"));
}

#[test]
fn a_server_that_dies_is_heard_without_its_secrets() {
    let mut rig = Rig::new();
    rig.env.push(("ITS_TOKEN", "hush-12345678".into()));
    rig.cli(&[
        "mcp",
        "add",
        "s",
        "--env",
        "ITS_TOKEN",
        "--",
        "sh",
        "-c",
        "echo bad $ITS_TOKEN in $PWD >&2",
    ]);
    has(
        text(&rig.try_cli(&["run", "hello"]).stderr),
        &format!("bad [key] in {}", rig.work.display()),
    );
}
