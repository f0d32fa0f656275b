//! A daemon, its home, a workspace and a scripted model, in a scratch folder.

mod client;
mod disk;
mod model;
pub mod providers;
mod site;

use std::{
    fs::{self, File},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

pub use client::{Client, Thread};
pub use disk::Disk;
pub use model::{Model, call, escalated, failing, patch, say, script, shell, together};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
pub use serde_json::{Value, json};
pub use site::Site;

pub const BINARY: &str = env!("CARGO_BIN_EXE_selvedge");
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// Part of a command that lasts until [`Rig::release`], or until the rig is gone.
pub const HOLD: &str = "while [ -e hold ]; do sleep 0.02; done";

pub struct Rig {
    pub model: Model,
    pub home: PathBuf,
    pub work: PathBuf,
    pub socket: PathBuf,
    pub root: tempfile::TempDir,
    /// Words to put before the binary's name.
    pub wrapper: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// Under /tmp, where a confined patch can count its passes.
    failpoints: tempfile::TempDir,
    daemon: Option<Child>,
}

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text:.4000}");
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

pub fn list(value: &Value) -> Vec<Value> {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}")).clone()
}

/// One field of each.
pub fn each(values: &[Value], field: &str) -> Vec<Value> {
    values.iter().map(|value| value[field].clone()).collect()
}

pub fn signal(pid: u64, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

impl Rig {
    pub fn new() -> Self {
        // Not under /tmp, which the sandbox may write to.
        let root = tempfile::Builder::new()
            .prefix("selvedge-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir_in("/var/tmp")
            .unwrap();
        let [home, work, _] = ["home", "work", "user"]
            .map(|name| root.path().join(name))
            .map(|folder| fs::create_dir(&folder).map(|()| folder).unwrap());
        let rig = Self {
            model: Model::start(),
            socket: home.join("app.sock"),
            home,
            work,
            root,
            wrapper: Vec::new(),
            env: Vec::new(),
            failpoints: tempfile::tempdir_in("/tmp").unwrap(),
            daemon: None,
        };
        rig.configure("");
        rig.write("hold", "");
        rig
    }

    /// Its workspace is a repository in which these files are committed, unless they are ignored.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let rig = Self::new();
        for (name, content) in files {
            rig.write(name, content);
        }
        rig.make_repository();
        rig
    }

    /// Starts a job in a checkout, whose agent runs `work`. Returns the exit status of its end.
    pub fn job(&self, name: &str, flags: &[&str], work: &str) -> i32 {
        let start = ["run", "-a", "never", "--worktree", "--name", name];
        self.exit_status(&[&start, flags, &[&script(&[shell(work)])]].concat())
    }

    /// A running daemon, and a new thread in it.
    pub fn with_thread() -> (Self, Thread) {
        let mut rig = Self::new();
        let thread = rig.start().thread(json!({}));
        (rig, thread)
    }

    /// The providers `chat`, `responses` and `messages` are the scripted model. Top-level keys of `more` go first.
    pub fn configure(&self, more: &str) {
        let provider = |(name, api)| {
            format!(
                "[model_providers.{name}]\nbase_url = \"{}\"\nwire_api = \"{api}\"\n",
                self.model.url
            )
        };
        let providers = [("chat", "chat"), ("responses", "responses"), ("messages", "anthropic")]
            .map(provider)
            .concat();
        fs::write(
            self.home.join("config.toml"),
            format!("model = \"chat/scripted\"\n{more}\n{providers}"),
        )
        .unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut words = self
            .wrapper
            .iter()
            .map(String::as_str)
            .chain([BINARY])
            .chain(arguments.iter().copied());
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(&self.work)
            .stdin(Stdio::null())
            .env_clear()
            .process_group(0);
        command
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", self.path("user"))
            .env("SELVEDGE_HOME", &self.home);
        command.env("SELVEDGE_FAILPOINTS", self.failpoints.path()).envs(self.env.iter().cloned());
        command
    }

    pub fn try_cli(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The stdout of a command that succeeds.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> String {
        let output = self.try_cli(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}{}",
            text(&output.stdout),
            text(&output.stderr)
        );
        text(&output.stdout)
    }

    pub fn exit_status(&self, arguments: &[&str]) -> i32 {
        self.try_cli(arguments).status.code().unwrap()
    }

    pub fn report(&self, thread: &str) -> Value {
        serde_json::from_str(&self.cli(&["report", thread, "--json"])).unwrap()
    }

    /// Whenever the latest messages to the model have these words, it takes this step.
    pub fn answer_with(&self, words: &'static str, step: Value) {
        self.model.overrule(move |request| {
            let history = providers::history(request);
            let mut news = history.iter().rev().take_while(|entry| entry["role"] == "user");
            news.any(|entry| entry.to_string().contains(words)).then(|| step.clone())
        });
    }

    /// The stderr of a command that fails.
    #[track_caller]
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.try_cli(arguments);
        assert!(!output.status.success(), "{arguments:?}: {}", text(&output.stdout));
        text(&output.stderr)
    }

    pub fn spawn(&mut self, more: &[&str]) {
        let log = File::options().create(true).append(true).open(self.path("stderr")).unwrap();
        let mut command =
            self.command(&["app-server", "--listen", &format!("unix://{}", self.socket.display())]);
        self.daemon = Some(command.args(more).stderr(log).spawn().unwrap());
    }

    pub fn start(&mut self) -> Client {
        self.spawn(&[]);
        self.connect()
    }

    /// Starts the daemon with these system calls refused, as a container's profile does.
    pub fn start_without(&mut self, calls: &[i64]) -> Client {
        use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
        let rules = calls.iter().map(|call| (*call, Vec::new())).collect();
        let refuse = SeccompAction::Errno(nix::libc::EPERM as u32);
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            refuse,
            std::env::consts::ARCH.try_into().unwrap(),
        );
        let program = BpfProgram::try_from(filter.unwrap()).unwrap();
        // A filter binds the thread that applies it, and what that starts.
        std::thread::scope(|scope| {
            _ = scope
                .spawn(|| seccompiler::apply_filter(&program).map(|()| self.spawn(&[])).unwrap())
        });
        self.connect()
    }

    pub fn connect(&mut self) -> Client {
        eventually("the daemon listens", || {
            let client = Client::connect(&self.socket, &self.work);
            assert!(
                client.is_some() || !self.has_died(),
                "{}",
                fs::read_to_string(self.path("stderr")).unwrap()
            );
            client
        })
    }

    pub fn pid(&self) -> u64 {
        self.daemon.as_ref().unwrap().id().into()
    }

    pub fn has_died(&mut self) -> bool {
        self.daemon.as_mut().is_some_and(|daemon| daemon.try_wait().unwrap().is_some())
    }

    pub fn await_death(&mut self) {
        eventually("the daemon ends", || self.has_died().then_some(()));
    }

    pub fn kill(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().and_then(|()| daemon.wait()).unwrap();
        }
    }

    /// `kill -9`, a new daemon, and the same thread on a new connection.
    pub fn restart(&mut self, thread: &Thread) -> Thread {
        self.kill();
        self.start().resume(&thread.id)
    }

    /// See `selvedge_sandbox::failpoint`.
    pub fn arm(&self, failpoint: &str, order: &str) {
        let [aside, armed] = ["aside", failpoint].map(|name| self.failpoints.path().join(name));
        fs::write(&aside, order).and_then(|()| fs::rename(aside, armed)).unwrap();
    }

    /// Whether the daemon stands at a fail point that says `wait`.
    pub fn is_waiting(&self) -> bool {
        self.is_armed("waiting")
    }

    pub fn let_go(&self) {
        fs::remove_file(self.failpoints.path().join("waiting")).unwrap();
    }

    /// What a reboot does to processes: none gets to see another die.
    pub fn kill_everything(&mut self) {
        let is_ours = |process: &Path| {
            let environment = fs::read(process.join("environ")).unwrap_or_default();
            text(&environment).contains(&*self.failpoints.path().to_string_lossy())
        };
        eventually("all its processes are gone", || {
            let processes =
                fs::read_dir("/proc").unwrap().flatten().filter(|entry| is_ours(&entry.path()));
            let ids: Vec<_> =
                processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
            for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
                ids.iter().for_each(|id| _ = kill(Pid::from_raw(*id), signal));
            }
            ids.is_empty().then_some(())
        });
        self.kill();
    }

    pub fn is_armed(&self, failpoint: &str) -> bool {
        self.failpoints.path().join(failpoint).exists()
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.work.join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.work.join(name)).unwrap_or_default()
    }

    pub fn await_file(&self, name: &str) -> String {
        eventually(name, || Some(self.read(name)).filter(|content| !content.is_empty()))
    }

    pub fn release(&self) {
        fs::remove_file(self.work.join("hold")).unwrap();
    }

    /// Runs a script in the workspace, outside any sandbox.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.work)
            .env("HOME", self.path("user"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    pub fn make_repository(&self) {
        self.sh("git config --global user.name test; git config --global user.email test@example.com; git config --global safe.directory '*'");
        self.sh("git init -q; git add .; git commit -qm start");
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
        // One that a client started.
        if std::os::unix::net::UnixStream::connect(self.home.join("app.sock")).is_ok()
            || self.home.as_os_str().len() > 100
        {
            self.try_cli(&["daemon", "stop"]);
        }
        assert!(
            std::thread::panicking() || self.model.faults().is_empty(),
            "a provider would have refused: {:?}",
            self.model.faults()
        );
    }
}
