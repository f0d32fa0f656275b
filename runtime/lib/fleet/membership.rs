//! The file that lets a machine in.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::home::Home;

pub const NOT_JOINED: &str =
    "this home has joined no fleet; run `selvedge fleet join FILE` with the same SELVEDGE_HOME";
pub(super) const FORMING: Duration = Duration::from_secs(60);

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
    pub(super) fn read(path: &Path) -> Result<Self> {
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
