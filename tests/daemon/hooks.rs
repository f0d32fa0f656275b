//! Hooks, in the format of Claude Code and Codex.

use crate::rig::*;

/// Each is an event, a matcher and a script.
fn with_hooks(hooks: &[(&str, &str, &str)]) -> Rig {
    let rig = Rig::new();
    let mut table = json!({});
    for (event, matcher, command) in hooks {
        let group =
            json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] });
        table[event] =
            json!([table[event].as_array().cloned().unwrap_or_default(), vec![group]].concat());
    }
    rig.write(".claude/settings.json", json!({ "hooks": table }).to_string());
    rig.cli(&["trust"]);
    rig
}

fn inputs(rig: &Rig) -> Vec<Value> {
    rig.read("inputs").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_event_comes_once_in_order_with_its_json() {
    let log = "cat >> inputs; echo >> inputs; echo from-hook";
    let events =
        ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "PreCompact"];
    let mut rig = with_hooks(&events.map(|event| (event, "", log)));
    let mut thread = rig.start().thread(json!({}));
    thread.run(&[shell("echo hello")]);
    let heard = rig.model.last_request().to_string();
    let turn = thread.ask("thread/compact/start", json!({}))["turnId"].take();
    thread.finished(&turn);
    let seen = inputs(&rig);
    let order =
        ["UserPromptSubmit", "SessionStart", "PreToolUse", "PostToolUse", "Stop", "PreCompact"];
    assert_eq!(each(&seen, "hook_event_name"), order);
    assert_eq!(
        json!([seen[2]["tool_name"], seen[2]["tool_input"]["command"]]),
        json!(["Bash", "echo hello"])
    );
    assert_eq!(
        json!([seen[3]["tool_response"]["stdout"], seen[5]["trigger"]]),
        json!(["hello\n", "manual"])
    );
    assert_eq!(heard.matches("from-hook").count(), 2);
    assert_eq!(thread.receipts().iter().filter(|receipt| receipt["origin"] == "hook").count(), 6);
    let listed = thread.call("hooks/list", json!({ "cwds": [rig.work] }));
    assert_eq!(each(&list(&listed["data"][0]["hooks"]), "trustStatus"), ["trusted"; 6]);
}

#[test]
fn a_guard_that_objects_crashes_or_hangs_blocks_the_call() {
    let deny = r#"echo '{"hookSpecificOutput":{"permissionDecision":"deny","permissionDecisionReason":"by-json"}}'"#;
    let rig = Rig::new();
    for (script, said) in [
        ("echo by-status >&2; exit 2", "by-status"),
        (deny, "by-json"),
        ("no-such-program", "127"),
        ("sleep 100", "timed out"),
    ] {
        rig.configure(&format!("[[hooks.PreToolUse]]\nmatcher = 'Ba.h'\nhooks = [{{ command = {script:?}, timeout = 2 }}]"));
        rig.cli(&[
            "run",
            &crate::rig::script(&[shell("echo x > made"), patch("*** Add File: other\n+x")]),
        ]);
        has(&rig.model.results()[0], said);
        assert_eq!([rig.read("made"), rig.read("other")], ["", "x\n"]);
    }
}

#[test]
fn a_guard_sees_each_file_of_a_patch_and_its_own_script_cannot_be_changed() {
    let rig =
        with_hooks(&[("PreToolUse", "Edit|Write", "sh \"$CLAUDE_PROJECT_DIR\"/.claude/guard.sh")]);
    rig.write(".claude/guard.sh", "! grep -q 'file_path\":\"[^\"]*/.env' || exit 2");
    rig.cli(&["trust"]);
    let steps =
        [shell("echo > .claude/guard.sh"), patch("*** Add File: a\n+x\n*** Add File: .env\n+x")];
    rig.cli(&["run", &script(&steps)]);
    has(&rig.model.results()[0], "Read-only");
    has(&rig.model.results()[1], "a hook says no");
    assert_eq!(rig.read("a"), "");
}

#[test]
fn a_hook_is_confined_unless_it_says_otherwise() {
    let rig = Rig::new();
    rig.configure("[[hooks.Stop]]\nhooks = [{ command = 'echo x > ../one' }, { command = 'echo x > ../two', sandbox = false }]");
    rig.cli(&["run", "hello"]);
    assert_eq!([rig.read("../one"), rig.read("../two")], ["", "x\n"]);
}

#[test]
fn a_stop_hook_sends_the_model_back_but_not_for_ever() {
    let once = "grep -q '\"stop_hook_active\":true' || { echo run-the-tests >&2; exit 2; }";
    let rig = with_hooks(&[("Stop", "", once)]);
    assert_eq!(rig.cli(&["run", &script(&[say("first")])]), "noted\n");
    has(rig.model.last_request(), "run-the-tests");
    let rig = with_hooks(&[("Stop", "", "exit 2")]);
    has(rig.refusal(&["run", "hello"]), "refused 8 times");
}

#[test]
fn a_refused_message_never_reaches_the_model() {
    let rig =
        with_hooks(&[("UserPromptSubmit", "", "! grep -q hush || { echo a-secret >&2; exit 2; }")]);
    has(rig.refusal(&["run", "hush"]), "a-secret");
    rig.cli(&["run", "--continue", "hello"]);
    assert!(!json!(rig.model.requests()).to_string().contains("hush"));
}

#[test]
fn a_sub_agent_is_guarded_too_and_has_a_stop_of_its_own() {
    let rig =
        with_hooks(&[("PreToolUse", "Bash", "exit 2"), ("SubagentStop", "", "cat >> inputs")]);
    let spawn =
        call("spawn_agent", json!({ "message": script(&[shell("echo x > made"), say("mine")]) }));
    rig.cli(&["run", &script(&[spawn, call("wait_agent", json!({}))])]);
    assert_eq!(
        (each(&inputs(&rig), "last_assistant_message"), rig.read("made")),
        (vec![json!("mine")], "".into())
    );
}

#[test]
fn a_kill_while_a_hook_runs_does_not_run_it_again() {
    let mut rig = with_hooks(&[("PreToolUse", "", &format!("echo once >> runs; {HOLD}"))]);
    rig.cli(&["daemon", "stop"]);
    let mut thread = rig.start().thread(json!({}));
    thread.submit(&[shell("echo then >> runs")]);
    rig.await_file("runs");
    let mut thread = rig.restart(&thread);
    rig.release();
    thread.settled(1);
    assert_eq!(rig.read("runs"), "once\nthen\n");
}
