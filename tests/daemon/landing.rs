//! From finished jobs to commits.

use crate::rig::*;

const SUITE: [&str; 2] = ["--until", "for t in tests/*; do sh $t || exit; done"];

fn project() -> Rig {
    Rig::with_files(&[
        ("list", "start\n"),
        ("lib.sh", "old() { true; }\n"),
        ("tests/first", "true\n"),
    ])
}

fn standing(rig: &Rig, job: &str) -> Value {
    rig.report(job)["standing"].take()
}

/// Two of them conflict, and two break each other.
fn five_jobs(rig: &Rig) {
    let jobs = [
        ("one", "echo one >> list"),
        ("two", "echo two >> list"),
        ("rename", "echo 'new() { true; }' > lib.sh"),
        ("use", "echo '. ./lib.sh; old' > tests/uses"),
        ("plain", "touch plain"),
    ];
    for (name, work) in jobs {
        assert_eq!(rig.job(name, &SUITE, work), 0);
    }
    let resolve = "sed -i '/^[<=>|]/d' list; test ! -e tests/uses || sed -i s/old/new/ tests/uses";
    rig.answer_with("could not be merged", shell(resolve));
}

#[test]
fn five_jobs_become_five_commits_under_random_kills() {
    let mut rig = project();
    let mut random = fastrand::Rng::with_seed(3);
    rig.start();
    five_jobs(&rig);
    rig.sh("echo draft > notes; echo staged > other; git add other");
    rig.cli(&["wait", "--all"]);
    let jobs =
        each(&list(&rig.connect().call("job/list", json!({ "cwd": rig.work }))["data"]), "id");
    assert_eq!(jobs.len(), 5);
    let request =
        json!({ "threadIds": jobs, "idempotencyKey": "k", "target": "commit", "resolve": true });
    // The pause picks the moment of the kill; nothing waits on it.
    for _ in 0..25 {
        rig.connect().call("merge/start", request.clone());
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..400)));
        rig.kill();
        rig.start();
    }
    for job in jobs {
        let wait = json!({ "threadId": job, "idempotencyKey": "k" });
        let end = end_of_merge(&mut rig, &wait);
        assert_eq!(end["type"], "merged", "{end}");
    }

    assert_eq!(rig.sh("git rev-list --count HEAD"), "6\n");
    assert_eq!(rig.sh("git status --short"), "A  other\n?? notes\n");
    eventually("the refs are gone", || {
        rig.sh("git for-each-ref refs/selvedge").is_empty().then_some(())
    });
    assert_eq!(rig.sh("git fsck --no-dangling; cat list"), "start\none\ntwo\n");
    rig.sh(&format!("git clone -q . ../clone; cd ../clone; for c in $(git rev-list HEAD); do git checkout -q $c; {}; done", SUITE[1]));
}

#[test]
fn a_job_that_cannot_land_is_passed_over_and_named() {
    let rig = project();
    five_jobs(&rig);
    let said = rig.refusal(&["merge", "--all"]);
    has(&said, "these have conflicts: list");
    has(&said, "old: not found");
    has(&said, "--resolve");
    let standings = ["one", "two", "rename", "use", "plain"].map(|job| standing(&rig, job));
    assert_eq!(standings, ["merged", "inConflict", "merged", "inConflict", "merged"]);

    rig.cli(&["merge", "--all", "--resolve"]);
    assert_eq!(
        rig.cli(&["diff", "--stat", "use"]),
        "tests/uses  +1 -0\n1 changed, +1 -0, merged\n"
    );
}

#[test]
fn a_person_can_resolve_by_hand() {
    let rig = project();
    rig.job("job", &[], "echo theirs >> list");
    rig.sh("echo mine >> list");
    assert_eq!(standing(&rig, "job"), "inConflict");
    rig.cli(&["merge", "job", "--by-hand"]);
    assert_eq!(rig.sh("cut -c1-4 list"), "star\n<<<<\nmine\n====\nthei\n>>>>\n");
}

#[test]
fn the_users_hooks_apply_and_one_that_refuses_changes_nothing() {
    let rig = project();
    let hook = |name: &str, body: &str| {
        rig.sh(&format!(
            "printf '#!/bin/sh\\n{body}\\n' > .git/hooks/{name}; chmod +x .git/hooks/{name}"
        ))
    };
    rig.job("job", &[], "touch new");
    hook("pre-commit", "echo not today; exit 1");
    has(rig.refusal(&["merge", "job", "--commit", "-m", "Add it"]), "not today");
    assert_eq!(rig.sh("git status --short; git rev-list --count HEAD"), "1\n");

    hook("pre-commit", "test -e new");
    hook("commit-msg", "echo Seen >> $1");
    rig.cli(&["merge", "job", "--commit", "-m", "Add it"]);
    assert_eq!(
        rig.sh("git log -1 --format='%ae %s' --name-only"),
        "test@example.com Add it Seen\n\nnew\n"
    );
}

#[test]
fn a_branch_touches_no_file_and_a_binary_diff_applies() {
    let rig = project();
    rig.job("job", &[], r"printf '\0\1' > blob; echo more >> list");
    rig.write("../patch", rig.try_cli(&["diff", "--binary", "job"]).stdout);
    rig.cli(&["merge", "job", "--branch", "topic"]);
    assert_eq!(rig.sh("git status --short"), "");
    rig.sh("git apply --index ../patch; git diff --quiet topic");
}

#[test]
fn a_discarded_job_leaves_nothing_and_can_be_taken_back() {
    let rig = project();
    rig.job("job", &[], "echo more >> list");
    rig.cli(&["discard", "job"]);
    assert_eq!(standing(&rig, "job"), "discarded");
    assert_eq!(rig.sh("git for-each-ref refs/selvedge; ls ../home/worktrees"), "");
    has(rig.refusal(&["merge", "job"]), "discard --undo");

    rig.cli(&["discard", "--undo", "job"]);
    rig.cli(&["merge", "job"]);
    assert_eq!(rig.read("list"), "start\nmore\n");
}

#[test]
fn a_job_that_goes_on_after_its_merge_is_ready_again() {
    let rig = project();
    rig.job("job", &[], "echo first >> list");
    rig.cli(&["merge", "job"]);
    rig.sh("sed -i /first/d list");
    rig.cli(&["run", "--thread", "job", &script(&[shell("touch second")])]);
    assert_eq!(standing(&rig, "job"), "ready");
    rig.cli(&["merge", "job"]);
    assert_eq!(rig.sh("git status --short"), "?? second\n");
}

#[test]
fn a_review_takes_a_job() {
    let rig = project();
    rig.job("the-job", &[], "echo dubious >> list");
    rig.cli(&["review", "the-job"]);
    has(rig.model.last_request(), "+dubious");
}

#[test]
fn a_branch_is_checked_without_the_users_uncommitted_changes() {
    let rig = project();
    rig.write("untracked", "");
    assert_eq!(rig.job("job", &["--until", "test -e untracked -a -e made"], "touch made"), 0);
    has(rig.refusal(&["merge", "job", "--branch", "topic"]), "test -e untracked");
    assert_eq!(rig.sh("git branch --list topic"), "");

    rig.sh("git add untracked; git commit -qm mine");
    rig.cli(&["merge", "job", "--branch", "topic"]);
    assert_eq!(rig.sh("git diff --name-only ..topic"), "made\n");
}

#[test]
fn a_commit_that_cannot_be_made_any_more_is_refused() {
    let rig = project();
    rig.job("job", &[], "touch made");
    rig.cli(&["merge", "job"]);
    has(rig.refusal(&["merge", "job", "--commit"]), "in your files already");
}

#[test]
fn a_backup_brings_a_jobs_work_to_a_new_home() {
    let rig = project();
    rig.job("job", &[], "echo more >> list");
    rig.cli(&["store", "backup", "../backup"]);
    rig.cli(&["daemon", "stop"]);
    rig.sh("cd ../home; chmod -R u+rwx .; rm -r store contents worktrees");
    rig.cli(&["store", "restore", "../backup"]);
    rig.cli(&["merge", "job"]);
    assert_eq!(rig.read("list"), "start\nmore\n");
}

#[test]
fn pruning_after_a_restore_spares_the_work_of_later_jobs() {
    let rig = project();
    rig.cli(&["store", "backup", "../backup"]);
    rig.job("later", &[], "touch made");
    rig.cli(&["daemon", "stop"]);
    rig.cli(&["store", "restore", "../backup"]);
    rig.cli(&["store", "prune"]);
    has(rig.sh("find ../home/worktrees -name made"), "made");
}

/// Changes that two sides can both make.
const SHARED_CHANGES: [&str; 6] = [
    "mkdir package; touch package/__init__.py",
    "echo same > 'a \"näme\"'",
    "rm list",
    "rm list; mkdir list; touch list/inner",
    "chmod +x lib.sh",
    "printf '\\0\\1' > list",
];

#[test]
fn two_jobs_that_share_a_change_both_land() {
    for change in SHARED_CHANGES {
        let rig = project();
        rig.job("one", &SUITE, &format!("{change}; touch one"));
        rig.job("two", &SUITE, &format!("{change}; touch two"));
        rig.cli(&["merge", "one", "two", "--commit"]);
        assert_eq!(rig.sh("git diff --name-only HEAD~; git status --short"), "two\n", "{change}");
    }
}

#[test]
fn a_job_lands_on_a_change_that_the_user_has_staged_too() {
    for change in SHARED_CHANGES {
        let rig = project();
        rig.job("job", &SUITE, &format!("{change}; touch more"));
        rig.sh(&format!("{change}; git add --all"));
        rig.cli(&["merge", "job", "--commit"]);
        assert_eq!(rig.sh("git ls-files more; git status --short"), "more\n", "{change}");
    }
}

#[test]
fn a_commit_that_is_refused_for_a_staged_file_does_not_write_that_file() {
    let rig = project();
    rig.job("job", &SUITE, "echo theirs > made");
    rig.sh("echo mine > made; git add made; rm made");
    has(rig.refusal(&["merge", "job", "--commit"]), "what you have staged");
    assert_eq!(rig.sh("git status --short"), "AD made\n");
}

/// Starts to commit the project's one job. Returns what names the merge.
fn start_commit(rig: &mut Rig) -> Value {
    let jobs = list(&rig.connect().call("job/list", json!({ "cwd": rig.work }))["data"]);
    let job = &jobs[0]["id"];
    let request =
        json!({ "threadIds": [job], "idempotencyKey": "k", "target": "commit", "message": "Land" });
    rig.connect().call("merge/start", request);
    json!({ "threadId": job, "idempotencyKey": "k" })
}

fn end_of_merge(rig: &mut Rig, merge: &Value) -> Value {
    eventually("it has ended", || {
        Some(rig.connect().call("merge/wait", merge.clone())["end"].take()).filter(Value::is_object)
    })
}

/// Kills the daemon when the job's commit is on the branch and in the index, and no file is written.
fn cut_before_the_files(rig: &mut Rig) -> Value {
    rig.start();
    rig.job("job", &SUITE, "touch made");
    // The first pass writes the scratch copy.
    rig.arm("patch.before_reserve", "wait 1");
    let merge = start_commit(rig);
    eventually("the files are next", || rig.is_waiting().then_some(()));
    rig.kill();
    rig.let_go();
    assert_eq!(rig.sh("git log -1 --format=%s; git status --short"), "Land\n D made\n");
    merge
}

#[test]
fn what_a_cut_merge_has_staged_is_taken_back_if_another_commit_comes_first() {
    let mut rig = project();
    let merge = cut_before_the_files(&mut rig);
    // As if the kill had come before the branch moved.
    rig.sh("git reset -q --soft HEAD~");
    rig.sh("echo more >> list; git commit -qm Other list; touch own; git add own");
    rig.start();

    let end = end_of_merge(&mut rig, &merge);
    assert_eq!(end["type"], "merged", "{end}");
    assert_eq!(rig.sh("git log -2 --format=%s; git status --short"), "Land\nOther\nA  own\n");
}

#[test]
fn an_index_that_a_cut_merge_has_left_behind_its_commit_is_brought_up() {
    let mut rig = project();
    let merge = cut_before_the_files(&mut rig);
    // As if a power cut had lost the new index, and kept the branch.
    rig.sh("git reset -q HEAD~ -- made");
    rig.start();

    let end = end_of_merge(&mut rig, &merge);
    assert_eq!(end["type"], "merged", "{end}");
    assert_eq!(rig.sh("git log -1 --format=%s; git status --short"), "Land\n");
}

#[test]
fn of_two_merges_at_once_the_second_is_checked_with_the_first() {
    let mut rig = project();
    rig.start();
    rig.job("rename", &SUITE, "echo 'new() { true; }' > lib.sh");
    rig.job("use", &SUITE, "echo '. ./lib.sh; old' > tests/uses");
    let jobs = list(&rig.connect().call("job/list", json!({ "cwd": rig.work }))["data"]);
    let mut merges = Vec::new();
    let mut client = rig.connect();
    for job in each(&jobs, "id") {
        client.call("merge/start", json!({ "threadIds": [job], "idempotencyKey": job }));
        merges.push(json!({ "threadId": job, "idempotencyKey": job }));
    }

    let ends: Vec<_> = merges.iter().map(|merge| end_of_merge(&mut rig, merge)).collect();
    assert_eq!(ends.iter().filter(|end| end["type"] == "merged").count(), 1, "{ends:?}");
    rig.sh(SUITE[1]);
}
