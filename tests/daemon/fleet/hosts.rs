//! Programs that embed the runtime and send work away.

use std::time::Duration;

use selvedge::{
    Answer, Budget, Builder, Message, NewThread, Runtime, Setup, Thread, TurnEnd, testing,
};

use super::cluster::Cluster;
use crate::rig::*;

/// A host with the set-up of the cluster's parent, and a folder of its own.
struct Host<'a> {
    rig: &'a Rig,
    runtime: Runtime,
    tokio: tokio::runtime::Runtime,
}

impl<'a> Host<'a> {
    fn new(rig: &'a Rig, builder: Builder) -> Self {
        let builder = builder.setup(&Setup::load(&rig.home).unwrap()).sandbox_helper(BINARY);
        let tokio = tokio::runtime::Runtime::new().unwrap();
        Self { rig, runtime: tokio.block_on(builder.build()).unwrap(), tokio }
    }

    fn join(&self) {
        let mut command = self.rig.command(&["fleet", "join", "../fleet/join.toml"]);
        let joined = command.env("SELVEDGE_HOME", self.runtime.home()).output().unwrap();
        assert!(joined.status.success(), "{}", text(&joined.stderr));
    }

    fn start(&self, label: &str) -> selvedge::Result<Thread> {
        let settings = Setup::load(&self.rig.home).unwrap().settings(&self.rig.work).unwrap();
        self.tokio.block_on(self.runtime.start(NewThread::from(settings).on(label)))
    }

    fn queue_entries(&self) -> u64 {
        self.tokio.block_on(async {
            let queue =
                super::cluster::jetstream_of(self.rig).await.get_stream("selvedge-queue").await;
            queue.unwrap().get_info().await.unwrap().state.messages
        })
    }
}

#[test]
#[ignore = "needs a NATS server"]
fn a_host_is_a_member_of_its_own_and_sweeps_only_its_own_tasks() {
    let cluster = Cluster::new(1);
    let host = Host::new(&cluster.parent, Builder::new(cluster.parent.path("own")));
    let holds = |count: usize| {
        let tasks = cluster.status()["tasks"].as_array()?.len();
        (tasks == count && host.queue_entries() == count as u64).then_some(())
    };
    cluster.send("job", &[], &[say("the daemon's")]);
    eventually("it is queued", || holds(1));

    has(host.start("big").err().unwrap().to_string(), "joined no fleet");
    host.join();
    let astray = host.start("nobody").unwrap();
    host.tokio.block_on(astray.send("hello")).unwrap();
    eventually("that is queued too", || holds(2));
    host.tokio.block_on(astray.interrupt(None)).unwrap();
    eventually("the host has swept", || holds(1));

    let _worker = cluster.worker("anvil", "");
    let thread = host.start("big").unwrap();
    let run = host.tokio.block_on(thread.run(script(&[say("the host's")]))).unwrap();
    assert_eq!((run.answer.as_str(), cluster.wait("job")), ("the host's", Some(0)));
}

#[test]
#[ignore = "needs a NATS server"]
fn a_host_with_a_policy_sends_nothing_away() {
    let cluster = Cluster::new(1);
    let builder = Builder::new(cluster.parent.path("own")).policy(|_| None);
    let host = Host::new(&cluster.parent, builder);
    host.join();
    has(host.start("big").err().unwrap().to_string(), "policy");
}

#[test]
#[ignore = "needs a NATS server"]
fn the_clock_stands_while_a_task_waits_for_a_worker_or_a_person() {
    let cluster = Cluster::new(1);
    let clock = testing::Clock::default();
    let host = Host::new(&cluster.parent, testing::builder(cluster.parent.path("own"), &clock));
    host.join();
    let thread = host.start("big").unwrap();
    let hour = Duration::from_secs(3600);
    let mut budget = Budget::default();
    budget.seconds = Some(600);
    let message = Message::from(script(&[escalated("true")])).budget(budget);
    let turn = host.tokio.block_on(thread.send(message)).unwrap();
    eventually("it is queued", || cluster.status()["tasks"].get(0).map(drop));
    clock.advance(hour);

    let _worker = cluster.worker("anvil", "");
    let ask = eventually("it asks", || Some(thread.info().unwrap().asks.first()?.id));
    clock.advance(hour);
    host.tokio.block_on(thread.answer(ask, Answer::Accept)).unwrap();
    assert_eq!(host.tokio.block_on(thread.finished(turn)).unwrap().0, TurnEnd::Completed);
}
