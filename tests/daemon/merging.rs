//! Jobs in worktrees, and bringing their work back.

use crate::rig::{providers::history, *};

fn with_repository() -> Rig {
    let rig = Rig::new();
    rig.write("app/lines", "1\n2\n3\n4\n5\n6\n7\n");
    rig.write("app/tests/t.sh", "grep -q one lines\n");
    rig.write(".gitignore", "built\n");
    rig.make_repository();
    rig
}

#[test]
fn a_job_works_apart_and_its_merge_joins_the_users_edits_and_can_be_undone() {
    let rig = with_repository();
    rig.configure("setup = 'git rev-parse --show-prefix > built'");
    rig.write("app/draft", "mine\n");
    let work = "sed -i s/1/one/ lines; cat built draft > seen; printf '\\0\\377' > blob; chmod +x blob; rm tests/t.sh";
    let flags = [
        "run",
        "-C",
        "app",
        "--worktree",
        "--until",
        "sh tests/t.sh",
        "--protect",
        "tests",
        "--name",
        "job",
    ];
    rig.cli(&[&flags[..], &[&script(&[shell(work)])]].concat());
    assert_eq!(rig.sh("git status --short; git worktree list | wc -l"), "?? app/draft\n1\n");
    has(rig.cli(&["report", "job"]), "3 changed, +3 -1, not merged");

    rig.sh("sed -i s/7/seven/ app/lines");
    rig.cli(&["merge", "job"]);
    let merged =
        "cd app; head -1 lines; tail -1 lines; cat seen tests/t.sh; od -An -tx1 blob; test -x blob";
    assert_eq!(rig.sh(merged), "one\nseven\napp/\nmine\ngrep -q one lines\n 00 ff\n");
    rig.cli(&["undo", "job"]);
    assert_eq!(
        rig.sh("cd app; ls; head -1 lines; tail -1 lines"),
        "draft\nlines\ntests\n1\nseven\n"
    );

    rig.cli(&["run", "--thread", "job", "--wait", &script(&[shell("cat seen > again")])]);
    rig.cli(&["merge", "job"]);
    assert_eq!(rig.read("app/again"), "app/\nmine\n");
}

#[test]
fn a_conflict_changes_nothing_and_names_the_file() {
    let rig = with_repository();
    rig.cli(&["run", "--worktree", &script(&[shell("sed -i s/1/one/ app/lines; touch other")])]);
    rig.sh("sed -i s/1/uno/ app/lines");
    has(rig.refusal(&["merge"]), "app/lines");
    assert_eq!(rig.sh("git status --short; head -1 app/lines"), " M app/lines\nuno\n");
}

#[test]
fn a_parent_merges_its_childs_work() {
    let (rig, mut thread) = Rig::with_thread();
    rig.write("kept", "x");
    rig.make_repository();
    let task = json!({ "message": script(&[shell("echo theirs > made")]), "worktree": true });
    thread.run(&[call("spawn_agent", task), call("wait_agent", json!({}))]);
    has(rig.cli(&["diff", "--all"]), "+theirs");
    let child =
        thread.call("thread/list", json!({ "sourceKinds": ["subAgent"] }))["data"][0]["id"].take();
    thread.run(&[call("merge_agent", json!({ "target": child }))]);
    assert_eq!(rig.read("made"), "theirs\n");
    assert_eq!(rig.cli(&["diff", "--all"]).matches("+theirs").count(), 1);
    rig.cli(&["undo"]);
    assert!(!rig.work.join("made").exists());
}

#[test]
fn the_readmes_first_example_works_under_random_kills() {
    for seed in 0..3 {
        let mut rig = with_repository();
        let mut random = fastrand::Rng::with_seed(seed);
        let fix = shell("echo x >> app/fixes; sed -i s/1/one/ app/lines");
        rig.model.overrule(move |request| {
            history(request).last()?.to_string().contains("its check failed").then(|| fix.clone())
        });
        rig.start();
        let check = "cd app && sh tests/t.sh";
        rig.cli(&[
            "run",
            "-d",
            "--worktree",
            "--until",
            check,
            "--protect",
            "app/tests",
            "make the tests pass",
        ]);
        // The pause picks the moment of the kill; nothing waits on it.
        for _ in 0..12 {
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
            rig.kill();
            rig.start();
        }
        rig.cli(&["wait", "."]);
        has(rig.cli(&["report", "."]), "passed (2 runs in all)");
        rig.cli(&["merge", "."]);
        let after =
            "git fsck --no-dangling; git status --short; cat app/fixes; git worktree list | wc -l";
        assert_eq!(rig.sh(after), " M app/lines\n?? app/fixes\nx\n1\n", "seed {seed}");
    }
}

#[test]
fn a_dot_stays_with_the_last_message_and_a_job_that_missed_its_goal_is_merged_only_by_force() {
    let rig = with_repository();
    let mut slow = shell("touch bad");
    slow["gate"] = json!(rig.work.join("hold"));
    let slow = script(&[slow]);
    rig.cli(&["run", "-d", "--worktree", "--name", "failing", "--until", "false", &slow]);
    rig.cli(&["run", "--worktree", "--until", "true", &script(&[shell("touch good")])]);
    rig.release();
    assert_eq!(rig.try_cli(&["wait", "failing"]).status.code(), Some(5));

    has(rig.refusal(&["run", "--check", "go"]), "names no check");
    assert!(!rig.cli(&["ls"]).contains("no turn"));
    rig.cli(&["merge", "."]);
    assert_eq!(rig.sh("git status --short"), " D hold\n?? good\n");
    has(rig.refusal(&["merge", "failing"]), "it is blocked, not done");
    rig.cli(&["merge", "failing", "--force"]);
    assert!(rig.work.join("bad").exists());
}
