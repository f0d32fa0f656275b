//! Workers, nodes and parents that die or freeze.

use std::{collections::HashMap, fs, time::Duration};

use nix::sys::signal::Signal;

use super::cluster::{Cluster, Worker};
use crate::rig::*;

const LEASE: Duration = Duration::from_secs(2);
const SHORT_LEASE: &str = "fleet.lease_seconds = 2";

fn held() -> [Value; 2] {
    [shell(&format!("echo x >> running; {HOLD}")), shell("echo x >> later")]
}

#[test]
#[ignore = "needs a NATS server"]
fn a_worker_that_comes_back_in_time_repeats_nothing_while_the_parent_is_down() {
    let mut cluster = Cluster::new(1);
    let mut worker = cluster.worker("anvil", "");
    cluster.parent.start();
    cluster.send("job", &[], &held());
    let folder = worker.await_file("running");
    cluster.parent.kill();
    worker.process.kill();
    worker.process.revive();
    fs::remove_file(folder.join("hold")).unwrap();
    eventually("it ends", || (cluster.status()["tasks"][0]["state"] == "ended").then_some(()));
    cluster.parent.start();
    assert_eq!(cluster.wait("job"), Some(0));
    cluster.parent.cli(&["merge", "job"]);
    assert_eq!(cluster.parent.sh("cat running later"), "x\nx\n");
}

#[test]
#[ignore = "needs a NATS server"]
fn a_frozen_worker_is_fenced_and_its_task_is_tried_again_or_ends_as_unknown() {
    for flags in [&[][..], &["--once"]] {
        let cluster = Cluster::new(1);
        let mut frozen = cluster.worker("anvil", SHORT_LEASE);
        cluster.send("job", flags, &held());
        let folder = frozen.await_file("running");
        frozen.process.freeze();
        fs::remove_file(folder.join("hold")).unwrap();
        let other = cluster.worker("forge", SHORT_LEASE);
        if flags.is_empty() {
            fs::remove_file(other.await_file("running").join("hold")).unwrap();
            assert_eq!(cluster.wait("job"), Some(0));
            has(cluster.parent.cli(&["receipts", "job", "--json"]), "2 attempts");
        } else {
            assert_eq!((cluster.wait("job"), other.rig.model.requests().len()), (Some(3), 0));
            has(cluster.parent.cli(&["receipts", "job"]), "unknown");
        }
        frozen.process.revive();
        frozen.await_tidy();
        assert_eq!(frozen.rig.model.requests().len(), 1);
    }
}

#[test]
#[ignore = "needs a NATS server"]
fn an_outage_of_the_whole_engine_takes_no_task_from_a_healthy_worker() {
    let mut cluster = Cluster::new(1);
    let healthy = cluster.worker("anvil", SHORT_LEASE);
    cluster.send("job", &[], &held());
    let folder = healthy.await_file("running");
    let eager = cluster.worker("forge", SHORT_LEASE);
    cluster.nodes[0].kill();
    // The outage itself, and then the time in which a wrong claim would come.
    std::thread::sleep(3 * LEASE);
    cluster.nodes[0].revive();
    std::thread::sleep(3 * LEASE);
    fs::remove_file(folder.join("hold")).unwrap();
    assert_eq!((cluster.wait("job"), eager.rig.model.requests().len()), (Some(0), 0));
}

fn cause_a_fault(cluster: &mut Cluster, workers: &mut [Worker], random: &mut fastrand::Rng) {
    let lasts = LEASE.mul_f32(2.5 * random.f32().powi(2));
    let which = random.usize(..3);
    let freezes = random.bool();
    let process = match random.u8(..5) {
        0 | 1 => &mut workers[which].process,
        2 | 3 => &mut cluster.nodes[which],
        _ => {
            signal(cluster.parent.pid(), Signal::SIGSTOP);
            std::thread::sleep(lasts / 2);
            if freezes {
                return signal(cluster.parent.pid(), Signal::SIGCONT);
            }
            cluster.parent.kill();
            return drop(cluster.parent.start());
        }
    };
    if freezes {
        process.freeze()
    } else {
        process.kill()
    }
    std::thread::sleep(lasts);
    process.revive();
}

#[test]
#[ignore = "needs a NATS server"]
fn each_of_a_hundred_tasks_has_one_result_through_random_faults() {
    const TASKS: usize = 100;
    const AT_ONCE: usize = 4;
    let mut cluster = Cluster::new(3);
    let mut random = fastrand::Rng::with_seed(19);
    let mut workers = ["anvil", "forge", "lathe"].map(|name| cluster.worker(name, SHORT_LEASE));
    cluster.parent.start();
    let name = |task| format!("task-{task:03}");
    for task in 0..TASKS {
        let write = |word| shell(&format!("echo {word} >> {}; sleep 0.3", name(task)));
        cluster.send(&name(task), &[], &[write("one"), write("two"), say(&name(task))]);
        if task % AT_ONCE == AT_ONCE - 1 {
            cause_a_fault(&mut cluster, &mut workers, &mut random);
        }
    }
    let mut attempts = HashMap::<_, usize>::new();
    for name in (0..TASKS).map(name) {
        let rig = &cluster.parent;
        let status = rig.try_cli(&["wait", &name, "--timeout", "5m"]).status;
        let receipts = rig.cli(&["receipts", &name, "--json"]);
        assert!(status.success(), "{name}: {receipts}");
        assert_eq!(receipts.matches(r#""tool":"fleet""#).count(), 1, "{receipts}");
        rig.cli(&["merge", &name]);
        assert_eq!(rig.read(&name), "one\ntwo\n");
        *attempts.entry(receipts.contains(" attempts")).or_default() += 1;
    }
    println!("tasks by whether they took several attempts: {attempts:?}");
    workers.iter().for_each(Worker::await_tidy);
    eventually("no task is left", || (cluster.status()["tasks"] == json!([])).then_some(()));
}

#[test]
#[ignore = "needs a NATS server"]
fn a_full_engine_is_named_and_its_task_goes_on_once_it_has_room() {
    let mut cluster = Cluster::new(1);
    let limit_storage = |cluster: &mut Cluster, bytes: u64| {
        let file = "../fleet/node-1.conf";
        let mut config: Value = serde_json::from_str(&cluster.parent.read(file)).unwrap();
        config["jetstream"]["max_file_store"] = bytes.into();
        cluster.nodes[0].kill();
        cluster.parent.write(file, serde_json::to_string_pretty(&config).unwrap());
        cluster.nodes[0].revive();
    };
    assert_eq!(cluster.status()["trouble"], Value::Null);
    limit_storage(&mut cluster, 2 << 20);
    let mut random = fastrand::Rng::with_seed(1);
    cluster.parent.write("large", Vec::from_iter((0..4 << 20).map(|_| random.u8(..))));
    cluster.send("large", &[], &[say("done")]);
    for command in [&["fleet", "status"][..], &["report", "large"]] {
        eventually("it says that the engine is full", || {
            text(&cluster.parent.try_cli(command).stdout).contains("engine is full").then_some(())
        });
    }

    limit_storage(&mut cluster, 1 << 30);
    eventually("the engine is back", || {
        cluster.parent.try_cli(&["fleet", "status"]).status.success().then_some(())
    });
    let _worker = cluster.worker("one", "");
    assert_eq!(cluster.wait("large"), Some(0));
    assert_eq!(cluster.status()["trouble"], Value::Null);
}
