use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use crate::rig::*;

#[test]
fn a_backup_is_taken_during_a_turn_and_its_restore_holds_the_turn_back() {
    let (mut rig, mut thread) = Rig::with_thread();
    thread.submit(&[shell(&format!("echo first >> runs; {HOLD}")), shell("echo second >> runs")]);
    rig.await_file("runs");
    rig.cli(&["store", "backup", "../backup"]);
    rig.release();
    thread.settled(1);
    has(rig.refusal(&["store", "restore", "../backup"]), "daemon stop");
    rig.kill();
    rig.cli(&["store", "restore", "../backup"]);

    let mut thread = rig.start().resume(&thread.id);
    has(
        thread.try_ask("turn/start", Thread::input(&[], json!({}))).unwrap_err(),
        "selvedge store resume",
    );
    rig.cli(&["store", "resume", "--interrupt"]);
    assert_eq!(each(&thread.settled(1), "status"), ["interrupted"]);
    assert_eq!(
        (each(&thread.receipts(), "outcome"), &*rig.read("runs")),
        (vec![json!("unknown")], "first\nsecond\n")
    );
    thread.run(&[]);
}

#[test]
fn prune_has_a_dry_run_and_frees_archived_threads_and_snapshots() {
    let (rig, mut thread) = Rig::with_thread();
    thread.run(&[shell("echo x > file")]);
    thread.ask("thread/archive", json!({}));
    has(
        rig.cli(&["store", "prune", "--archived-days", "1", "--dry-run"]),
        "Would remove 0 threads",
    );
    has(
        rig.cli(&["store", "prune", "--archived-days", "0", "--dry-run"]),
        "Would remove 1 thread, and 3 folders",
    );
    assert_eq!(thread.turns().len(), 1);
    rig.cli(&["store", "prune", "--archived-days", "0"]);
    assert_eq!(
        (rig.cli(&["ls", "--archived"]), rig.home.join("snapshots").read_dir().unwrap().count()),
        (String::new(), 0)
    );
}

#[test]
fn damage_is_reported_or_harmless_and_never_runs_a_command_again() {
    type Damage = fn(&PathBuf, &File, u64);
    let table: [(&str, Damage); 5] = [
        ("a flipped byte", |_, file, end| file.write_all_at(&[0xa5], end / 2).unwrap()),
        ("a flipped byte near the end", |_, file, end| {
            file.write_all_at(&[0xa5], end - 40).unwrap()
        }),
        ("a zeroed block", |_, file, end| file.write_all_at(&[0; 4096], end / 2).unwrap()),
        ("a cut tail", |_, file, end| file.set_len(end * 2 / 3).unwrap()),
        ("a deleted journal", |path, _, _| fs::remove_file(path).unwrap()),
    ];
    for (name, damage) in table {
        let (mut rig, mut thread) = Rig::with_thread();
        thread.run(&[0, 1, 2, 3, 4, 5].map(|number| shell(&format!("echo {number} >> runs"))));
        rig.kill();
        let journal = PathBuf::from(rig.sh("ls $PWD/../home/store/db/*.jnl").trim());
        let end = fs::read(&journal).unwrap().iter().rposition(|byte| *byte != 0).unwrap();
        damage(&journal, &File::options().write(true).open(&journal).unwrap(), end as u64);

        let report = rig.refusal(&["ls"]);
        has(format!("{name}: {report}"), "the store is damaged");
        has(
            rig.cli(&["store", "verify", "--salvage"]),
            &format!("thread {} lost records", thread.id),
        );
        rig.cli(&["store", "resume", "--interrupt"]);
        assert_eq!(rig.cli(&["run", &script(&[])]), "done\n");
        assert_eq!(rig.read("runs"), "0\n1\n2\n3\n4\n5\n", "{name}");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn on_a_full_disk_nothing_starts_reads_go_on_and_work_resumes_when_there_is_room() {
    let mut rig = Rig::new();
    rig.socket = rig.path("outside.sock");
    let on_small_disk = "cp ../home/config.toml .. && mount -t tmpfs -o size=40m small ../home && cp ../config.toml ../home && exec \"$0\" \"$@\"";
    rig.wrapper = ["unshare", "-Urm", "sh", "-c", on_small_disk].map(String::from).into();
    let mut thread = rig.start().thread(json!({}));
    let filler = format!("/proc/{}/root{}/filler", rig.pid(), rig.home.display());
    thread.submit(&[shell(&format!("echo first >> runs; {HOLD}")), shell("echo second >> runs")]);
    rig.await_file("runs");
    has(rig.sh(&format!("cat /dev/zero 2>&1 > {filler} || true")), "No space left");
    rig.release();

    has(thread.try_ask("thread/queue/add", Thread::input(&[], json!({}))).unwrap_err(), "full");
    has(thread.expect("warning"), "full");
    assert_eq!(
        (each(&thread.turns(), "status"), &*rig.read("runs")),
        (vec![json!("inProgress")], "first\n")
    );
    fs::remove_file(filler).unwrap();
    assert_eq!(each(&thread.settled(1), "status"), ["completed"]);
    assert_eq!(
        (each(&thread.receipts(), "outcome"), &*rig.read("runs")),
        (vec![json!("succeeded"); 2], "first\nsecond\n")
    );
}
