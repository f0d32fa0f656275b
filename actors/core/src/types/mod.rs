//! The words that every other part speaks in. Most are stored: a stored enum may gain variants at
//! its end, and only what is stored as JSON text may gain fields.

mod activity;
mod ask;
mod change;
mod environment;
pub(crate) mod error;
mod fleet;
mod goal;
mod ids;
mod item;
mod job;
pub mod json;
mod model_info;
mod money;
mod origin;
mod patch;
pub mod path_bytes;
mod plan;
pub mod private;
mod project;
mod prompt;
mod receipt;
mod response;
mod rule;
mod run;
mod schedule;
mod settings;
mod tool_spec;
mod turn;
mod usage;

pub use self::{
    activity::*, ask::*, change::*, environment::*, fleet::*, goal::*, ids::*, item::*, job::*,
    json::Json, model_info::*, money::*, origin::*, patch::*, plan::*, project::*, prompt::*,
    receipt::*, response::*, rule::*, run::*, schedule::*, settings::*, tool_spec::*, turn::*,
    usage::*,
};

pub use selvedge_policy::{Credential, Host, Hosts, Traffic};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// The hash of a blob, and the name that it is stored under.
pub type Digest = blake3::Hash;
