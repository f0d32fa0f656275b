//! Making, joining and leaving a fleet.

use std::{fs, os::unix::fs::PermissionsExt};

use super::cluster::Cluster;
use crate::rig::*;

#[test]
fn each_wrong_step_names_its_remedy() {
    let rig = Rig::new();
    rig.make_repository();
    has(rig.refusal(&["run", "--on", "big", "hello"]), "selvedge fleet join");
    has(rig.refusal(&["worker", "--label", "big"]), "selvedge fleet join");
    has(rig.refusal(&["worker", "--label", "a.b"]), "is no label");
    has(rig.refusal(&["schedule", "add", "--every", "1h", "--on", "big", "x"]), "on this machine");
    has(rig.refusal(&["fleet", "init", "f", "--nodes", "a,b"]), "one, three or five");
    has(rig.refusal(&["fleet", "init", "f", "--nodes", "a/b"]), "is no node");
    rig.cli(&["fleet", "init", "f", "--nodes", "127.0.0.1"]);
    has(rig.read("f/node-1.conf"), r#""sync_interval": "always""#);
    let mode = fs::metadata(rig.work.join("f/join.toml")).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
    has(rig.refusal(&["fleet", "init", "f", "--nodes", "127.0.0.1"]), "holds a fleet already");
    rig.write("torn.toml", "servers = []\npassword = \"hunter2");
    let refusal = rig.refusal(&["fleet", "join", "torn.toml"]);
    assert!(refusal.contains("line 2") && !refusal.contains("hunter2"), "{refusal}");
}

#[test]
#[ignore = "needs a NATS server"]
fn only_the_credentials_let_a_machine_in() {
    let cluster = Cluster::new(1);
    let stranger = Rig::new();
    let file = fs::read_to_string(cluster.parent.path("fleet/join.toml")).unwrap();
    let without = Vec::from_iter(file.lines().filter(|line| !line.starts_with("password")));
    for wrong in [file.replace("password = \"", "password = \"x"), without.join("\n")] {
        stranger.write("join.toml", wrong);
        has(stranger.refusal(&["fleet", "join", "join.toml"]), "refuses this machine");
    }
    stranger.write("join.toml", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    stranger.cli(&["fleet", "join", "join.toml"]);
    has(stranger.cli(&["fleet", "status"]), "node-1  leader");
}

#[test]
#[ignore = "needs a NATS server"]
fn a_task_waits_for_its_label_and_a_drained_worker_finishes_and_takes_no_more() {
    let cluster = Cluster::new(1);
    cluster.send("first", &[], &[shell(&format!("touch running; {HOLD}"))]);
    let shows = |words: &str| {
        eventually(words, || cluster.parent.cli(&["ls", "--json"]).contains(words).then_some(()))
    };
    shows("no worker has the label big");
    assert_eq!(cluster.status()["tasks"][0]["state"], "queued");

    let mut worker = cluster.worker("anvil", "");
    let folder = worker.await_file("running");
    has(cluster.parent.cli(&["fleet", "status"]), "anvil  big  1 of 4 slots busy");
    cluster.parent.cli(&["fleet", "drain", "anvil"]);
    cluster.send("second", &[], &[]);
    fs::remove_file(folder.join("hold")).unwrap();
    assert_eq!(cluster.wait("first"), Some(0));
    eventually("the worker ends", || worker.process.has_succeeded().then_some(()));
    shows("no worker has the label big");
    cluster.parent.cli(&["interrupt", "second"]);
    assert_eq!((cluster.wait("second"), worker.rig.model.requests().len()), (Some(130), 2));
}

#[test]
#[ignore = "needs a NATS server"]
fn a_chunk_is_sent_once_and_removed_when_no_task_needs_it() {
    let cluster = Cluster::new(1);
    let worker = cluster.worker("anvil", "");
    let mut random = fastrand::Rng::with_seed(1);
    cluster.parent.write("large", Vec::from_iter((0..8_000_000).map(|_| random.u8(..))));
    let stored_after = |name| {
        cluster.parent.write("first", name);
        cluster.send(name, &[], &[]);
        assert_eq!(cluster.wait(name), Some(0));
        cluster.status()["chunkBytes"].as_u64().unwrap()
    };
    let once = stored_after("one");
    let twice = stored_after("another");
    assert!(once > 8_000_000 && twice - once < 1_100_000, "{once} {twice}");

    cluster.parent.configure("fleet.keep_workspace_seconds = 0");
    stored_after("last");
    eventually("the engine is empty", || {
        let status = cluster.status();
        (status["tasks"] == json!([]) && status["chunkBytes"] == 0).then_some(())
    });
    worker.await_tidy();
}

#[test]
#[ignore = "needs a NATS server"]
fn a_message_of_a_later_release_is_refused_with_the_remedy() {
    let cluster = Cluster::new(1);
    cluster.send("job", &[], &[]);
    eventually("the task is queued", || (cluster.status()["tasks"] != json!([])).then_some(()));

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let engine = super::cluster::jetstream_of(&cluster.parent).await;
        let tasks = engine.get_stream("selvedge-tasks").await.unwrap();
        let task = tasks.get_last_raw_message_by_subject("selvedge.tasks.>").await.unwrap();
        let later = json!({ "version": 1000 }).to_string();
        engine.publish(task.subject, later.into()).await.unwrap().await.unwrap();
    });
    assert_eq!(cluster.wait("job"), Some(3));
    has(cluster.parent.cli(&["report", "job"]), "upgrade it");
}
