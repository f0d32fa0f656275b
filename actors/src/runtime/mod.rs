//! The way in: one runtime, and handles to its threads.

mod fork;
mod thread;
mod upkeep;

use std::{
    fs::{self, DirBuilder, Permissions},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use ractor::{Actor, ActorRef};
use selvedge_sandbox::{Captured, Probe, Sandbox};
use selvedge_storage::{Digest, Log, Scan, codec};
use tokio::sync::{broadcast, oneshot};

pub use self::{
    fork::Fork,
    thread::{Placement, Terminal, Thread},
    upkeep::{Held, Pruned, Verified},
};
use crate::{
    ApprovalHandler, Error, Guardrails, Model, Notice, Page, Paging, Query, Result, ThreadInfo,
    Toolbox,
    actor::supervisor::{self, Supervisor},
    error::invalid,
    event::{Fact, Json, Origin, Settings, ThreadId},
    executor::confinement,
    governor::{Governor, HostPolicy, Proposal, Rule, Ruling},
    message::MAX_KEY_BYTES,
    observer::{index, listing},
    owner::Input,
    world::{World, lock},
};

const STICKY: u32 = 0o1000;
const MAX_UNREAD_NOTICES: usize = 256;
const MAX_SETTINGS_BYTES: usize = 2 << 20;

/// What a runtime is made of.
pub struct Parts {
    /// Its folder.
    pub home: PathBuf,
    /// The program to run commands through, if not this one.
    pub helper: Option<PathBuf>,
    /// Answers for every model name.
    pub model: Arc<dyn Model>,
    /// The providers of tools.
    pub toolboxes: Vec<Arc<dyn Toolbox>>,
    /// The host's policy.
    pub policy: Option<Arc<HostPolicy>>,
    /// The host's approval handler.
    pub approver: Option<Arc<ApprovalHandler>>,
    /// What holds for every thread.
    pub guardrails: Guardrails,
}

/// A thread to be made. [`Settings`] convert into one.
#[derive(Debug, Clone)]
pub struct NewThread {
    settings: Settings,
    ephemeral: bool,
    idempotency_key: Option<String>,
}

impl From<Settings> for NewThread {
    fn from(settings: Settings) -> Self {
        Self { settings, ephemeral: false, idempotency_key: None }
    }
}

impl NewThread {
    /// Makes it unlisted, and deleted when it is unloaded.
    pub fn ephemeral(self, ephemeral: bool) -> Self {
        Self { ephemeral, ..self }
    }

    /// Finds the thread that was made under `key`, if one was, and leaves it as it is.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }
}

/// A running runtime. It stops with its last handle.
#[derive(Clone)]
pub struct Runtime(Arc<Running>);

struct Running {
    world: Arc<World>,
    supervisor: ActorRef<supervisor::Message>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop_actors();
        self.world.log.close();
    }
}

impl Running {
    fn stop_actors(&self) {
        self.supervisor.kill();
        self.world.feeds.all().iter().for_each(|feed| feed.end(Error::Closed));
    }
}

fn store_in(home: &Path) -> PathBuf {
    home.join("store")
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Storage(error.to_string()))?
}

impl Runtime {
    /// Opens the folder, and takes up every unfinished turn.
    #[doc(hidden)]
    pub async fn open(parts: Parts) -> Result<Self> {
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(parts.home.join("cache"))
            .and_then(|()| parts.home.canonicalize());
        let home = made.or_else(|error| {
            invalid(format!("{} cannot be used as the home: {error}", parts.home.display()))
        })?;
        // The folder may have been there already. A shared one, such as /tmp, is left as it is.
        if home.metadata()?.mode() & STICKY == 0 {
            drop(fs::set_permissions(&home, Permissions::from_mode(0o700)));
        }
        let sandbox = Sandbox::new(parts.helper, home.join("spools"))
            .await
            .or_else(|error| invalid(error.to_string()))?;
        let store = store_in(&home);
        let world = Arc::new(World {
            log: blocking(move || Ok(Log::open(&store)?)).await?,
            home,
            sandbox,
            model: parts.model,
            toolboxes: parts.toolboxes,
            policy: parts.policy,
            approver: parts.approver,
            guardrails: Mutex::new(Arc::new(parts.guardrails)),
            grants: Mutex::default(),
            held: Mutex::default(),
            feeds: Default::default(),
            trees: Default::default(),
            notices: broadcast::Sender::new(MAX_UNREAD_NOTICES),
            snapshot_locks: Default::default(),
            worktree_lock: Default::default(),
        });
        world.reload_grants()?;
        let (supervisor, _) = Actor::spawn(None, Supervisor, world.clone())
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        let runtime = Self(Arc::new(Running { world, supervisor }));
        runtime.recover()?;
        Ok(runtime)
    }

    fn world(&self) -> &Arc<World> {
        &self.0.world
    }

    /// Stops every actor and closes the store. Commands go on, for the next runtime to collect.
    pub async fn shut_down(&self) {
        self.0.stop_actors();
        let _already_stopped = self.0.supervisor.wait(None).await;
        let log = self.world().log.clone();
        drop(tokio::task::spawn_blocking(move || log.close()).await);
    }

    /// The runtime's folder.
    pub fn home(&self) -> &Path {
        &self.world().home
    }

    /// Replaces the guardrails.
    pub fn set_guardrails(&self, guardrails: Guardrails) {
        *lock(&self.world().guardrails) = Arc::new(guardrails);
    }

    /// A handle to a thread that may or may not exist.
    pub fn thread(&self, id: ThreadId) -> Thread {
        Thread { runtime: self.clone(), id }
    }

    /// Makes a thread.
    pub async fn start(&self, thread: impl Into<NewThread>) -> Result<Thread> {
        let NewThread { settings, ephemeral, idempotency_key } = thread.into();
        self.create(
            Origin { ephemeral, ..Origin::default() },
            settings,
            Vec::new(),
            idempotency_key.as_deref(),
        )
        .await
    }

    async fn create(
        &self,
        mut origin: Origin,
        settings: Settings,
        past: Vec<Fact>,
        key: Option<&str>,
    ) -> Result<Thread> {
        let settings = self.checked(settings)?;
        let id = match key.filter(|key| !key.is_empty()) {
            Some(key) if key.len() > MAX_KEY_BYTES => {
                return invalid(format!(
                    "the idempotency key is longer than {MAX_KEY_BYTES} bytes; send a hash of it"
                ));
            }
            Some(key) => {
                // Only what cannot drift between two sendings, as the configuration and `PATH` can.
                origin.fingerprint = Some(Digest::of(&codec::encode(&(
                    &settings.cwd,
                    origin.forked_from,
                    origin.ephemeral,
                ))?));
                uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, key.as_bytes())
            }
            None => uuid::Uuid::now_v7(),
        };
        let thread = self.thread(ThreadId(id));
        thread.tell(Input::Create(origin, Box::new(settings), past), Vec::new()).await?;
        Ok(thread)
    }

    /// `settings` with canonical paths, or what is wrong with them.
    fn checked(&self, mut settings: Settings) -> Result<Settings> {
        let world = self.world();
        let canonical = |path: &Path| match path.canonicalize() {
            Ok(real) if real.starts_with(&world.home) && !real.starts_with(world.worktrees()) => {
                invalid(format!(
                    "{} is inside Selvedge's own home; choose another folder",
                    path.display()
                ))
            }
            Ok(real) if real.to_str().is_some() => Ok(real),
            Ok(_) => invalid(format!("the path {} is not UTF-8; rename it", path.display())),
            Err(error) => invalid(format!("{} cannot be used: {error}", path.display())),
        };
        settings.cwd = canonical(&settings.cwd)?;
        settings.writable_roots = settings
            .writable_roots
            .iter()
            .map(|root| {
                canonical(&settings.cwd.join(root))
                    .or_else(|error| invalid(format!("{error}; take it out of writable_roots")))
            })
            .collect::<Result<_>>()?;
        if !settings.cwd.is_dir() {
            return invalid(format!("the workspace {} is not a folder", settings.cwd.display()));
        }
        if codec::encode(&Json::from(settings.clone()))?.len() > MAX_SETTINGS_BYTES {
            return invalid(format!(
                "the instructions and tools are larger than {MAX_SETTINGS_BYTES} bytes; shorten them"
            ));
        }
        Ok(settings)
    }

    /// A page of threads.
    pub fn list(&self, query: &Query, paging: &Paging) -> Result<Page<ThreadInfo>> {
        listing::list(self.world(), query, paging)
    }

    /// The threads that have work to do, or that wait in the middle of it.
    pub fn unfinished(&self) -> Result<Vec<ThreadInfo>> {
        let keys = self.world().log.keys(index::UNFINISHED, Scan::all(b""))?;
        listing::infos(self.world(), keys.iter().filter_map(|key| ThreadId::starting(key)))
    }

    /// The threads that are in memory.
    pub async fn loaded(&self) -> Result<Vec<ThreadId>> {
        let (reply, loaded) = oneshot::channel();
        self.0.supervisor.cast(supervisor::Message::Loaded(reply)).map_err(|_| Error::Closed)?;
        let exists =
            |id: &ThreadId| index::row(&self.world().log, *id).is_ok_and(|row| row.is_some());
        Ok(loaded.await.map_err(|_| Error::Closed)?.into_iter().filter(exists).collect())
    }

    /// Whether a thread is in memory.
    pub fn is_loaded(&self, id: ThreadId) -> bool {
        self.world().feeds.get(id).is_some()
    }

    /// Word of approvals and of the ends of turns, from now on.
    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.world().notices.subscribe()
    }

    /// Why nothing can be committed, if that is so.
    pub fn trouble(&self) -> Option<String> {
        let log = &self.world().log;
        log.trouble()
            .borrow()
            .clone()
            .or_else(|| log.check_room().err().map(|error| error.to_string()))
    }

    /// What the governor would say.
    pub fn judge(&self, call: &Proposal<'_>) -> Ruling {
        let world = self.world();
        Governor {
            rules: &world.guardrails().rules,
            grants: &self.grants(),
            host: world.policy.as_deref(),
        }
        .judge(call)
    }

    /// The prefixes that people have allowed for good.
    pub fn grants(&self) -> Arc<[Rule]> {
        lock(&self.world().grants).clone()
    }

    /// What this machine can enforce.
    pub async fn probe(&self) -> Probe {
        self.world().sandbox.probe().await
    }

    /// Runs a program for the user, in the sandbox of `settings`, outside any thread.
    pub async fn run(
        &self,
        settings: Settings,
        argv: Vec<String>,
        env: Vec<(String, Option<String>)>,
        deadline: std::time::Duration,
    ) -> Result<Captured> {
        if argv.is_empty() {
            return invalid("the command is empty");
        }
        let settings = self.checked(settings)?;
        let mut command = confinement::command(self.world(), &settings, settings.sandbox, argv);
        command.limits.deadline = command.limits.deadline.min(deadline);
        for (name, value) in env {
            command.env.remove(&name);
            command.env.extend(value.map(|value| (name, value)));
        }
        self.world()
            .sandbox
            .run(command)
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))
    }
}
