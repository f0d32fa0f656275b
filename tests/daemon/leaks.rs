//! With no setting changed, nothing of the user's reaches a model, the store or another project.

use crate::rig::*;

fn output_of(rig: &Rig, command: &str) -> String {
    rig.cli(&["run", "-a", "never", &script(&[shell(command)])]);
    rig.model.results().pop().unwrap()
}

#[test]
fn the_users_folder_is_closed_but_for_toolchains_and_harmless_config() {
    let mut rig = Rig::new();
    let closed =
        [".pgpass", ".bash_history", "code/shop/.env", ".cargo/credentials.toml", "tools/notes"];
    for name in closed {
        rig.write(format!("../user/{name}"), "kept-from-agents\n");
    }
    rig.write("../user/.npmrc", "//registry.test/:_authToken=kept-from-agents\n");
    rig.write("../user/.cargo/config.toml", "# open-1\n");
    rig.write("../user/tools/lib/data", "open-2\n");
    rig.write("../user/.gitconfig", "[include]\npath = ~/dotfiles/identity\n");
    rig.write("../user/dotfiles/identity", "[user]\nname = open-3\n");
    rig.sh("mkdir ../user/tools/bin");
    rig.env.push(("PATH", format!("{}:/usr/bin:/bin", rig.path("user/tools/bin").display())));

    let command = format!(
        "cd; cat {} .npmrc .cargo/config.toml tools/lib/data; git config user.name",
        closed.join(" ")
    );
    let output = output_of(&rig, &command);
    assert!(!output.contains("kept-from-agents"), "{output}");
    assert_eq!(output.matches("open-").count(), 3, "{output}");
}

#[test]
fn one_question_opens_one_path_for_the_rest_of_the_thread() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("../user/code/library/source", "next door\n");
    rig.write("../user/code/other/source", "further off\n");
    let read = shell("cat ~/code/library/source ~/code/other/source");
    let ask = call(
        "request_access",
        json!({ "path": rig.path("user/code/library"), "reason": "a dependency" }),
    );
    let turn = thread.submit(&[read.clone(), ask, read]);
    thread.expect("approval/requested");
    rig.cli(&["approve"]);
    thread.finished(&turn);

    let results = rig.model.results();
    has(&results[0], "The sandbox may be the cause");
    has(&results[2], "next door");
    assert!(!results[2].contains("further off"));
}

#[test]
fn a_password_inside_a_variable_reaches_commands_and_not_the_store() {
    let mut rig = Rig::new();
    rig.env = vec![
        ("DATABASE_URL", "postgres://app:hunter-one@db/app".into()),
        ("CONNECTION", "Server=db;Password=hunter-two;".into()),
        ("DB_PASS", "hunter-three".into()),
    ];
    has(output_of(&rig, "env | grep -c hunter[-]"), "Output:\n2\n");
    assert_eq!(rig.sh("grep -rl hunter- ../home/store || true"), "");
}

#[test]
fn each_project_has_a_cache_of_its_own() {
    let rig = Rig::new();
    rig.sh("mkdir ../other");
    output_of(&rig, "mkdir -p $XDG_CACHE_HOME; echo planted > $XDG_CACHE_HOME/tool");
    has(output_of(&rig, "cat $XDG_CACHE_HOME/tool"), "planted");
    rig.cli(&["run", "-C", "../other", &script(&[shell("cat $XDG_CACHE_HOME/../../*/*/tool")])]);
    assert!(!rig.model.results()[0].contains("planted"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_threads_writes_to_tmp_are_its_own_whichever_tool_makes_them() {
    let (rig, mut thread) = Rig::with_thread();
    let shared = tempfile::tempdir_in("/tmp").unwrap();
    let folder = shared.path().display();
    std::fs::write(shared.path().join("users"), "the user's\n").unwrap();
    let turn = thread.submit(&[
        shell(&format!("cd {folder}; cp users copied; rm users")),
        patch(&format!("*** Add File: {folder}/patched\n+by a patch")),
        shell(&format!("cd {folder}; cat *")),
        escalated(&format!("cd {folder}; cat *")),
    ]);
    thread.decide("accept");
    thread.finished(&turn);

    has(&rig.model.results()[1], "Done");
    for result in &rig.model.results()[2..] {
        has(result, "Output:\nthe user's\nby a patch\n");
    }
    assert_eq!(rig.sh(&format!("ls {folder}")), "users\n");
}
