use selvedge_core::tools::ExecutorAction;

use crate::harness::*;

fn guarded_call() -> Harness {
    let mut settings = Settings::new("/work");
    settings.project.hooks.push(Hook::new(HookEvent::PreToolUse, "guard"));
    let mut thread = Harness::with(Origin::default(), settings, Vec::new());
    thread.send("go").gather().call("exec_command", json!({ "cmd": "make" })).forget();
    thread
}

#[test]
fn a_hook_runs_before_the_call() {
    assert!(matches!(guarded_call().action(), Some(ExecutorAction::RunHook(_))));
}

#[test]
fn the_call_goes_ahead_once_its_hooks_have_passed() {
    assert!(matches!(guarded_call().exit_with(0).action(), Some(ExecutorAction::ExecCommand(_))));
}

#[test]
fn a_hook_that_objects_holds_the_call_back() {
    let mut thread = guarded_call();
    assert_eq!(thread.exit_with(2).facts_of("Hooks"), ["Objected"]);
    assert!(thread.is_sampling());
}
