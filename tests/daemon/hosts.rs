//! Hosts that serve their runtime, use the daemon's set-up, or drive a daemon.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use selvedge::{Builder, Daemon, Goal, Setup, TurnEnd, history::ActivityState};

use crate::{examples::example, rig::*};

fn http(address: &str, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{request} HTTP/1.0\r\nContent-Length: 6\r\n\r\nbroken").unwrap();
    stream
}

fn body(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn the_command_line_answers_a_hosts_workflow_and_starts_no_daemon_in_its_place() {
    let rig = Rig::new();
    let serve = || {
        let mut host =
            example(&rig, "service").arg(&rig.home).stdout(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(host.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        eventually("it listens", || {
            rig.try_cli(&["daemon", "status"]).status.success().then_some(())
        });
        (host, link.split('/').nth(2).unwrap().to_string())
    };
    let (mut host, address) = serve();
    let _waiting = http(&address, "POST /refunds/17");
    eventually("it asks", || rig.cli(&["ls"]).contains("needs you").then_some(()));
    host.kill().unwrap();
    host.wait().unwrap();
    has(rig.refusal(&["ls"]), "belongs to a program that is not running");

    let (mut host, address) = serve();
    has(body(http(&address, "GET /agents/index.html")), "<title>Selvedge");
    has(body(http(&address, "GET /agents/socket")), "401");
    rig.cli(&["approve", "--answer", "yes"]);
    has(body(http(&address, "POST /refunds/17")), "refunded under");
    has(rig.cli(&["agents", "refund 17"]), "Should we refund this? broken");
    rig.cli(&["daemon", "stop"]);
    assert!(host.wait().unwrap().success());
}

#[test]
fn a_host_that_asks_for_it_gets_the_daemons_model_and_the_trusted_projects_rules() {
    let rig = Rig::new();
    rig.write(".selvedge/config.toml", "[[rules]]\ndecision = 'deny'\nprefix = 'touch'\n");
    rig.cli(&["trust", "--yes"]);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let setup = Setup::load(&rig.home).unwrap();
        let runtime = Builder::new(rig.path("own"))
            .setup(&setup)
            .sandbox_helper(BINARY)
            .build()
            .await
            .unwrap();
        let thread = runtime.start(setup.settings(&rig.work).unwrap()).await.unwrap();
        let peek = format!("cat {}/config.toml > seen", rig.home.display());
        let run =
            thread.run(script(&[shell("touch made"), shell(&peek), say("over")])).await.unwrap();
        assert_eq!(
            (run.answer.as_str(), rig.work.join("made").exists(), rig.read("seen").as_str()),
            ("over", false, "")
        );
    });
}

#[test]
fn the_typed_client_drives_a_daemon_through_a_kill() {
    let mut rig = Rig::new();
    let daemon = Daemon::at(&rig.home);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        assert!(daemon.threads(1).await.unwrap_err().to_string().contains("selvedge daemon start"));
        rig.start();
        let thread = daemon.start(&rig.work).await.unwrap();
        let task = script(&[
            shell(&format!("echo ran >> runs; {HOLD}")),
            escalated("true"),
            say(r#"{"value": 3}"#),
        ]);
        let own = daemon.clone();
        let running = tokio::spawn(async move { own.run_as::<u8>(thread, &task).await });
        rig.await_file("runs");
        rig.kill();
        let mut watching = rig.start().resume(&thread.to_string());
        rig.release();
        watching.await_activity("needsPerson");
        let (ask, _) = daemon.thread(thread).await.unwrap().asks[0];
        assert!(daemon.answer(thread, ask, selvedge::Answer::Accept).await.unwrap());
        assert_eq!((running.await.unwrap().unwrap(), rig.read("runs").as_str()), (3, "ran\n"));

        let run = daemon.run(thread, &script(&[])).await.unwrap();
        assert!(run.end == TurnEnd::Completed && run.usage.total() > 0);
        daemon.set_goal(thread, Goal::new("fail").until("false")).await.unwrap();
        assert_eq!(daemon.wait(thread).await.unwrap().state, ActivityState::Blocked);
    });
}
