//! What a host brings: a model or another agent, toolboxes, messages and a fleet.

pub(crate) mod agent;
pub mod fleet;
pub(crate) mod message;
pub(crate) mod model;
pub(crate) mod model_cache;
pub(crate) mod picture;
pub(crate) mod toolbox;
