//! A project's environment, instructions, skills, roles and trusted settings.

use std::fs;

use crate::rig::*;

fn heard(rig: &Rig) -> String {
    rig.model.last_request().to_string()
}

fn run_with(rig: &Rig, variables: &[(&str, &str)], more: &[&str]) {
    let look = script(&[shell("echo \"${STAGE-none} ${DEPLOY_TOKEN-none}\" >> seen")]);
    let mut command = rig.command(&[&["run"], more, &[&look]].concat());
    assert!(command.envs(variables.iter().copied()).output().unwrap().status.success());
}

#[test]
fn each_turn_has_the_variables_of_its_shell_and_no_secret_is_stored_or_shown() {
    let mut rig = Rig::new();
    run_with(&rig, &[("STAGE", "first"), ("DEPLOY_TOKEN", "hush-1234")], &[]);
    run_with(&rig, &[], &[]);
    run_with(&rig, &[("STAGE", "later"), ("MARK", "private-5678")], &["--continue"]);
    // The first shell started the daemon, and this client sends no environment.
    rig.connect().thread(json!({})).run(&[shell("echo ${STAGE-plain} >> seen")]);
    assert_eq!(rig.read("seen"), "first none\nnone none\nlater none\nplain\n");
    assert!(!rig.cli(&["export", "--format", "jsonl"]).contains("private-5678"));
    rig.cli(&["daemon", "stop"]);
    assert_eq!(rig.sh("grep -rl hush-1234 ../home || true"), "");
}

#[test]
fn a_turn_and_its_sub_agents_keep_their_variables_through_a_restart_and_a_steer() {
    let mut rig = Rig::new();
    rig.start();
    let child = script(&[shell("echo $STAGE >> seen")]);
    let steps =
        [shell(&format!("echo > began; {HOLD}")), call("spawn_agent", json!({ "message": child }))];
    rig.command(&["run", "-d", &script(&steps)]).env("STAGE", "staging").output().unwrap();
    rig.await_file("began");
    rig.kill();
    rig.env.push(("STAGE", "production".into()));
    rig.start();
    rig.cli(&["send", ".", "go on"]);
    rig.release();
    assert_eq!(rig.await_file("seen"), "staging\n");
}

#[test]
fn a_secret_that_the_user_passes_comes_from_the_clients_shell() {
    let rig = Rig::new();
    rig.configure("sandbox.pass_env = ['DEPLOY_TOKEN']");
    run_with(&rig, &[("DEPLOY_TOKEN", "one")], &[]);
    run_with(&rig, &[], &[]);
    assert_eq!(rig.read("seen"), "none one\nnone none\n");
}

#[test]
fn the_workspace_is_the_root_only_if_that_is_named() {
    let rig = Rig::new();
    let output = rig.command(&["run", "hello"]).current_dir("/").output().unwrap();
    has(text(&output.stderr), "the workspace would be /");
    rig.cli(&["run", "-s", "read-only", "-C", "/", "hello"]);
}

#[test]
fn git_opens_no_editor() {
    let mut rig = Rig::new();
    rig.make_repository();
    rig.env.push(("GIT_EDITOR", "sleep 1000;".into()));
    rig.cli(&["run", &script(&[shell("git commit --amend")])]);
    has(&rig.model.results()[0], "Exit code: 0");
    has(heard(&rig), "commit ");
}

#[test]
fn instructions_come_from_the_home_down_and_a_subfolders_come_once_when_it_is_entered() {
    let rig = Rig::new();
    fs::write(rig.home.join("AGENTS.md"), "of-home").unwrap();
    fs::write(rig.path("user/.netrc"), "of-secret").unwrap();
    rig.write("CLAUDE.md", "\u{feff}of-top\r\n@notes/a.md @~/.netrc @gone.md\r\n");
    rig.write("notes/a.md", "of-import @../CLAUDE.md");
    rig.write("lib/AGENTS.md", "of-overridden");
    rig.write("lib/AGENTS.override.md", "of-lib");
    rig.write("lib/deep/agents.md", "of-deep");
    rig.make_repository();
    rig.sh("git init -q lib");
    let steps = [shell("true"), shell("ls deep/"), shell("ls deep")];
    let output = rig.try_cli(&["run", "-C", "lib", &script(&steps)]);
    has(text(&output.stderr), "gone.md");
    has(text(&output.stderr), "the sandbox hides it");
    let all = heard(&rig);
    let requests = rig.model.requests();
    let order = ["of-home", "of-top", "of-import", "of-lib", "of-deep"]
        .map(|word| all.find(word).expect(word));
    assert!(order.is_sorted() && !all.contains("of-overridden") && !all.contains("of-secret"));
    assert_eq!(all.matches("of-deep").count(), 1);
    assert!(!requests[1].to_string().contains("of-deep"));
}

#[test]
fn a_skill_is_listed_and_its_body_comes_when_the_user_names_it() {
    let mut rig = Rig::new();
    rig.write(
        ".claude/skills/ship/SKILL.md",
        "---\r\nname: ship\r\ndescription: >\r\n  how to\r\n  release\r\n---\r\nsteps-of-ship",
    );
    rig.write(".codex/skills/broken/SKILL.md", "no front matter");
    rig.write("../home/skills/mine/SKILL.md", "---\ndescription: my own\n---\nsteps-of-mine");
    let listed = rig.start().call("skills/list", json!({ "cwds": [rig.work] }))["data"][0].take();
    assert_eq!(each(&list(&listed["skills"]), "name"), ["ship", "mine"]);
    has(&listed["errors"][0]["path"], "broken");
    rig.cli(&["run", &script(&[shell("cat $SELVEDGE_HOME/skills/mine/SKILL.md")])]);
    has(heard(&rig), "how to release");
    has(&rig.model.results()[0], "steps-of-mine");
    assert!(!heard(&rig).contains("steps-of-ship"));
    rig.cli(&["run", "--continue", "please $ship it"]);
    has(heard(&rig), "steps-of-ship");
}

#[test]
fn a_claude_agent_is_a_role_that_can_only_narrow() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write(
        ".claude/agents/critic.md",
        "---\nname: critic\ndescription: Use: to find faults\ntools: Read, Grep\n---\nBe harsh.",
    );
    let task = script(&[shell("echo x > made")]);
    thread.run(&[
        call("spawn_agent", json!({ "message": task, "role": "critic" })),
        call("wait_agent", json!({})),
    ]);
    has(json!(rig.model.requests()), "Be harsh.");
    has(heard(&rig), "to find faults");
    assert_eq!(rig.read("made"), "");
}

#[test]
fn a_projects_settings_hold_as_they_were_trusted() {
    let rig = Rig::new();
    let config = "model = 'chat/of-project'\n[[rules]]\nprefix = 'touch'\ndecision = 'deny'\n";
    rig.write(".selvedge/config.toml", config);
    rig.write(".codex/config.toml", "model = 'gpt'\nsandbox_mode = 'read-only'");
    let run = || {
        let said = text(&rig.try_cli(&["run", &script(&[shell("touch a")])]).stderr);
        (said, rig.model.last_request()["model"].clone())
    };
    has(run().0, "you have not trusted");
    has(rig.cli(&["trust"]), "of-project");
    assert_eq!(run().1, "of-project");
    has(&rig.model.results()[0], "a rule says to deny");
    let doctor = text(&rig.try_cli(&["doctor"]).stdout);
    has(
        &doctor,
        &format!("sandbox_mode = \"read-only\"  ({}/.codex/config.toml)", rig.work.display()),
    );
    rig.write(".selvedge/config.toml", config.replace("of-project", "of-agent"));
    let (said, model) = run();
    has(said, "has changed");
    assert_eq!(model, "of-project");
    rig.write(".selvedge/config.toml", "[model_providers.chat]\nbase_url = 'http://127.0.0.1:1'");
    has(rig.refusal(&["trust"]), "only the home's config.toml");
}

#[test]
fn always_allow_holds_for_its_project_and_its_worktrees_alone() {
    let (mut rig, mut thread) = Rig::with_thread();
    rig.make_repository();
    rig.sh(
        "git worktree add -q ../linked; mkdir ../other; echo \"gitdir: $PWD/.git\" > ../other/.git",
    );
    let turn = thread.submit(&[escalated("touch a")]);
    thread
        .decide(json!({ "acceptWithExecpolicyAmendment": { "execpolicy_amendment": ["touch"] } }));
    thread.finished(&turn);
    let mut decision = |folder: &str| {
        let params = json!({ "command": "touch b", "escalated": true, "cwd": rig.path(folder) });
        rig.connect().call("policy/check", params)["decision"].take()
    };
    assert_eq!([decision("linked"), decision("other")], ["allow", "ask"]);
    rig.cli(&["policy", "forget", "touch"]);
    assert_eq!(rig.cli(&["policy", "list"]), "");
}
