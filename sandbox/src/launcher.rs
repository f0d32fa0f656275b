use std::{
    env, fs, io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    process::Stdio,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::unix::pipe,
    sync::OnceCell,
};

use crate::{
    Command, Enforced, Error, Files, Found, Policy, Result, Spool, Tier, View,
    error::Step,
    failpoint,
    kept_runners::KeptRunners,
    layout::Layout,
    run_spec::RunSpec,
    runner::{self, HelperTask},
};

const MAX_CAPTURED_BYTES: u64 = 16 << 20;

/// Starts runners.
pub struct Sandbox {
    helper: PathBuf,
    spools: PathBuf,
    probe: OnceCell<Probe>,
    /// One for runners without a proxy, and one for those with.
    prefork: Mutex<[Option<OwnedFd>; 2]>,
    kept_runners: Mutex<KeptRunners>,
}

/// What this machine can enforce, found by trying it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Probe {
    /// The strongest confinement that works, or why none does.
    pub enforced: Result<Enforced>,
    /// Why namespaces do not work, if they do not.
    pub namespaces_refused: Option<Error>,
}

/// Fires when a runner that this process launched has finished or died.
pub struct ExitSignal(pipe::Receiver);

impl ExitSignal {
    /// Waits until it fires.
    pub async fn fired(&mut self) {
        drop(self.0.read_u8().await);
    }
}

/// A program that runs, and that can be talked with.
pub struct Conversation {
    /// Its standard input and output.
    pub socket: tokio::net::UnixStream,
    /// This has the program's standard error. Closing its input ends the program.
    pub runner: tokio::process::Child,
}

/// What came of a program that was run to its end.
#[derive(Debug)]
#[non_exhaustive]
pub struct Captured {
    /// As a shell reports it; 124 after the deadline, 125 if the command could not be started.
    pub status: i32,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
}

impl Sandbox {
    /// A sandbox whose runners are `helper`, or else this program, which must have called [`hook`](crate::hook).
    pub async fn new(helper: Option<PathBuf>, spools: PathBuf) -> Result<Self> {
        const REMEDY: &str = "call `selvedge::sandbox_hook()` first in `main`, or name a \
            `selvedge` binary as the sandbox helper";
        fs::create_dir_all(&spools).step("make the folder for spools")?;
        let helper = match helper {
            None if runner::is_hooked() => "/proc/self/exe".into(),
            None => return Err(Error(format!("commands cannot be sandboxed: {REMEDY}"))),
            Some(helper) => helper
                .canonicalize()
                .step(format_args!("find the sandbox helper {}", helper.display()))?,
        };
        let sandbox = Self { helper, ..Self::closed(spools) };
        if !sandbox.helper.starts_with("/proc") && sandbox.attempt(Tier::Unconfined).await.is_err()
        {
            return Err(Error(format!(
                "{} is not a sandbox helper: {REMEDY}",
                sandbox.helper.display()
            )));
        }
        Ok(sandbox)
    }

    /// One that has no helper, and so refuses every command.
    pub fn closed(spools: PathBuf) -> Self {
        Self {
            helper: PathBuf::new(),
            spools,
            probe: OnceCell::new(),
            prefork: Mutex::default(),
            kept_runners: Mutex::default(),
        }
    }

    /// The spool of this name.
    pub fn spool(&self, name: &str) -> Spool {
        Spool(self.spools.join(name))
    }

    /// The names of all spools.
    pub fn spool_names(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.spools)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
            .collect()
    }

    /// Finds out, once, what this machine can enforce.
    pub async fn probe(&self) -> Probe {
        let find = || async {
            // One passing failure must not weaken every later command.
            let mut attempted = self.attempt(Tier::Namespaces).await?;
            if attempted.is_err() {
                attempted = self.attempt(Tier::Namespaces).await?;
            }
            let refusal = match attempted {
                Ok(enforced) => {
                    return Ok(Probe { enforced: Ok(enforced), namespaces_refused: None });
                }
                Err(refusal) => refusal,
            };
            let neither = |cause| {
                Error(format!("no sandbox works here ({refusal}; {cause}); see `selvedge doctor`"))
            };
            let enforced = self.attempt(Tier::Landlock).await?.map_err(neither);
            Ok(Probe { enforced, namespaces_refused: Some(refusal) })
        };
        let found = self.probe.get_or_try_init(find).await.cloned();
        found.unwrap_or_else(|error| Probe { enforced: Err(error), namespaces_refused: None })
    }

    /// What [`probe`](Self::probe) has found, if it has run.
    pub fn known_tier(&self) -> Option<Tier> {
        Some(self.probe.get()?.enforced.as_ref().ok()?.tier)
    }

    /// The outer error says that the runner gave no verdict, which must not weaken later commands.
    async fn attempt(&self, tier: Tier) -> Result<Result<Enforced>> {
        let policy = Policy { hidden: vec![self.spools.clone()], ..Policy::default() };
        let command = Command { cwd: "/".into(), policy: Some(policy), ..Command::default() };
        let captured = self.capture(RunSpec::new(command, tier, None)).await?;
        if captured.status == runner::SETUP_FAILED {
            return Ok(Err(Error(String::from_utf8_lossy(&captured.stderr).trim().into())));
        }
        serde_json::from_slice(&captured.stdout).step("understand the sandbox helper").map(Ok)
    }

    async fn spec(&self, mut command: Command, spool: Option<&Path>) -> Result<RunSpec> {
        if self.helper.as_os_str().is_empty() {
            return Err(Error(
                "this runtime has no sandbox helper; name a `selvedge` binary as one".into(),
            ));
        }
        let tier = if command.policy.is_some() {
            self.probe().await.enforced?.tier
        } else {
            Tier::Unconfined
        };
        if tier == Tier::Namespaces {
            command.neighbours.retain(|neighbour| self.open_to_joining(neighbour));
        }
        Ok(RunSpec::new(command, tier, spool.map(Into::into)))
    }

    /// Returns whether the command that has `spool` runs, and so has a network to join. That is then
    /// never kept, since whatever joins may outlast the command, and must not meet the next.
    fn open_to_joining(&self, spool: &Path) -> bool {
        let is_running = matches!(Spool(spool.into()).inspect(), Ok(Found::Running));
        if is_running {
            self.kept_runners.lock().retire(spool);
        }
        is_running
    }

    /// Starts a runner, which runs `command` if it wins the spool's ticket, and outlives this process.
    pub async fn launch(&self, spool: &Spool, command: Command) -> Result<ExitSignal> {
        let spec = self.spec(command, Some(spool.path())).await?;
        let start = || {
            let (input, our_input) = io::pipe()?;
            let (our_output, output) = io::pipe()?;
            let stdio = [input.as_fd(), output.as_fd()];
            if !suits_prefork(&spec) || self.ask_waiting_runner(&spec, spool, stdio).is_err() {
                self.runner().stdin(input).stdout(output).spawn().map(reap)?;
            }
            io::Result::Ok((
                pipe::Sender::from_owned_fd(our_input.into())?,
                pipe::Receiver::from_owned_fd(our_output.into())?,
            ))
        };
        let (mut input, output) = start().step("start the runner")?;
        // A runner that has died shows as a ticket that is still there, and is launched again.
        drop(hand_over(&spec, &mut input).await);
        Ok(ExitSignal(output))
    }

    fn ask_waiting_runner(
        &self,
        spec: &RunSpec,
        spool: &Spool,
        stdio: [BorrowedFd<'_>; 2],
    ) -> io::Result<()> {
        // A proxy must be started outside the namespaces, where a runner cannot return.
        let may_be_kept = spec.tier == Tier::Namespaces && spec.command.proxy.is_none();
        let Some(policy) = spec.command.policy.as_ref().filter(|_| may_be_kept) else {
            return self.ask_prefork(spec, &stdio);
        };
        if self.kept_runners.lock().hand_over(policy, spool.path(), &stdio) {
            return Ok(());
        }
        let line = self.kept_runners.lock().add(policy, spool.path())?;
        let [input, output] = stdio;
        self.ask_prefork(spec, &[input, output, line.as_fd()])
    }

    fn ask_prefork(&self, spec: &RunSpec, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let with_proxy = spec.command.proxy.is_some();
        let mut both = self.prefork.lock();
        let prefork = &mut both[usize::from(with_proxy)];
        let socket = match prefork.take() {
            Some(socket) => socket,
            None => {
                let (ours, theirs) = UnixStream::pair()?;
                self.runner()
                    .arg(runner::PREFORK)
                    .args(with_proxy.then_some(runner::WITH_PROXY))
                    .args((spec.tier == Tier::Landlock).then_some(runner::WITHOUT_NAMESPACES))
                    .stdin(OwnedFd::from(theirs))
                    .stdout(Stdio::null())
                    .process_group(0)
                    .spawn()
                    .map(reap)?;
                ours.into()
            }
        };
        crate::sys::send_descriptors(socket.as_fd(), descriptors)?;
        *prefork = Some(socket);
        Ok(())
    }

    /// Connects to `port` on the loopback of the command that has `spool`.
    pub async fn reach_in(&self, spool: &Spool, port: u16) -> io::Result<tokio::net::TcpStream> {
        if !self.open_to_joining(spool.path()) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut helper = self.runner();
        helper.arg(runner::REACH_IN).arg(spool.path()).arg(port.to_string());
        helper
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .status()
            .await?;
        ours.set_nonblocking(true)?;
        let socket = crate::sys::receive_descriptors(ours.as_fd())?.pop();
        let stream = std::net::TcpStream::from(socket.ok_or(io::ErrorKind::ConnectionRefused)?);
        stream.set_nonblocking(true)?;
        tokio::net::TcpStream::from_std(stream)
    }

    /// Runs `work` on a thread that is held to `policy`, and that sees the files as `view` has them.
    pub async fn files<T: Send + 'static>(
        &self,
        policy: Option<Policy>,
        view: Option<&View>,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> Result<T> {
        let Some(view) = view else { return Files::confined(policy, work).await };
        let is_confined = policy.is_some();
        let (tether, theirs) = UnixStream::pair().step("make a socket")?;
        let mut helper = self.task(view, &HelperTask::Hold { policy });
        let spawned = helper.stdin(OwnedFd::from(theirs)).spawn();
        // It has a copy of the socket's other end.
        drop(helper);
        let mut holder = spawned.step("start the runner")?;
        let layout = bounded(holder.stdout.take()).await?;
        tether.set_nonblocking(true).step("make a socket")?;
        let received = crate::sys::receive_descriptors(tether.as_fd());
        let Some(root) = received.ok().and_then(|mut descriptors| descriptors.pop()) else {
            let cause = bounded(holder.stderr.take()).await?;
            return Err(Error(String::from_utf8_lossy(&cause).trim().into()));
        };
        reap(holder);
        let layout = is_confined.then(|| Layout::from_bytes(&layout));
        let while_held = move |files: &Files| {
            let _tether = tether;
            work(files)
        };
        Files::in_view(root, view.state.clone(), layout, while_held).await
    }

    /// For a command that is [lost](crate::Found::Lost): sets aside what it may have planted for
    /// git to run, as its runner would have. Returns the new names.
    pub async fn disarm(&self, spool: &Spool, policy: Policy, view: Option<&View>) -> Vec<String> {
        let Some(view) = view else { return spool.disarm(&policy) };
        let task = HelperTask::Disarm { policy, spool: spool.path().into() };
        let printed = self.task(view, &task).output().await.map(|output| output.stdout);
        serde_json::from_slice(&printed.unwrap_or_default()).unwrap_or_default()
    }

    /// The words that run a program in `view`, with no sandbox. Its working folder follows them,
    /// and then the program and its arguments.
    pub fn launcher_into(&self, view: &View) -> Vec<String> {
        let helper = [self.helper.to_string_lossy().into(), runner::FLAG.into()];
        [&helper[..], &helper_arguments(view, &HelperTask::Run)].concat()
    }

    /// The words that run a server so that it ends with its standard input. Empty if there is no helper.
    pub fn keeper(&self) -> Vec<String> {
        if self.helper.as_os_str().is_empty() {
            return Vec::new();
        }
        vec![self.helper.to_string_lossy().into(), runner::FLAG.into(), runner::KEEP.into()]
    }

    fn task(&self, view: &View, task: &HelperTask) -> tokio::process::Command {
        let mut helper = self.runner();
        helper.args(helper_arguments(view, task)).stderr(Stdio::piped());
        helper
    }

    /// Runs `command` with no spool. It is killed if this future or this process ends first.
    pub async fn run(&self, command: Command) -> Result<Captured> {
        self.capture(self.spec(command, None).await?).await
    }

    /// Starts `command` with no spool, to talk with it. It does not outlive this process.
    pub async fn converse(&self, command: Command) -> Result<Conversation> {
        let spec = RunSpec { is_conversation: true, ..self.spec(command, None).await? };
        let (socket, theirs) = UnixStream::pair().step("make a socket")?;
        // The runner holds our end too. So a program whose launcher has died is stopped, and does not
        // take that for the failure of a call and go on alone.
        crate::sys::send_descriptors(socket.as_fd(), &[socket.as_fd()]).step("make a socket")?;
        let spawned = self.runner().stdout(OwnedFd::from(theirs)).stderr(Stdio::piped()).spawn();
        let mut runner = spawned.step("start the runner")?;
        let tether = runner.stdin.as_mut().ok_or("it has no input").step("start the runner")?;
        hand_over(&spec, tether).await?;
        socket.set_nonblocking(true).step("make a socket")?;
        Ok(Conversation {
            socket: tokio::net::UnixStream::from_std(socket).step("make a socket")?,
            runner,
        })
    }

    async fn capture(&self, spec: RunSpec) -> Result<Captured> {
        let mut runner = self.runner().stderr(Stdio::piped()).spawn().step("start the runner")?;
        let mut tether = runner.stdin.take().ok_or("it has no input").step("start the runner")?;
        hand_over(&spec, &mut tether).await?;
        let (stdout, stderr) =
            tokio::try_join!(bounded(runner.stdout.take()), bounded(runner.stderr.take()))?;
        let status = runner.wait().await.step("wait for the runner")?.code().unwrap_or(-1);
        Ok(Captured { status, stdout, stderr })
    }

    fn runner(&self) -> tokio::process::Command {
        let mut runner = tokio::process::Command::new(&self.helper);
        runner.arg0("selvedge").arg(runner::FLAG).env_clear();
        runner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        runner.envs(
            env::var_os(failpoint::VARIABLE)
                .filter(|_| cfg!(debug_assertions))
                .map(|points| (failpoint::VARIABLE, points)),
        );
        runner
    }
}

/// A preforked runner has a closed network of its own, wherever the machine has namespaces.
fn suits_prefork(spec: &RunSpec) -> bool {
    let command = &spec.command;
    match spec.tier {
        Tier::Namespaces => {
            command.closes_network() && command.view.is_none() && command.neighbours.is_empty()
        }
        Tier::Landlock => true,
        _ => false,
    }
}

fn helper_arguments(view: &View, task: &HelperTask) -> [String; 3] {
    let view = serde_json::to_string(view).unwrap_or_default();
    let task = serde_json::to_string(task).unwrap_or_default();
    [runner::IN_VIEW.into(), view, task]
}

fn reap(mut child: tokio::process::Child) {
    tokio::spawn(async move { child.wait().await });
}

async fn hand_over(spec: &RunSpec, input: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
    let mut line = serde_json::to_vec(spec).step("describe the command")?;
    line.push(b'\n');
    input.write_all(&line).await.step("hand the command to the runner")
}

async fn bounded(pipe: Option<impl AsyncRead + Unpin>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_CAPTURED_BYTES + 1)
            .read_to_end(&mut bytes)
            .await
            .step("read the command's output")?;
    }
    if bytes.len() as u64 > MAX_CAPTURED_BYTES {
        return Err(Error(format!("the command wrote more than {MAX_CAPTURED_BYTES} bytes")));
    }
    Ok(bytes)
}
