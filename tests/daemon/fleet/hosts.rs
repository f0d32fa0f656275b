//! Programs that embed the runtime and send work away.

use std::time::Duration;

use selvedge::{
    Answer, Budget, Builder, Message, NewThread, Runtime, Setup, Thread, TurnEnd, testing,
};

use super::cluster::Cluster;
use crate::rig::*;

fn join(cluster: &Cluster, folder: &str) {
    let mut command = cluster.parent.command(&["fleet", "join", "../fleet/join.toml"]);
    assert!(command.env("SELVEDGE_HOME", cluster.parent.path(folder)).status().unwrap().success());
}

fn host(rig: &Rig) -> Builder {
    Builder::new(rig.path("own")).setup(&Setup::load(&rig.home).unwrap()).sandbox_helper(BINARY)
}

async fn start(rig: &Rig, runtime: &Runtime, label: &str) -> selvedge::Result<Thread> {
    let settings = Setup::load(&rig.home).unwrap().settings(&rig.work).unwrap();
    runtime.start(NewThread::from(settings).on(label)).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a NATS server"]
async fn a_host_is_a_member_of_its_own_and_leaves_the_daemons_tasks_alone() {
    let cluster = Cluster::new(1);
    let rig = &cluster.parent;
    let tasks = || cluster.status()["tasks"].as_array().unwrap().len();
    cluster.send("job", &[], &[say("the daemon's")]);
    eventually("it is queued", || (tasks() == 1).then_some(()));

    let runtime = host(rig).build().await.unwrap();
    has(start(rig, &runtime, "big").await.err().unwrap().to_string(), "joined no fleet");
    join(&cluster, "own");
    let astray = start(rig, &runtime, "nobody").await.unwrap();
    astray.send("hello").await.unwrap();
    eventually("that is queued too", || (tasks() == 2).then_some(()));
    astray.interrupt(None).await.unwrap();
    eventually("the host has swept", || (tasks() == 1).then_some(()));

    let _worker = cluster.worker("anvil", "");
    let thread = start(rig, &runtime, "big").await.unwrap();
    assert_eq!(thread.run(script(&[say("the host's")])).await.unwrap().answer, "the host's");
    assert_eq!(cluster.wait("job"), Some(0));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a NATS server"]
async fn a_host_with_a_policy_sends_nothing_away() {
    let cluster = Cluster::new(1);
    join(&cluster, "own");
    let runtime = host(&cluster.parent).policy(|_| None).build().await.unwrap();
    has(start(&cluster.parent, &runtime, "big").await.err().unwrap().to_string(), "policy");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a NATS server"]
async fn the_clock_stands_while_a_task_waits_for_a_worker_or_a_person() {
    let (cluster, clock) = (Cluster::new(1), testing::Clock::default());
    let (rig, hour) = (&cluster.parent, Duration::from_secs(3600));
    join(&cluster, "own");
    let builder = testing::builder(rig.path("own"), &clock).setup(&Setup::load(&rig.home).unwrap());
    let runtime = builder.sandbox_helper(BINARY).build().await.unwrap();
    let thread = start(rig, &runtime, "big").await.unwrap();
    let mut budget = Budget::default();
    budget.seconds = Some(600);
    let message = Message::from(script(&[escalated("true")])).budget(budget);
    let turn = thread.send(message).await.unwrap();
    eventually("it is queued", || cluster.status()["tasks"].get(0).map(drop));
    clock.advance(hour);

    let _worker = cluster.worker("anvil", "");
    let ask = eventually("it asks", || Some(thread.info().unwrap().asks.first()?.id));
    clock.advance(hour);
    thread.answer(ask, Answer::Accept).await.unwrap();
    assert_eq!(thread.finished(turn).await.unwrap().0, TurnEnd::Completed);
}
