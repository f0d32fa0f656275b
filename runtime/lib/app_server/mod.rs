//! The Codex app-server protocol, as a host of the public API.

mod client;
mod client_tools;
mod config_keys;
mod connection;
mod follow;
mod input;
mod methods;
mod outbox;
mod search;
mod serve;
mod settings;
mod settings_locks;

use std::{path::PathBuf, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::{client_tools::ClientTools, search::Search, settings_locks::SettingsLocks};
use crate::{Builder, Runtime, Setup, config::Config, home::Home};

pub use serve::serve;

/// Renders the process's metrics.
pub type Metrics = Arc<dyn Fn() -> String + Send + Sync>;

pub struct AppServer {
    pub runtime: Runtime,
    pub metrics: Metrics,
    pub stopping: CancellationToken,
    started: Instant,
    setup: Setup,
    /// Without it, the host's own guardrails stay, and no project is read.
    has_setup: bool,
    /// Its sockets outside its home.
    sockets: Mutex<Vec<PathBuf>>,
    client_tools: ClientTools,
    search: Search,
    settings_locks: SettingsLocks,
}

impl AppServer {
    pub async fn open(mut builder: Builder, metrics: Metrics) -> crate::Result<Self> {
        let home = Home(builder.parts.home.clone());
        let client_tools = ClientTools::default();
        let setup = builder.setup.take();
        let runtime = builder.toolbox(client_tools.clone()).build().await?;
        Ok(Self {
            search: Search::new(runtime.clone(), home.search_index()),
            runtime,
            metrics,
            stopping: CancellationToken::new(),
            started: Instant::now(),
            has_setup: setup.is_some(),
            setup: setup.unwrap_or_else(|| Setup::with(home, Default::default())),
            sockets: Mutex::default(),
            client_tools,
            settings_locks: SettingsLocks::default(),
        })
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The configuration in force, after taking in any change to its file.
    pub fn config(&self) -> Arc<Config> {
        let mut watched = self.setup.config.lock();
        if watched.refresh() {
            self.setup.apply(&watched.config);
            self.guard(&watched.config);
        }
        watched.config.clone()
    }

    /// Keeps commands away from `socket`, through which they could approve themselves.
    pub fn hide(&self, socket: PathBuf) {
        if !socket.starts_with(self.runtime.home()) {
            self.sockets.lock().push(socket);
            self.guard(&self.config());
        }
    }

    fn guard(&self, config: &Config) {
        let mut guardrails = self.setup.guardrails(config);
        guardrails.hidden.extend(self.sockets.lock().clone());
        self.runtime.set_guardrails(guardrails);
    }

    fn config_error(&self) -> Option<String> {
        self.config();
        self.setup.config.lock().error.clone()
    }
}
