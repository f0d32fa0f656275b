//! What passes between a parent and a task on a worker, and what does not.

use super::cluster::Cluster;
use crate::rig::*;

/// A scripted call costs one dollar.
const PRICE: &str = "[models.'chat/scripted']\ninput_price = 10000\noutput_price = 0\n";

#[test]
#[ignore = "needs a NATS server"]
fn a_job_gets_the_files_as_they_are_and_its_changes_and_cost_come_back() {
    let mut cluster = Cluster::new(1);
    cluster.parent.env.push(("PRIVATE_NOTE", "stays here".into()));
    let worker = cluster.worker("anvil", PRICE);
    let rig = &cluster.parent;
    rig.write("draft", "uncommitted\n");
    rig.write("tests/check.sh", "test -e made\n");
    let work = "cat kept draft > made; echo \"$PRIVATE_NOTE\" >> made; rm kept; echo true > tests/check.sh; echo x > .git/hooks/pre-commit; printf '\\0\\377' > blob";
    let flags = ["--until", "sh tests/check.sh", "--protect", "tests", "--max-cost", "10"];
    cluster.send("job", &flags, &[shell(work), say("all made")]);
    assert_eq!(cluster.wait("job"), Some(0), "{}", rig.cli(&["show", "job"]));
    assert_eq!((rig.read("made"), rig.model.requests().len()), (String::new(), 0));
    has(rig.cli(&["diff", "--all", "job"]), "+uncommitted");
    has(rig.cli(&["receipts", "job"]), "cat kept draft");
    has(rig.cli(&["show", "job"]), "all made");
    has(rig.cli(&["report", "job"]), &format!("${}.00", worker.rig.model.requests().len()));

    rig.cli(&["merge", "job"]);
    let merged =
        "cat made tests/check.sh; od -An -tx1 blob; test ! -e kept -a ! -e .git/hooks/pre-commit";
    assert_eq!(rig.sh(merged), "committed\nuncommitted\n\ntest -e made\n 00 ff\n");
}

#[test]
#[ignore = "needs a NATS server"]
fn a_child_reports_to_its_parent_and_stops_at_its_share() {
    let mut cluster = Cluster::new(1);
    let worker = cluster.worker("anvil", PRICE);
    cluster.parent.configure(PRICE);
    let child = json!({ "on": "big", "message": script(&vec![shell("echo x >> steps"); 50]) });
    let steps = [call("spawn_agent", child), call("wait_agent", json!({ "timeout_ms": 60_000 }))];
    let rig = &mut cluster.parent;
    rig.cli(&["run", "--max-cost", "11", &script(&steps)]);
    has(rig.model.last_request(), "budget");
    let spent = worker.rig.model.requests().len();
    assert!((1..=5).contains(&spent), "{spent}");
    has(rig.cli(&["report"]), &format!("${}.00", spent + rig.model.requests().len()));
}

#[test]
#[ignore = "needs a NATS server"]
fn approvals_input_and_interrupts_pass_through_the_parents_commands() {
    let cluster = Cluster::new(1);
    let worker = cluster.worker("anvil", PRICE);
    let rig = &cluster.parent;
    let outside = worker.rig.work.join("allowed");
    let mut steps = vec![escalated(&format!("echo yes > {}", outside.display()))];
    steps.extend(vec![shell("touch running; sleep 0.2"); 300]);
    cluster.send("job", &["--max-cost", "1000"], &steps);
    let asked = eventually("it asks", || {
        Some(rig.cli(&["approvals"])).filter(|asks| asks.contains("echo yes"))
    });
    has(&asked, "on a worker labelled big");
    assert!(!outside.exists());
    rig.cli(&["approve"]);
    worker.await_file("running");
    assert_eq!(worker.rig.read("allowed"), "yes\n");

    rig.cli(&["send", "job", "mind the gap"]);
    eventually("the worker's model has the message", || {
        worker.rig.model.last_request().to_string().contains("mind the gap").then_some(())
    });
    rig.cli(&["interrupt", "job"]);
    assert_eq!(cluster.wait("job"), Some(130));
    has(rig.cli(&["diff", "--all", "job"]), "running");

    if let Ok(fixture) = std::env::var("NEW_FIXTURE") {
        rig.cli(&["daemon", "stop"]);
        rig.sh(&format!("tar -C ../home --sparse --owner 0 --group 0 -czf '{fixture}' store"));
    }
}

#[test]
#[ignore = "needs a NATS server"]
fn a_question_is_answered_at_the_parent() {
    let cluster = Cluster::new(1);
    let worker = cluster.worker("anvil", "");
    let rig = &cluster.parent;
    let questions = json!([{ "id": "colour", "question": "Which colour?" }]);
    cluster.send("job", &[], &[call("request_user_input", json!({ "questions": questions }))]);
    eventually("it asks", || rig.cli(&["approvals"]).contains("Which colour?").then_some(()));
    rig.cli(&["approve", "--answer", "madder"]);
    assert_eq!(cluster.wait("job"), Some(0));
    has(&worker.rig.model.results()[0], "madder");
}

#[test]
#[ignore = "needs a NATS server"]
fn a_child_has_no_more_than_both_sides_allow() {
    let cluster = Cluster::new(1);
    let attempt = |config: &str, flags: &[&str], name: &str| {
        let worker = cluster.worker(name, config);
        let write = format!("echo out > {}", worker.rig.work.join("escaped").display());
        cluster.send(name, flags, &[shell(&write), escalated(&write), shell("touch inside")]);
        assert_eq!(cluster.wait(name), Some(0));
        has(cluster.parent.cli(&["diff", "--all", name]), "inside");
        assert_eq!(worker.rig.read("escaped"), "");
    };
    attempt("sandbox_mode = 'danger-full-access'", &["--ask-for-approval", "never"], "open");
    attempt("approval_policy = 'never'", &["--sandbox", "danger-full-access"], "closed");
}

#[test]
#[ignore = "needs a NATS server"]
fn changes_come_back_through_gits_conversions() {
    let cluster = Cluster::new(1);
    let _worker = cluster.worker("anvil", "");
    let rig = &cluster.parent;
    rig.sh("printf 'one\\r\\n' > old.txt && mkdir folder && touch folder/x && git add -A");
    rig.sh("echo '*.txt text=auto' > .gitattributes && git config core.autocrlf true");
    let edit = "printf 'two\\r\\n' | tee -a kept >> old.txt; rm -r folder; touch folder";
    cluster.send("job", &[], &[shell(edit)]);
    assert_eq!(cluster.wait("job"), Some(0), "{}", rig.cli(&["show", "job"]));
    let diff = rig.cli(&["diff", "--all", "job"]);
    assert_eq!((diff.matches("+two").count(), diff.matches("\n-").count()), (2, 2), "{diff}");
    has(&diff, "b/folder\nnew file");
    has(&diff, "b/folder/x\ndeleted file");
}

#[test]
#[ignore = "needs a NATS server"]
fn tasks_that_wait_together_stay_within_the_days_limit() {
    let cluster = Cluster::new(1);
    cluster.parent.configure("[budget.day]\ncost = 8\n");
    let names = ["one", "two", "three"];
    for name in names {
        cluster.send(name, &[], &vec![shell("echo x >> steps"); 20]);
    }
    eventually("all are queued", || {
        (cluster.status()["tasks"].as_array()?.len() == names.len()).then_some(())
    });
    let worker = cluster.worker("anvil", PRICE);
    names.iter().for_each(|name| assert_eq!(cluster.wait(name), Some(4)));
    assert_eq!(worker.rig.model.requests().len(), 4 + 2 + 1);
}

#[test]
#[ignore = "needs a NATS server"]
fn a_threads_limits_go_along() {
    let cluster = Cluster::new(1);
    cluster.parent.configure("[budget.thread]\nmodel_calls = 3\n");
    let worker = cluster.worker("anvil", "");
    cluster.send("job", &[], &vec![shell("echo x >> steps"); 20]);
    assert_eq!(cluster.wait("job"), Some(4));
    assert_eq!(worker.rig.model.requests().len(), 3);
}

#[test]
fn a_task_of_format_2_opens() {
    let rig = Rig::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/fleet-2.tar.gz");
    rig.sh(&format!("tar -xzf '{fixture}' -C ../home --no-same-owner"));
    has(rig.cli(&["store", "verify"]), "Threads: 1");
    has(rig.cli(&["show", "job"]), "mind the gap");
    has(rig.cli(&["receipts", "job"]), "echo yes");
    assert_eq!(rig.try_cli(&["wait", "job"]).status.code(), Some(130));
}
