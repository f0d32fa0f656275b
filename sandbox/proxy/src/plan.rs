//! What one command's proxy is told. It passes through a pipe, and is never stored.

use std::{collections::BTreeMap, path::PathBuf};

use selvedge_policy::Hosts;
use serde::{Deserialize, Serialize};

/// All that a proxy goes by.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The lists.
    pub hosts: Hosts,
    /// Whether a new host is asked about, and not refused.
    pub asks: bool,
    /// The user's own proxy.
    pub upstream: Upstream,
    /// Present if there are tokens.
    pub interception: Option<Interception>,
    /// The one user who may connect, if the proxy is on a loopback that other users share.
    #[serde(default)]
    pub only_user: Option<u32>,
}

/// The values of `http_proxy`, `https_proxy` and `no_proxy`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Upstream {
    pub(crate) http: String,
    pub(crate) https: String,
    pub(crate) except: String,
}

/// What it takes to put tokens into requests.
#[derive(Clone, Serialize, Deserialize)]
pub struct Interception {
    /// The tokens.
    pub tokens: Vec<Token>,
    /// The local authority's key.
    pub key: String,
    /// The file of certificates by which real servers are checked.
    pub roots: PathBuf,
}

/// A secret that stands behind a placeholder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    /// Its variable.
    pub name: String,
    /// `None` if a restart has lost it.
    pub value: Option<String>,
    /// Where it may go.
    pub hosts: Vec<String>,
}

impl Token {
    /// What the command sees.
    pub fn placeholder(&self) -> String {
        format!("selvedge-placeholder-{}-token", self.name)
    }
}

impl Upstream {
    /// As the user's variables have it.
    pub fn of(variables: &BTreeMap<String, String>) -> Self {
        let first = |names: &[&str]| {
            let spellings = names.iter().flat_map(|name| [name.to_string(), name.to_uppercase()]);
            let mut values = spellings.filter_map(|name| variables.get(&name));
            values.find(|value| !value.is_empty()).cloned().unwrap_or_default()
        };
        Self {
            http: first(&["http_proxy", "all_proxy"]),
            https: first(&["https_proxy", "all_proxy"]),
            except: first(&["no_proxy"]),
        }
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.hosts.fmt(f)
    }
}
