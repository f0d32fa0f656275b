//! Providers that are down, and turns that wait for them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use crate::rig::*;

/// The models whose names start so fail while the flag is set. The server asks for no pause.
fn break_models(rig: &Rig, start: &'static str) -> Arc<AtomicBool> {
    let is_down = Arc::new(AtomicBool::new(true));
    let flag = is_down.clone();
    rig.model.overrule(move |request| {
        let is_hit = flag.load(SeqCst) && request["model"].as_str().unwrap().starts_with(start);
        is_hit.then(|| json!({ "always": { "status": 503, "retry_after": "0" } }))
    });
    is_down
}

#[test]
fn a_provider_that_has_worked_is_waited_for_on_disk_and_retry_goes_on_at_once() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(&format!("echo once >> runs; {HOLD}")), say("through")]);
    rig.await_file("runs");
    let is_down = break_models(&rig, "");
    rig.release();
    // Each quick retry is jittered, so all of them take about half a minute.
    thread.expect_where("error", |params| {
        params["error"]["message"].as_str().unwrap().contains("selvedge retry")
    });
    rig.kill();
    assert_eq!(rig.start().call("thread/loaded/list", json!({}))["data"], json!([]));
    has(rig.cli(&["ls"]), "retrying");
    is_down.store(false, SeqCst);
    assert_eq!((&*rig.cli(&["retry"]), &*rig.read("runs")), ("through\n", "once\n"));
}

#[test]
fn a_number_of_retries_that_the_user_set_holds_and_retry_can_take_another_model() {
    let rig = Rig::new();
    rig.configure("model_max_retries = 1");
    rig.cli(&["run", &script(&[])]);
    break_models(&rig, "scripted");
    has(rig.refusal(&["run", "--continue", &script(&[say("through")])]), "503");
    assert_eq!(rig.model.requests().len(), 3);
    assert_eq!(rig.cli(&["retry", "--model", "messages/other"]), "through\n");
    has(rig.refusal(&["retry"]), "nothing to retry");
}

#[test]
fn an_address_that_has_never_answered_fails_after_a_few_tries_with_the_remedy() {
    let rig = Rig::new();
    rig.configure("[model_providers.gone]\nbase_url = 'http://127.0.0.1:1'");
    let said = rig.refusal(&["run", "--model", "gone/m", "hello"]);
    has(&said, "is the server running");
    assert_eq!(said.matches("trying again").count(), 3);
}

#[test]
fn spent_credit_and_a_retired_model_turn_to_the_fallbacks_at_once() {
    let rig = Rig::new();
    rig.configure("model_fallbacks = ['chat/retired', 'chat/spare']");
    rig.model.overrule(|request| match request["model"].as_str() {
        Some("scripted") => Some(failing(402, "pay")),
        Some("retired") => Some(failing(404, "gone")),
        _ => None,
    });
    rig.cli(&["run", &script(&[shell("true")])]);
    assert_eq!(each(&rig.model.requests(), "model"), ["scripted", "retired", "spare", "spare"]);
}

#[test]
fn a_base_url_variable_moves_its_preset_and_loopback_is_never_sent_to_a_proxy() {
    let mut rig = Rig::new();
    let url = rig.model.url.clone();
    rig.env = vec![
        ("OPENAI_BASE_URL", url),
        ("OPENAI_API_KEY", "a key".into()),
        ("http_proxy", "http://127.0.0.1:1".into()),
    ];
    assert_eq!(rig.cli(&["run", "--model", "openai/gpt-6.2-sol", &script(&[])]), "done\n");
}
