//! Our front ends as clients of the home's daemon.

use std::{env, time::Duration};

use anyhow::{Result, ensure};
use futures::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::net::UnixStream;

use super::daemon::control;
use crate::{
    ThreadId,
    client::{Client, Dial, fresh_key},
    config,
    home::Home,
    protocol::{
        method,
        params::{ClientContext, Overrides, ThreadStart},
    },
};

struct Daemon(Home);

/// For a command that only looks at the daemon, and so must not start one.
struct Running(Home);

impl Dial for Running {
    fn dial(&self) -> BoxFuture<'_, Result<UnixStream>> {
        Box::pin(async { self.0.dial().await.map_err(|_| anyhow::anyhow!("the daemon has ended")) })
    }

    fn redial(&self, _: Duration) -> BoxFuture<'_, Result<UnixStream>> {
        self.dial()
    }
}

pub fn client_of_running(home: &Home, config: Map<String, Value>) -> Client {
    Client::new(Running(home.clone()), context(config))
}

impl Dial for Daemon {
    fn dial(&self) -> BoxFuture<'_, Result<UnixStream>> {
        Box::pin(control::dial_or_start(&self.0))
    }

    fn redial(&self, timeout: Duration) -> BoxFuture<'_, Result<UnixStream>> {
        Box::pin(control::redial(&self.0, timeout))
    }
}

/// What a client's new threads start from: its folder, its environment and its settings.
pub fn context(config: Map<String, Value>) -> ClientContext {
    ClientContext {
        cwd: env::current_dir().ok(),
        path: env::var("PATH").ok(),
        config: Some(config),
        adopts: None,
        env: Some(crate::home::environment()),
    }
}

/// It starts the daemon if there is none, on its first call.
pub fn client(home: &Home, config: Map<String, Value>) -> Client {
    Client::new(Daemon(home.clone()), context(config))
}

/// With no model set anywhere, a key in this client's environment selects one.
pub async fn choose_model(
    home: &Home,
    client: &mut Client,
    overrides: &mut Overrides,
) -> Result<()> {
    let names_model = overrides.model.is_some()
        || client
            .context
            .config
            .as_ref()
            .is_some_and(|keys| keys.contains_key("model") || keys.contains_key("agent"));
    let has_none = |base: config::Config| {
        let project_files =
            config::ProjectFiles::of(home, overrides.cwd.as_deref().unwrap_or(".".as_ref()));
        let has_none = |config: &config::Config| config.model.is_none() && config.agent.is_none();
        has_none(&base)
            && project_files.granted().all(|(_, project_config)| has_none(&project_config.config))
    };
    if !names_model && config::load(&home.config()).is_ok_and(has_none) {
        overrides.model = config::model_for_key().map(Into::into);
        // A daemon that started now would lack the key that the user is about to export.
        ensure!(overrides.model.is_some() || home.dial().await.is_ok(), config::NO_MODEL);
    }
    Ok(())
}

pub async fn start_thread(
    home: &Home,
    client: &mut Client,
    mut params: ThreadStart,
) -> Result<ThreadId> {
    if params.on.is_none() {
        choose_model(home, client, &mut params.overrides).await?;
    }
    params.idempotency_key.get_or_insert_with(fresh_key);
    Ok(client.call(method::ThreadStart, &params).await?.thread.id)
}
