//! What people have set up for other agents works here, and the model is told what is so.

use crate::rig::*;

#[test]
fn commands_rules_and_the_users_own_instructions_reach_the_model() {
    let rig = Rig::new();
    rig.write("AGENTS.md", "for-all");
    rig.write("CLAUDE.md", "@AGENTS.md\nfor-claude");
    rig.write("../user/.claude/CLAUDE.md", "of-the-user");
    rig.write(".claude/rules/web/style.md", "---\npaths: [\"*.css\"]\n---\na-rule");
    rig.write(".claude/commands/git/fix.md", "Mend ticket $0, as in: $ARGUMENTS");
    rig.cli(&["run", "/fix 17 quickly"]);
    rig.cli(&["run", "--continue", "/fix 18"]);
    let heard = rig.model.last_request().to_string();
    for words in [
        "for-all",
        "for-claude",
        "of-the-user",
        "a-rule",
        "ticket 17, as in: 17 quickly",
        "ticket 18",
    ] {
        assert_eq!(heard.matches(words).count(), 1, "{words}");
    }
}

#[test]
fn a_hook_sets_variables_and_ends_with_its_shell() {
    let rig = Rig::new();
    rig.configure("[[hooks.SessionStart]]\nhooks = [{ command = 'sleep 600 & echo export TOOL=pinned >> $CLAUDE_ENV_FILE' }]");
    rig.cli(&["run", &script(&[shell("echo $TOOL > seen")])]);
    assert_eq!(rig.read("seen"), "pinned\n");
}

#[test]
fn a_missed_edit_shows_the_nearest_text() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("code", "first\n\tlet x = 1;\nlast\n");
    thread.run(&[call(
        "edit_file",
        json!({ "path": "code", "old_string": "  let x = 1;", "new_string": "" }),
    )]);
    has(
        &rig.model.results()[0],
        "only its whitespace differs. The nearest text is at line 2:\n\tlet x = 1;",
    );
}

#[test]
fn no_argument_is_offered_that_cannot_be_used() {
    let rig = Rig::new();
    rig.cli(&["run", "-a", "never", "hello"]);
    let tools = rig.model.last_request()["tools"].to_string();
    for argument in ["\"role\"", "\"on\"", "sandbox_permissions", "request_access"] {
        assert!(!tools.contains(argument), "{argument}");
    }
}

#[test]
fn the_reason_for_a_refusal_reaches_the_model() {
    let (rig, mut thread) = Rig::with_thread();
    let turn = thread.submit(&[escalated("true")]);
    thread.expect("approval/requested");
    rig.cli(&["deny", "--reason", "use the mirror"]);
    thread.finished(&turn);
    has(&rig.model.results()[0], "use the mirror");
}

#[test]
fn a_command_can_give_the_providers_token() {
    let rig = Rig::new();
    let provider = format!(
        "base_url = '{}'\nwire_api = 'chat'\nkey_command = ['echo', 'printed-token']",
        rig.model.url
    );
    rig.configure(&format!("[model_providers.cloud]\n{provider}"));
    rig.cli(&["run", "--model", "cloud/any", "hello"]);
    assert_eq!(rig.model.last_request()["headers"]["authorization"], "Bearer printed-token");
}

#[test]
fn doctor_accounts_for_the_files_that_nothing_reads() {
    let rig = Rig::new();
    rig.write(".claude/output-styles/terse.md", "Be brief.");
    rig.write("web/.claude/commands/serve.md", "Serve it.");
    rig.write("web/AGENTS.md", "Use tabs.");
    let said = String::from_utf8(rig.try_cli(&["doctor"]).stdout).unwrap();
    has(&said, "as any file: (1) .claude/output-styles/terse.md");
    has(&said, "start in their folder: (1) web/.claude/commands/serve.md");
    has(&said, "works in their folder: (1) web/AGENTS.md");
}
