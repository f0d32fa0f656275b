//! The way in: one runtime, and handles to its threads.

mod backup;
mod fork;
mod job;
mod maintenance;
mod merge;
mod new_thread;
mod preflight;
mod reading;
mod recovery;
mod report;
mod run;
mod schedule;
mod thread;
mod tidying;
mod undo;
mod work;
mod workflow;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use ractor::{Actor, ActorRef};
use selvedge_core::{
    Error, Result,
    governor::{Governor, HostPolicy, Proposal, Rule, Ruling},
    invalid,
    owner::{Fact, Input},
    types::{Origin, Settings, ThreadId},
};
use selvedge_sandbox::{Captured, Probe, Sandbox};
use selvedge_storage::codec;
use tokio::sync::{broadcast, oneshot};

use crate::{
    accounting::today::Charge,
    actor::{Supervisor, ToSupervisor},
    clock::Clock,
    confinement::guardrails::Guardrails,
    home::Home,
    host::{message::MAX_KEY_BYTES, model::Model, toolbox::Toolbox},
    observer::{Notice, Observer, Page, Paging, Query, ThreadInfo},
    services::{ApprovalHandler, Services},
    store::{Store, failed},
};

pub use self::{
    fork::Fork,
    maintenance::{Pruned, Verified},
    merge::MergeId,
    new_thread::NewThread,
    recovery::Held,
    report::{CheckRun, Checks, Report, Sample},
    thread::{Terminal, Thread},
    undo::Undone,
    work::TurnChanges,
    workflow::{NewWorkflow, Workflow},
};

pub use schedule::{NewSchedule, Schedule, ScheduleInfo};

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
    /// For turns that no client asks for.
    pub project_of: Option<Arc<crate::services::ProjectFinder>>,
    /// The host's policy.
    pub policy: Option<Arc<HostPolicy>>,
    /// The host's approval handler.
    pub approver: Option<Arc<ApprovalHandler>>,
    /// What holds for every thread.
    pub guardrails: Guardrails,
    /// The host's workflows.
    pub workflows: crate::workflow::Workflows,
    /// How far its clock is ahead.
    pub skew: crate::Skew,
    /// Whether it is an error that commands cannot be run.
    pub needs_sandbox: bool,
    /// The way to other machines.
    pub fleet: Option<Arc<dyn crate::host::fleet::Fleet>>,
}

/// A running runtime. It stops with its last handle.
#[derive(Clone)]
pub struct Runtime(Arc<Running>);

struct Running {
    services: Arc<Services>,
    supervisor: ActorRef<ToSupervisor>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop_actors();
        self.services.store.log.close();
    }
}

impl Running {
    fn stop_actors(&self) {
        self.supervisor.kill();
        for feed in self.services.observer.feeds.all().iter() {
            feed.end(Error::Closed);
        }
    }
}

impl Runtime {
    /// Opens the folder, and takes up every unfinished turn.
    pub async fn open(parts: Parts) -> Result<Self> {
        let home = Home::create(&parts.home)?;
        let may_go_without = !parts.needs_sandbox && parts.helper.is_none();
        let sandbox = match Sandbox::new(parts.helper, home.spools()).await {
            Err(_) if may_go_without => Sandbox::closed(home.spools()),
            made => made.or_else(|error| invalid(error.to_string()))?,
        };
        let store = Store::open(&home.store()).await?;
        let services = Arc::new(Services {
            clock: Clock::start(&home, parts.skew),
            workflows: parts.workflows,
            fleet: parts.fleet,
            leases: Default::default(),
            observer: Observer::new(store.clone()),
            home,
            store,
            sandbox: sandbox.into(),
            model: parts.model,
            toolboxes: parts.toolboxes,
            policy: parts.policy,
            project_of: parts.project_of,
            approver: parts.approver,
            guardrails: Mutex::new(Arc::new(parts.guardrails)),
            grants: Mutex::default(),
            today: Default::default(),
            network: Default::default(),
            trees: Default::default(),
            workspaces: Arc::default(),
        });
        services.reload_grants()?;
        let (supervisor, _) = Actor::spawn(None, Supervisor, services.clone())
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        let runtime = Self(Arc::new(Running { services, supervisor }));
        runtime.recover()?;
        tokio::spawn(tidying::keep_tidy(Arc::downgrade(&runtime.0)));
        Ok(runtime)
    }

    fn services(&self) -> &Arc<Services> {
        &self.0.services
    }

    /// Stops every actor and closes the store. Commands go on, for the next runtime to collect.
    pub async fn shut_down(&self) {
        self.0.stop_actors();
        let _already_stopped = self.0.supervisor.wait(None).await;
        let log = self.services().store.log.clone();
        drop(tokio::task::spawn_blocking(move || log.close()).await);
    }

    /// The runtime's folder.
    pub fn home(&self) -> &Path {
        &self.services().home.0
    }

    /// Replaces the guardrails.
    pub fn set_guardrails(&self, guardrails: Guardrails) {
        *self.services().guardrails.lock() = Arc::new(guardrails);
    }

    /// A handle to a thread that may or may not exist.
    pub fn thread(&self, id: ThreadId) -> Thread {
        Thread { runtime: self.clone(), id }
    }

    /// A handle to the thread that this idempotency key makes or has made.
    pub fn thread_of_key(&self, key: &str) -> Thread {
        self.thread(id_of_key(key))
    }

    /// Lets the threads that have this lease start work until `deadline`.
    pub fn set_lease(&self, name: &str, deadline: Option<crate::host::fleet::Deadline>) {
        self.services().leases.set(name, deadline);
    }

    /// Makes a thread.
    pub async fn start(&self, thread: impl Into<NewThread>) -> Result<Thread> {
        let NewThread { settings, ephemeral, worktree, from, mut remote, idempotency_key } =
            thread.into();
        if let Some(remote) = &mut remote {
            remote.label = selvedge_core::types::label(&remote.label).or_else(invalid)?;
            self.services().fleet_obstacle().map_or(Ok(()), invalid)?;
        }
        let worktree = worktree || from.is_some() || remote.is_some();
        if worktree {
            self.check_checkout(&settings, from.as_deref()).await?;
        }
        let origin = Origin {
            ephemeral,
            remote,
            from,
            checkout_of: worktree.then(|| settings.cwd.clone()),
            ..Origin::default()
        };
        self.create(origin, settings, Default::default(), idempotency_key.as_deref()).await
    }

    async fn create(
        &self,
        mut origin: Origin,
        settings: Settings,
        (past, blobs): (Vec<Fact>, Vec<Vec<u8>>),
        key: Option<&str>,
    ) -> Result<Thread> {
        let mut settings = self.services().checked(settings)?;
        self.check_hidden(&settings, &[]).await?;
        let id = match key.filter(|key| !key.is_empty()) {
            Some(key) if key.len() > MAX_KEY_BYTES => {
                return invalid(format!(
                    "the idempotency key is longer than {MAX_KEY_BYTES} bytes; send a hash of it"
                ));
            }
            Some(key) => {
                // Only what cannot drift between two sendings, as the configuration and `PATH` can.
                let request = (&settings.cwd, origin.forked_from, origin.ephemeral);
                origin.fingerprint.get_or_insert(codec::fingerprint(&request).map_err(failed)?);
                id_of_key(key)
            }
            None => ThreadId::from_bytes(uuid::Uuid::now_v7().into_bytes()),
        };
        let thread = self.thread(id);
        if let Some(source) = &mut origin.checkout_of {
            *source = std::mem::replace(
                &mut settings.cwd,
                self.services().home.worktrees().join(thread.id.to_string()),
            );
        }
        thread.tell(Input::Create { origin, settings: Box::new(settings), past }, blobs).await?;
        Ok(thread)
    }

    /// A page of threads.
    pub fn list(&self, query: &Query, paging: &Paging) -> Result<Page<ThreadInfo>> {
        self.services().observer.list(query, paging)
    }

    /// The threads that have work to do, or that wait in the middle of it.
    pub fn unfinished(&self) -> Result<Vec<ThreadInfo>> {
        let unfinished = self.services().store.unfinished()?;
        self.services().observer.infos(unfinished.into_iter().map(|(id, _)| id))
    }

    /// The threads that are in memory.
    pub async fn loaded(&self) -> Result<Vec<ThreadId>> {
        let (reply, loaded) = oneshot::channel();
        self.0.supervisor.cast(ToSupervisor::Loaded(reply)).map_err(|_| Error::Closed)?;
        let exists = |id: &ThreadId| self.services().store.row(*id).is_ok_and(|row| row.is_some());
        Ok(loaded.await.map_err(|_| Error::Closed)?.into_iter().filter(exists).collect())
    }

    /// Whether a thread is in memory.
    pub fn is_loaded(&self, id: ThreadId) -> bool {
        self.services().observer.feeds.get(&id).is_some()
    }

    /// Passes `each` every model call from `since` on, in milliseconds since the Unix epoch, oldest first.
    pub fn charges(&self, since: u64, each: impl FnMut(Charge)) -> Result<()> {
        Ok(self.services().store.charges(since, each)?)
    }

    /// Word of approvals and of the ends of turns, from now on.
    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.services().observer.notices.subscribe()
    }

    /// The threads that change, from now on.
    pub fn changes(&self) -> broadcast::Receiver<ThreadId> {
        self.services().observer.changes.subscribe()
    }

    /// Why nothing can be committed, if that is so.
    pub fn trouble(&self) -> Option<String> {
        let log = &self.services().store.log;
        log.trouble()
            .borrow()
            .clone()
            .or_else(|| log.check_room().err().map(|error| error.to_string()))
    }

    /// What the governor would say.
    pub fn judge(&self, call: &Proposal<'_>) -> Ruling {
        let services = self.services();
        Governor {
            rules: &services.guardrails().rules,
            grants: &self.grants(),
            host: services.policy.as_deref(),
        }
        .judge(call)
    }

    /// The prefixes that people have allowed for good.
    pub fn grants(&self) -> Arc<[Rule]> {
        self.services().grants()
    }

    /// The instructions, skills and roles that a thread with `settings` would get.
    pub async fn project_instructions(
        &self,
        settings: Settings,
    ) -> Result<crate::ProjectInstructions> {
        Ok(crate::project::read(
            &self.services().confinement(self.services().checked(settings)?.into(), None),
        )
        .await)
    }

    /// The variables that the MCP servers of such a thread would get.
    pub fn variables(&self, settings: &Settings) -> crate::Variables {
        let mut settings = settings.clone();
        let guardrails = self.services().guardrails();
        settings.environment =
            crate::confinement::environment::without_secrets(&settings, &guardrails);
        self.services().confinement(settings.into(), None).variables()
    }

    /// What this machine can enforce.
    pub async fn probe(&self) -> Probe {
        self.services().sandbox.probe().await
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
        let settings = self.services().checked(settings)?;
        let sandbox = settings.sandbox;
        let mut command = self.services().confinement(settings.into(), None).command(sandbox, argv);
        command.limits.deadline = command.limits.deadline.min(deadline);
        for (name, value) in env {
            command.env.remove(&name);
            command.env.extend(value.map(|value| (name, value)));
        }
        self.services()
            .sandbox
            .run(command)
            .await
            .map_err(|error| Error::Unavailable(error.to_string()))
    }
}

fn id_of_key(key: &str) -> ThreadId {
    ThreadId::from_bytes(
        uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, key.as_bytes()).into_bytes(),
    )
}
