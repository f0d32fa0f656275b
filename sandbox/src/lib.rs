//! Confined processes that outlive the program that started them.
//!
//! This crate is a part of `selvedge`, which holds the stable API. It knows nothing of threads.

#[cfg(not(target_os = "linux"))]
compile_error!(
    "Selvedge runs on Linux alone; docs/install.md says how to use it from a container or over SSH."
);

mod environment;
mod error;
mod failpoint;
mod files;
mod kept_runners;
mod launcher;
mod layout;
mod output;
mod paths;
mod restrict;
mod run_spec;
mod runner;
mod spool;
mod sys;
mod view;

pub use environment::{holds_secret, is_secret, move_caches};
pub use error::{Error, Result};
pub use failpoint::failpoint;
pub use files::{Files, LINK_MODE};
pub use launcher::{Captured, Conversation, ExitSignal, Probe, Sandbox};
pub use layout::git::{enclosing as git_folder_of, is_repository_top, repository_top};
pub use output::Output;
pub use paths::resolve;
pub use run_spec::{Command, Ending, Exit, Limits};
pub use runner::{fetcher, hook};
pub use selvedge_policy::{Enforced, Policy, Tier};
pub use selvedge_proxy as proxy;
pub use spool::{Found, Spool};
pub use sys::{close_on_exec_beyond_stdio, pad_heap};
pub use view::{Overlay, View};
