//! The host's side of a workflow: its code, and the journal that this reads and extends.

mod context;
mod journal;

use std::collections::HashMap;

use futures::future::BoxFuture;

pub use self::context::WorkflowContext;
pub(crate) use self::journal::{Journal, Wanted};

/// The most JSON in an input, a signal, or the result of a step or of a workflow.
pub(crate) const MAX_VALUE_BYTES: usize = 4 << 20;

/// How a workflow's function has ended.
pub enum Returned {
    /// With this JSON.
    Value(String),
    /// With this error.
    Error(String),
    /// It could not be called, for this reason.
    Unfit(String),
}

/// A workflow's function, which takes JSON.
pub type Code = dyn Fn(WorkflowContext, &str) -> BoxFuture<'static, Returned> + Send + Sync;

/// What a host has registered.
#[derive(Default)]
pub struct Workflows {
    /// By their names.
    pub code: HashMap<String, Box<Code>>,
    /// For tests. It is asked on each side of each commit, and `true` stops the code there for good.
    pub should_stop: Option<Box<dyn Fn() -> bool + Send + Sync>>,
}

/// `value` as JSON that may be stored, or why it cannot be.
pub fn encode(value: &impl serde::Serialize) -> Result<String, String> {
    match serde_json::to_string(value) {
        Ok(json) if json.len() <= MAX_VALUE_BYTES => Ok(json),
        Ok(_) => Err(format!(
            "its value is larger than {MAX_VALUE_BYTES} bytes; keep that in a file, and pass the path"
        )),
        Err(error) => Err(format!("its value is no JSON: {error}")),
    }
}
