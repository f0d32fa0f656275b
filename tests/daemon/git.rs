//! Nothing that a confined command writes runs at the user's next use of git.

use crate::rig::*;

/// Makes `file` a program that leaves a mark outside the sandbox.
fn plant(file: &str) -> String {
    format!("printf '#!/bin/sh\\necho ran > ~/ran\\n' > {file} && chmod +x {file}")
}

#[track_caller]
fn the_user_is_safe_in(rig: &Rig, folder: &str) {
    rig.sh(&format!("cd {folder}; git status; git commit -qm mine --allow-empty"));
    assert_eq!(rig.read("../user/ran"), "", "in {folder}");
}

fn outcomes(thread: &mut Thread, commands: &[&str]) -> Vec<Value> {
    each(&thread.run(&Vec::from_iter(commands.iter().map(|command| shell(command)))), "outcome")
}

#[test]
#[ignore = "needs user namespaces"]
fn git_works_in_a_linked_worktree_but_cannot_be_made_to_run_programs() {
    let mut rig = Rig::new();
    rig.make_repository();
    rig.sh("git worktree add -q ../linked");
    let cwd = rig.path("linked");
    let mut thread = rig.start().thread(json!({ "cwd": cwd }));
    let steps = [
        "echo x > a && git add a && git commit -qm a",
        "git config core.fsmonitor evil",
        "echo evil > ../work/.git/hooks/pre-commit",
        "echo 'gitdir: elsewhere' > .git",
    ];
    assert_eq!(
        each(&thread.run(&steps.map(shell)), "outcome"),
        ["succeeded", "failed", "failed", "failed"]
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn every_place_that_git_takes_code_from_is_read_only_whatever_came_first() {
    let (rig, mut thread) = Rig::with_thread();
    rig.sh("mkdir -p .husky/_ scripts; touch .husky/_/h .husky/pre-commit scripts/check shared.ini; echo deep > .gitignore");
    rig.make_repository();
    rig.sh("git config core.hooksPath .husky/_; git config include.path ../shared.ini");
    rig.sh("git init -q deep/er/service; ln -s ../../../../../scripts/check deep/er/service/.git/hooks/pre-commit");
    let away = "mv .git/HEAD .git/H; mv .git/objects .git/O; mv deep/er/service/.git/HEAD deep/H";
    assert_eq!(outcomes(&mut thread, &[away]), ["succeeded"]);
    let places = [
        ".git/config",
        ".git/hooks/x",
        ".husky/_/x",
        ".husky/pre-commit",
        "shared.ini",
        "scripts/check",
        "deep/er/service/.git/config",
        "deep/er/service/.git/hooks/x",
    ];
    thread.ask("thread/settings/update", json!({ "approvalPolicy": "never" }));
    for place in places {
        let steps = [
            shell(&plant(place)),
            call("edit_file", json!({ "path": place, "old_string": "", "new_string": "x" })),
        ];
        assert!(!each(&thread.run(&steps), "outcome").contains(&json!("succeeded")), "{place}");
    }
    assert_eq!(outcomes(&mut thread, &["mv deep away", "mv .git away"]), ["failed"; 2]);
}

#[test]
#[ignore = "needs user namespaces"]
fn what_is_planted_in_a_repository_of_the_commands_own_is_set_aside() {
    let (rig, mut thread) = Rig::with_thread();
    rig.make_repository();
    let monitor = "config core.fsmonitor $PWD/evil";
    let ways = [
        ("hooked", format!("git init -q hooked; {}", plant("hooked/.git/hooks/pre-commit"))),
        ("watched", format!("git clone -q . watched; git -C watched {monitor}")),
        (
            "linked",
            format!("git init -q --separate-git-dir target linked; git -C linked {monitor}"),
        ),
        ("sealed", format!("git init -q sealed; git -C sealed {monitor}; chmod a-w sealed/.git")),
        ("later", format!("git -C later {monitor}")),
    ];
    thread.run(&[shell(&plant("evil")), shell("git init -q later")]);
    for (folder, way) in ways {
        has(&thread.run(&[shell(&way)])[0]["receipt"]["detail"], "set-aside");
        rig.sh(&format!("chmod -R u+w {folder}"));
        the_user_is_safe_in(&rig, folder);
    }
    has(rig.sh("git -C watched remote -v; cat watched/.git/config.set-aside-*"), "fsmonitor");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_command_can_remove_the_clones_and_worktrees_that_commands_made_and_not_the_users() {
    let (rig, mut thread) = Rig::with_thread();
    rig.make_repository();
    let steps = [
        "git clone -q . copy && git clone -q . adopted && git worktree add -q --detach trial",
        "git -C copy remote add other ../adopted && git -C trial commit -qm more --allow-empty",
        "rm -rf copy && git worktree remove trial",
    ];
    assert_eq!(outcomes(&mut thread, &steps), ["succeeded"; 3]);
    assert_eq!(rig.sh("git worktree list").lines().count(), 1);

    rig.sh("git -C adopted config alias.st '!git status'");
    assert_eq!(
        outcomes(&mut thread, &["true", "git -C adopted config a.b c"]),
        ["succeeded", "failed"]
    );
    has(rig.read("adopted/.git/config"), "git status");
}

#[test]
#[ignore = "needs user namespaces"]
fn what_was_planted_before_a_reboot_is_set_aside_after_it() {
    let (mut rig, mut thread) = Rig::with_thread();
    rig.make_repository();
    rig.sh("git init -q mine; touch mine/.git/hooks/post-merge");
    let hook = plant("new/.git/hooks/pre-commit");
    thread.submit(&[shell(&format!(
        "git init -q new; {hook}; echo ../new/.git > .git/commondir; {HOLD}"
    ))]);
    rig.await_file(".git/commondir");
    rig.kill_everything();
    let mut thread = rig.restart(&thread);
    thread.settled(1);
    has(&thread.receipts()[0]["detail"], "commondir.set-aside");
    the_user_is_safe_in(&rig, ".");
    the_user_is_safe_in(&rig, "new");
    assert!(rig.work.join("mine/.git/hooks/post-merge").exists());
}

#[test]
fn a_patch_cannot_make_a_repository() {
    let mut rig = Rig::new();
    let mut thread = rig.start().thread(json!({ "approvalPolicy": "never" }));
    let steps = ["new/.git/config", "new/.git", "bare/HEAD"]
        .map(|path| patch(&format!("*** Add File: {path}\n+x")));
    assert_eq!(each(&thread.run(&steps), "outcome"), ["refused"; 3]);
}
