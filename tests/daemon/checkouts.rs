//! A job sees the user's project, cannot touch it, and loses nothing.

use crate::rig::*;

const DEPENDENCY: [(&str, &str); 3] = [
    (".gitignore", "node_modules\ndist\n.env\n"),
    ("node_modules/dep/index", "one\n"),
    ("a", "1\n"),
];

#[test]
#[ignore = "needs user namespaces"]
fn it_sees_the_project_as_the_user_has_it_at_the_same_path() {
    let rig = Rig::with_files(&DEPENDENCY);
    rig.sh("git switch -qc topic; echo 2 > a; echo new > staged; git add staged; echo KEY > .env");
    let look =
        "pwd; git branch --show-current; git status --short; cat .env node_modules/dep/index";
    assert_eq!(rig.job("job", &[], look), 0);
    has(&rig.model.results()[0], &rig.sh(look));
    assert_eq!(rig.report("job")["standing"], "unchanged");
}

#[test]
fn nothing_reaches_the_users_project_before_a_merge() {
    let rig = Rig::with_files(&DEPENDENCY);
    rig.sh("git branch other; echo 2 > a; git stash -q");
    let look = "git for-each-ref refs/heads refs/tags; git stash list; cat .git/config a node_modules/dep/index";
    let before = rig.sh(look);
    let harm = "git branch -D other; git stash drop; git tag junk; echo 3 > a; git commit -qam mine; \
        rm -rf node_modules && mkdir node_modules && echo all-$((1+1))";
    assert_eq!(rig.job("job", &[], harm), 0);
    has(&rig.model.results()[0], "all-2");
    assert_eq!(rig.sh(look), before);
}

#[test]
fn the_user_may_rewrite_and_collect_their_history_meanwhile() {
    let rig = Rig::with_files(&[("a", "1\n")]);
    rig.sh("echo 2 > a; git commit -qam second");
    rig.job("job", &[], "touch made");
    rig.sh("git update-ref -d $(git for-each-ref --format='%(refname)' refs/selvedge); git reset -q --hard HEAD~");
    rig.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    rig.cli(&["run", "--thread", "job", &script(&[shell("git log --format=%s; git show HEAD:a")])]);
    has(rig.model.results().last().unwrap(), "second\nstart\n2\n");
}

#[test]
fn ignored_files_that_it_made_are_named_and_merged_and_dependencies_are_not() {
    let mut rig = Rig::with_files(&DEPENDENCY);
    rig.start();
    let work = "mkdir dist; echo wheel > dist/w; echo two > node_modules/dep/index";
    assert_eq!(rig.job("job", &["--until", "test -e dist/w"], work), 0);
    rig.kill();
    let report = rig.report("job");
    assert_eq!(
        report["files"],
        json!([{ "path": "dist/w", "added": 1, "removed": 0, "isIgnored": true }])
    );
    assert_eq!(report["changedDependencies"], json!(["node_modules"]));

    rig.cli(&["merge", "job"]);
    assert_eq!(rig.sh("cat dist/w node_modules/dep/index"), "wheel\none\n");
}

#[test]
fn a_merge_is_exact_and_undo_takes_all_of_it_back() {
    let rig = Rig::with_files(&[("tool", "true\n"), ("grows", "a file\n")]);
    let work = r"chmod +x tool; ln -s tool alias; rm grows; mkdir grows; echo x > grows/in; \
        printf '\0\1' > $(printf 'odd\377'); git init -q made; echo y > made/file";
    let look =
        "find . -name .git -prune -o ! -type d -printf '%p %y %m %l %s\\n' | LC_ALL=C sort | od -c";
    let before = rig.sh(look);
    let twin = Rig::with_files(&[("tool", "true\n"), ("grows", "a file\n")]);
    twin.sh(work);

    rig.job("job", &[], work);
    rig.cli(&["merge", "job"]);
    assert_eq!(rig.sh(look), twin.sh(look));
    rig.cli(&["undo", "job"]);
    assert_eq!(rig.sh(look), before);
}

#[test]
fn merges_at_one_time_keep_each_others_lines() {
    let rig = Rig::new();
    rig.sh("seq 60 > lines");
    rig.make_repository();
    let names = ["10", "20", "30", "40", "50"].map(|line| format!("line{line}"));
    for name in &names {
        rig.job(name, &[], &format!("sed -i s/^{}$/{name}/ lines", &name[4..]));
    }
    let merges = names.each_ref().map(|name| rig.command(&["merge", name]));
    std::thread::scope(|scope| {
        for mut merge in merges {
            scope.spawn(move || assert!(merge.output().unwrap().status.success()));
        }
    });
    assert_eq!(rig.sh("grep -c line lines"), "5\n");
}

#[test]
fn it_can_start_from_a_commit() {
    let rig = Rig::with_files(&[("a", "1\n")]);
    rig.sh("git tag first; echo 2 > a; git commit -qam second; touch draft");
    rig.cli(&["run", "--from", "first", &script(&[shell("cat a; ls")])]);
    has(&rig.model.results()[0], "1\na\nhold\n");
    has(rig.refusal(&["run", "--from", "frist", "go"]), "no commit \"frist\"");
}

#[test]
fn a_set_up_that_makes_a_dependency_folder_finds_none_there() {
    let rig = Rig::with_files(&DEPENDENCY);
    rig.configure("setup = 'cp -r \"$SELVEDGE_SOURCE/node_modules\" node_modules'");
    assert_eq!(rig.job("job", &[], "ls node_modules"), 0);
    assert!(rig.model.results()[0].ends_with("\ndep\n"), "{:?}", rig.model.results());
}

#[test]
fn a_patch_and_an_edit_change_the_jobs_files_alone() {
    let rig = Rig::with_files(&[("list", "start\n")]);
    let edit =
        call("edit_file", json!({ "path": "list", "old_string": "start", "new_string": "edited" }));
    rig.cli(&["run", "--worktree", &script(&[patch("*** Add File: deep/new\n+patched"), edit])]);
    assert_eq!(rig.sh("git status --short"), "");
    rig.cli(&["merge", "."]);
    assert_eq!(rig.sh("cat deep/new list"), "patched\nedited\n");
}
