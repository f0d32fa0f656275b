//! Real NATS servers on loopback, and machines that have joined them.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command},
};

use nix::sys::signal::Signal;

use crate::rig::*;

/// A program that a test may kill, freeze and start again.
pub struct Process {
    command: Command,
    child: Option<Child>,
}

impl Process {
    fn new(mut command: Command, log: PathBuf) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command.stderr(log);
        let mut process = Self { command, child: None };
        process.revive();
        process
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }

    pub fn freeze(&self) {
        signal(self.child.as_ref().unwrap().id().into(), Signal::SIGSTOP);
    }

    pub fn revive(&mut self) {
        match &self.child {
            Some(child) => signal(child.id().into(), Signal::SIGCONT),
            None => self.child = Some(self.command.spawn().unwrap()),
        }
    }

    pub fn has_succeeded(&mut self) -> bool {
        let status = self.child.as_mut().unwrap().try_wait().unwrap();
        status.is_some_and(|status| status.success())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Worker {
    pub process: Process,
    pub rig: Rig,
}

pub struct Cluster {
    pub nodes: Vec<Process>,
    pub parent: Rig,
}

fn free_node() -> String {
    // Below the ports that the kernel hands out, and on an address that no other test has.
    let address = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
    let is_free = |port| TcpListener::bind((&*address, port)).is_ok();
    let port = (12_000..14_000).find(|port| is_free(*port) && is_free(port + 2000)).unwrap();
    format!("{address}:{port}")
}

impl Cluster {
    /// The parent has a repository, and has joined.
    pub fn new(nodes: usize) -> Self {
        let found = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nats-server"))
            .output()
            .unwrap();
        assert!(found.status.success(), "{}", text(&found.stderr));
        let parent = Rig::new();
        parent.write("kept", "committed\n");
        parent.make_repository();
        let addresses = Vec::from_iter((0..nodes).map(|_| free_node())).join(",");
        parent.cli(&["fleet", "init", "../fleet", "--nodes", &addresses]);
        let node = |number| {
            let mut command = Command::new(text(&found.stdout).trim());
            command.arg("-c").arg(parent.path(&format!("fleet/node-{number}.conf")));
            Process::new(command, parent.path(&format!("node-{number}.log")))
        };
        let nodes = (1..=nodes).map(node).collect();
        parent.cli(&["fleet", "join", "../fleet/join.toml"]);
        Self { nodes, parent }
    }

    /// It has the label `big`, and a model of its own.
    pub fn worker(&self, name: &str, config: &str) -> Worker {
        let rig = Rig::new();
        rig.configure(config);
        rig.cli(&["fleet", "join", self.parent.path("fleet/join.toml").to_str().unwrap()]);
        let command = rig.command(&["worker", "--label", "Big", "--slots", "4", "--name", name]);
        Worker { process: Process::new(command, rig.path("stderr")), rig }
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.parent.cli(&["fleet", "status", "--json"])).unwrap()
    }

    /// Starts a task in the background.
    pub fn send(&self, name: &str, flags: &[&str], steps: &[Value]) {
        let run = ["run", "--detach", "--on", "big", "--name", name];
        self.parent.cli(&[&run, flags, &[&script(steps)]].concat());
    }

    pub fn wait(&self, name: &str) -> Option<i32> {
        self.parent.try_cli(&["wait", name, "--timeout", "60s"]).status.code()
    }
}

impl Worker {
    /// The workspace of a task, once that holds `file`.
    pub fn await_file(&self, file: &str) -> PathBuf {
        eventually(file, || {
            let folders = fs::read_dir(self.rig.home.join("worktrees")).ok()?.flatten();
            folders.map(|entry| entry.path()).find(|folder| folder.join(file).exists())
        })
    }

    pub fn await_tidy(&self) {
        eventually("the worker has removed its attempts", || {
            let left = fs::read_dir(self.rig.home.join("worktrees")).map_or(0, Iterator::count);
            (left == 0).then_some(())
        });
    }
}

/// The engine itself, as the machine that made the fleet reaches it.
pub async fn jetstream_of(parent: &Rig) -> async_nats::jetstream::Context {
    let fleet: toml::Table =
        std::fs::read_to_string(parent.path("fleet/join.toml")).unwrap().parse().unwrap();
    let field = |name: &str| fleet[name].as_str().unwrap().to_string();
    let options =
        async_nats::ConnectOptions::with_user_and_password(field("user"), field("password"))
            .add_root_certificates(parent.path("fleet/ca.pem"));
    async_nats::jetstream::new(
        options.connect(fleet["servers"][0].as_str().unwrap()).await.unwrap(),
    )
}
