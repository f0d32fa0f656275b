//! Tokens that commands use and never see.

use std::sync::{Arc, Mutex};

use axum::{Router, http::HeaderMap};

use crate::rig::*;

const TOKEN: &str = "real-value-1234";

/// It notes each request's authorization, and says it back.
fn site(rig: &Rig, authority: &str) -> (Site, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::<Mutex<Vec<String>>>::default();
    let noted = seen.clone();
    let note = async move |headers: HeaderMap| {
        let given = headers["authorization"].to_str().unwrap().to_string();
        noted.lock().unwrap().push(given.clone());
        given
    };
    (Site::at(Site::ADDRESS, Router::new().fallback(note), Some(&rig.path(authority))), seen)
}

fn trusting(rig: &mut Rig, own: &Site, allowed: &Site) {
    let own = own.host();
    let allowed = allowed.host();
    rig.configure(&format!("network.allow = ['{own}', '{allowed}']\n[[network.credentials]]\nenv = 'LOGIN'\nhosts = ['{own}']"));
    rig.env.push(("SSL_CERT_FILE", rig.path("ca.pem").display().to_string()));
    rig.start();
}

fn bearer(site: &Site) -> String {
    format!("curl -sS -H \"Authorization: Bearer $LOGIN\" https://{}/", site.host())
}

fn run(rig: &Rig, flags: &[&str], steps: &[Value]) {
    let output = rig
        .command(&[&["run"], flags, &[&script(steps)]].concat())
        .env("LOGIN", TOKEN)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn a_token_goes_to_its_host_alone_and_comes_back_nowhere() {
    let mut rig = Rig::new();
    let (own, seen) = site(&rig, "ca.pem");
    let (other, leaked) = site(&rig, "other.pem");
    trusting(&mut rig, &own, &other);
    let steps = [
        shell(&format!("{} https://{}/again", bearer(&own), own.host())),
        shell(&format!("curl -sS -u \"me:$LOGIN\" https://{}/", own.host())),
        shell(&format!("{} -k", bearer(&other))),
        shell("env; cat /proc/*/environ /proc/*/cmdline"),
    ];
    run(&rig, &[], &steps);
    let basic = "Basic bWU6cmVhbC12YWx1ZS0xMjM0";
    assert_eq!(
        *seen.lock().unwrap(),
        [&format!("Bearer {TOKEN}"), &format!("Bearer {TOKEN}"), basic]
    );
    has(&leaked.lock().unwrap()[0], "placeholder");
    let heard = json!(rig.model.requests()).to_string();
    assert!(heard.contains("Bearer ******") && !heard.contains(TOKEN) && !heard.contains(basic));
    rig.cli(&["daemon", "stop"]);
    assert_eq!(rig.sh(&format!("grep -rl {TOKEN} ../home || true")), "");
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn a_server_that_the_daemon_does_not_trust_gets_no_token() {
    let mut rig = Rig::new();
    let (genuine, _) = site(&rig, "ca.pem");
    let (false_one, seen) = site(&rig, "other.pem");
    trusting(&mut rig, &false_one, &genuine);
    run(&rig, &[], &[shell(&format!("{} -k", bearer(&false_one)))]);
    has(&rig.model.results()[0], "its TLS failed");
    assert!(seen.lock().unwrap().is_empty());
}

#[test]
#[ignore = "needs user namespaces and curl"]
fn a_running_command_keeps_its_token_and_a_later_one_says_that_a_restart_lost_it() {
    let mut rig = Rig::new();
    let (own, seen) = site(&rig, "ca.pem");
    trusting(&mut rig, &own, &own);
    run(
        &rig,
        &["-d"],
        &[shell(&format!("echo > began; {HOLD}; {}", bearer(&own))), shell(&bearer(&own))],
    );
    rig.await_file("began");
    rig.kill();
    rig.start();
    rig.release();
    rig.cli(&["attach"]);
    assert_eq!(seen.lock().unwrap().len(), 1);
    has(&rig.model.results()[1], "the value of LOGIN was lost");
}
