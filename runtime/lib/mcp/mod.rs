//! Tools from MCP servers.

mod attached;
mod failure;
mod launch;
mod link;
mod login;
mod server;
mod sse;
mod status;
mod tools;

pub use server::OAuth;
pub(crate) use status::ServerStatus;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, join_all};
use parking_lot::{Mutex, MutexGuard};
use rmcp::ServiceError;
use tokio::time::timeout;

use self::{
    launch::Launch,
    link::{Link, Session, connect, is_alive, reap, within_startup},
};
use crate::{
    Recovery, Settings, ThreadId,
    tools::{Invocation, Reply, ToolSource, ToolSpec, Toolbox, Variables},
};

pub use self::server::McpServer;

const DEFAULT_CALL_SECONDS: u64 = 300;
/// So that a server which hangs costs its timeout once, not once for every waiting thread.
const FAILURE_MEMORY: Duration = Duration::from_secs(2);

type Servers = BTreeMap<String, McpServer>;

/// A [`Toolbox`] of MCP servers, which start when first needed, are shared between threads of one workspace and environment, stop
/// after ten idle minutes, and start again if they die. Clones share them.
#[derive(Clone, Default)]
pub struct McpServers(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    folder: Option<PathBuf>,
    common: Servers,
    by_thread: HashMap<ThreadId, Servers>,
    links: HashMap<Launch, Arc<Link>>,
}

impl McpServers {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock()
    }

    /// Sets the servers of `thread` alone, or with `None` those of every thread. Nothing is
    /// stored; see [`attach`](Self::attach).
    pub fn set(&self, thread: Option<ThreadId>, servers: BTreeMap<String, McpServer>) {
        let table = &mut *self.table();
        let replaced = match thread {
            Some(thread) if servers.is_empty() => table.by_thread.remove(&thread),
            Some(thread) => table.by_thread.insert(thread, servers),
            None => Some(std::mem::replace(&mut table.common, servers)),
        };
        for server in replaced.iter().flat_map(BTreeMap::values) {
            let mut all =
                table.by_thread.values().chain([&table.common]).flat_map(BTreeMap::values);
            if all.all(|other| other != server) {
                table.links.retain(|launch, _| launch.server != *server);
            }
        }
    }

    /// With a warning, if the thread's own cannot be read.
    fn servers(&self, thread: ThreadId, settings: &Settings) -> (Servers, Option<String>) {
        let names = settings.project.mcp_servers.iter().chain(&settings.mcp_servers);
        let own = names.map(|name| self.attached(name)).collect::<Result<Vec<_>, _>>();
        let warning = own.as_ref().err().map(|error| {
            format!("the thread's own MCP servers cannot be read ({error}); resume it with them")
        });
        let table = self.table();
        let mut all = table.common.clone();
        all.extend(table.by_thread.get(&thread).cloned().unwrap_or_default());
        all.extend(own.into_iter().flatten().flatten());
        all.retain(|_, server| server.enabled != Some(false));
        (all, warning)
    }

    fn logins(&self) -> Option<PathBuf> {
        self.table().folder.as_ref().map(|folder| folder.with_extension("logins"))
    }

    fn link(&self, launch: &Launch) -> Arc<Link> {
        let links = &mut self.table().links;
        let is_spent = |link: &Arc<Link>| {
            Arc::strong_count(link) == 1 && link.try_lock().is_ok_and(|session| session.is_none())
        };
        links.retain(|_, link| !is_spent(link));
        links.entry(launch.clone()).or_default().clone()
    }

    async fn session(&self, launch: &Launch) -> Result<Session, String> {
        let link = self.link(launch);
        let mut state = link.lock().await;
        let session = match state.take() {
            Some((Ok(session), _)) if is_alive(launch, &session).await => Ok(session),
            Some(failed @ (Err(_), at)) if at.elapsed() < FAILURE_MEMORY => {
                return state.insert(failed).0.clone();
            }
            earlier => {
                match earlier {
                    None => {
                        drop(tokio::spawn(reap(Arc::downgrade(&link), launch.checkout.clone())))
                    }
                    Some((Ok(dead), _)) => {
                        let words =
                            dead.service().explain(launch, "an MCP server ended".into()).await;
                        tracing::warn!(words, "it is started again");
                    }
                    Some((Err(_), _)) => {}
                }
                connect(launch, self.logins().as_deref()).await
            }
        };
        state.insert((session, Instant::now())).0.clone()
    }

    async fn session_for(&self, call: &Invocation) -> Result<(Launch, Session, String), String> {
        let ToolSource::Mcp(name, tool) = &call.source else {
            return Err("it is no MCP tool".into());
        };
        let server = self.servers(call.caller.thread, &call.settings).0.remove(name);
        let server =
            server.ok_or_else(|| format!("the MCP server {name} is no longer configured"))?;
        let unavailable = |cause| format!("the MCP server {name} is not available: {cause}");
        let launch = Launch::new(&server, call.settings.cwd.clone(), &call.variables)
            .map_err(unavailable)?;
        let session = self.session(&launch).await.map_err(unavailable)?;
        Ok((launch, session, tool.clone()))
    }

    async fn specs(
        &self,
        name: &str,
        launch: Result<Launch, String>,
    ) -> Result<Vec<ToolSpec>, String> {
        let launch = launch?;
        let session = self.session(&launch).await?;
        let listing = async {
            let mut specs = tools::specs(name, &launch.server, &session).await?;
            tools::add_instructions(&mut specs, &session);
            Ok(specs)
        };
        match within_startup(&launch, Box::pin(listing)).await {
            Ok(specs) => Ok(specs),
            Err(error) => Err(session.service().explain(&launch, error.to_string()).await),
        }
    }

    async fn all_offers(
        &self,
        thread: ThreadId,
        settings: &Settings,
        variables: &Variables,
    ) -> Vec<Result<ToolSpec, String>> {
        let (servers, warning) = self.servers(thread, settings);
        let launch = |server| Launch::new(server, settings.cwd.clone(), variables);
        let listings =
            join_all(servers.iter().map(|(name, server)| self.specs(name, launch(server)))).await;
        let mut offers = Vec::from_iter(warning.map(Err));
        for (name, listing) in servers.keys().zip(listings) {
            match listing {
                Ok(specs) => offers.extend(specs.into_iter().map(Ok)),
                Err(cause) => offers.push(Err(format!(
                    "the MCP server {name} is not available, so its tools are not offered: {cause}"
                ))),
            }
        }
        tools::make_distinct(offers.iter_mut().flatten());
        offers
    }

    async fn attempt(&self, call: &Invocation) -> Result<Reply, String> {
        let (launch, session, tool) = self.session_for(call).await?;
        let seconds = launch.server.tool_timeout_sec.unwrap_or(DEFAULT_CALL_SECONDS);
        match timeout(Duration::from_secs(seconds), tools::call(&session, &tool, call)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(ServiceError::McpError(error))) => {
                Ok(Reply::Failed(launch.redacted(&error.message).into()))
            }
            Ok(Err(error)) => {
                self.link(&launch).lock().await.take_if(|(current, _)| {
                    current.as_ref().is_ok_and(|open| Arc::ptr_eq(open, &session))
                });
                let cause = session.service().explain(&launch, error.to_string()).await;
                Err(format!("contact with the MCP server was lost ({cause})"))
            }
            Err(_) => Ok(Reply::Unknown(format!(
                "the MCP server did not answer within {seconds} seconds"
            ))),
        }
    }
}

impl Toolbox for McpServers {
    fn serves(&self, source: &ToolSource, _: &str) -> bool {
        matches!(source, ToolSource::Mcp(..))
    }

    fn offers<'a>(
        &'a self,
        thread: ThreadId,
        settings: &'a Settings,
        variables: &'a Variables,
    ) -> BoxFuture<'a, Vec<Result<ToolSpec, String>>> {
        Box::pin(self.all_offers(thread, settings, variables))
    }

    fn ready<'a>(&'a self, call: &'a Invocation) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async { self.session_for(call).await.map(drop) })
    }

    fn call(&self, call: Invocation) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            match self.attempt(&call).await {
                Err(_) if call.recovery == Recovery::Retry => self.attempt(&call).await,
                first => first,
            }
            .unwrap_or_else(Reply::Unknown)
        })
    }
}
