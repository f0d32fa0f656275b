//! The words that every other part speaks in. Most are stored: a stored enum may gain variants at
//! its end, and only what is stored as JSON text may gain fields.

mod activity;
mod ask;
mod budget;
mod change;
mod environment;
pub(crate) mod error;
mod fleet;
mod goal;
mod hook;
mod ids;
mod item;
mod job;
pub mod json;
mod model_info;
mod model_name;
mod modes;
mod money;
mod next_step;
mod origin;
pub mod path_bytes;
mod plan;
mod role;
mod wildcards;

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
    activity::*, ask::*, budget::*, change::*, environment::*, fleet::*, goal::*, hook::*, ids::*,
    item::*, job::*, json::Json, model_info::*, model_name::*, modes::*, money::*, next_step::*,
    origin::*, plan::*, project::*, prompt::*, receipt::*, response::*, role::*, rule::*, run::*,
    schedule::*, settings::*, tool_spec::*, turn::*, usage::*,
};

pub(crate) use self::wildcards::{name_matches, wildcard_matches};
pub use selvedge_policy::{Credential, Host, Hosts, Traffic};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// The hash of a blob, and the name that it is stored under.
pub type Digest = blake3::Hash;
