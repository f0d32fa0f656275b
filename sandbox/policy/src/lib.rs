//! What the sandbox is asked to enforce, and what it did. Plain data, so that pure code can name it.
//!
//! This crate is a part of `selvedge`, which holds the stable API.

mod hosts;

pub use hosts::{Credential, Host, Hosts, Listing, Traffic, listing_in};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a confined process may reach. Whatever is not named can be read and not written.
///
/// Where paths nest, the deepest one decides. Paths that grant access must be canonical: one that
/// has become a link grants nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// Writable folders whose git repository is writable too, apart from what can name a program.
    pub projects: Vec<PathBuf>,
    /// Other writable paths.
    pub scratch: Vec<PathBuf>,
    /// Paths that stay readable beneath a hidden one.
    pub readable: Vec<PathBuf>,
    /// Paths that must not be written or moved,  whatever else is named.
    #[serde(default)]
    pub protected: Vec<PathBuf>,
    /// Paths that cannot be read.
    pub hidden: Vec<PathBuf>,
    /// Links beneath a hidden folder that are to stay, each with where it leads.
    #[serde(default)]
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The folder that takes what is written to `/tmp`. Only namespaces can hold a command to that.
    #[serde(default)]
    pub own_tmp: Option<PathBuf>,
    /// Where git looks for the user's own config.
    #[serde(default)]
    pub user_home: Option<PathBuf>,
    /// Whether the outside network is open.
    pub network: bool,
}

/// The mechanisms that confine a process. Stored: only add variants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Tier {
    /// None.
    Unconfined,
    /// Landlock, seccomp and dropped capabilities.
    Landlock,
    /// Those, inside user, mount, PID, IPC and network namespaces.
    Namespaces,
}

/// The confinement that was really applied. Stored: its fields are fixed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Enforced {
    /// The mechanisms.
    pub tier: Tier,
    /// The kernel's Landlock version; 0 without Landlock.
    pub landlock_abi: u8,
    /// What the policy asks for and this kernel could not give.
    pub gaps: Vec<String>,
}

impl Enforced {
    /// No confinement.
    pub const UNCONFINED: Self = Self { tier: Tier::Unconfined, landlock_abi: 0, gaps: Vec::new() };
}

/// A report of this confinement.
pub fn enforced(tier: Tier, landlock_abi: u8, gaps: Vec<String>) -> Enforced {
    Enforced { tier, landlock_abi, gaps }
}
