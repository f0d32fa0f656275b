//! Log files, metrics and traces: for engineers, and apart from the protocol's events.

use anyhow::Result;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::home::Home;

pub const LOG_PREFIX: &str = "daemon";
const DAYS_KEPT: usize = 14;
const COMMIT_BUCKETS: [f64; 9] = [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0];

pub struct Telemetry {
    pub metrics: PrometheusHandle,
    #[cfg(feature = "otlp")]
    traces: Option<opentelemetry_sdk::trace::SdkTracerProvider>,
}

pub fn start(home: &Home) -> Result<Telemetry> {
    let files = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix(LOG_PREFIX)
        .filename_suffix("log")
        .max_log_files(DAYS_KEPT)
        .build(home.logs())?;
    // Other crates stay at `warn`: below that, HTTP clients log headers, and so keys.
    // rmcp logs URLs, and what it has to say reaches the thread as a warning.
    let level =
        std::env::var("SELVEDGE_LOG").map_or(Ok(tracing::Level::INFO), |level| level.parse());
    let level = level
        .map_err(|_| anyhow::anyhow!("SELVEDGE_LOG must be error, warn, info, debug or trace"))?;
    let log = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(files)
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry()
        .with(
            Targets::new()
                .with_target("selvedge", level)
                .with_target("rmcp", LevelFilter::OFF)
                .with_default(tracing::Level::WARN),
        )
        .with(log);
    let telemetry = Telemetry {
        metrics: PrometheusBuilder::new().set_buckets(&COMMIT_BUCKETS)?.install_recorder()?,
        #[cfg(feature = "otlp")]
        traces: std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").map(|_| exporter()).transpose()?,
    };
    #[cfg(feature = "otlp")]
    let subscriber = subscriber.with(telemetry.traces.as_ref().map(|traces| {
        tracing_opentelemetry::layer()
            .with_tracer(opentelemetry::trace::TracerProvider::tracer(traces, "selvedge"))
    }));
    subscriber.try_init()?;
    Ok(telemetry)
}

#[cfg(feature = "otlp")]
fn exporter() -> Result<opentelemetry_sdk::trace::SdkTracerProvider> {
    #[allow(deprecated, reason = "the providers make the same choice, and say why")]
    let _already_chosen = rustls::crypto::ring::default_provider().install_default();
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build()?;
    let resource = opentelemetry_sdk::Resource::builder().with_service_name("selvedge").build();
    Ok(opentelemetry_sdk::trace::SdkTracerProvider::builder()
        .with_resource(resource)
        .with_batch_exporter(exporter)
        .build())
}

impl Telemetry {
    pub async fn flush(self) {
        #[cfg(feature = "otlp")]
        drop(
            tokio::task::spawn_blocking(move || self.traces.map(|traces| traces.shutdown())).await,
        );
    }
}
