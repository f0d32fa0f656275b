use crate::harness::*;

fn escalated() -> serde_json::Value {
    json!({ "cmd": "deploy", "sandbox_permissions": "require_escalated" })
}

#[test]
fn a_command_in_the_sandbox_is_intended_at_once() {
    let facts = Harness::sampling().call("exec_command", json!({ "cmd": "make" })).facts_of("Call");
    assert_eq!(facts, ["Opened", "Inspected", "Permitted", "Intended"]);
}

#[test]
fn a_receipt_gives_the_model_its_result() {
    let mut thread = Harness::sampling();
    thread.call("exec_command", json!({ "cmd": "make" })).forget();
    assert_eq!(thread.exit_with(0).facts_of("Call"), ["Returned"]);
}

#[test]
fn more_than_the_sandbox_is_asked_for_and_then_intended() {
    let mut thread = Harness::sampling();
    assert_eq!(
        thread.call("exec_command", escalated()).facts_of("Call"),
        ["Opened", "Inspected", "Asked"]
    );
    assert_eq!(
        thread.answer(Answer::Accept).facts_of("Call"),
        ["Resolved", "Permitted", "Intended"]
    );
}

#[test]
fn a_declined_call_is_never_intended() {
    let mut thread = Harness::sampling();
    thread.call("exec_command", escalated()).forget();
    assert_eq!(thread.answer(Answer::Decline).facts_of("Call"), ["Resolved", "Returned"]);
}

#[test]
fn a_command_that_yields_goes_on_as_a_session() {
    let mut thread = Harness::sampling();
    thread.call("exec_command", json!({ "cmd": "serve" })).forget();
    let yielded = OperationResult::Yielded { output: "up".into(), read_to: 2 };
    assert_eq!(thread.report(yielded).facts_of("Call"), ["Detached", "SessionRead", "Returned"]);
}
