//! The file that lets a machine in.

use std::{io::Write, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Engine, VERSION, engine::PAUSE};
use crate::home::Home;

pub const NOT_JOINED: &str =
    "this home has joined no fleet; run `selvedge fleet join FILE` with the same SELVEDGE_HOME";
const FORMING: Duration = Duration::from_secs(60);

/// It has no `Debug`, since it holds a password.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Membership {
    pub servers: Vec<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
    /// As PEM. Without it, the system's roots hold.
    pub ca: Option<String>,
    /// By default 3, or with fewer servers 1.
    pub replicas: Option<usize>,
    /// Names the home among the fleet's. Joining makes one up.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub member: String,
}

impl Membership {
    fn read(path: &Path) -> Result<Self> {
        let bytes =
            std::fs::read(path).with_context(|| format!("{} cannot be read", path.display()))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        // The parser's own error would quote the line, and so the password.
        let membership: Self = toml::from_str(&text).map_err(|error: toml::de::Error| {
            let line = 1 + text[..error.span().map_or(0, |span| span.start)].matches('\n').count();
            anyhow::anyhow!(
                "line {line} of {} is wrong; use the join.toml that `selvedge fleet init` wrote",
                path.display()
            )
        })?;
        ensure!(!membership.servers.is_empty(), "{} names no servers", path.display());
        Ok(membership)
    }

    pub fn of(home: &Home) -> Result<Self> {
        ensure!(home.fleet().exists(), NOT_JOINED);
        Self::read(&home.fleet())
    }

    pub(super) fn replicas(&self) -> usize {
        self.replicas.unwrap_or(if self.servers.len() >= 3 { 3 } else { 1 })
    }
}

/// Waits for the cluster to form, makes its streams if need be, and keeps the credentials in `home`.
pub async fn join(home: &Home, file: &Path) -> Result<()> {
    let mut membership = Membership::read(file)?;
    // Its open tasks go by that name.
    let earlier = Membership::of(home).ok().map(|it| it.member);
    membership.member =
        earlier.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string()[..12].into());
    let deadline = Instant::now() + FORMING;
    loop {
        let attempt =
            async { Engine::connect(&membership).await?.make_streams(membership.replicas()).await };
        match attempt.await {
            Ok(()) => break,
            Err(error) if error.is::<super::engine::Refused>() => return Err(error),
            Err(error) if Instant::now() > deadline => {
                bail!(
                    "the cluster did not form in {FORMING:?} ({error:#}); is nats-server running on {}?",
                    membership.servers.join(", ")
                )
            }
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
    home.create()?;
    let mut fresh = tempfile::NamedTempFile::new_in(&home.0)?;
    write!(
        fresh,
        "# Protocol {VERSION}. Whoever has this file can give work to every worker.\n{}",
        toml::to_string(&membership)?
    )?;
    fresh.as_file().sync_all()?;
    fresh.persist(home.fleet())?;
    Ok(std::fs::File::open(&home.0)?.sync_all()?)
}
