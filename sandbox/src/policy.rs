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
    /// Paths that cannot be read.
    pub hidden: Vec<PathBuf>,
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

    pub(crate) fn of(tier: Tier, abi: u8) -> Self {
        let bare = tier == Tier::Landlock;
        let gaps = [
            (bare, "no user namespaces: git hooks and config are writable"),
            (
                bare,
                "no user namespaces: modes and times of files outside the writable roots can be changed",
            ),
            (
                bare,
                "no user namespaces: other processes, and the names of hidden files, are visible",
            ),
            (
                bare && abi < 3,
                "Landlock below 3: files outside the writable roots can be truncated",
            ),
            (bare && abi < 6, "Landlock below 6: the user's other processes can be signalled"),
            (
                !bare && abi < 9,
                "Landlock below 9: unix sockets opened after the command starts are reachable",
            ),
            (
                !bare && abi < 6,
                "Landlock below 6: with the network open, abstract sockets are reachable",
            ),
        ];
        let gaps = gaps.into_iter().filter(|gap| gap.0).map(|gap| gap.1.into()).collect();
        Self { tier, landlock_abi: abi, gaps }
    }
}
