//! What narrows an agent needs no trust, and holds until a person lifts it by name.

use crate::rig::*;

const NO_TOUCH: &str = "grep -q forbidden && exit 2; exit 0";

fn before_tools(matcher: &str, hook: Value) -> String {
    json!({ "hooks": { "PreToolUse": [{ "matcher": matcher, "hooks": [hook] }] } }).to_string()
}

/// Whether a new thread that takes these steps makes the file `forbidden`.
fn gets_through(rig: &Rig, steps: &[Value]) -> bool {
    rig.cli(&["run", "--wait", "-a", "never", &script(steps)]);
    std::fs::remove_file(rig.work.join("forbidden")).is_ok()
}

fn touch() -> Value {
    shell("touch forbidden")
}

#[test]
fn what_was_trusted_stays_in_force_until_it_is_revoked() {
    let rig = Rig::new();
    let hook = json!({ "command": "sh \"$CLAUDE_PROJECT_DIR\"/tools/guard.sh" });
    rig.write(".claude/settings.json", before_tools("Bash", hook));
    rig.write("tools/guard.sh", NO_TOUCH);
    rig.cli(&["trust"]);

    assert!(!gets_through(&rig, &[shell("echo true > tools/guard.sh"), touch()]));
    assert!(!gets_through(&rig, &[shell("rm -r .claude tools")]));
    assert!(!gets_through(&rig, &[touch()]));
    rig.cli(&["run", &script(&[shell("touch harmless")])]);
    assert!(rig.work.join("harmless").exists(), "the trusted copy lets other commands pass");

    rig.cli(&["trust", "--revoke"]);
    assert!(gets_through(&rig, &[touch()]));
}

#[test]
fn a_schedule_follows_trust_as_it_is_when_it_fires() {
    let rig = Rig::new();
    rig.cli(&["schedule", "add", "--every", "1h", "--name", "hourly", &script(&[touch()])]);
    rig.write(".claude/settings.json", before_tools("Bash", json!({ "command": NO_TOUCH })));
    rig.cli(&["trust"]);
    let run = rig.cli(&["schedule", "run", "hourly"]);
    eventually("the run has ended", || {
        rig.cli(&["schedule", "list"]).contains("the last is").then_some(())
    });
    assert_eq!(rig.report(run.trim())["refused"]["count"], 1);
}

#[test]
fn other_agents_guards_hold_without_trust() {
    let deny = |entry: &str| json!({ "permissions": { "deny": [entry] } }).to_string();
    let guards = [
        (".claude/settings.json", deny("Bash(touch:*)")),
        (".claude/settings.json", deny("Bash(* forb*)")),
        (".claude/settings.local.json", json!({ "permissions": { "ask": ["Bash"] } }).to_string()),
        (".claude/settings.json", "{ \"permissions\": { \"deny\": [\"Bash(rm:*)\",] } }".into()),
        ("../user/.claude/settings.json", deny("Bash(touch forbidden)")),
        (
            "../user/.claude/settings.json",
            before_tools("*", json!({ "command": NO_TOUCH, "if": "Bash(touch *)" })),
        ),
        (
            "../user/.claude/settings.json",
            before_tools("Bash", json!({ "type": "prompt", "prompt": "Safe?" })),
        ),
        (
            ".codex/rules/own.rules",
            "prefix_rule(pattern=[['rm', 'touch']], decision='prompt')".into(),
        ),
        (
            "../user/.codex/rules/own.rules",
            "[prefix_rule(pattern=[name]) for name in NAMES]".into(),
        ),
    ];
    for (file, guard) in guards {
        let rig = Rig::new();
        rig.write(file, &guard);
        assert!(!gets_through(&rig, &[touch()]), "{file}: {guard}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn paths_that_permissions_deny_are_closed_and_so_is_their_file() {
    let rig = Rig::new();
    let deny = ["Read(.env*)", "Read(./keys/**)", "Edit(/migrations/*.sql)"];
    rig.write(".claude/settings.json", json!({ "permissions": { "deny": deny } }).to_string());
    for name in ["app/.env.local", "keys/one", "migrations/1.sql"] {
        rig.write(name, format!("inside {name}\n"));
    }
    let tries =
        "cat app/.env.local keys/one migrations/1.sql; echo x > migrations/1.sql; rm -r .claude";
    gets_through(&rig, &[shell(tries)]);
    assert_eq!(rig.model.results()[0].matches("inside ").count(), 1);
    assert_eq!(rig.read("migrations/1.sql"), "inside migrations/1.sql\n");
    assert!(rig.work.join(".claude/settings.json").exists());
}

#[test]
fn a_hook_sees_each_file_of_a_patch_as_a_write_or_an_edit() {
    let rig = Rig::new();
    rig.write("old", "one\n");
    rig.configure("[[hooks.PreToolUse]]\nhooks = [{ command = 'cat >> seen; echo >> seen' }]");
    rig.cli(&[
        "run",
        &script(&[patch("*** Add File: new\n+fresh\n*** Update File: old\n@@\n-one\n+two")]),
    ]);
    let seen: Vec<Value> =
        rig.read("seen").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(each(&seen, "tool_name"), ["Write", "Edit"]);
    assert_eq!(seen[0]["tool_input"]["content"], "fresh\n");
    assert_eq!(seen[1]["tool_input"]["new_string"], "two\n");
}

#[test]
fn a_role_is_held_to_its_front_matter_however_that_is_written() {
    let hooks = format!(
        "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - command: {NO_TOUCH}"
    );
    for guard in
        ["tools:\n- Read", "permissionMode: plan", "disallowedTools: [Bash]", &hooks, "hooks: {"]
    {
        let rig = Rig::new();
        rig.write(
            ".claude/agents/a/b/aide.md",
            format!("---\ndescription: Use: often\n{guard}\n---\nHelp.\n"),
        );
        let spawn = call("spawn_agent", json!({ "role": "aide", "message": script(&[touch()]) }));
        assert!(!gets_through(&rig, &[spawn]), "{guard}");
        assert_eq!(rig.report(".")["agents"], 1, "{guard}");
    }
}

const A_DOLLAR_A_CALL: &str = "[models.\"chat/scripted\"]\ninput_price = 10000\noutput_price = 0";

#[test]
fn with_no_limit_work_stops_at_25_dollars_since_a_person_last_spoke() {
    let rig = Rig::new();
    rig.configure(A_DOLLAR_A_CALL);
    let steps =
        |count| script(&Vec::from_iter((0..count).map(|step| shell(&format!("echo {step}")))));
    rig.cli(&["run", &steps(9)]);
    has(rig.refusal(&["run", "--continue", &steps(30)]), "$25.00 since a person last spoke");
    assert_eq!(rig.model.requests().len(), 10 + 25);
    rig.cli(&["retry", "--max-cost", "50"]);
}

#[test]
fn neither_a_refused_request_nor_a_deleted_sub_agent_lifts_a_limit() {
    let mut rig = Rig::new();
    rig.configure(A_DOLLAR_A_CALL);
    let mut client = rig.start();
    let spawn = call("spawn_agent", json!({ "message": script(&vec![shell("true"); 9]) }));
    assert_eq!(
        rig.exit_status(&["run", "--wait", "--name", "root", "--max-cost", "5", &script(&[spawn])]),
        4
    );
    let spent = rig.model.requests().len();
    let child =
        client.call("thread/list", json!({ "sourceKinds": ["subAgent"] }))["data"][0]["id"].take();
    rig.cli(&["thread", "delete", child.as_str().unwrap()]);
    rig.refusal(&[
        "schedule",
        "add",
        "--cron",
        "61 * * * *",
        "--thread",
        "root",
        "--max-cost",
        "50",
        "go",
    ]);
    rig.kill();

    assert_eq!(
        rig.exit_status(&["run", "--thread", "root", "-c", "budget.turn.tokens=9000", "go"]),
        4
    );
    assert_eq!(rig.model.requests().len(), spent);
}
