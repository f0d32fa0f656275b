//! The process that owns a home.

pub mod control;
mod notify;
pub mod systemd;
pub mod telemetry;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{Builder, ScriptedModel, Setup, listen};
use anyhow::Result;
use metrics_exporter_prometheus::PrometheusHandle;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::{app_server::AppServer, home::Home};

pub use crate::listen::Address;

/// How long the last daemon may take to let go of the store.
const HANDOVER: Duration = Duration::from_secs(5);
const SHUTDOWN: Duration = Duration::from_millis(1500);
const CHORES: Duration = Duration::from_secs(2);
const WANTED_DESCRIPTORS: u64 = 65_536;

/// Serves the home's own socket and `addresses`, until it is told to stop.
/// A `script` stands in for every model.
pub async fn run(home: &Home, addresses: &[Address], script: Option<ScriptedModel>) -> Result<()> {
    run_with(home, addresses, script, async |_| std::future::pending().await).await
}

/// The same, for no longer than `work` takes.
pub async fn run_with(
    home: &Home,
    addresses: &[Address],
    script: Option<ScriptedModel>,
    work: impl AsyncFnOnce(&AppServer) -> Result<()>,
) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let until_ctrl_c = async |server: &AppServer| {
        tokio::select! { ended = work(server) => ended, _ = interrupt.recv() => Ok(()) }
    };
    serve_during(home, addresses, script, until_ctrl_c).await
}

/// The same, and Ctrl-C is for `work` to deal with.
pub async fn serve_during(
    home: &Home,
    addresses: &[Address],
    script: Option<ScriptedModel>,
    work: impl AsyncFnOnce(&AppServer) -> Result<()>,
) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    home.create()?;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(WANTED_DESCRIPTORS)), hard)?;
    let telemetry = telemetry::start(home)?;
    let server = Arc::new(open(home, &telemetry.metrics, script).await?);
    let listeners = listen::bind(home, addresses, &server).await?;
    tracing::info!(
        pid = std::process::id(),
        version = env!("CARGO_PKG_VERSION"),
        "the daemon is listening"
    );
    let mut outcome = Ok(());
    tokio::select! {
        ended = work(&server) => outcome = ended,
        _ = terminate.recv() => {}
        () = server.stopping.cancelled() => {}
        () = notify::run(&server) => {}
        () = chores(&server, &telemetry.metrics) => {}
    }
    drop(listeners);
    tracing::info!("the daemon is stopping");
    // Everything acknowledged is on disk already, so a slow close may be cut short.
    let closing = async { tokio::join!(server.runtime.shut_down(), telemetry.flush()) };
    drop(tokio::time::timeout(SHUTDOWN, closing).await);
    outcome
}

async fn open(
    home: &Home,
    metrics: &PrometheusHandle,
    script: Option<ScriptedModel>,
) -> crate::Result<AppServer> {
    let began = Instant::now();
    loop {
        let mut builder = Builder::new(&home.0).setup(&Setup::load(&home.0)?);
        if let Some(script) = &script {
            builder = builder.model(script.clone());
        }
        let metrics = metrics.clone();
        match AppServer::open(builder, Arc::new(move || metrics.render())).await {
            Err(crate::Error::InUse(_)) if began.elapsed() < HANDOVER && !is_served(home).await => {
                tokio::time::sleep(Duration::from_millis(10)).await
            }
            outcome => return outcome,
        }
    }
}

/// A connection alone proves nothing: a process that a killed daemon was starting keeps its socket for a moment.
async fn is_served(home: &Home) -> bool {
    let Ok(stream) = home.dial().await else { return false };
    crate::client::handshake(stream, &Default::default()).await.is_ok()
}

async fn chores(server: &AppServer, metrics: &PrometheusHandle) {
    loop {
        tokio::time::sleep(CHORES).await;
        server.config();
        metrics.run_upkeep();
    }
}
