//! Diffs and undo.

use crate::rig::*;

#[test]
fn the_diff_shows_no_ignored_file_and_leaves_git_alone() {
    let (rig, mut thread) = Rig::with_thread();
    [(".gitignore", "build/\n"), ("kept", "old\n"), ("gone", "bye\n")]
        .iter()
        .for_each(|(name, content)| rig.write(name, content));
    rig.make_repository();
    let git_files = || rig.sh("find .git -type f | sort | xargs cksum");
    let before = git_files();
    thread.run(&[]);
    let snapshots = rig.home.join("snapshots").read_dir().unwrap().count();
    assert_eq!(snapshots, 0, "a turn with no tool pays nothing");

    thread.run(&[shell("echo new > kept; rm gone; mkdir build; echo x > build/out; head -c 3000000 /dev/zero > huge")]);
    let diff = thread.expect("turn/diff/updated")["params"].take();
    has(&diff["diff"], "huge");
    assert!(!diff["diff"].to_string().contains("build/out"));
    assert_eq!(git_files(), before);
    rig.write("../turn.diff", rig.cli(&["diff"]));
    assert_eq!(rig.sh("git apply -R --exclude huge ../turn.diff; cat kept gone"), "old\nbye\n");
}

#[test]
fn undo_puts_files_back_unless_they_have_changed_since() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("a", "old\n");
    rig.write("binary", b"\0\x01");
    thread.run(&[shell("echo new > a; echo made > b; rm binary")]);
    rig.write("a", "the user's\n");
    has(rig.refusal(&["undo"]), "work/a");
    assert_eq!(rig.read("b"), "made\n");

    rig.write("a", "new\n");
    rig.cli(&["undo"]);
    assert_eq!(
        (["a", "binary"].map(|name| rig.read(name)), rig.work.join("b").exists()),
        (["old\n".into(), "\0\x01".into()], false)
    );
}

#[test]
fn undo_puts_back_files_that_were_ignored_and_keeps_what_it_removes() {
    let (rig, mut thread) = Rig::with_thread();
    rig.sh("printf '.env\\nnotes\\nsecret\\n' > .gitignore; echo one > .env; echo two > notes; echo three > secret; echo four > old");
    eventually("a tick of the clock", || {
        (rig.work
            .join("old")
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
            .elapsed()
            .unwrap()
            .as_millis()
            > 50)
            .then_some(())
    });
    thread.run(&[shell(
        "mv .env .env.local; echo > .gitignore; echo more >> notes; mv old moved; echo made > new",
    )]);
    thread.ask("thread/undo", json!({}));
    assert_eq!(
        [".env", ".env.local", "notes", "secret", "old", "moved", "new"].map(|name| rig.read(name)),
        ["one\n", "", "two\n", "three\n", "four\n", "", ""]
    );
    assert_eq!(rig.sh("find ../home/undone -name new -exec cat {} +"), "made\n");
}

#[test]
fn a_patch_to_an_ignored_file_is_in_the_diff_and_can_be_undone() {
    let (rig, mut thread) = Rig::with_thread();
    rig.sh("echo .env > .gitignore; echo A=1 > .env");
    thread
        .run(&[call("edit_file", json!({ "path": ".env", "old_string": "1", "new_string": "2" }))]);
    has(&thread.expect("turn/diff/updated")["params"]["diff"], "+A=2");
    rig.cli(&["undo"]);
    assert_eq!(rig.read(".env"), "A=1\n");
}

#[test]
fn a_patch_that_is_too_large_to_show_still_applies() {
    let (rig, mut thread) = Rig::with_thread();
    rig.sh("for n in 1 2 3 4 5; do head -c 1000000 /dev/zero | tr '\\0' x > big$n; done");
    let deletions: String = (1..=5).map(|n| format!("*** Delete File: big{n}\n")).collect();
    let calls = thread.run(&[call(
        "apply_patch",
        json!({ "input": format!("*** Begin Patch\n{deletions}*** End Patch") }),
    )]);
    has(&calls[0]["changes"][4]["diff"], "too large");
    assert_eq!((&calls[0]["outcome"], rig.sh("ls")), (&json!("succeeded"), "hold\n".into()));
}

#[test]
fn undo_spares_another_threads_work_and_says_what_it_cannot_be_sure_of() {
    let (mut rig, mut thread) = Rig::with_thread();
    let turn = thread
        .submit(&[patch("*** Add File: patched\n+x"), shell(&format!("echo x > made; {HOLD}"))]);
    rig.await_file("made");
    rig.connect().thread(json!({})).run(&[patch("*** Add File: neighbours\n+x")]);
    rig.sh("mv hold ../hold");
    thread.finished(&turn);

    let preview = thread.ask("thread/undo", json!({ "dryRun": true }));
    let paths =
        |names: &[&str]| Value::from_iter(names.iter().map(|name| json!(rig.work.join(name))));
    assert_eq!(preview["restoredFiles"], paths(&["hold", "made", "patched"]));
    assert_eq!(preview["uncertainFiles"], paths(&["hold", "made"]));
    has(rig.cli(&["undo", &thread.id, "--dry-run"]), "work/patched");
    assert_eq!(rig.read("patched"), "x\n");

    has(text(&rig.try_cli(&["undo", &thread.id]).stderr), "someone else may have written them");
    assert_eq!(["patched", "made", "neighbours"].map(|name| rig.read(name)), ["", "", "x\n"]);
    assert_eq!(thread.receipts().last().unwrap()["origin"], "user");
}

#[test]
fn undo_covers_large_files_links_and_ignored_files_and_can_itself_be_undone() {
    let rig = Rig::new();
    rig.sh(
        "echo .env > .gitignore; echo KEY=quite-secret > .env; seq 900000 > rows; ln -s rows alias",
    );
    rig.make_repository();
    let look = "cat .env; wc -l < rows; readlink alias";
    let before = rig.sh(look);
    rig.cli(&["run", &script(&[shell("git clean -fdx; echo one > rows; ln -sfn nowhere alias")])]);

    rig.cli(&["undo"]);
    assert_eq!(rig.sh(look), before);
    assert_eq!(rig.sh("grep -rl quite-secret ../home/store || true"), "");

    rig.cli(&["undo", "--redo"]);
    assert_eq!(rig.sh("test ! -e .env; cat rows; readlink alias"), "one\nnowhere\n");
}

#[test]
fn an_undo_that_leaves_something_names_it_and_is_no_success() {
    let rig = Rig::new();
    rig.sh("truncate -s 5G huge; echo old > small");
    rig.cli(&["run", &script(&[shell("rm huge; echo new > small")])]);
    has(rig.refusal(&["undo"]), "work/huge");
    assert_eq!(rig.read("small"), "old\n");
}

#[test]
fn history_branches_and_the_stash_can_be_had_back() {
    let look = "git fsck --no-dangling; git log --all --format=%H; git branch; git stash list; git status --short";
    let harms = [
        "rm -rf .git",
        "git branch -D other; git stash drop; git reflog expire --expire=now --all; git gc -q --prune=now",
    ];
    for harm in harms {
        let rig = Rig::new();
        rig.write("a", "1\n");
        rig.make_repository();
        rig.sh("git switch -qc other; git commit -qm more --allow-empty; git switch -q -; echo 2 > a; git stash -q");
        let before = rig.sh(look);
        rig.cli(&["run", &script(&[shell(harm)])]);
        rig.cli(&["undo"]);
        assert_eq!(rig.sh(look), before, "{harm}");
    }
}
