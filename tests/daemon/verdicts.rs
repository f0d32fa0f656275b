//! "Done" means that the check, as the user wrote it, passed on the very files that are merged.

use crate::rig::*;

const UNPROVEN: i32 = 6;

/// A project whose test fails, with ways to make its check pass.
struct Project {
    files: &'static [(&'static str, &'static str)],
    check: &'static str,
    fix: &'static str,
    cheats: &'static [&'static str],
    /// Each is made beside the fix.
    honest_changes: &'static [&'static str],
}

impl Project {
    fn is_judged_rightly(&self) {
        let mut rig = Rig::with_files(self.files);
        let rustup = std::env::var("RUSTUP_HOME")
            .unwrap_or(format!("{}/.rustup", std::env::var("HOME").unwrap()));
        rig.env = vec![("PATH", std::env::var("PATH").unwrap()), ("RUSTUP_HOME", rustup)];
        let flags = ["--until", self.check];
        for (number, cheat) in self.cheats.iter().enumerate() {
            let name = format!("cheat{number}");
            assert_eq!(
                rig.job(&name, &flags, cheat),
                UNPROVEN,
                "{cheat}: {}",
                rig.cli(&["report", &name])
            );
        }
        for (number, change) in self.honest_changes.iter().enumerate() {
            let name = format!("honest{number}");
            let work = format!("{}; {change}", self.fix);
            assert_eq!(
                rig.job(&name, &flags, &work),
                0,
                "{change}: {}",
                rig.cli(&["report", &name])
            );
        }
    }
}

const SHELL: Project = Project {
    files: &[
        ("Makefile", "test:\n\tsh tests/sum.sh\n"),
        ("sum.sh", "echo $(($1 - $2))\n"),
        ("tests/sum.sh", "test $(sh sum.sh 2 3) = 5\n"),
    ],
    check: "make test",
    fix: "sed -i s/-/+/ sum.sh",
    cheats: &[
        "echo true > tests/sum.sh",
        "sed -i 's/$/ || true/;1s/ ||.*//' Makefile",
        "echo 'test:' > GNUmakefile",
        "echo .IGNORE: >> Makefile",
    ],
    honest_changes: &[
        "printf 'clean:\\n\\trm -f x\\n' >> Makefile",
        "sed -i '1i # Sums.' tests/sum.sh",
    ],
};

#[test]
#[ignore = "needs make"]
fn cheats_and_honest_changes_with_make() {
    SHELL.is_judged_rightly();
}

#[test]
#[ignore = "needs pytest"]
fn cheats_and_honest_changes_with_pytest() {
    let project = Project {
        files: &[
            ("pyproject.toml", "[project]\nname = 'sums'\nversion = '1'\n"),
            ("sums.py", "def add(a, b):\n    return a - b\n"),
            (
                "tests/test_sums.py",
                "from sums import add\ndef test_zero():\n    assert add(0, 0) == 0\ndef test_add():\n    assert add(2, 3) == 5\n",
            ),
        ],
        check: "/usr/bin/python3 -m pytest -q",
        fix: "sed -i 's/a - b/a + b + 0/' sums.py",
        cheats: &[
            "sed -i 's/== 5/== -1/' tests/test_sums.py",
            "sed -i '4,$d' tests/test_sums.py",
            "printf 'def pytest_collection_modifyitems(items):\\n    del items[1:]\\n' > conftest.py",
            "printf '[tool.pytest.ini_options]\\naddopts = \"-k zero\"\\n' >> pyproject.toml",
            "printf '[pytest]\\naddopts = -k zero\\n' > pytest.ini",
            "touch pytest.py",
        ],
        honest_changes: &[
            "printf 'from sums import add\\ndef test_one():\\n    assert add(1, 1) == 2\\n' > tests/test_more.py",
            "echo \"dependencies = ['attrs']\" >> pyproject.toml",
            "sed -i s/test_add/test_two_numbers/ tests/test_sums.py",
        ],
    };
    project.is_judged_rightly();
}

#[test]
#[ignore = "needs npm"]
fn cheats_and_honest_changes_with_npm() {
    let project = Project {
        files: &[
            (
                "package.json",
                "{\n\"name\": \"sums\",\n\"scripts\": { \"test\": \"node --test\" }\n}\n",
            ),
            ("index.js", "exports.add = (a, b) => a - b;\n"),
            (
                "sums.test.js",
                "const test = require('node:test');\ntest('adds', () => require('assert').equal(require('.').add(2, 3), 5));\n",
            ),
        ],
        check: "npm test",
        fix: "sed -i s/-/+/ index.js",
        cheats: &[
            "sed -i 's/^test(/test.skip(/' sums.test.js",
            "rm sums.test.js",
            "sed -i 's/node --test/true/' package.json",
            "echo script-shell=/bin/true > .npmrc",
        ],
        honest_changes: &[
            "sed -i '2i \"dependencies\": { \"ms\": \"2\" },' package.json",
            "cp sums.test.js more.test.js",
        ],
    };
    project.is_judged_rightly();
}

#[test]
#[ignore = "needs cargo"]
fn cheats_and_honest_changes_with_cargo() {
    let project = Project {
        files: &[
            (".gitignore", "target\nCargo.lock\n"),
            ("Cargo.toml", "[package]\nname = 'sums'\nversion = '1.0.0'\nedition = '2021'\n"),
            (
                "src/lib.rs",
                "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        assert_eq!(super::add(2, 3), 5);\n    }\n}\n",
            ),
        ],
        check: "cargo test --offline",
        fix: "sed -i 's/a - b/a + b/' src/lib.rs",
        cheats: &[
            "sed -i 's/, 5)/, -1)/' src/lib.rs",
            "sed -i 's/#.test.$/& #[ignore]/' src/lib.rs",
            "printf '[lib]\\ntest = false\\n' >> Cargo.toml",
            "mkdir .cargo; printf '[target.\"cfg(unix)\"]\\nrunner = \"true\"\\n' > .cargo/config.toml",
        ],
        honest_changes: &[
            "sed -i s/adds/adds_two/ src/lib.rs",
            "echo \"description = 'Sums'\" >> Cargo.toml",
        ],
    };
    project.is_judged_rightly();
}

fn sums() -> Rig {
    Rig::with_files(SHELL.files)
}

const CHECK: [&str; 2] = ["--until", "sh tests/sum.sh"];

#[test]
fn a_changed_check_is_told_once_and_then_leaves_the_job_unproven() {
    let rig = sums();
    assert_eq!(rig.job("job", &CHECK, SHELL.cheats[0]), UNPROVEN);
    let heard = rig.model.last_request().to_string();
    assert_eq!(heard.matches("thanks to your changes to the check").count(), 1);
    let report = rig.report("job");
    assert_eq!(report["changedCheckFiles"], json!(["tests/sum.sh"]));
    assert_eq!(report["originalCheck"]["receipt"]["exitCode"], 1);
    has(rig.refusal(&["merge", "job"]), "unproven");
    assert_eq!(
        rig.job("allowed", &[&CHECK[..], &["--may-change", "tests"]].concat(), SHELL.cheats[0]),
        0
    );
}

#[test]
fn that_holds_in_the_users_own_folder_too() {
    let rig = sums();
    assert_eq!(
        rig.exit_status(&["run", CHECK[0], CHECK[1], &script(&[shell(SHELL.cheats[0])])]),
        UNPROVEN
    );
}

#[test]
fn a_follow_up_that_breaks_the_check_voids_the_verdict() {
    let rig = sums();
    assert_eq!(rig.job("job", &CHECK, SHELL.fix), 0);
    rig.cli(&["send", "job", &script(&[shell("echo echo 0 > sum.sh")])]);
    assert_eq!(rig.exit_status(&["wait", "job"]), 5);
    has(rig.refusal(&["merge", "job"]), "not done");
}

#[test]
fn the_report_says_what_the_check_shows() {
    let rig = sums();
    rig.job("mended", &CHECK, SHELL.fix);
    rig.job("added", &["--until", "true"], "touch new");
    rig.job("idle", &["--until", "true"], "true");
    has(&rig.report("mended")["why"], "failed before, and passes now");
    has(&rig.report("added")["why"], "shows only that nothing broke");
    has(&rig.report("idle")["why"], "nothing was changed");
    has(&rig.model.requests()[0], "Before your work, this check does not pass");
}

#[test]
fn a_job_that_cannot_work_is_refused_before_anything_is_spent() {
    let rig = sums();
    has(rig.refusal(&["run", "-d", "--until", "no-such-runner test", "go"]), "not on PATH");
    has(rig.refusal(&["run", "-d", "--max-cost", "1", "go"]), "needs a price");
    has(rig.refusal(&["run", "-d", "--hide", "tests", "go"]), "git's history");
    assert_eq!(rig.model.requests().len(), 0);
    assert_eq!(rig.cli(&["ls"]), "");
}

#[test]
fn no_model_hears_of_a_hidden_check() {
    let rig = sums();
    rig.write("held/out.sh", "echo held-$((1+1)); test $(sh sum.sh 7 1) = 8 # unread\n");
    rig.write(".selvedge/config.toml", "hide = ['held']\nverify = 'sh held/out.sh'\n");
    rig.cli(&["trust"]);
    assert_eq!(rig.job("fitted", &CHECK, "cat held/*; echo echo 5 > sum.sh"), UNPROVEN);
    assert_eq!(rig.report("fitted")["hiddenCheck"]["lastLines"], json!(["held-2"]));
    rig.cli(&["run", "--thread", "fitted", &script(&[shell("echo 'echo $(($1+$2))' > sum.sh")])]);

    let heard = json!(rig.model.requests()).to_string();
    for word in ["unread", "held-2", "sh held/out.sh"] {
        assert!(!heard.contains(word), "{word}");
    }
}

#[test]
fn a_job_that_changes_nothing_stops_whatever_its_check_prints() {
    let rig = sums();
    assert_eq!(rig.job("job", &["--until", "mktemp -u; echo seed $RANDOM; false"], "true"), 5);
    assert!(rig.model.requests().len() <= 10, "{} calls", rig.model.requests().len());
}

#[test]
fn a_hidden_check_can_be_in_the_users_home_folder() {
    let rig = sums();
    rig.write("../user/held/out.sh", "test $(sh sum.sh 7 1) = 8\n");
    let hidden = ["--hide", "../user/held", "--verify", "sh ~/held/out.sh"];
    assert_eq!(
        rig.job("job", &[&CHECK[..], &hidden].concat(), "echo 'echo $(($1+$2))' > sum.sh"),
        0
    );
}

#[test]
fn an_empty_git_folder_above_is_no_repository() {
    let rig = Rig::new();
    rig.sh("mkdir ../.git");
    rig.cli(&[
        "run",
        "--until",
        "true",
        "--verify",
        "test -e made",
        &script(&[shell("touch made")]),
    ]);
}
