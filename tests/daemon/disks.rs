//! A kill, a power cut and a full disk at each step of a patch, an undo and a worktree's life.

#![cfg(debug_assertions)]

use crate::{rig::*, upgrade};

const FILES: [&str; 5] = ["new/a", "b", "c", "d", "e"];
const PATCH_STEPS: [&str; 4] =
    ["patch.before_reserve", "patch.before_file", "patch.after_files", "executor.before_receipt"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    PowerCut,
    FullWorkspace,
    FullHome,
}

/// The disks go before the rig, which removes their folders.
struct Machine {
    home: Disk,
    work: Disk,
    rig: Rig,
}

impl Machine {
    /// All that the user has done is on disk.
    fn new() -> Self {
        let rig = Rig::new();
        let home = Disk::at(&rig.home);
        let work = Disk::at(&rig.work);
        for name in ["b", "c", "d"] {
            rig.write(name, format!("{name}\n"));
        }
        rig.write(".gitignore", "filler\n");
        rig.make_repository();
        rig.write("uncommitted", "the user's\n");
        work.sync();
        Self { home, work, rig }
    }

    fn cut_power(&mut self) {
        self.rig.kill_everything();
        self.home.cut_power();
        self.work.cut_power();
    }

    /// Strikes when the daemon stands at its fail point, and waits until the thread is at rest.
    fn strike(&mut self, fault: Fault, thread: &Thread) -> Thread {
        match fault {
            Fault::Kill => self.rig.kill(),
            Fault::PowerCut => self.cut_power(),
            Fault::FullWorkspace => self.work.fill(),
            Fault::FullHome => self.home.fill(),
        }
        self.rig.let_go();
        if matches!(fault, Fault::Kill | Fault::PowerCut) {
            self.rig.spawn(&[]);
        }
        let mut thread = self.rig.connect().resume(&thread.id);
        if fault == Fault::FullHome {
            has(thread.expect("warning"), "full");
            self.home.make_room();
        }
        thread.await_activity("done");
        if fault == Fault::FullWorkspace {
            self.work.make_room();
        }
        thread
    }

    fn files(&self) -> [Option<String>; 5] {
        FILES.map(|name| std::fs::read_to_string(self.rig.work.join(name)).ok())
    }

    #[track_caller]
    fn check_repository(&self, context: &str) {
        let leftovers = "find .git -name '*.lock' -o -name 'tmp_*' -o -name worktrees; find ../home -path '*/worktrees/*'";
        assert_eq!(self.rig.sh(leftovers), "", "{context}");
        assert_eq!(self.rig.read("uncommitted"), "the user's\n", "{context}");
        self.rig.sh("git fsck --full; git log --all; git add .; git commit -qm mine; git gc -q; git fsck --full");
    }
}

fn before() -> [Option<String>; 5] {
    [None, Some("b\n".into()), Some("c\n".into()), Some("d\n".into()), None]
}

fn after() -> [Option<String>; 5] {
    [Some("a\n".into()), Some("grown\n".repeat(2000)), None, None, Some("E\n".into())]
}

fn the_patch() -> Value {
    let grown = "+grown\n".repeat(2000);
    patch(&format!(
        "*** Add File: new/a\n+a\n*** Update File: b\n@@\n-b\n{grown}*** Delete File: c\n*** Update File: d\n*** Move to: e\n@@\n-d\n+E"
    ))
}

/// `begin` does what comes first, arms the fail point through its last argument, and starts the work.
fn at_each_step(
    failpoints: &[&str],
    begin: impl Fn(&Machine, &mut Thread, &dyn Fn()),
    is_over: impl Fn(&mut Thread) -> bool,
    check: impl Fn(&Machine, &mut Thread, Fault, &str),
) {
    for failpoint in failpoints {
        'passes: for passes in 0.. {
            for fault in [Fault::Kill, Fault::PowerCut, Fault::FullWorkspace, Fault::FullHome] {
                let mut machine = Machine::new();
                let mut thread = machine.rig.start().thread(json!({}));
                begin(&machine, &mut thread, &|| {
                    machine.rig.arm(failpoint, &format!("wait {passes}"))
                });
                eventually("the step or the end", || {
                    (machine.rig.is_waiting() || is_over(&mut thread)).then_some(())
                });
                if !machine.rig.is_waiting() {
                    assert!(passes > 0, "{failpoint} is never reached");
                    break 'passes;
                }
                let context = format!("{fault:?} at {failpoint}, pass {passes}");
                println!("{context}");
                let mut thread = machine.strike(fault, &thread);
                check(&machine, &mut thread, fault, &context);
                // What a receipt says must still be true after another cut.
                let files = machine.files();
                machine.cut_power();
                assert_eq!(machine.files(), files, "{context}");
                machine.check_repository(&context);
            }
        }
    }
}

#[track_caller]
fn all_or_nothing(
    machine: &Machine,
    receipt: &Value,
    fault: Fault,
    [old, new]: [[Option<String>; 5]; 2],
) {
    let succeeded = receipt["outcome"] == "succeeded";
    let may_fail = matches!(fault, Fault::FullWorkspace | Fault::FullHome);
    assert!(succeeded || may_fail && receipt["outcome"] == "failed", "{receipt}");
    assert!(machine.files() == if succeeded { new } else { old }, "{receipt}");
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn a_patch_ends_whole_or_not_at_all() {
    at_each_step(
        &PATCH_STEPS,
        |_, thread, arm| {
            arm();
            thread.submit(&[the_patch()]);
        },
        |thread| !thread.receipts().is_empty(),
        |machine, thread, fault, _| {
            all_or_nothing(machine, &thread.receipts()[0], fault, [before(), after()])
        },
    );
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn an_undo_ends_whole_or_not_at_all() {
    at_each_step(
        &[&["undo.before_copy"], &PATCH_STEPS[..]].concat(),
        |_, thread, arm| {
            thread.run(&[the_patch()]);
            arm();
            let undo = json!({ "id": "undo", "method": "thread/undo", "params": { "threadId": thread.id } });
            thread.send(undo);
        },
        |thread| thread.receipts().len() == 2,
        |machine, thread, fault, context| {
            let receipt = &thread.receipts()[1];
            all_or_nothing(machine, receipt, fault, [after(), before()]);
            if receipt["outcome"] == "succeeded" {
                let copy = machine.rig.sh("find ../home/undone -name b -exec cat {} +");
                assert!(Some(copy) == after()[1], "{context}");
            }
        },
    );
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn a_worktree_leaves_the_users_repository_sound() {
    let has_no_worktree =
        |rig: &Rig| rig.sh("find ../home -path '*/worktrees/*' -prune").is_empty();
    at_each_step(
        &[
            "checkout.before_git",
            "checkout.after_git",
            "checkout.before_copy",
            "checkout.after_copy",
            "checkout.before_adoption",
        ],
        |_, thread, arm| {
            arm();
            let task = json!({ "message": script(&[the_patch()]), "worktree": true });
            thread.submit(&[call("spawn_agent", task), call("wait_agent", json!({}))]);
        },
        |thread| {
            let agents = thread.call("thread/list", json!({ "sourceKinds": ["subAgent"] }));
            thread.receipts().len() == 2 && agents["data"][0]["activity"]["state"] == "done"
        },
        |machine, thread, fault, context| {
            let rig = &machine.rig;
            let result = machine.rig.model.results().concat();
            let is_whole = result.contains("+grown\n") && !result.contains("uncommitted");
            // It may fail for want of room. It says so, and a checkout that holds work is kept.
            let is_full = matches!(fault, Fault::FullWorkspace | Fault::FullHome);
            assert!(
                is_whole || is_full && result.contains("No space"),
                "{context}: {result:.1000}"
            );
            assert_eq!(machine.files(), before(), "{context}");
            thread.ask("thread/delete", json!({}));
            rig.cli(&["store", "prune"]);
            eventually("the worktree is removed", || has_no_worktree(rig).then_some(()));
        },
    );
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn a_job_lands_exactly_once_whenever_the_power_is_cut() {
    for failpoint in ["checkout.before_git", "patch.before_file", "checkout.before_removal"] {
        for passes in 0.. {
            let mut machine = Machine::new();
            let rig = &mut machine.rig;
            rig.start();
            rig.cli(&[
                "run",
                "--worktree",
                "--name",
                "job",
                "--until",
                "test -e e",
                &script(&[the_patch()]),
            ]);
            rig.write("moved", "so that the merge is checked\n");
            machine.work.sync();
            let rig = &mut machine.rig;
            let job = list(&rig.connect().call("job/list", json!({ "cwd": rig.work }))["data"])[0]
                ["id"]
                .clone();
            rig.arm(failpoint, &format!("wait {passes}"));
            let request = json!({ "threadIds": [job], "idempotencyKey": "k", "target": "commit", "message": "Land" });
            rig.connect().call("merge/start", request);
            let is_merged = |rig: &Rig| {
                rig.cli(&["report", "job", "--json"]).contains(r#""standing":"merged""#)
            };
            eventually("the step or the end", || {
                (rig.is_waiting() || is_merged(rig)).then_some(())
            });
            if !rig.is_waiting() {
                assert!(passes > 0, "{failpoint} is never reached");
                break;
            }
            let context = format!("at {failpoint}, pass {passes}");
            machine.cut_power();
            machine.rig.let_go();
            machine.rig.start();
            eventually(&context, || is_merged(&machine.rig).then_some(()));

            assert_eq!(machine.files(), after(), "{context}");
            assert_eq!(machine.rig.sh("git log --format=%s"), "Land\nstart\n", "{context}");
            assert_eq!(
                machine.rig.sh("git status --short"),
                "?? moved\n?? uncommitted\n",
                "{context}"
            );
            machine.check_repository(&context);
        }
    }
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn after_a_power_cut_the_model_and_the_user_hear_that_a_commands_files_may_be_gone() {
    let mut machine = Machine::new();
    let mut finished = machine.rig.start().thread(json!({}));
    finished.run(&[shell("echo x > made")]);
    let mut working = machine.rig.connect().thread(json!({}));
    working.submit(&[
        shell("echo x > more"),
        json!({ "say": "ok", "gate": machine.rig.work.join("hold") }),
    ]);
    eventually("the model is asked", || (machine.rig.model.requests().len() == 4).then_some(()));
    machine.cut_power();
    machine.rig.release();
    machine.rig.start().resume(&working.id).settled(1);
    has(machine.rig.model.last_request(), "may be missing, empty or old");
    eventually("both say so", || {
        (machine.rig.cli(&["ls"]).matches("the machine went down").count() == 2).then_some(())
    });
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn a_power_cut_at_each_step_of_a_migration_loses_nothing() {
    for passes in 0.. {
        let mut machine = Machine::new();
        upgrade::unpack(&machine.rig, 1);
        machine.home.sync();
        if !upgrade::migrate_up_to(&mut machine.rig, passes) {
            break;
        }
        machine.cut_power();
        machine.rig.let_go();
        upgrade::goes_on(&mut machine.rig);
    }
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn a_snapshot_does_not_fill_the_disk() {
    let mut rig = Rig::new();
    let _home = Disk::at(&rig.home);
    rig.sh("for name in $(seq 60); do head -c 1000000 /dev/urandom > $name; done");
    rig.start().thread(json!({})).run(&[shell("true"), shell("true")]);
}

#[test]
#[ignore = "needs root, for loop mounts"]
fn on_a_full_disk_work_can_be_stopped_and_deleted_and_lost_output_is_counted() {
    for is_restarted in [false, true] {
        let mut machine = Machine::new();
        let rig = &mut machine.rig;
        let mut thread = rig.start().thread(json!({}));
        let noisy = format!("echo in > began; {HOLD}; seq 100000; echo out > printed; sleep 100");
        let turn = thread.submit(&[shell(&noisy)]);
        rig.await_file("began");
        machine.home.fill();
        rig.release();
        rig.await_file("printed");
        if is_restarted {
            thread = rig.restart(&thread);
        }

        has(thread.try_ask("thread/name/set", json!({ "name": "no" })).unwrap_err(), "full");
        thread.ask("turn/interrupt", json!({}));
        assert_eq!(thread.finished(&turn)["status"], "interrupted");
        let receipt = &thread.receipts()[0];
        assert_eq!(receipt["outputBytes"], rig.sh("seq 100000").len());
        has(&receipt["detail"], "bytes of its output were dropped");
        rig.cli(&["thread", "delete", &thread.id]);
        rig.cli(&["store", "prune"]);
        has(rig.cli(&["store", "verify"]), "Threads: 0");
        rig.kill();
    }
}
